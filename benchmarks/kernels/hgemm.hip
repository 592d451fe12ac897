// c = a times b transposed, from fp16 to fp32, on the matrix cores. n is a multiple of 128.
// A block of 256 threads makes 64x128 results, in pieces of 32x32 that its waves share out.

// For a 16x16x16 product, a lane holds DEPTH values of one row of each input, and RESULTS values
// of one column of the output.
#if defined(__GFX11__)
constexpr int DEPTH = 16, RESULTS = 8;
#define MULTIPLY_ADD(a, b, c) __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, c)
#define RESULT_ROW(part, i) (2 * (i) + (part))
#elif defined(__GFX12__)
constexpr int DEPTH = 8, RESULTS = 8;
#define MULTIPLY_ADD(a, b, c) __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, c)
#define RESULT_ROW(part, i) (8 * (part) + (i))
#else
constexpr int DEPTH = 4, RESULTS = 4;
#define MULTIPLY_ADD(a, b, c) __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, 0, 0, 0)
#define RESULT_ROW(part, i) (4 * (part) + (i))
#endif

constexpr int LANES = 16 * 16 / RESULTS;
using Inputs = _Float16 __attribute__((ext_vector_type(DEPTH)));
using Results = float __attribute__((ext_vector_type(RESULTS)));

extern "C" __global__ __launch_bounds__(256) void hgemm(float *c, const _Float16 *a,
                                                        const _Float16 *b, int n) {
  int line = threadIdx.x % 16, part = threadIdx.x % LANES / 16;
  for (int piece = threadIdx.x / LANES; piece < 8; piece += 256 / LANES) {
    int top = blockIdx.y * 64 + piece / 4 * 32, left = blockIdx.x * 128 + piece % 4 * 32;
    Results sums[2][2] = {};
    for (int start = 0; start < n; start += 16) {
      int k = start + part * DEPTH % 16;
      Inputs rows[2], columns[2];
      for (int i = 0; i < 2; i++) {
        rows[i] = *(const Inputs *)&a[(top + 16 * i + line) * n + k];
        columns[i] = *(const Inputs *)&b[(left + 16 * i + line) * n + k];
      }
      for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++) sums[i][j] = MULTIPLY_ADD(rows[i], columns[j], sums[i][j]);
    }
    for (int i = 0; i < 2; i++)
      for (int j = 0; j < 2; j++)
        for (int r = 0; r < RESULTS; r++)
          c[(top + 16 * i + RESULT_ROW(part, r)) * n + left + 16 * j + line] = sums[i][j][r];
  }
}
