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

// These arrays stay in registers. The lanes that are still in a loop share its index.
template <typename T, int N> __device__ void keep_least(T *out, const T *in, int count, int k) {
  THREAD;
  T least[N];
  for (int j = 0; j < k; j++) least[j] = 127;
  for (int p = 0; p < count - i % 5; p++) {
    T value = in[i * count + p];
    if (value >= least[k - 1]) continue;
    int j = k - 1;
    for (; j > 0 && least[j - 1] > value; j--) least[j] = least[j - 1];
    least[j] = value;
  }
  for (int j = 0; j < k; j++) out[i * k + j] = least[j];
}

#define KEEP_LEAST(name, T, N)                                                                     \
  extern "C" __global__ __launch_bounds__(256) void name(T *out, const T *in, int count, int k) {  \
    keep_least<T, N>(out, in, count, k);                                                           \
  }
KEEP_LEAST(least_int8, signed char, 32)
KEEP_LEAST(least_int32, int, 32)
KEEP_LEAST(least_float32, float, 16)
KEEP_LEAST(least_float64, double, 16)

// Each lane below `n` makes some rounds. In each, it adds what its neighbour has by then.
extern "C" __global__ void leave_in_turn(unsigned *sums, const unsigned *in, int n) {
  THREAD;
  if (i >= n) return;
  unsigned left = in[i] % 7;
#pragma nounroll
  do {
    unsigned sum = sums[i] + sums[i ^ 1];
    __builtin_amdgcn_wave_barrier();
    sums[i] = sum;
    __builtin_amdgcn_wave_barrier();
  } while (left--);
}

// The lanes from `first` on read far beyond their private array, before the wave exchanges.
extern "C" __global__ void fault_between_meetings(unsigned *out, const unsigned *in, int first) {
  THREAD;
  volatile unsigned own[64];
  own[1] = collatz(collatz(collatz(in[i]) + in[i]) + in[i]);
  out[i] = __shfl_xor(own[1 + (i / first << 12)], warpSize - 1);
}
