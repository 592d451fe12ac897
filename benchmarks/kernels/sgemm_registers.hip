// 64x64 tiles, 4x4 results in the registers of each of 16x16 threads. n is a multiple of 64.
extern "C" __global__ void sgemm_registers(float *c, const float *a, const float *b, int n) {
  __shared__ float a_tile[64][16];
  __shared__ float b_tile[16][64];
  int x = threadIdx.x, y = threadIdx.y;
  int row = blockIdx.y * 64 + y, column = blockIdx.x * 64 + x;
  float sums[4][4] = {{0.0f}};
  for (int start = 0; start < n; start += 16) {
#pragma unroll
    for (int i = 0; i < 4; i++) {
      a_tile[y + 16 * i][x] = a[(row + 16 * i) * n + start + x];
      b_tile[y][x + 16 * i] = b[(start + y) * n + column + 16 * i];
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 16; k++) {
#pragma unroll
      for (int i = 0; i < 4; i++) {
#pragma unroll
        for (int j = 0; j < 4; j++) sums[i][j] += a_tile[y + 16 * i][k] * b_tile[k][x + 16 * j];
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < 4; i++) {
#pragma unroll
    for (int j = 0; j < 4; j++) c[(row + 16 * i) * n + column + 16 * j] = sums[i][j];
  }
}
