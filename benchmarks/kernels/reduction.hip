// One sum for each block of 256 threads, by a tree in LDS.
extern "C" __global__ void reduction(float *sums, const float *x, int n) {
  __shared__ float partial[256];
  int t = threadIdx.x, i = blockIdx.x * 256 + t;
  partial[t] = i < n ? x[i] : 0.0f;
  __syncthreads();
#pragma unroll
  for (int half_width = 128; half_width > 0; half_width >>= 1) {
    if (t < half_width) partial[t] += partial[t + half_width];
    __syncthreads();
  }
  if (t == 0) sums[blockIdx.x] = partial[0];
}
