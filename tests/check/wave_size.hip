// Code that assumes the other wave size. Each clean twin does the same with waves of any size.
#include <hip/hip_cooperative_groups.h>

#include "cases.h"

template <typename T> __device__ T sum_down(T x, int first, int width = warpSize) {
  for (int offset = first; offset; offset /= 2) x += __shfl_down(x, offset, width);
  return x;
}

KERNEL half_sum(const float *in, float *out) {
  float x = in[GID];
  for (int offset = bug ? 16 : warpSize / 2; offset; offset /= 2) x += __shfl_down(x, offset);  // CDNA BUG half_sum wave-size
  if (TID == 0) out[blockIdx.x] = x;
}
CASE(half_sum) { half_sum<bug><<<2, 64>>>(ramp<float>(128), fresh<float>(2)); }

KERNEL half_count(int *out, int n) {
  int x = GID < n;
  for (int offset = 1; offset < 32; offset *= 2) x += __shfl_xor(x, offset);  // CDNA BUG half_count wave-size
  if (TID % (bug ? warpSize : 32) == 0) atomicAdd(out, x);
}
CASE(half_count) { half_count<bug><<<2, 128>>>(zeros(1), 256); }

KERNEL half_maximum(const double *in, double *out) {
  double x = in[GID];
  for (int offset = 16; offset; offset /= 2) x = fmax(x, __shfl_down(x, offset));  // CDNA BUG half_maximum wave-size
  out[GID] = bug ? __shfl(x, 0) : __shfl(x, 0, 32);
}
CASE(half_maximum) { half_maximum<bug><<<1, 64>>>(ramp<double>(64), fresh<double>(64)); }

// The assertions in the `_sync` functions put branches between the steps.
KERNEL half_rows(const float *in, float *out, int rows) {
  if (threadIdx.y >= rows) return;
  float x = in[threadIdx.y * warpSize + TID];
  for (int offset = bug ? 16 : warpSize / 2; offset; offset /= 2) x += __shfl_xor_sync(~0ull, x, offset);  // CDNA BUG half_rows wave-size
  if (TID == 0) out[threadIdx.y] = x;
}
CASE(half_rows) {
  hipDeviceProp_t device;
  hipGetDeviceProperties(&device, 0);
  half_rows<bug><<<1, dim3(device.warpSize, 4)>>>(ramp<float>(256), fresh<float>(4), 3);
}

KERNEL half_shares(const float *in, float *out, float *sums) {
  float x = in[GID];
  for (int offset = 16; offset; offset /= 2) x += __shfl_xor(x, offset);  // CDNA BUG half_shares wave-size
  out[GID] = in[GID] / x;
  if (TID % (bug ? warpSize : 32) == 0) sums[GID / 32] = x;
}
CASE(half_shares) { half_shares<bug><<<1, 128>>>(ramp<float>(128), fresh<float>(128), fresh<float>(4)); }

KERNEL half_loop(const int *in, int *out, int first) {
  int x = in[GID];
  for (int offset = first; offset; offset /= 2) x += __shfl_down(x, offset);  // CDNA BUG half_loop wave-size
  if (TID % (bug ? warpSize : 32) == 0) atomicAdd(out, x);
}
CASE(half_loop) { half_loop<bug><<<1, 128>>>(ramp(128), zeros(1), 16); }

KERNEL half_scan(int *p) {
  int x = p[TID], lane = TID % (bug ? warpSize : 32);
  for (int offset = 1; offset < 32; offset *= 2) {
    int below = __shfl_up(x, offset);  // CDNA BUG half_scan wave-size
    if (lane >= offset) x += below;
  }
  p[TID] = x;
}
CASE(half_scan) { half_scan<bug><<<1, 128>>>(ramp(128)); }

KERNEL two_leaders(const float *in, float *sums) {
  float x = in[GID];
  for (int offset = warpSize / 2; offset; offset /= 2) x += __shfl_down(x, offset);  // CDNA BUG two_leaders wave-size
  if (TID % (bug ? 32 : warpSize) == 0) sums[TID / 32] = x;
}
CASE(two_leaders) { two_leaders<bug><<<1, 128>>>(ramp<float>(128), fresh<float>(4)); }

KERNEL double_sum(const float *in, float *out) {
  float x = in[GID];
  for (int offset = bug ? 32 : warpSize / 2; offset; offset /= 2) x += __shfl_down(x, offset);  // RDNA3 BUG double_sum wave-size
  if (TID == 0) *out = x;
}
CASE(double_sum) { double_sum<bug><<<1, 64>>>(ramp<float>(64), fresh<float>(1)); }

KERNEL double_count(const int *in, int *out) {
  int x = in[GID];
  for (int offset = 32; offset; offset /= 2)
    x = bug ? x + __shfl_xor(x, offset, 64) : max(x, __shfl_xor(x, offset, 64));  // RDNA3 BUG double_count wave-size
  out[GID] = x;
}
CASE(double_count) { double_count<bug><<<1, 64>>>(ramp(64), fresh(64)); }

KERNEL short_count(const int *in, int *out) {
  auto votes = __ballot(in[GID] % 3);  // CDNA BUG short_count wave-size
  if (TID % warpSize == 0) out[GID / warpSize] = bug ? __popc(votes) : __popcll(votes);
}
CASE(short_count) { short_count<bug><<<1, 128>>>(ramp(128), fresh(4)); }

KERNEL short_ranks(const int *in, int *out) {
  unsigned votes = __ballot(in[GID] % 3) >> (bug ? 0 : __lane_id() & 32);  // CDNA BUG short_ranks wave-size
  if (in[GID] % 3) out[GID] = __popc(votes & ((1u << TID % 32) - 1));
}
CASE(short_ranks) { short_ranks<bug><<<1, 128>>>(ramp(128), fresh(128)); }

KERNEL short_mask(int *p) {
  p[TID] = __shfl_xor_sync(bug ? 0xffffffffull : ~0ull, p[TID], 1);  // CDNA BUG short_mask wave-size
}
CASE(short_mask) { short_mask<bug><<<1, 64>>>(ramp(64)); }

KERNEL given_mask(int *p, unsigned long long mask) {
  if (TID < 20) p[TID] = __popcll(__ballot_sync(mask, p[TID] & 1));  // BUG given_mask inactive-lane
  else p[TID] = __all_sync(__activemask(), p[TID] & 1);
}
CASE(given_mask) { given_mask<bug><<<1, 64>>>(ramp(64), bug ? 0xffff : 0xfffff); }

KERNEL full_mask(int *p) {
  if (TID < 20) p[TID] = __shfl_sync(bug ? ~0ull : __activemask(), p[TID], 1);  // BUG full_mask inactive-lane
}
CASE(full_mask) { full_mask<bug><<<1, 64>>>(ramp(64)); }

// The rest works in groups of 32 lanes, and is right on any GPU.
__global__ void two_stages(const float *in, float *out) {
  __shared__ float sums[32];
  float x = sum_down(in[GID], 16);
  if (TID % 32 == 0) sums[TID / 32] = x;
  __syncthreads();
  float padded = sum_down(TID < blockDim.x / 32 ? sums[TID] : 0, 16);
  float repeated = sum_down(TID % 32 < blockDim.x / 32 ? sums[TID % 32] : 0, 16);
  if (TID == 0) out[0] = padded, out[1] = repeated;
}

__global__ void first_group(const int *in, int *out) {
  int narrow = sum_down(in[TID], 16, 32), tiled = in[TID] * 3;
  auto tile = cooperative_groups::tiled_partition<32>(cooperative_groups::this_thread_block());
  for (int offset = 16; offset; offset /= 2) tiled += tile.shfl_xor(tiled, offset);
  if (tile.thread_rank() == 0) out[TID] = tiled;
  if (TID == 0) out[1] = narrow;
  if (TID >= 32) return;
  int alone = sum_down(in[TID] + 1, 16, 32), votes = __popc(__ballot(in[TID] & 1));
  if (TID == 0) out[2] = alone + votes;
}

__global__ void halves(const int *in, unsigned *out) {
  auto odd = __ballot(in[TID] & 1);
  out[TID] = __lane_id() < 32 ? unsigned(odd) : unsigned(odd >> 32);
  unsigned lower = __ballot(in[TID] & 2);
  __syncthreads();
  unsigned upper = __ballot(in[TID] & 2) >> 32;
  out[64 + TID] = __popc(lower) * 100 + __popc(upper);
}

__global__ void first_votes(const int *in, unsigned *out) { out[TID] = __ballot(in[TID] & 1) & 0xff; }

__global__ void scan(int *p) {
  int x = p[TID];
  for (int offset = 1; offset < 64; offset *= 2) {
    int below = __shfl_up(x, offset);
    if (__lane_id() >= offset) x += below;
  }
  p[TID] = x;
}

__global__ void padded_maximum(const float *in, float *out) {
  float x = TID < 4 ? in[TID] : -1e30f;
  for (int offset = 16; offset; offset /= 2) x = fmaxf(x, __shfl_xor(x, offset));
  if (TID == 0) *out = x;
}

// Only the first group's sum is 528. The second loop's sums are used by every lane.
__global__ void chosen_by_value(const int *in, int *out, int first) {
  int x = sum_down(in[TID], first);
  if (TID % 32 == 0 && x == 528) out[64] = x;
  x = in[TID];
  for (int offset = first; offset; offset /= 2) x += __shfl_xor(x, offset);
  if (TID == 0) out[65] = 1;
  out[TID] = x;
}

CASE(groups_in_loops) {
  padded_maximum<<<1, 64>>>(ramp<float>(4), fresh<float>(1));
  chosen_by_value<<<1, 64>>>(ramp(64), fresh(66), 16);
}

CASE(groups_of_32) {
  std::vector<float> ones(1024, 1);
  float *in = fresh<float>(1024);
  hipMemcpy(in, ones.data(), 4096, hipMemcpyHostToDevice);
  two_stages<<<1, 1024>>>(in, fresh<float>(2));
  first_group<<<1, 64>>>(ramp(64), fresh(64));
  halves<<<1, 64>>>(ramp(64), fresh<unsigned>(128));
  first_votes<<<1, 64>>>(ramp(64), fresh<unsigned>(64));
  scan<<<1, 64>>>(ramp(64));
}
