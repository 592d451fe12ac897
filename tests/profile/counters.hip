// Kernels whose counters can be worked out by hand. Most run as 4 workgroups of 128 threads.
#include <hip/hip_runtime.h>

#include <type_traits>

#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)

template <int DWORDS>
using Words = std::conditional_t<DWORDS == 1, float, float __attribute__((ext_vector_type(DWORDS)))>;

template <int DWORDS>
__global__ void read_lds(float *out, int stride) {
  Words<DWORDS> value;
  int address = threadIdx.x * stride;
#ifdef __GFX12__
#define WAIT " %0, %1\n s_wait_dscnt 0"
#else
#define WAIT " %0, %1\n s_waitcnt lgkmcnt(0)"
#endif
  if constexpr (DWORDS == 1) asm volatile("ds_read_b32" WAIT : "=v"(value) : "v"(address));
  if constexpr (DWORDS == 2) asm volatile("ds_read_b64" WAIT : "=v"(value) : "v"(address));
  if constexpr (DWORDS == 4) asm volatile("ds_read_b128" WAIT : "=v"(value) : "v"(address));
  reinterpret_cast<Words<DWORDS> *>(out)[threadIdx.x] = value;
}

__global__ void strided(float *out, const float *in, int stride) {
  float value = in[THREAD * stride];  // the load
  out[THREAD] = value;                // the store
}

__global__ void arithmetic(float *out, double *wide, int steps) {
  float x = out[THREAD];
  double y = wide[THREAD];
#pragma unroll 1
  for (int step = 0; step < steps; step++) {
    x = __builtin_fmaf(x, x, x);
    y = y * y;
    __syncthreads();
  }
  out[THREAD] = x;
  wide[THREAD] = y;
}

__global__ void branch(float *out, int mask) {
  if (threadIdx.x & mask) {  // the branch
    float x = out[THREAD];
    out[THREAD] = x * x;  // the square
  }
}

__global__ void local_array(float *out) {
  volatile float values[8];
#pragma unroll
  for (int i = 0; i < 8; i++) values[i] = i;
  out[THREAD] = values[1] + values[2];
}

__global__ void same_address(int *out, int mask) { atomicMax(out + (THREAD & mask), THREAD * THREAD); }

// One wave goes over the same floats again and again.
__global__ void sweeps(float *out, const float *in, int floats, int rounds) {
  float sum = 0.0f;
  for (int round = 0; round < rounds; round++) {
    for (int i = threadIdx.x; i < floats; i += blockDim.x) sum += in[i];
    asm volatile("" ::: "memory");
  }
  out[threadIdx.x] = sum;
}

__global__ void row_sums(float *out, const float *in, int width) {
  float sum = 0.0f;
  for (int column = 0; column < width; column++) sum += in[THREAD * width + column];
  out[THREAD] = sum;
}

int main() {
  float *a, *b;
  if (hipMalloc(&a, 1 << 24) || hipMalloc(&b, 1 << 24)) return 1;
  if (hipMemset(a, 0, 1 << 24) || hipMemset(b, 0, 1 << 24)) return 1;
  for (int stride = 4; stride <= 128; stride *= 2) read_lds<1><<<1, 64, 8192>>>(a, stride);
  for (int stride = 8; stride <= 128; stride *= 2) read_lds<2><<<1, 64, 8192>>>(a, stride);
  for (int stride = 16; stride <= 128; stride *= 2) read_lds<4><<<1, 64, 8192>>>(a, stride);
  read_lds<1><<<1, 64, 8192>>>(a, 0);
  for (int threads : {1, 2}) read_lds<1><<<1, threads, 8192>>>(a, 128);
  for (int stride : {1, 2, 64}) strided<<<4, 128>>>(a, b, stride);
  strided<<<dim3(3, 2), dim3(10, 7)>>>(a, b, 1);
  strided<<<1 << 14, 256>>>(a, b, 1);
  arithmetic<<<4, 128>>>(a, reinterpret_cast<double *>(b), 10);
  for (int mask : {1, 64}) branch<<<4, 128>>>(a, mask);
  local_array<<<4, 128>>>(a);
  same_address<<<4, 128>>>(reinterpret_cast<int *>(a), 3);
  for (int floats : {1 << 10, 1 << 17}) sweeps<<<1, 32>>>(a, b, floats, 4);
  row_sums<<<128, 256>>>(a, b, 128);
  return hipDeviceSynchronize();
}
