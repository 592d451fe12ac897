// Inclusive prefix sums within each block of 256 values, by doubling strides between two buffers.
extern "C" __global__ void scan(int *out, const int *in) {
  __shared__ int sums[2][256];
  int t = threadIdx.x, i = blockIdx.x * 256 + t;
  sums[0][t] = in[i];
  __syncthreads();
#pragma unroll
  for (int level = 0; level < 8; level++) {
    int from = level & 1, stride = 1 << level;
    int sum = sums[from][t];
    if (t >= stride) sum += sums[from][t - stride];
    sums[1 - from][t] = sum;
    __syncthreads();
  }
  out[i] = sums[0][t];
}
