// Divisions whose operands the compiler can see to be narrow. The host computes the same ones.
#include <hip/hip_runtime.h>

#include <cstdint>
#include <cstdio>

#define BOTH __host__ __device__
using i64 = int64_t;
using u64 = uint64_t;
using i32x2 = int __attribute__((ext_vector_type(2)));
using u32x2 = unsigned __attribute__((ext_vector_type(2)));
using u64x2 = u64 __attribute__((ext_vector_type(2)));

// Macros, so that the narrowing is in the division's own block at -O0 too.
#define LOW(T, x, bits) ((T)(x) & (((T)1 << bits) - 1))
#define SIGNED(T, x, bits) (T)((int)((unsigned)(x) << (32 - bits)) >> (32 - bits))
#define PAIR(n, d) *out++ = (n) / (d), *out++ = (n) % (d);
#define LANES(n, d) *out++ = ((n) / (d)).y, *out++ = ((n) % (d)).x;
#define WIDTH(bits)                                          \
  PAIR(LOW(unsigned, a, bits), LOW(unsigned, b, bits))       \
  PAIR(LOW(u64, a, bits), LOW(u64, b, bits))                 \
  PAIR(SIGNED(int, a, bits), SIGNED(int, b, bits))           \
  PAIR(SIGNED(i64, a, bits), SIGNED(i64, b, bits))           \
  PAIR(SIGNED(unsigned, a, bits), SIGNED(unsigned, b, bits)) \
  PAIR(LOW(unsigned, a, bits), 3u)                           \
  PAIR(SIGNED(unsigned, a, bits), 11u)                       \
  PAIR(SIGNED(i64, a, bits), 3)                              \
  PAIR(SIGNED(int, a, bits), 1 << (b & 7))

constexpr int FORMS = 96;

BOTH void divide(int a, int b, u64* out) {
  WIDTH(8) WIDTH(16) WIDTH(23) WIDTH(24)
  PAIR((i64)a, (i64)b)
  PAIR((unsigned)a >> 8, (unsigned)b & 255)
  PAIR(0xfffffeu, LOW(unsigned, b, 12))
  PAIR((unsigned _BitInt(24))a, (unsigned _BitInt(24))b)
  PAIR((_BitInt(40))a, (_BitInt(40))b)
  LANES((u32x2)a & 0xffffff, (u32x2)b & 0xffffff)
  LANES((u64x2)a & 0xffffff, (u64x2)b & 0xffffff)
  LANES((i32x2)(short)a, (i32x2)(short)b)
}

struct Case { int a, b; u64 results[FORMS]; };

__global__ void each_lane(Case* cases) {
  Case& own = cases[blockIdx.x * blockDim.x + threadIdx.x];
  divide(own.a, own.b, own.results);
}

__global__ void uniform(Case* cases) {
  Case& own = cases[blockIdx.x];
  divide(own.a, own.b, own.results);
}

int main() {
  constexpr int COUNT = 1024;
  const int least[] = {-128, -32768, -(1 << 22), -(1 << 23), INT32_MIN, -3, 0xbf2758, 0xe3170d};
  const int divisors[] = {-1, 1, 3, 7, 96, -3, 0xbf2759, 0xc32, 11, 41, 47, 55, 61, 83, 97, 107};
  Case* cases;
  if (hipMallocManaged(&cases, COUNT * sizeof *cases)) return 1;
  int wrong = 0;
  for (bool is_uniform : {false, true}) {
    for (int i = 0; i < COUNT; i++) {
      int b = divisors[i % 16], row = i / 16, top = row % 2 ? 0xffffff : 0x7fffff;
      // Just short of a multiple, a quotient that is rounded up is wrong.
      cases[i] = {row < 8 ? least[row] : (top / b - row / 2 + 4) * b - 1, b};
    }
    is_uniform ? uniform<<<COUNT, 1>>>(cases) : each_lane<<<COUNT / 64, 64>>>(cases);
    if (hipDeviceSynchronize()) return 1;
    for (int i = 0; i < COUNT; i++) {
      u64 expected[FORMS] = {};
      divide(cases[i].a, cases[i].b, expected);
      for (int form = 0; form < FORMS; form++)
        if (cases[i].results[form] != expected[form] && wrong++ < 10)
          printf("form %d of %d and %d: %#lx, not %#lx\n", form, cases[i].a, cases[i].b,
                 cases[i].results[form], expected[form]);
    }
  }
  printf("%d wrong\n", wrong);
}
