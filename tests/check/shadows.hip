// Races that a compact shadow could lose.
#include "cases.h"

#include <unistd.h>

// Each thread has a byte, and a later wave's other bytes must not hide the first wave's.
KERNEL neighbouring_bytes(char *bytes, int *out) {
  if (TID == 0) bytes[0] = 1;  // BUG neighbouring_bytes global-race
  if (TID == 64) bytes[1] = 2;
  if (!bug) __syncthreads();
  if (TID == 128) *out = bytes[0];  // BUG neighbouring_bytes
}
CASE(neighbouring_bytes) { neighbouring_bytes<bug><<<1, 192>>>(zeros<char>(4), fresh(1)); }

KERNEL shared_bytes(int *out, int at) {
  __shared__ char bytes[4];
  if (TID == 0) bytes[at] = 1;  // BUG shared_bytes lds-race
  if (TID == 64) bytes[at + 1] = 2;
  if (!bug) __syncthreads();
  if (TID == 128) *out = bytes[at];  // BUG shared_bytes
}
CASE(shared_bytes) { shared_bytes<bug><<<1, 192>>>(fresh(1), 0); }

__global__ void sum_first(int *out, const int *in) { out[GID] = in[GID]; }
__global__ void sum_second(int *out, const int *in) {
  out[GID] = in[GID];  // BUG second_reader global-race
}
__global__ void overwrite(int *in) {
  in[GID] = -1;  // BUG second_reader
}
CASE(second_reader) {
  int *in = ramp(256), *first = fresh(256), *second = fresh(256);
  hipStream_t one, other;
  hipStreamCreate(&one), hipStreamCreate(&other);
  sum_first<<<2, 128, 0, one>>>(first, in);
  sum_second<<<2, 128, 0, other>>>(second, in);
  if (!bug) hipStreamSynchronize(other);
  overwrite<<<2, 128, 0, one>>>(in);
}

struct Pair {
  short read, written;
};
__global__ void gather(int *out, const Pair *pairs) {
  out[GID] = pairs[GID * 7 % 256].read;  // BUG other_field global-race
}
KERNEL set_field(Pair *pairs) {
  (bug ? pairs[GID].read : pairs[GID].written) = 3;  // BUG other_field
}
CASE(other_field) {
  Pair *pairs = zeros<Pair>(256);
  int *out = fresh(256);
  hipStream_t one, other;
  hipStreamCreate(&one), hipStreamCreate(&other);
  gather<<<2, 128, 0, one>>>(out, pairs);
  set_field<bug><<<2, 128, 0, other>>>(pairs);
}

// Two arguments for one array, which only the last workgroup writes.
__global__ void aliases(int *out, const int *in) {
  int value = in[0];                                            // BUG aliases global-race
  if (blockIdx.x == gridDim.x - 1 && TID == 0) out[0] = value;  // BUG aliases
  out[1 + GID] = value;
}
CASE(aliases) {
  int *out = zeros(1 + 64 * 64);
  aliases<<<64, 64>>>(out, bug ? out : ramp(1));
}

// Only one late workgroup differs from those before it.
KERNEL late_group(int *out, const int *shifts) {
  __shared__ int values[128];
  values[TID] = GID;
  __syncthreads();
  int seen = values[127 - TID];
  __syncthreads();
  values[TID] = seen;                            // BUG late_group lds-race
  out[GID] = values[TID ^ shifts[blockIdx.x]];  // BUG late_group
}
CASE(late_group) {
  int *shifts = zeros(200), shift = bug ? 64 : 0;
  hipMemcpy(shifts + 170, &shift, sizeof shift, hipMemcpyHostToDevice);
  late_group<bug><<<200, 128>>>(fresh(200 * 128), shifts);
}

KERNEL late_gap(int *out, int count) {
  __shared__ int values[64];
  if (!bug || GID < count) values[TID] = GID;
  __syncthreads();
  out[GID] = values[63 - TID];  // BUG late_gap uninitialised
}
CASE(late_gap) { late_gap<bug><<<200, 64>>>(fresh(200 * 64), 200 * 64 - 5); }

KERNEL many_barriers(int *values, int *out, int rounds) {
  for (int round = 0; round < rounds; round++) __syncthreads();
  values[TID] = TID;  // BUG many_barriers global-race
  if (!bug) __syncthreads();
  out[TID] = values[TID ^ 64];  // BUG many_barriers
}
CASE(many_barriers) { many_barriers<bug><<<1, 128>>>(zeros(128), fresh(128), 20000); }

KERNEL counting_wait(volatile int *flag, int *count) {
  while (!*flag) {  // BUG counting_wait deadlock
    atomicAdd(count, 1);
    if (!bug && TID == 0 && atomicAdd(count, 0) > 50000) *flag = 1;
  }
}
CASE(counting_wait) { counting_wait<bug><<<1, 64>>>(zeros(1), zeros(1)); }

// The second kernel's atomics meet only the first's, unless the clearing is remembered too.
__global__ void count_first(int *bins) { atomicAdd(bins + TID, 1); }
__global__ void count_second(int *bins) {
  atomicAdd(bins + TID, 1);  // BUG atomics_after_fill global-race
}
__global__ void clear_bins(int *bins) {
  bins[TID] = 0;  // BUG atomics_after_fill
}
CASE(atomics_after_fill) {
  int *bins = zeros(64);
  hipStream_t one, other;
  hipStreamCreate(&one), hipStreamCreate(&other);
  clear_bins<<<1, 64, 0, one>>>(bins);
  if (!bug) hipStreamSynchronize(one);
  count_first<<<1, 64, 0, one>>>(bins);
  usleep(200000);  // which orders nothing
  count_second<<<1, 64, 0, other>>>(bins);
}

// Two arrays in one allocation, as a pool allocator makes them. The first one's end is overrun.
KERNEL pooled(int *out, const int *in, int count) {
  int value = in[GID];                                    // BUG pooled global-race
  if (GID < count) out[GID + (bug ? 1 : 0)] = value + 1;  // BUG pooled
}
CASE(pooled) {
  int count = 256 * 64, *pool = ramp(2 * count);
  pooled<bug><<<256, 64>>>(pool, pool + count, count);
}

// Only the end of the input lies under the output.
__global__ void overlapping(int *out, const int *in) {
  int value = in[GID];   // BUG overlapping global-race
  out[GID] = value + 1;  // BUG overlapping
}
CASE(overlapping) {
  int count = 256 * 64, *pool = ramp(2 * count);
  overlapping<<<256, 64>>>(pool + count - (bug ? 3000 : 0), pool);
}

// The start of the input lies under the end of the output, which begins before it.
__global__ void overtaking(int *out, const int *in) {
  int value = in[GID];   // BUG overtaking global-race
  out[GID] = value + 1;  // BUG overtaking
}
CASE(overtaking) {
  int count = 256 * 64, *pool = ramp(2 * count);
  overtaking<<<256, 64>>>(pool, pool + count - (bug ? 3000 : 0));
}

__global__ void read_pool(int *out, const int *in) {
  out[GID] = in[GID];  // BUG pool_reused global-race
}
__global__ void reuse_pool(int *in) {
  in[5000 + GID] = -1;  // BUG pool_reused
}
CASE(pool_reused) {
  int count = 256 * 64, *pool = ramp(2 * count);
  hipStream_t one, other;
  hipStreamCreate(&one), hipStreamCreate(&other);
  read_pool<<<256, 64, 0, one>>>(pool, pool + count);
  if (!bug) hipStreamSynchronize(one);
  reuse_pool<<<1, 64, 0, other>>>(pool + count);
}
