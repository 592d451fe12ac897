// Shuffles and votes.
#include <hip/hip_cooperative_groups.h>

#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

template <class T> __global__ void shuffles(T *out, const T *in, const int *sources, int by, int width) {
  const int i = INDEX;
  out[4 * i] = __shfl(in[i], sources[i], width);
  out[4 * i + 1] = __shfl_up(in[i], by, width);
  out[4 * i + 2] = __shfl_down(in[i], by, width);
  out[4 * i + 3] = __shfl_xor(in[i], by, width);
}
template __global__ void shuffles(int *, const int *, const int *, int, int);
template __global__ void shuffles(double *, const double *, const int *, int, int);

__device__ float wave_sum(float value) {
  for (int by = warpSize / 2; by; by /= 2) value += __shfl_down(value, by);
  return value;
}

__global__ void shuffle_sum(float *sums, const float *in, int count) {
  __shared__ float of_wave[32];
  const int i = INDEX, lane = threadIdx.x % warpSize, wave = threadIdx.x / warpSize;
  const float sum = wave_sum(i < count ? in[i] : 0);
  if (lane == 0) of_wave[wave] = sum;
  __syncthreads();
  if (wave) return;
  const float total = wave_sum(lane < blockDim.x / warpSize ? of_wave[lane] : 0);
  if (lane == 0) sums[blockIdx.x] = total;
}

__global__ void votes_in_a_branch(unsigned long *out, const int *values) {
  const int i = INDEX, value = values[i];
  if (value & 1) {
    out[4 * i] = __ballot(value & 2);
    out[4 * i + 1] = __any(value & 4);
    out[4 * i + 2] = __all(value & 8);
    out[4 * i + 3] = __builtin_amdgcn_readfirstlane(value);
  }
}

// Each round serves the lanes that agree with the first one left.
__global__ void find_peers(unsigned long *peers, const int *keys) {
  const int i = INDEX;
  bool served = false;
  while (const unsigned long waiting = __ballot(!served)) {
    const bool mine = __shfl(keys[i], __ffsll((unsigned long long)waiting) - 1) == keys[i];
    const unsigned long mask = __ballot(mine);
    if (mine) peers[i] = mask, served = true;
  }
}

__global__ void compact(int *out, int *total, const int *in, int count) {
  const int i = INDEX;
  if (i >= count || in[i] % 3) return;
  const unsigned long mask = __ballot(1);
  const int rank = __popcll(mask & ((1ul << __lane_id()) - 1));
  int start = 0;
  if (rank == 0) start = atomicAdd(total, __popcll(mask));
  out[__shfl(start, __ffsll((unsigned long long)mask) - 1) + rank] = in[i];
}

// AMD's library builds these from DPP and permlane instructions.
extern "C" __device__ int __ockl_wfred_add_i32(int), __ockl_wfred_max_i32(int),
    __ockl_wfscan_add_i32(int, bool);

__global__ void library_scans(int4 *out, const int *in) {
  const int i = INDEX;
  out[i] = {__ockl_wfred_add_i32(in[i]), __ockl_wfred_max_i32(in[i]),
            __ockl_wfscan_add_i32(in[i], true), __ockl_wfscan_add_i32(in[i], false)};
}

__global__ void tile_sums(int *out, const int *in) {
  namespace cg = cooperative_groups;
  const auto tile = cg::tiled_partition<8>(cg::this_thread_block());
  int value = in[INDEX];
  for (int by = 4; by; by /= 2) value += tile.shfl_xor(value, by);
  tile.sync();
  out[INDEX] = value * 8 + tile.thread_rank();
}
