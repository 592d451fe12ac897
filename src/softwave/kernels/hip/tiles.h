// One workgroup's tile of a matrix product, from any source of elements.
#include "common.h"

namespace softwave {

template <class T, int N> using Vector = T __attribute__((ext_vector_type(N)));

// The inputs of one step along the inner dimension, and afterwards the results.
template <class T, int HEIGHT, int WIDTH, int DEPTH> union Tiles {
  static constexpr int PADDED = DEPTH + 16 / sizeof(T);
  struct {
    alignas(16) T a[HEIGHT * PADDED];
    alignas(16) T b[WIDTH * PADDED];
  };
  Wide<T> results[WIDTH][HEIGHT];
};

// Lanes lie along the rows. A wave's lanes share their columns, so reading b is a broadcast.
template <class T, class Sum, int HEIGHT, int WIDTH, int DEPTH, bool B_ALONG_K>
struct VectorProduct {
  static constexpr int LANES = 64, OWN_ROWS = HEIGHT / LANES, OWN_COLUMNS = WIDTH * LANES / THREADS;
  Sum sums[OWN_COLUMNS][OWN_ROWS] = {};

  static DEVICE int a_index(int row, int k) { return k * (HEIGHT + 1) + row; }
  static DEVICE int b_index(int column, int k) {
    return B_ALONG_K ? column * DEPTH + k : k * WIDTH + column;
  }

  static DEVICE int row(int i) { return unsigned(thread()) % LANES + LANES * i; }
  static DEVICE int column(int j) { return unsigned(thread()) / LANES * OWN_COLUMNS + j; }

  template <class Visit> DEVICE void each(Visit visit) {
#pragma unroll
    for (int j = 0; j < OWN_COLUMNS; j++)
#pragma unroll
      for (int i = 0; i < OWN_ROWS; i++) visit(row(i), column(j), sums[j][i]);
  }

  // Two sums at a time share each element of a. More would overflow the CPU's vector registers.
  DEVICE void add(const T *a, const T *b) {
    constexpr int RUN = sizeof(Sum) == 4 ? DEPTH : IS_COMPLEX<T> ? 1 : sizeof(Sum);
#pragma nounroll
    for (int start = 0; start < DEPTH; start += RUN)
#pragma unroll
      for (int j = 0; j < OWN_COLUMNS; j += 2)
#pragma unroll
        for (int i = 0; i < OWN_ROWS; i++) {
#pragma unroll
          for (int k = 0; k < RUN; k++) {
            Wide<T> shared = a[a_index(row(i), start + k)];
            sums[j][i] += shared * Wide<T>(b[b_index(column(j), start + k)]);
            sums[j + 1][i] += shared * Wide<T>(b[b_index(column(j + 1), start + k)]);
          }
          __builtin_amdgcn_sched_barrier(0);
        }
  }
};

#define HAS_WMMA_128B __has_builtin(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12)
#define HAS_WMMA_256B (!HAS_WMMA_128B && __has_builtin(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32))
#define HAS_MFMA __has_builtin(__builtin_amdgcn_mfma_f32_16x16x16bf16_1k)

#if HAS_WMMA_128B || HAS_WMMA_256B || HAS_MFMA
constexpr bool HAS_MATRIX_CORES = true;
#else
constexpr bool HAS_MATRIX_CORES = false;
#endif

// A 16x16x16 product. A lane holds INPUTS values from one line of each input, and RESULTS values.
#if HAS_WMMA_256B
constexpr int INPUTS = 16, RESULTS = 8;
#define HALF_CORE __builtin_amdgcn_wmma_f32_16x16x16_f16_w32
#define BFLOAT_CORE __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32
#define NARROW_CORE(...) __builtin_amdgcn_wmma_f16_16x16x16_f16_w32(__VA_ARGS__, false)
#elif HAS_WMMA_128B
constexpr int INPUTS = 8, RESULTS = 8;
#define HALF_CORE __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12
#define BFLOAT_CORE __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12
#define NARROW_CORE __builtin_amdgcn_wmma_f16_16x16x16_f16_w32_gfx12
#else
constexpr int INPUTS = 4, RESULTS = 4;
#define HALF_CORE(...) __builtin_amdgcn_mfma_f32_16x16x16f16(__VA_ARGS__, 0, 0, 0)
#define BFLOAT_CORE(...) __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(__VA_ARGS__, 0, 0, 0)
#endif
#ifdef NARROW_CORE
constexpr bool HAS_NARROW_CORES = true;  // whose sums are f16
#else
constexpr bool HAS_NARROW_CORES = false;
#define NARROW_CORE(a, b, sums) sums
#endif

// The cores are given b first, which makes the lanes of the result lie along its rows.
template <class T, class Sum, int HEIGHT, int WIDTH, int DEPTH> struct CoreProduct {
  static constexpr int LANES = 256 / RESULTS, PADDED = Tiles<T, HEIGHT, WIDTH, DEPTH>::PADDED;
  static constexpr int STRIPS = HEIGHT / 16, WAVES = THREADS / LANES;
  static constexpr int PIECES = STRIPS * WIDTH / 16 / WAVES;
  static constexpr int SPACING = sizeof(Sum) == 2 ? INPUTS / RESULTS : 1;
  Vector<Sum, RESULTS * SPACING> sums[PIECES] = {};

  static DEVICE int a_index(int row, int k) { return row * PADDED + k; }
  static DEVICE int b_index(int column, int k) { return column * PADDED + k; }
  static DEVICE int top(int piece) { return (piece * WAVES + thread() / LANES) % STRIPS * 16; }
  static DEVICE int left(int piece) { return (piece * WAVES + thread() / LANES) / STRIPS * 16; }

  template <class Visit> DEVICE void each(Visit visit) {
    int line = thread() % 16, run = thread() % LANES / 16;
#pragma unroll
    for (int piece = 0; piece < PIECES; piece++)
#pragma unroll
      for (int r = 0; r < RESULTS; r++) {
        int column = INPUTS == 16 ? 2 * r + run : RESULTS * run + r;
        visit(top(piece) + line, left(piece) + column, float(sums[piece][r * SPACING]));
      }
  }

  DEVICE void add(const T *a, const T *b) {
    using Halves = Vector<half, INPUTS>;
    int line = thread() % 16, run = thread() % LANES / 16;
#pragma nounroll
    for (int start = 0; start < DEPTH; start += 16)
#pragma unroll
      for (int piece = 0; piece < PIECES; piece++) {
        int k = start + run * INPUTS % 16;
        Vector<short, INPUTS> x, y;
        __builtin_memcpy(&x, b + b_index(left(piece) + line, k), sizeof x);
        __builtin_memcpy(&y, a + a_index(top(piece) + line, k), sizeof y);
        auto &sum = sums[piece];
        if constexpr (__is_same(Sum, half)) sum = NARROW_CORE(Halves(x), Halves(y), sum);
        else if constexpr (__is_same(T, half)) sum = HALF_CORE(Halves(x), Halves(y), sum);
        else sum = BFLOAT_CORE(x, y, sum);
      }
  }
};

// Calls visit(line, k) once for each element, with neighbouring lanes along k or across it.
template <int LINES, int DEPTH, bool ALONG_K, class Visit> DEVICE void share_out(Visit visit) {
  constexpr unsigned MINOR = ALONG_K ? DEPTH : LINES, MAJOR = ALONG_K ? LINES : DEPTH;
  int minor = thread() % MINOR, major = thread() / MINOR;
#pragma nounroll
  for (int start = 0; start < MAJOR; start += THREADS / MINOR)
    ALONG_K ? visit(start + major, minor) : visit(minor, start + major);
}

// The tile at this workgroup's x and y of the product of a(row, k) and b(k, column). Each result
// goes to finish(row, column, sum).
template <class T, int HEIGHT, int WIDTH, bool A_ALONG_K, bool B_ALONG_K, class Sum = Wide<T>,
          class A, class B, class F>
DEVICE void multiply_tile(long rows, long columns, long depth, A a, B b, F finish) {
  constexpr int DEPTH = sizeof(T) > 8 ? 16 : 32;
  SHARED Tiles<T, HEIGHT, WIDTH, DEPTH> tiles;
  auto product = [] {
    if constexpr (sizeof(T) == 2 && (sizeof(Sum) == 2 ? HAS_NARROW_CORES : HAS_MATRIX_CORES))
      return CoreProduct<T, Sum, HEIGHT, WIDTH, DEPTH>();
    else return VectorProduct<T, Sum, HEIGHT, WIDTH, DEPTH, B_ALONG_K>();
  }();
  long top = group_x() * HEIGHT, left = group_y() * WIDTH;
  int height = rows - top < HEIGHT ? rows - top : HEIGHT;
  int width = columns - left < WIDTH ? columns - left : WIDTH;

#pragma nounroll
  for (long start = 0; start < depth; start += DEPTH) {
    int rest = depth - start < DEPTH ? depth - start : DEPTH;
    share_out<HEIGHT, DEPTH, A_ALONG_K>([&](int i, int k) {
      tiles.a[product.a_index(i, k)] = i < height && k < rest ? a(top + i, start + k) : T(0);
    });
    share_out<WIDTH, DEPTH, B_ALONG_K>([&](int j, int k) {
      tiles.b[product.b_index(j, k)] = j < width && k < rest ? b(start + k, left + j) : T(0);
    });
    barrier();
    product.add(tiles.a, tiles.b);
    barrier();
  }

  // Through LDS, so that `finish` stands once in the code, and not once for each register.
  product.each([&](int i, int j, Wide<T> sum) { tiles.results[j][i] = sum; });
  barrier();
  share_out<HEIGHT, WIDTH, false>([&](int i, int j) {
    if (i < height && j < width) finish(top + i, left + j, tiles.results[j][i]);
  });
}

}  // namespace softwave
