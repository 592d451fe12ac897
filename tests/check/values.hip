#include "cases.h"

KERNEL never_copied(float *out, const float *in) {
  float value = in[GID];  // BUG never_copied uninitialised
  out[GID] = 2 * value;   // BUG never_copied
}
CASE(never_copied) {
  never_copied<bug><<<2, 64>>>(fresh<float>(128), bug ? fresh<float>(128) : ramp<float>(128));
}

KERNEL half_copied(int *out, const int *in, int used) {
  int value = in[GID];                 // BUG half_copied uninitialised
  out[GID] = GID < used ? value : -1;  // BUG half_copied
}
CASE(half_copied) {
  int *first = fresh(128), *second = fresh(128);
  hipMemset(first, 0, 100 * sizeof(int));
  hipMemcpy(second, first, 128 * sizeof(int), hipMemcpyDeviceToDevice);
  half_copied<bug><<<2, 64>>>(fresh(128), second, 100 + bug);
}

KERNEL uncleared_total(float *total) {
  atomicAdd((int *)total, TID);  // BUG uncleared_total uninitialised
}
CASE(uncleared_total) { uncleared_total<bug><<<2, 64>>>(bug ? fresh<float>(1) : zeros<float>(1)); }

KERNEL as_index(int *out, const int *indices) {
  int index = indices[TID];  // BUG as_index uninitialised
  out[index] = 1;            // BUG as_index
}
CASE(as_index) { as_index<bug><<<1, 64>>>(fresh(65), bug ? fresh(64) : ramp(64)); }

KERNEL as_condition(int *out, const int *flags) {
  if (flags[TID] == 0) out[TID] = 1;  // BUG as_condition uninitialised
}
CASE(as_condition) { as_condition<bug><<<1, 64>>>(fresh(64), bug ? fresh(64) : zeros(64)); }

KERNEL partial_tile(int *out, const int *in, int n) {
  __shared__ int sums[128];
  if (TID < n) sums[TID] = in[TID];
  else if (!bug) sums[TID] = 0;
  __syncthreads();
  for (int step = blockDim.x / 2; step > 0; step /= 2) {
    if (TID < step) sums[TID] += sums[TID + step];
    __syncthreads();
  }
  if (TID == 0) *out = sums[0];  // BUG partial_tile uninitialised
}
CASE(partial_tile) { partial_tile<bug><<<1, 128>>>(fresh(1), ramp(100), 100); }

KERNEL uncleared_bins(int *out, const int *in) {
  __shared__ int bins[64];
  if (!bug) bins[TID] = 0;
  __syncthreads();
  atomicAdd(&bins[in[TID] % 64], 1);
  __syncthreads();
  out[TID] = bins[TID];  // BUG uncleared_bins uninitialised
}
CASE(uncleared_bins) { uncleared_bins<bug><<<1, 64>>>(fresh(64), ramp(64)); }

KERNEL local_values(int *out, int filled, int index) {
  volatile int local[40];
  for (int i = 0; i < filled; i++) local[i] = i * TID;
  int value = local[index];  // BUG local_values uninitialised
  out[TID] = value + 1;      // BUG local_values
}
CASE(local_values) { local_values<bug><<<1, 32>>>(fresh(32), 20, 19 + bug); }

KERNEL through_shuffle(int *out, const int *in, int lane) {
  int value = in[TID];                          // BUG through_shuffle uninitialised
  out[TID] = __shfl(value, lane + TID % 2, 32);  // BUG through_shuffle
}
CASE(through_shuffle) {
  int *in = fresh(32);
  hipMemset(in, 0, 16 * sizeof(int));
  through_shuffle<bug><<<1, 32>>>(fresh(32), in, bug ? 15 : 14);
}

#if defined(__GFX12__)
#define LOAD "global_load_b32 %0, %1, off\n"
#define LDS_LOAD "ds_load_b32 %0, %1\n"
#define WAIT(n) "s_wait_loadcnt " #n "\n"
#define LDS_WAIT "s_wait_dscnt 0\n"
#else
#define LOAD "global_load_dword %0, %1, off\n"
#define LDS_LOAD "ds_read_b32 %0, %1\n"
#define WAIT(n) "s_waitcnt vmcnt(" #n ")\n"
#define LDS_WAIT "s_waitcnt lgkmcnt(0)\n"
#endif

KERNEL no_wait(int *out, const int *in) {
  int value;
  asm volatile(LOAD : "=v"(value) : "v"(in + TID));  // BUG no_wait missing-wait
  if (!bug) asm volatile(WAIT(0) : "+v"(value));
  out[TID] = value * 3;  // BUG no_wait
}
CASE(no_wait) { no_wait<bug><<<1, 32>>>(fresh(32), ramp(32)); }

KERNEL short_wait(int *out, const int *in) {
  int first, second, used;
  asm volatile(LOAD : "=&v"(first) : "v"(in + TID));
  asm volatile(LOAD : "=&v"(second) : "v"(in + TID + 32));  // BUG short_wait missing-wait
  asm volatile(WAIT(1) "v_mov_b32 %0, %1" : "=v"(used) : "v"(bug ? second : first));  // BUG short_wait
  asm volatile(WAIT(0) : "+v"(first), "+v"(second));
  out[TID] = used + first + second;
}
CASE(short_wait) { short_wait<bug><<<1, 32>>>(fresh(32), ramp(64)); }

KERNEL wrong_counter(int *out) {
  __shared__ int tile[32];
  tile[TID] = TID;
  __syncthreads();
  int value, address = (size_t)(__attribute__((address_space(3))) int *)&tile[31 - TID];
  if (bug) asm volatile(LDS_LOAD WAIT(0) "v_not_b32 %0, %0" : "=v"(value) : "v"(address) : "memory");  // BUG wrong_counter missing-wait
  else asm volatile(LDS_LOAD LDS_WAIT "v_not_b32 %0, %0" : "=v"(value) : "v"(address) : "memory");
  out[TID] = value;
}
CASE(wrong_counter) { wrong_counter<bug><<<1, 32>>>(fresh(32)); }

template <typename T, int count> using Vector = T __attribute__((ext_vector_type(count)));

KERNEL matrix_too_soon(float *out) {
#if defined(__GFX9__)
  Vector<float, 4> sums;
  asm volatile("v_mfma_f32_16x16x4f32 %0, %1, %1, 0" : "=&v"(sums) : "v"(out[TID]));  // CDNA BUG matrix_too_soon matrix-hazard
  if (!bug) asm volatile("s_nop 15" : "+v"(sums));
  asm volatile("v_mov_b32 %0, %1" : "=v"(out[TID]) : "v"(sums.x));  // CDNA BUG matrix_too_soon
#elif defined(__GFX11__)
  Vector<float, 8> a = out[TID], b, c = 0;
#define WMMA(d, a) "v_wmma_f32_16x16x16_f16 " d ", " a ", %2, %3\n"
  if (bug) asm volatile(WMMA("%0", "%2") WMMA("%1", "%0") : "=&v"(b), "=&v"(c) : "v"(a), "v"(c));  // RDNA3 BUG matrix_too_soon matrix-hazard
  else asm volatile(WMMA("%0", "%2") "v_nop\n" WMMA("%1", "%0") : "=&v"(b), "=&v"(c) : "v"(a), "v"(c));
  out[TID] = c.x;
#endif
}
CASE(matrix_too_soon) { matrix_too_soon<bug><<<1, 64>>>(ramp<float>(64)); }

KERNEL early_return(int *out, int n) {
  __shared__ int first;
  if (bug && TID >= n) return;
  if (TID == 0) first = out[0];
  __syncthreads();  // BUG early_return barrier-divergence
  if (TID < n) out[TID + 1] = first;
}
CASE(early_return) { early_return<bug><<<1, 128>>>(ramp(129), 100); }

KERNEL barrier_in_branch(int *out, int waves) {
  if (TID < waves * 64) {
    out[TID] = 1;
    __syncthreads();  // BUG barrier_in_branch barrier-divergence
  }
}
CASE(barrier_in_branch) { barrier_in_branch<bug><<<1, 128>>>(fresh(128), bug ? 1 : 2); }

KERNEL absent_partner(int *out, int n) {
  if (TID < n) out[TID] = __shfl_xor(out[TID], n / 2 + TID % 2, 32);  // BUG absent_partner inactive-lane
}
CASE(absent_partner) { absent_partner<bug><<<1, 32>>>(ramp(32), bug ? 20 : 32); }
