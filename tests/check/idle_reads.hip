// A read outside LDS cannot fault, so it is an error only if its value is used.
#include "cases.h"

// Every lane loads, as in rocFFT, though the compiler could tell that few need to.
__device__ int kept(int value) {
  asm volatile("" : "+v"(value));
  return value;
}

KERNEL past_dynamic(int *out, int n) {
  extern __shared__ int row[];
  if (TID < 60) row[TID] = TID;
  __syncthreads();
  int value = kept(row[TID + 1]);  // BUG past_dynamic out-of-bounds
  if (TID < n) out[TID] = value;
}
CASE(past_dynamic) { past_dynamic<bug><<<1, 64, 240>>>(fresh(64), 59 + bug); }

KERNEL past_array(int *out, int n) {
  __shared__ int row[64];
  row[TID] = TID;
  __syncthreads();
  int value = kept(row[TID + 1]);  // BUG past_array out-of-bounds
  if (TID < n) out[TID] = value;
}
CASE(past_array) { past_array<bug><<<1, 64>>>(fresh(64), 63 + bug); }
