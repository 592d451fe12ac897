#define KERNEL extern "C" __global__ void

KERNEL weigh(double *out, char small, int middle, double large, short last) {
  out[threadIdx.x] = small + middle * large + last * int(threadIdx.x);
}

// A vector that is indexed by a variable stays in registers.
KERNEL pick(int *out, const int *in, int from, int to) {
  using Vector = int __attribute__((ext_vector_type(32)));
  Vector values;
#pragma unroll
  for (int n = 0; n < 32; n++) values[n] = in[32 * threadIdx.x + n];
  values[to] = values[from] + 1;
#pragma unroll
  for (int n = 0; n < 32; n++) out[32 * threadIdx.x + n] = values[n];
}

__device__ __noinline__ int depth_sum(int n) {
  volatile int here = n;
  return n ? depth_sum(n - 1) + here : 0;
}

// With recursion nothing is known of the descriptors, and scratch's must be told from the user's.
KERNEL buffer_and_stack(int *out, int *in, int bytes) {
  volatile int kept = threadIdx.x % 5;
  auto buffer = __builtin_amdgcn_make_buffer_rsrc(in, 0, bytes, 0x31027000);
  int sum = depth_sum(kept);
  out[threadIdx.x] = sum + kept + __builtin_amdgcn_raw_buffer_load_b32(buffer, 4 * threadIdx.x, 0, 0);
}

KERNEL place(unsigned *out) {
  out[blockIdx.x] = __smid();
#ifdef __GFX12__  // HIP's header reads a register that no longer holds the place
  out[blockIdx.x] += __builtin_amdgcn_s_getreg(23 | 31 << 11);
#endif
}

KERNEL copy(int *out, const int *in) { out[threadIdx.x] = in[threadIdx.x]; }

KERNEL publish(int *data, int *flag) {
  data[threadIdx.x] = 1;
  __hip_atomic_fetch_add(flag, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
}
