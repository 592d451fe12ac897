#include "cases.h"

// Every wave loads, as in Triton's code, though the compiler could tell that few need to.
template <typename T> __device__ T kept(T value) {
  asm volatile("" : "+v"(value));
  return value;
}

KERNEL spare_waves_after(int *data, int *out) {
  int value = kept(data[TID % 32]);     // BUG spare_waves_after global-race
  if (TID < 32) data[TID] = 2 * value;  // BUG spare_waves_after
  if (bug && TID == 100) *out = value;
}
CASE(spare_waves_after) { spare_waves_after<bug><<<1, 128>>>(ramp(32), fresh(1)); }

KERNEL spare_waves_before(int *data, int *out) {
  int value = kept(data[TID % 32]);           // BUG spare_waves_before global-race
  if (TID >= 96) data[TID - 96] = 2 * value;  // BUG spare_waves_before
  if (bug && TID == 3) *out = value;
}
CASE(spare_waves_before) { spare_waves_before<bug><<<1, 128>>>(ramp(32), fresh(1)); }

KERNEL after_reduction(float *data, float *out, int writer) {
  float value = kept(data[TID % 32]), sum = value;
  for (int step = 16; step; step /= 2) sum += __shfl_xor(sum, step);
  sum = kept(tanhf(sum));
  if (TID < 32) data[TID] = value / sum;  // BUG after_reduction global-race
  if (bug && TID == writer) *out = sum;
}
CASE(after_reduction) { after_reduction<bug><<<1, 128>>>(ramp<float>(32), fresh<float>(1), 127); }

KERNEL one_for_all(int *count, int *out) {
  int value = kept(*count);          // BUG one_for_all global-race
  if (TID == 0) *count = value + 1;  // BUG one_for_all
  if (bug) out[TID] = value;
}
CASE(one_for_all) { one_for_all<bug><<<1, 128>>>(ramp(1), fresh(128)); }

KERNEL last_lane(int *out, int wanted) {
  __shared__ int tile[129];
  tile[TID] = TID;  // BUG last_lane lds-race
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "wavefront");
  __builtin_amdgcn_wave_barrier();
  int next = kept(tile[TID + 1]);  // BUG last_lane
  out[TID] = TID % 32 < wanted ? next : 0;
}
CASE(last_lane) { last_lane<bug><<<1, 128>>>(fresh(128), 31 + bug); }

KERNEL summed_in_loop(int *data, int *out, int n, int writer) {
  int sum = 0;
  for (int i = TID % 32; i < n; i += 32) {
    int value = kept(data[i]);          // BUG summed_in_loop global-race
    if (TID < 32) data[i] = 2 * value;  // BUG summed_in_loop
    sum += value;
  }
  if (TID == writer) *out = sum;
}
CASE(summed_in_loop) { summed_in_loop<bug><<<1, 128>>>(ramp(96), fresh(1), 96, bug ? 70 : 7); }

// The value of one round is wanted in the next, in which the same test comes out otherwise.
KERNEL used_next_round(int *data, int *out, int rounds, int reader) {
  int previous = 0;
  for (int round = 0; round < rounds; round++) {
    bool is_wanted = round == 1;
    int value = kept(data[32 * round + TID % 32]);  // BUG used_next_round global-race
    if (is_wanted && TID == reader) *out = previous;
    if (TID < 32 && !round) data[TID] = 0;  // BUG used_next_round
    previous = value;
  }
}
CASE(used_next_round) { used_next_round<bug><<<1, 128>>>(ramp(96), fresh(1), 3, bug ? 70 : 7); }

KERNEL chosen_by_data(int *data, int *out, const int *wanted) {
  int value = data[TID], choice = wanted[TID];
  asm volatile("" : "+v"(value), "+v"(choice));
  out[TID] = choice ? value : 0;
  if (TID == 0) data[100] = 0;  // BUG chosen_by_data global-race
}
CASE(chosen_by_data) {
  int *wanted = ramp(128);
  hipMemset(wanted + 100 + bug, 0, sizeof(int));
  chosen_by_data<bug><<<1, 128>>>(ramp(128), fresh(128), wanted);
}

KERNEL branch_before_barrier(int *count, int limit) {
  int value = *count;
  if (value > limit) value = kept(value / limit);
  if (TID == (bug ? 64 : 0)) count[1] = value;
  if (TID == 0) *count = 0;  // BUG branch_before_barrier global-race
  __syncthreads();
}
CASE(branch_before_barrier) { branch_before_barrier<bug><<<1, 128>>>(ramp(2), 5); }

KERNEL unused_overrun(int *out, const int *in, int n) {
  int value = kept(in[TID]);  // BUG unused_overrun out-of-bounds
  if (TID < n) out[TID] = value;
}
CASE(unused_overrun) { unused_overrun<bug><<<1, 64>>>(fresh(64), ramp(bug ? 63 : 64), 60); }

KERNEL discarded_shuffle(int *out, const int *in, int n, int last) {
  if (TID >= n) return;
  int next = __shfl_down(in[TID], 1, 32);  // BUG discarded_shuffle inactive-lane
  out[TID] = in[TID] <= last ? next : 0;   // BUG discarded_shuffle
}
CASE(discarded_shuffle) { discarded_shuffle<bug><<<1, 32>>>(fresh(32), ramp(32), 20, 19 + bug); }

KERNEL shuffled_into_lds(int *out, int n, int wanted) {
  __shared__ int tile[32];
  if (TID < n) tile[TID] = __shfl_down(out[TID], 4, 32);  // BUG shuffled_into_lds inactive-lane
  __syncthreads();
  if (TID == 0) out[32] = tile[wanted];  // BUG shuffled_into_lds
}
CASE(shuffled_into_lds) { shuffled_into_lds<bug><<<1, 32>>>(ramp(33), 20, 15 + bug); }

KERNEL swizzle(int *out, int n) {
  if (TID < n) out[TID] = __builtin_amdgcn_ds_swizzle(out[TID], 0x041F);  // BUG swizzle inactive-lane
}
CASE(swizzle) { swizzle<bug><<<1, 32>>>(ramp(32), 20 + bug); }

KERNEL lane_read(int *out, int n, int lane) {
  if (TID < n) out[TID] = __builtin_amdgcn_readlane(3 * out[TID], lane);  // BUG lane_read inactive-lane
}
CASE(lane_read) { lane_read<bug><<<1, 32>>>(ramp(32), 20, 19 + bug); }

// A harmless shuffle is not blamed for what was never written.
KERNEL beside_a_shuffle(int *out, const int *in, int n) {
  if (TID >= n) return;
  int value = in[TID];  // BUG beside_a_shuffle uninitialised
  int next = __shfl_down(value, 1, 32);
  out[TID] = value + (TID + 1 < n ? next : 0);  // BUG beside_a_shuffle
}
CASE(beside_a_shuffle) { beside_a_shuffle<bug><<<1, 32>>>(fresh(32), bug ? fresh(32) : ramp(32), 1); }
