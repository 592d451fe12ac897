// A block of 256 threads sorts a tile of 1024 bytes. Its first thread turns counts into offsets.
extern "C" __global__ void counting_sort(unsigned char *sorted, const unsigned char *keys,
                                         int buckets) {
  __shared__ unsigned offsets[256];
  int t = threadIdx.x, start = blockIdx.x * 1024;
  offsets[t] = 0;
  __syncthreads();
  for (int i = t; i < 1024; i += 256) atomicAdd(&offsets[keys[start + i]], 1u);
  __syncthreads();
  if (t == 0) {
    unsigned total = 0;
    for (int b = 0; b < buckets; b++) {
      unsigned count = offsets[b];
      offsets[b] = total;
      total += count;
    }
  }
  __syncthreads();
  for (int i = t; i < 1024; i += 256) {
    unsigned char key = keys[start + i];
    sorted[start + atomicAdd(&offsets[key], 1u)] = key;
  }
}
