// 16x16 tiles in LDS, one result a thread. n is a multiple of 16.
extern "C" __global__ void sgemm(float *c, const float *a, const float *b, int n) {
  __shared__ float a_tile[16][16];
  __shared__ float b_tile[16][16];
  int x = threadIdx.x, y = threadIdx.y;
  int row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
  float sum = 0.0f;
  for (int start = 0; start < n; start += 16) {
    a_tile[y][x] = a[row * n + start + x];
    b_tile[y][x] = b[(start + y) * n + column];
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 16; k++) sum += a_tile[y][k] * b_tile[k][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}
