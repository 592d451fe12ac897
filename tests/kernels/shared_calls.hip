// More calls than can be inlined, and the edges of what inlining leaves of a call.
#include <initializer_list>

#define ELEMENT                                          \
  const int i = blockIdx.x * blockDim.x + threadIdx.x; \
  if (i >= count) return
#define CALLED __device__ __noinline__

// Each level calls the one below from three places, of which a lane takes two.
template <int level> CALLED unsigned tower(unsigned x) {
  if constexpr (!level) {
    return x * 5 + 1;
  } else {
    const unsigned first = tower<level - 1>(x + level);
    return (first >> 3 & 1 ? tower<level - 1>(first) * 3 : tower<level - 1>(x) + 7) ^ x;
  }
}

__global__ void towers(unsigned *out, int count, const unsigned *xs) {
  ELEMENT;
  out[i] = tower<7>(xs[i]) + tower<7>(i);
}

// Too long to copy for each of its calls, with a barrier. Its caller keeps much in registers.
CALLED unsigned exchange(unsigned *cells, unsigned x) {
#pragma unroll
  for (int k = 0; k < 60; ++k) x = (x ^ x >> 7) * 3 + k;
  __syncthreads();
  cells[threadIdx.x] = x;
  __syncthreads();
  return cells[blockDim.x - 1 - threadIdx.x];
}

__global__ void many_sites(unsigned *data) {
  __shared__ unsigned cells[96];
  unsigned kept[64];
#pragma unroll
  for (int k = 0; k < 64; ++k) kept[k] = data[threadIdx.x] + k;
#pragma unroll
  for (int k = 0; k < 192; ++k) kept[k % 64] += exchange(cells, kept[(k + 63) % 64]);
  data[threadIdx.x] = kept[63];
}

struct Pair {
  int first, second;
};

struct Places {
  int *global, *shared;
  Pair *own;
};

CALLED void bump(int *where, int by) { *where += by; }

CALLED void visit(const Places &places, int x) {
  for (int k = 0; k < x % 5; ++k) {
    bump(x & 8 ? &places.own->first : &places.own->second, k + 1);
    bump(x & 16 ? places.shared : places.global, places.own->first);
  }
}

__global__ void references(int *out, int count, const int *xs) {
  __shared__ int cells[96];
  ELEMENT;
  Pair pair{1, 2};
  cells[threadIdx.x] = out[i] = 0;
  visit({out + i, cells + threadIdx.x, &pair}, xs[i]);
  out[i] += cells[threadIdx.x] * 100 + pair.second * 10000;
}

// The address of a local leaves through memory, and comes back where nothing shows that.
__global__ void escapes(int *out, int count, int **there, int *const *back) {
  ELEMENT;
  int local = i;
  there[i] = &local;
  bump(back[i], 5);
  out[i] = local;
}

struct Record {
  long wide[2];
  int narrow[3];
};

// The lanes of a wave reach one variable, several, or none on the stack, as `ways` says.
__global__ void records(long *out, int count, const int *ways, Record *spare, Record **there,
                        Record *const *back) {
  ELEMENT;
  Record own[2] = {{{i, 1}, {2, 3, 4}}, {{i, 5}, {6, 7, 8}}};
  spare[i] = own[1];
  there[i] = ways[i] & 2 ? spare + i : own + (ways[i] & 1);
  if (ways[i] < 4) {
    Record &record = *back[i];
    record = {{record.wide[1] << 33, record.wide[0]}, {record.narrow[2], 9, record.narrow[0]}};
  }
  long sum = 0;
  for (const Record &each : {own[0], own[1], spare[i]})
    for (long x : {each.wide[0], each.wide[1], 1l * each.narrow[0], 1l * each.narrow[2]})
      sum = sum * 3 + x;
  out[i] = sum;
}

struct Base {
  __device__ virtual int first(int x) const { return x + 1; }
  __device__ virtual int second(int x) const { return x * 2; }
};

struct Derived : Base {
  __device__ int second(int x) const override { return x * 3; }
};

CALLED int negated(int x) { return -x; }
CALLED int squared(int x) { return x * x; }

struct Operations {
  int (*first)(int), (*second)(int);
};

// A table of pointers that another kernel has filled looks like a virtual one.
struct World {
  Operations *operations, table;
  Base *objects[2];
  int (Base::*members[2])(int) const;
};

__device__ Base base;
__device__ Derived derived;

__global__ void make_world(World *world) {
  *world = {&world->table, {negated, squared}, {&base, &derived}, {&Base::first, &Base::second}};
}

__global__ void by_slot(int *out, int count, const int *xs, const World *world) {
  ELEMENT;
  out[i] = world->objects[i % 2]->second(xs[i]) + world[i / count].operations->second(xs[i]);
}

__global__ void by_member(int *out, int count, const int *xs, const World *world) {
  ELEMENT;
  out[i] = (world->objects[i % 2]->*world->members[i / 2 % 2])(xs[i]);
}

CALLED int halved(int x) { return x / 2; }
CALLED int doubled(int x) { return x * 2; }

// These two are only ever called, but which of them is chosen at run time.
__global__ void by_choice(int *out, int count, const int *xs, int choice) {
  ELEMENT;
  out[i] = (choice ? halved : doubled)(xs[i]);
}

CALLED int tripled(int x) { return x * 3; }

// The registers through which it calls still hold the address afterwards.
__global__ void call_and_keep(int *out, int (**kept)(int)) {
  *out = tripled(*out);
  *kept = tripled;
}

// Makes a flat pointer to LDS by hand, and hides where it is from.
__device__ void bump_by_hand(int *out, int **there, int *const *back, unsigned long aperture) {
  __shared__ int cell;
  cell = *out;
  *there = (int *)(aperture << 32 | (unsigned long)(__attribute__((address_space(3))) int *)&cell);
  bump(*back, 5);
  *out = cell;
}

__global__ void aperture_of_queue(int *out, int **there, int *const *back) {
  const auto queue = ((const unsigned *const *)__builtin_amdgcn_implicitarg_ptr())[25];
  bump_by_hand(out, there, back, queue[16]);
}

__global__ void aperture_as_constant(int *out, int **there, int *const *back) {
  bump_by_hand(out, there, back, 0x10000000);
}

__global__ void by_argument(int *out, int (*function)(int)) { *out = function(*out); }

// Each jump goes to where the last one came from, so a call is also a return.
__global__ void coroutines(int *out, int x) {
  asm volatile(R"(
      s_getpc_b64 s[20:21]
   1: s_add_u32 s20, s20, 2f-1b
      s_addc_u32 s21, s21, 0
      s_swappc_b64 s[20:21], s[20:21]
      s_mul_i32 %0, %0, 3
      s_swappc_b64 s[20:21], s[20:21]
      s_mul_i32 %0, %0, 5
      s_branch 3f
   2: s_add_i32 %0, %0, 1
      s_swappc_b64 s[20:21], s[20:21]
      s_add_i32 %0, %0, 2
      s_setpc_b64 s[20:21]
   3:)" : "+s"(x) : : "s20", "s21", "scc");
  *out = x;
}

// Nothing follows the call in `give_up` but the next function, which calls it.
[[noreturn]] CALLED void stop() { __builtin_trap(); }
[[noreturn]] CALLED void give_up(int *out) { *out = -1, stop(); }
CALLED int checked(int *out, int x) {
  if (x < 0) give_up(out);
  return x + 1;
}

__global__ void with_checks(int *out, int count, const int *xs) {
  ELEMENT;
  out[i] = checked(out, checked(out, xs[i]));
}
