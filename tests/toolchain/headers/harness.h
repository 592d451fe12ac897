// Prints a digest of each expression's results, over inputs that are rich in special values.
// The test defines on_both() and on_gpu(), which hand each result to `note`, and their counts.
#include <cstdio>
#include <random>

#define BOTH __host__ __device__

struct Inputs {
  float a, b, c, d;
  int number;
};

// Every NaN counts as the same, as the compiler may choose its sign and payload.
struct Notes {
  unsigned* next;

  BOTH void operator()(unsigned long long bits) { *next++ = bits ^ bits >> 32; }
  BOTH void operator()(double x) { (*this)(x != x ? 1 : __builtin_bit_cast(unsigned long long, x)); }
  BOTH void operator()(double a, double b, double c = 0, double d = 0) {
    const double all[] = {a, b, c, d};
    unsigned digest = 0;
    for (double each : all) (*this)(each), digest = digest * 31 + *--next;
    *next++ = digest;
  }
};

BOTH void on_both(Notes& note, Inputs in);
__device__ void on_gpu(Notes& note, Inputs in);

constexpr int COUNT = 1024, BLOCK = 128;

__global__ void __launch_bounds__(BLOCK) evaluate(const Inputs* inputs, unsigned* results, int cases) {
  const int i = blockIdx.x * BLOCK + threadIdx.x;
  Notes note{results + i * cases};
  on_both(note, inputs[i]);
  on_gpu(note, inputs[i]);
}

static void print_digests(const unsigned* results, int stride, int cases) {
  for (int n = 0; n < cases; n++) {
    unsigned digest = 0;
    for (int i = 0; i < COUNT; i++) digest = (digest << 5 | digest >> 27) * 33 + results[i * stride + n];
    printf("%08x\n", digest);
  }
}

int main() {
  const float special[] = {0, -0.f, 1, -1, 0.5, 6, 7.5, 28, 240, 448, 449, -464, 57344, 61440, 65520,
                           INFINITY, -INFINITY, NAN};
  const int cases = SHARED_CASES + GPU_CASES;
  std::mt19937 random(1);
  Inputs* inputs;
  unsigned* results;
  if (hipMallocManaged(&inputs, COUNT * sizeof *inputs)) return 1;
  if (hipMallocManaged(&results, COUNT * cases * sizeof *results)) return 1;
  auto draw = [&]() -> float {
    // A short significand makes ties.
    const int bits = 1 + random() % 24, whole = random() % (2 << bits) - (1 << bits);
    const int exponent = random() % 2 ? random() % 8 - 2 : random() % 46 - 28;
    return random() % 4 ? ldexp(whole, exponent - bits) : special[random() % std::size(special)];
  };
  for (int i = 0; i < COUNT; i++) {
    inputs[i] = {draw(), draw(), draw(), draw(), i};
    Notes note{results + i * cases};
    on_both(note, inputs[i]);
  }
  print_digests(results, cases, SHARED_CASES);
  evaluate<<<COUNT / BLOCK, BLOCK>>>(inputs, results, cases);
  if (hipDeviceSynchronize()) return 1;
  print_digests(results, cases, cases);
}
