// Cholesky factors of matrices of up to 32 rows, one a block. One thread finds each pivot.
extern "C" __global__ void cholesky(float *factors, const float *matrices, int n) {
  __shared__ float a[32][33];
  int t = threadIdx.x;
  size_t start = (size_t)blockIdx.x * n * n;
  for (int i = t; i < n * n; i += blockDim.x) a[i / n][i % n] = matrices[start + i];
  __syncthreads();
  for (int j = 0; j < n; j++) {
    if (t == 0) {
      float sum = a[j][j];
      for (int k = 0; k < j; k++) sum -= a[j][k] * a[j][k];
      a[j][j] = sqrtf(sum);
    }
    __syncthreads();
    if (t > j && t < n) {
      float sum = a[t][j];
      for (int k = 0; k < j; k++) sum -= a[t][k] * a[j][k];
      a[t][j] = sum / a[j][j];
    }
    __syncthreads();
  }
  for (int i = t; i < n * n; i += blockDim.x)
    factors[start + i] = i % n <= i / n ? a[i / n][i % n] : 0.0f;
}
