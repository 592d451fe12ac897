__device__ int counter = 7;
__device__ int *counter_address = &counter;
__constant__ float weights[3] = {1, 2, 3};

__device__ inline float weighted(float x, int index) {
  return sqrtf(x) * weights[index];  // marks: inlined
}

extern "C" __global__ void __launch_bounds__(128) tile(float *out, char tag, double scale) {
  __shared__ float shared[128];
  shared[threadIdx.x] = weighted(out[blockIdx.y], tag) * scale;
  __syncthreads();
  atomicAdd(counter_address, shared[threadIdx.y]);  // marks: atomic
}

template <typename T> __global__ void fill(T *out, T value) { out[threadIdx.x] = value; }
template __global__ void fill(_Float16 *, _Float16);
