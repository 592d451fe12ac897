// Each block of 256 threads counts bytes in LDS, then adds its counts to the total.
extern "C" __global__ void histogram(unsigned *counts, const unsigned char *data, int n) {
  __shared__ unsigned bins[256];
  int t = threadIdx.x;
  bins[t] = 0;
  __syncthreads();
  for (int i = blockIdx.x * 256 + t; i < n; i += gridDim.x * 256) atomicAdd(&bins[data[i]], 1u);
  __syncthreads();
  atomicAdd(&counts[t], bins[t]);
}
