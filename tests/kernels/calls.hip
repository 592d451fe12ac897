// Real calls, with a stack.
#include <new>

#define ELEMENT                                          \
  const int i = blockIdx.x * blockDim.x + threadIdx.x; \
  if (i >= count) return
#define CALLED __device__ __noinline__

CALLED int choose(int n, int k) { return k == 0 || k == n ? 1 : choose(n - 1, k - 1) + choose(n - 1, k); }

__global__ void binomials(int *out, int count, const int *ns, const int *ks) {
  ELEMENT;
  out[i] = choose(ns[i], ks[i]);
}

CALLED int male(int n);
CALLED int female(int n) { return n ? n - male(female(n - 1)) : 1; }
CALLED int male(int n) { return n ? n - female(male(n - 1)) : 0; }

__global__ void hofstadter(int *out, int count, const int *ns) {
  ELEMENT;
  out[i] = i % 3 ? female(ns[i]) : male(ns[i]);
}

// Each frame has an array, which the next reads through a pointer.
CALLED unsigned descend(const unsigned *above, int depth) {
  unsigned own[4];
  for (int k = 0; k < 4; ++k) own[k] = above[(k + depth) % 4] * 3 + k;
  return (depth ? descend(own, depth - 1) : 0) ^ own[depth % 4];
}

__global__ void deep_frames(unsigned *out, int count, const int *depths) {
  ELEMENT;
  const unsigned start[4] = {(unsigned)i, 1, 2, 3};
  out[i] = descend(start, depths[i]);
}

CALLED int halving_sum(int *cells, int length) {
  __syncthreads();
  if (length == 1) return cells[0];
  if (threadIdx.x < length / 2) cells[threadIdx.x] += cells[threadIdx.x + length / 2];
  const int total = halving_sum(cells, length / 2);
  __syncthreads();
  return total + length;
}

__global__ void recursion_with_barriers(int *data) {
  __shared__ int cells[256];
  cells[threadIdx.x] = data[blockIdx.x * 256 + threadIdx.x];
  data[blockIdx.x * 256 + threadIdx.x] = halving_sum(cells, 256);
}

using Operation = int (*)(int, int);
CALLED int add(int a, int b) { return a + b; }
CALLED int quotient(int a, int b) { return a / b; }
CALLED int common_divisor(int a, int b) { return b ? common_divisor(b, a % b) : a; }
CALLED int swapped(int a, int b) { return quotient(b, a); }
__device__ Operation operations[] = {add, quotient, common_divisor, swapped};

__global__ void from_table(int *out, int count, const int *choices, const int *as, const int *bs) {
  ELEMENT;
  out[i] = operations[choices[i]](as[i], bs[i]);
}

// Only this kernel takes the address of `larger`, and only another calls it.
CALLED int larger(int a, int b) { return max(a, b); }
__global__ void publish(Operation *out) { *out = larger; }

__global__ void from_argument(int *out, int count, const int *as, const int *bs, Operation operation) {
  ELEMENT;
  out[i] = operation(as[i], bs[i]);
}

struct Shape {
  __device__ virtual ~Shape() {}
  __device__ virtual int area() const = 0;
  __device__ virtual int corners() const { return 0; }
};

struct Tagged {
  __device__ virtual int tag() const { return 1; }
};

struct Square : Shape {
  int side;
  __device__ Square(int side) : side(side) {}
  __device__ int area() const override { return side * side; }
  __device__ int corners() const override { return 4; }
};

// Shape is its second base, so calls go through thunks that adjust `this`.
struct Ring : Tagged, Shape {
  int radius;
  __device__ Ring(int radius) : radius(radius) {}
  __device__ int tag() const override { return radius % 5; }
  __device__ int area() const override { return 3 * radius + tag(); }
};

CALLED int describe(const Shape &shape) { return shape.area() * 10 + shape.corners(); }

__global__ void local_shapes(int *out, int count, const int *sizes) {
  ELEMENT;
  const Square square(sizes[i]);
  const Ring ring(sizes[i]);
  out[i] = describe(sizes[i] % 2 ? (const Shape &)square : ring);
}

__global__ void make_shapes(Shape **out, int count, const int *sizes, char *space) {
  ELEMENT;
  space += i * 32;
  out[i] = sizes[i] % 2 ? (Shape *)new (space) Square(sizes[i]) : new (space) Ring(sizes[i]);
}

__global__ void use_shapes(int *out, int count, Shape **shapes) {
  ELEMENT;
  out[i] = describe(*shapes[i]);
  shapes[i]->~Shape();
}

// Too large for the argument registers, and for those of the result.
struct Row {
  int cells[40];
};

CALLED Row rotated(Row row, int by, double scale) {
  Row result;
  for (int k = 0; k < 40; ++k) result.cells[k] = row.cells[(k + by) % 40] * scale;
  return result;
}

__global__ void large_values(Row *rows) {
  rows[threadIdx.x] = rotated(rotated(rows[threadIdx.x], threadIdx.x, 2), 1, -1);
}

CALLED int sum_of_squares(int length) {
  volatile int *squares = (int *)__builtin_alloca(length * sizeof(int));
  for (int k = 0; k < length; ++k) squares[k] = k * k;
  int sum = 0;
  while (length--) sum += squares[length];
  return sum;
}

__global__ void sized_at_run_time(int *out, int count, const int *lengths) {
  ELEMENT;
  out[i] = sum_of_squares(lengths[i]);
}
