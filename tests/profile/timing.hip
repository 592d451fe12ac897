// Kernels whose time follows from a data sheet. The first argument chooses a part.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <string>

constexpr int TURNS = 64, EACH_TURN = 64;

#define REPEATED(name, type, count, statement)                \
  __global__ void name(type* out, type x) {                   \
    type v[8];                                                \
    for (int i = 0; i < 8; i++) v[i] = x + i;                 \
    _Pragma("nounroll") for (int turn = 0; turn < TURNS; turn++) { \
      _Pragma("unroll") for (int i = 0; i < EACH_TURN; i++) { \
        type& value = v[i % count];                           \
        statement;                                            \
      }                                                       \
    }                                                         \
    if (x == 7) for (int i = 0; i < 8; i++) out[i] = v[i];    \
  }

REPEATED(chain, float, 1, asm volatile("v_fma_f32 %0, %0, %0, %0" : "+v"(value)))
REPEATED(singles, float, 8, asm volatile("v_fma_f32 %0, %0, %0, %0" : "+v"(value)))
REPEATED(doubles, double, 8, asm volatile("v_fma_f64 %0, %0, %0, %0" : "+v"(value)))
REPEATED(roots, float, 8, asm volatile("v_sqrt_f32 %0, %0" : "+v"(value)))

// Each workgroup needs a CU's whole LDS.
__global__ void one_for_each_cu(float* out, float x) {
  extern __shared__ float ballast[];
#pragma nounroll
  for (int turn = 0; turn < 2000; turn++) x = x * x + 0.25f;
  if (x == 7) out[0] = ballast[0];
}

// The first workgroup does nothing, and one far from it nearly all the work.
__global__ void one_straggler(float* out, float x, int turns) {
#pragma nounroll
  for (int turn = blockIdx.x == 333 ? 0 : turns - 1; turn < turns; turn++)
    for (int i = 0; i < 16; i++) asm volatile("v_fma_f32 %0, %0, %0, %0" : "+v"(x));
  if (x == 7) out[0] = x;
}

__global__ void scale(float* data) {
  data[blockIdx.x * blockDim.x + threadIdx.x] *= 2;  // the load
}

__global__ void mark(int* flags) { flags[blockIdx.x] = 1; }

__global__ void one_total(float* total, float x) { atomicAdd(total, x); }
__global__ void own_totals(float* totals, float x) {
  if (threadIdx.x % 32 == 0) atomicAdd(&totals[blockIdx.x * 8 + threadIdx.x / 32], 32 * x);
}

// Each workgroup waits for the one before it.
__global__ void relay(int* turn) {
  if (threadIdx.x) return;
  while (__atomic_load_n(turn, __ATOMIC_ACQUIRE) != int(blockIdx.x)) {}
  __atomic_store_n(turn, blockIdx.x + 1, __ATOMIC_RELEASE);
}

int main(int, char** argv) {
  std::string part = argv[1];
  hipDeviceProp_t device;
  float* data;
  if (hipGetDeviceProperties(&device, 0) || hipMalloc(&data, 1 << 30)) return 1;
  int multiprocessors = device.multiProcessorCount, cus = device.warpSize == 32 ? 2 * multiprocessors : multiprocessors;
  if (part == "rates") {
    chain<<<1, device.warpSize>>>(data, 0);
    singles<<<4 * multiprocessors, 256>>>(data, 0);
    doubles<<<4 * multiprocessors, 256>>>((double*)data, 0);
    roots<<<4 * multiprocessors, 256>>>(data, 0);
    for (int groups : {cus, cus + 1, 40 * cus})
      one_for_each_cu<<<groups, device.warpSize, 65536>>>(data, 0);
    one_straggler<<<2000, device.warpSize>>>(data, 0, 5000);
  } else if (part == "caches") {
    for (int bytes : {8 << 20, 8 << 20, 1 << 27, 8 << 20}) scale<<<bytes / 1024, 256>>>(data);
  } else if (part == "atomics") {
    one_total<<<1024, 256>>>(data, 1);
    own_totals<<<1024, 256>>>(data, 1);
  } else {
    const int groups = 100000;
    static int flags[groups];
    mark<<<groups, 256>>>((int*)data);
    if (hipMemcpy(flags, data, sizeof flags, hipMemcpyDeviceToHost)) return 1;
    int marked = 0;
    for (int flag : flags) marked += flag == 1;
    std::printf("%d %d\n", marked, flags[groups - 1]);
    relay<<<groups, 256>>>((int*)data + groups);
  }
  return hipDeviceSynchronize();
}
