// Kernels whose threads part and meet again, in workgroups of any size.
#define THREAD int i = blockIdx.x * blockDim.x + threadIdx.x

__device__ unsigned collatz(unsigned value) {
  unsigned steps = 0;
  for (; value > 1; steps++) value = value & 1 ? 3 * value + 1 : value / 2;
  return steps;
}

// Each lane takes the result of the lane opposite, with nothing but lockstep in between.
extern "C" __global__ void mirror_through_lds(unsigned *out, const unsigned *in) {
  THREAD;
  __shared__ unsigned steps[1024];
  steps[threadIdx.x] = collatz(in[i]);
  __builtin_amdgcn_wave_barrier();
  out[i] = steps[threadIdx.x ^ (warpSize - 1)];
}

extern "C" __global__ void mirror_through_memory(unsigned *out, const unsigned *in) {
  THREAD;
  out[i] = collatz(in[i]);
  __builtin_amdgcn_wave_barrier();
  unsigned opposite = out[i ^ (warpSize - 1)];
  __builtin_amdgcn_wave_barrier();
  out[i] = opposite;
}

extern "C" __global__ void mirror_by_shuffle(unsigned *out, const unsigned *in) {
  THREAD;
  out[i] = __shfl_xor(collatz(in[i]), warpSize - 1);
}

// The wave's count of iterations outlives the loop, and its mask is data.
extern "C" __global__ void slowest_lane(unsigned *out, const unsigned *in) {
  THREAD;
  unsigned left = collatz(in[i]), iterations = 0;
  for (; __any(left > 0); iterations++) left -= left > 0;
  out[i] = iterations + 1000 * __popcll(__ballot(in[i] & 1));
}

extern "C" __global__ void sum_of_steps(float *sums, double *wide, unsigned *out,
                                        const unsigned *in, int n) {
  THREAD;
  if (i >= n) return;
  unsigned steps = collatz(in[i]);
  out[i] = atomicAdd(&sums[i % 3], 1.0f);
  atomicAdd(wide, double(steps));
}
