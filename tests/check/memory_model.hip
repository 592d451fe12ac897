// Flags between workgroups, scopes, float atomics, and lanes that exchange through LDS.
#include "cases.h"

#define AGENT __HIP_MEMORY_SCOPE_AGENT
#define GROUP __HIP_MEMORY_SCOPE_WORKGROUP
#define LOAD(flag) __hip_atomic_load(flag, __ATOMIC_RELAXED, AGENT)
#define STORE(flag, value) __hip_atomic_store(flag, value, __ATOMIC_RELAXED, AGENT)

KERNEL no_acquire(int *data, int *flag, int *out) {
  if (blockIdx.x == 0) {
    data[TID] = TID;  // BUG no_acquire global-race
    __threadfence();
    STORE(flag, 1);  // BUG no_acquire
  } else {
    while (!LOAD(flag)) {}  // BUG no_acquire
    bug ? __threadfence_block() : __threadfence();
    out[TID] = data[TID];  // BUG no_acquire
  }
}
CASE(no_acquire) { no_acquire<bug><<<2, 32>>>(zeros(32), zeros(1), fresh(32)); }

KERNEL early_acquire(int *data, int *flag, int *out) {
  if (blockIdx.x == 1) {
    data[TID] = TID;  // BUG early_acquire global-race
    __hip_atomic_store(flag, 1, __ATOMIC_RELEASE, AGENT);
  } else {
    __threadfence();
    while (!LOAD(flag)) {}
    out[TID] = bug ? data[TID] : LOAD(data + TID);  // BUG early_acquire
  }
}
CASE(early_acquire) { early_acquire<bug><<<2, 32>>>(zeros(32), zeros(1), fresh(32)); }

// Reading one sum brings the next one's place into the cache, before that is written.
KERNEL stale_line(int *sums, int *flags, int *out) {
  constexpr int stride = bug ? 1 : 64;
  sums[stride * blockIdx.x] = blockIdx.x;  // BUG stale_line global-race
  __threadfence();
  STORE(flags + 16 * blockIdx.x, 1);
  int total = 0;
  for (int other = 1; blockIdx.x == 0 && other < gridDim.x; other++) {
    while (!LOAD(flags + 16 * other)) {}
    total += sums[stride * other + TID];  // BUG stale_line
  }
  out[blockIdx.x] = total;
}
CASE(stale_line) { stale_line<bug><<<4, 1>>>(zeros(256), zeros(64), fresh(4)); }

// The last workgroup of one row brings the other row's sums into a cache that they may share.
KERNEL shared_line(int *sums, int *arrived, int *out) {
  int *row = sums + (bug ? 4 : 64) * blockIdx.y;
  row[blockIdx.x] = blockIdx.x;  // BUG shared_line global-race
  __threadfence();
  if (atomicAdd(arrived + 16 * blockIdx.y, 1) != gridDim.x - 1) return;
  for (int at = TID; at < gridDim.x; at++) out[blockIdx.y] += row[at];  // BUG shared_line
}
CASE(shared_line) { shared_line<bug><<<dim3(4, 2), 1>>>(zeros(128), zeros(32), zeros(2)); }

KERNEL lock_without_acquire(int *lock, int *total) {
  while (atomicCAS(lock, 0, 1)) {}
  if (!bug) __threadfence();
  total[TID] += 1;  // BUG lock_without_acquire global-race
  __threadfence();
  atomicExch(lock, 0);
}
CASE(lock_without_acquire) { lock_without_acquire<bug><<<8, 1>>>(zeros(1), zeros(1)); }

// An atomic store goes through the caches, so a wait is release enough.
KERNEL no_release(int *partial, int *arrived, int *out) {
  STORE(partial + blockIdx.x, 7);  // BUG no_release global-race
  if (!bug) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_waitcnt(0);
  }
  if (atomicAdd(arrived, 1) != gridDim.x - 1) return;  // BUG no_release
  __threadfence();
  for (int other = 0; other < gridDim.x; other++) out[other] = partial[other + TID];  // BUG no_release
}
CASE(no_release) { no_release<bug><<<8, 1>>>(zeros(8), zeros(1), fresh(8)); }

KERNEL flag_by_one_wave(int *data, int *flag, int *out) {
  if (blockIdx.x == 0) {
    data[TID] = TID;  // BUG flag_by_one_wave global-race
    __threadfence();
    if (!bug) __syncthreads();
    if (TID == 127) STORE(flag, 1);
  } else {
    while (!LOAD(flag)) {}
    __threadfence();
    out[TID] = data[TID];  // BUG flag_by_one_wave
  }
}
CASE(flag_by_one_wave) { flag_by_one_wave<bug><<<2, 128>>>(zeros(128), zeros(1), fresh(128)); }

KERNEL wait_by_one_wave(int *data, int *arrived, int *out) {
  if (blockIdx.x == 0) {
    data[TID] = TID;  // BUG wait_by_one_wave global-race
    __threadfence();
    atomicAdd(arrived, 1);
  } else {
    while (TID == 0 && LOAD(arrived) < 128) {}
    if (!bug) __syncthreads();
    __threadfence();
    out[TID] = data[TID];  // BUG wait_by_one_wave
  }
}
CASE(wait_by_one_wave) { wait_by_one_wave<bug><<<2, 128>>>(zeros(128), zeros(1), fresh(128)); }

KERNEL group_scope(int *counts) {
  int *count = counts + (bug ? 0 : blockIdx.x);
  __hip_atomic_fetch_add(count, 1, __ATOMIC_RELAXED, GROUP);  // BUG group_scope global-race
}
CASE(group_scope) { group_scope<bug><<<2, 128>>>(zeros(2)); }

KERNEL wave_scope(int *out) {
  __shared__ int count;
  if (TID == 0) count = 0;
  __syncthreads();
  constexpr int scope = bug ? __HIP_MEMORY_SCOPE_WAVEFRONT : GROUP;
  out[TID] = __hip_atomic_fetch_add(&count, 1, __ATOMIC_RELAXED, scope);  // BUG wave_scope lds-race
}
CASE(wave_scope) { wave_scope<bug><<<1, 128>>>(fresh(128)); }

KERNEL volatile_sum(int *lock, volatile int *total) {
  while (!bug && atomicCAS(lock, 0, 1)) {}
  *total += 3;  // BUG volatile_sum global-race
  if (!bug) atomicExch(lock, 0);
}
CASE(volatile_sum) { volatile_sum<bug><<<8, 1>>>(zeros(1), zeros(1)); }

KERNEL one_wave_histogram(int *bins, const int *values) {
  int bin = values[TID] / 4;
  bug ? bins[bin]++ : atomicAdd(bins + bin, 1);  // BUG one_wave_histogram global-race
}
CASE(one_wave_histogram) { one_wave_histogram<bug><<<1, 32>>>(zeros(16), ramp(32)); }

// These atomics are compare-and-swap loops on a Radeon.
KERNEL early_total(float *total, int *arrived, float *out) {
  atomicAdd(total, blockIdx.x + 1.f);  // BUG early_total global-race
  __threadfence();
  if (bug ? blockIdx.x != 0 : atomicAdd(arrived, 1) != gridDim.x - 1) return;
  *out = *total;  // BUG early_total
}
CASE(early_total) { early_total<bug><<<4, 1>>>(zeros<float>(1), zeros(1), fresh<float>(1)); }

KERNEL early_bins(double *bins, double *out) {
  double *own = bins + (bug ? TID : GID);
  atomicAdd(own, TID + 1.);  // BUG early_bins global-race
  __syncthreads();
  out[GID] = *own;  // BUG early_bins
}
CASE(early_bins) { early_bins<bug><<<4, 32>>>(zeros<double>(128), fresh<double>(128)); }

KERNEL float_atomic(float *fine, float *coarse) {
  atomicAdd(fine, 1);
  unsafeAtomicAdd(bug ? fine : coarse, 1);  // RDNA3 BUG float_atomic lost-atomic
}
CASE(float_atomic) {
  float *fine, *coarse;
  hipHostMalloc(&fine, 4, hipHostMallocCoherent);
  hipHostMalloc(&coarse, 4, hipHostMallocNonCoherent);
  *fine = *coarse = 0;
  float_atomic<bug><<<2, 64>>>(fine, coarse);
}

KERNEL merged_steps(int *out) {
  __shared__ int sums[64];
  sums[TID] = sums[TID + 32] = out[TID];
  __syncthreads();
  for (int step = 16; step; step /= 2) {
    sums[TID] += sums[TID + step];  // BUG merged_steps lane-exchange
    if (!bug) __syncwarp();
  }
  __syncthreads();
  out[TID] = sums[0];
}
CASE(merged_steps) { merged_steps<bug><<<1, 32>>>(ramp(32)); }

KERNEL mirrored_lanes(int *out) {
  __shared__ int tile[128];
  tile[TID] = out[TID];  // BUG mirrored_lanes lane-exchange
  if (!bug) __builtin_amdgcn_wave_barrier();
  out[TID] = tile[TID ^ 31];  // BUG mirrored_lanes
}
CASE(mirrored_lanes) { mirrored_lanes<bug><<<1, 128>>>(ramp(128)); }

KERNEL neighbouring_lane(int *out) {
  __shared__ std::conditional_t<bug, int, volatile int> tile[33];
  tile[TID + 1] = 0;
  __syncthreads();
  tile[TID] = out[TID];      // BUG neighbouring_lane lane-exchange
  out[TID] = tile[TID + 1];  // BUG neighbouring_lane
}
CASE(neighbouring_lane) { neighbouring_lane<bug><<<1, 32>>>(ramp(32)); }

__global__ void use_scratch(int *scratch) { scratch[TID] = TID; }
CASE(captured_free) {
  hipStream_t origin, branch;
  hipEvent_t forked, joined;
  hipStreamCreate(&origin), hipStreamCreate(&branch);
  hipEventCreate(&forked), hipEventCreate(&joined);
  int *scratch;
  hipStreamBeginCapture(origin, hipStreamCaptureModeGlobal);
  hipMallocAsync((void **)&scratch, 256, origin);
  hipEventRecord(forked, origin), hipStreamWaitEvent(branch, forked, 0);
  use_scratch<<<1, 64, 0, branch>>>(scratch);    // BUG captured_free use-after-free
  hipFreeAsync(scratch, bug ? origin : branch);  // BUG captured_free
  hipEventRecord(joined, branch), hipStreamWaitEvent(origin, joined, 0);
  hipGraph_t graph;
  hipGraphExec_t executable;
  hipStreamEndCapture(origin, &graph);
  hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0);
  hipGraphLaunch(executable, origin);
}

// This case needs two GPUs.
KERNEL send(int *data, int *flag) {
  data[TID] = TID;
  bug ? __threadfence() : __threadfence_system();
  __hip_atomic_store(flag, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
}
__global__ void receive(int *data, int *flag) {
  while (!__hip_atomic_load(flag, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM)) {}
  data[32 + TID] = data[TID];
}
KERNEL count(int *total) { bug ? atomicAdd(total, 1) : atomicAdd_system(total, 1); }
CASE(two_gpus) {
  int *memory;
  hipHostMalloc(&memory, 1024, hipHostMallocPortable | hipHostMallocCoherent);
  memset(memory, 0, 1024);
  send<bug><<<1, 32>>>(memory, memory + 128);
  count<bug><<<1, 32>>>(memory + 192);
  hipSetDevice(1);
  count<bug><<<1, 32>>>(memory + 192);
  receive<<<1, 32>>>(memory, memory + 128);
}
