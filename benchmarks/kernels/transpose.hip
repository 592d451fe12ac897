// 32x8 threads move a padded 32x32 tile through LDS. n is a multiple of 32.
extern "C" __global__ void transpose(float *out, const float *in, int n) {
  __shared__ float tile[32][33];
  int x = threadIdx.x, y = threadIdx.y;
  int top = blockIdx.y * 32, left = blockIdx.x * 32;
#pragma unroll
  for (int i = 0; i < 32; i += 8) tile[y + i][x] = in[(top + y + i) * n + left + x];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < 32; i += 8) out[(left + y + i) * n + top + x] = tile[x][y + i];
}
