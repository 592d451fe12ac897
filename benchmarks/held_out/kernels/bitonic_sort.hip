// A block of 256 threads sorts 512 keys in LDS, by a bitonic network.
extern "C" __global__ void bitonic_sort(unsigned *sorted, const unsigned *keys) {
  __shared__ unsigned tile[512];
  int t = threadIdx.x, start = blockIdx.x * 512;
  tile[t] = keys[start + t];
  tile[t + 256] = keys[start + t + 256];
  for (int size = 2; size <= 512; size <<= 1)
    for (int stride = size / 2; stride > 0; stride >>= 1) {
      __syncthreads();
      int low = 2 * t - (t & (stride - 1));
      unsigned a = tile[low], b = tile[low + stride];
      if ((a > b) == ((low & size) == 0)) {
        tile[low] = b;
        tile[low + stride] = a;
      }
    }
  __syncthreads();
  sorted[start + t] = tile[t];
  sorted[start + t + 256] = tile[t + 256];
}
