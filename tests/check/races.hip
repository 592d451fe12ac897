#include "cases.h"

KERNEL no_barrier(int *out) {
  __shared__ int tile[256];
  tile[TID] = out[TID];  // BUG no_barrier lds-race
  if (!bug) __syncthreads();
  out[TID] = tile[255 - TID];  // BUG no_barrier
}
CASE(no_barrier) { no_barrier<bug><<<1, 256>>>(ramp(256)); }

// Both sides are gathers under a mask that depends on the data, and they share few dwords.
KERNEL ragged_window(int *out) {
  __shared__ int tile[256];
  tile[TID] = tile[128 + TID] = 0;
  int at = out[TID] - 1;
  __syncthreads();
  if (TID < 64 && at % 3) tile[at ^ 5] = at;  // BUG ragged_window lds-race
  if (!bug) __syncthreads();
  if (TID >= 96) out[TID] = tile[at - 37];  // BUG ragged_window
}
CASE(ragged_window) { ragged_window<bug><<<1, 128>>>(ramp(128)); }

KERNEL fence_for_barrier(int *out) {
  __shared__ int first;
  if (TID == 0) first = out[0];  // BUG fence_for_barrier lds-race
  bug ? __threadfence_block() : __syncthreads();
  out[256 + TID] = first;  // BUG fence_for_barrier
}
CASE(fence_for_barrier) { fence_for_barrier<bug><<<1, 256>>>(ramp(512)); }

KERNEL reused_slot(int *out, const int *in, int rounds) {
  __shared__ int tile[128];
  int sum = 0;
  for (int round = 0; round < rounds; round++) {
    tile[TID] = in[round * 128 + TID];  // BUG reused_slot lds-race
    __syncthreads();
    sum += tile[127 - TID];  // BUG reused_slot
    if (!bug) __syncthreads();
  }
  out[TID] = sum;
}
CASE(reused_slot) { reused_slot<bug><<<1, 128>>>(fresh(128), ramp(384), 3); }

KERNEL tree_tail(int *out, int widest) {
  __shared__ int sums[256];
  int sum = sums[TID] = out[TID];
  __syncthreads();
  for (int step = widest; step > 0; step /= 2) {
    if (TID < step) {
      sum += sums[TID + step];  // BUG tree_tail lds-race
      sums[TID] = sum;          // BUG tree_tail
    }
    if (!bug || step > 128) __syncthreads();
  }
  if (TID == 0) out[0] = sum;
}
CASE(tree_tail) { tree_tail<bug><<<1, 256>>>(ramp(256), 128); }

KERNEL lds_counter(int *out) {
  __shared__ int total;
  if (TID == 0) total = 0;
  __syncthreads();
  atomicAdd(&total, out[TID]);  // BUG lds_counter lds-race
  if (!bug) __syncthreads();
  if (TID == 0) out[0] = total;  // BUG lds_counter
}
CASE(lds_counter) { lds_counter<bug><<<1, 128>>>(ramp(128)); }

KERNEL cleared_counter(int *out) {
  __shared__ int count;
  if (TID == 0) count = 0;  // BUG cleared_counter lds-race
  if (!bug) __syncthreads();
  out[TID] = atomicAdd(&count, 1);  // BUG cleared_counter
}
CASE(cleared_counter) { cleared_counter<bug><<<1, 256>>>(fresh(256)); }

// Volatile accesses need no barrier only while they stay within one wave.
KERNEL wave_too_wide(int *out) {
  __shared__ volatile int sums[128];
  int width = warpSize << bug;
  if (TID < width) {
    sums[TID] = out[TID];  // BUG wave_too_wide lds-race
    __threadfence_block();
    out[TID] = sums[width - 1 - TID];  // BUG wave_too_wide
  }
}
CASE(wave_too_wide) { wave_too_wide<bug><<<1, 128>>>(ramp(128)); }

KERNEL square_tile(int *out) {
  __shared__ int tile[16][16];
  int x = threadIdx.x, y = threadIdx.y;
  tile[y][x] = out[16 * y + x];  // BUG square_tile lds-race
  if (!bug) __syncthreads();
  out[16 * y + x] = tile[15][x];  // BUG square_tile
}
CASE(square_tile) { square_tile<bug><<<1, dim3(16, 16)>>>(ramp(256)); }

KERNEL neighbouring_bytes(char *out) {
  __shared__ char marks[256];
  int wave = TID / warpSize;
  if (TID % warpSize == 0) marks[bug ? wave / 2 : wave] = out[TID];  // BUG neighbouring_bytes lds-race
  __syncthreads();
  out[TID] = marks[TID % 2];
}
CASE(neighbouring_bytes) { neighbouring_bytes<bug><<<1, 256>>>(ramp<char>(256)); }

KERNEL lanes_disagree(int *out) {
  *out = bug ? TID : 7;  // BUG lanes_disagree global-race
}
CASE(lanes_disagree) { lanes_disagree<bug><<<bug ? 1 : 64, bug ? 32 : 256>>>(fresh(1)); }

KERNEL lds_flag(int *out) {
  __shared__ int data[64], ready;
  if (TID == 0) ready = 0;
  __syncthreads();
  if (TID >= 64) {
    data[TID - 64] = out[TID];  // BUG lds_flag lds-race
    if (!bug) __threadfence_block();
    atomicAdd(&ready, 1);
  } else {
    while (atomicAdd(&ready, 0) < 64) {}
    __threadfence_block();
    out[TID] = data[TID];  // BUG lds_flag
  }
}
CASE(lds_flag) { lds_flag<bug><<<1, 128>>>(ramp(128)); }

KERNEL global_in_group(int *scratch, int *out) {
  scratch[TID] = TID;  // BUG global_in_group global-race
  if (!bug) __syncthreads();
  out[TID] = scratch[255 - TID];  // BUG global_in_group
}
CASE(global_in_group) { global_in_group<bug><<<1, 256>>>(zeros(256), fresh(256)); }

KERNEL plain_sum(int *total) {
  if (TID == 0) bug ? *total += 3 : atomicAdd(total, 3);  // BUG plain_sum global-race
}
CASE(plain_sum) { plain_sum<bug><<<2, 32>>>(zeros(1)); }

KERNEL in_place(float *out, const float *in, int n) {
  float right = in[(GID + 1) % n];  // BUG in_place global-race
  out[GID] = right + 1;             // BUG in_place
}
CASE(in_place) {
  float *values = ramp<float>(128);
  in_place<bug><<<4, 32>>>(bug ? values : fresh<float>(128), values, 128);
}

KERNEL table_of_all_groups(int *out, int *table) {
  out[GID] = table[TID];                          // BUG table_of_all_groups global-race
  if (bug && blockIdx.x == 39) table[TID] = -1;  // BUG table_of_all_groups
}
CASE(table_of_all_groups) { table_of_all_groups<bug><<<40, 64>>>(fresh(40 * 64), ramp(64)); }

KERNEL row_of_all_waves(int *out) {
  __shared__ int row[32];
  if (TID < 32) row[TID] = TID;
  __syncthreads();
  out[TID] = row[TID % 32];                          // BUG row_of_all_waves lds-race
  if (bug && TID / 32 == 5) row[31 - TID % 32] = 0;  // BUG row_of_all_waves
  __syncthreads();
  out[TID] += row[TID / 8];
}
CASE(row_of_all_waves) { row_of_all_waves<bug><<<1, 256>>>(fresh(256)); }

KERNEL cleared_in_kernel(int *total) {
  if (bug && GID == 0) *total = 0;  // BUG cleared_in_kernel global-race
  __syncthreads();
  atomicAdd(total, TID);  // BUG cleared_in_kernel
}
CASE(cleared_in_kernel) { cleared_in_kernel<bug><<<8, 64>>>(zeros(1)); }

KERNEL last_block(int *partial, unsigned *arrived, int *out) {
  __shared__ bool is_last;
  if (TID == 0) {
    partial[blockIdx.x] = blockIdx.x;  // BUG last_block global-race
    if (!bug) __threadfence();
    is_last = atomicInc(arrived, gridDim.x) == gridDim.x - 1;
  }
  __syncthreads();
  if (is_last) out[TID] = partial[TID];  // BUG last_block
}
CASE(last_block) { last_block<bug><<<256, 256>>>(zeros(256), zeros<unsigned>(1), fresh(256)); }

KERNEL spin_lock(int *lock, int *total) {
  if (TID) return;
  while (atomicCAS(lock, 0, 1)) {}
  __threadfence();
  *total += 1;  // BUG spin_lock global-race
  if (!bug) __threadfence();
  atomicExch(lock, 0);
}
CASE(spin_lock) { spin_lock<bug><<<100, 32>>>(zeros(1), zeros(1)); }

KERNEL two_locks(int *locks, int *total) {
  if (TID) return;
  int *lock = locks + (bug ? 16 * blockIdx.x : 0);
  while (atomicCAS(lock, 0, 1)) {}
  __threadfence();
  *total += 1;  // BUG two_locks global-race
  __threadfence();
  atomicExch(lock, 0);
}
CASE(two_locks) { two_locks<bug><<<2, 32>>>(zeros(32), zeros(1)); }

KERNEL look_back(int *flags, int *prefixes) {
  if (TID) return;
  int block = blockIdx.x, sum = 1;
  if (block) {
    while (!__hip_atomic_load(flags + block - 1, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT)) {}
    sum += prefixes[block - 1];  // BUG look_back global-race
  }
  prefixes[block] = sum;  // BUG look_back
  constexpr int order = bug ? __ATOMIC_RELAXED : __ATOMIC_RELEASE;
  __hip_atomic_store(flags + block, 1, order, __HIP_MEMORY_SCOPE_AGENT);
}
CASE(look_back) { look_back<bug><<<300, 64>>>(zeros(300), zeros(300)); }

KERNEL narrow_fence(int *data, volatile int *flag, int *out) {
  if (blockIdx.x == 0) {
    data[TID] = TID;  // BUG narrow_fence global-race
    bug ? __threadfence_block() : __threadfence();
    *flag = 1;
  } else {
    while (!*flag) {}
    __threadfence();
    out[TID] = data[TID];  // BUG narrow_fence
  }
}
CASE(narrow_fence) { narrow_fence<bug><<<2, 32>>>(zeros(32), zeros(1), fresh(32)); }

KERNEL write_after_flag(int *data, int *flag, int *out) {
  if (blockIdx.x == 0) {
    data[TID] = 1;
    __threadfence();
    atomicExch(flag, 1);
    if (bug) data[TID] = TID;  // BUG write_after_flag global-race
  } else {
    while (!atomicAdd(flag, 0)) {}
    __threadfence();
    out[TID] = data[TID];  // BUG write_after_flag
  }
}
CASE(write_after_flag) { write_after_flag<bug><<<2, 32>>>(zeros(32), zeros(1), fresh(32)); }

struct Streams {
  hipStream_t first, second;
  Streams() {
    hipStreamCreateWithFlags(&first, hipStreamNonBlocking);
    hipStreamCreateWithFlags(&second, hipStreamNonBlocking);
  }
  void order() {
    hipEvent_t done;
    hipEventCreate(&done);
    hipEventRecord(done, first);
    hipStreamWaitEvent(second, done, 0);
  }
};

__global__ void produce(int *data) {
  data[GID] = GID;  // BUG two_streams global-race
}
__global__ void consume(int *out, const int *data) {
  out[GID] = data[GID];  // BUG two_streams
}
CASE(two_streams) {
  Streams streams;
  int *data = ramp(256), *out = fresh(256);
  produce<<<2, 128, 0, streams.first>>>(data);
  if (!bug) streams.order();
  consume<<<2, 128, 0, streams.second>>>(out, data);
}

__global__ void increment(int *data) {
  data[GID] += 1;  // BUG copy_too_soon global-race
}
CASE(copy_too_soon) {
  Streams streams;
  int *data = ramp(256), result[256];
  increment<<<2, 128, 0, streams.first>>>(data);
  if (!bug) hipStreamSynchronize(streams.first);
  hipMemcpy(result, data, sizeof result, hipMemcpyDeviceToHost);  // BUG copy_too_soon
  hipDeviceSynchronize();
}

__global__ void twice(int *out, const int *data) {
  out[GID] = 2 * data[GID];  // BUG upload_too_late global-race
}
CASE(upload_too_late) {
  Streams on;
  int *data = ramp(256), *out = fresh(256), *pinned;
  hipHostMalloc(&pinned, 1024);
  hipMemcpyAsync(data, pinned, 1024, hipMemcpyHostToDevice, on.first);  // BUG upload_too_late
  twice<<<2, 128, 0, bug ? on.second : on.first>>>(out, data);
}

__global__ void negate(int *data) {
  data[GID] = -data[GID];  // BUG graph_nodes global-race
}
CASE(graph_nodes) {
  int *data = ramp(64);
  void *arguments[] = {&data};
  hipKernelNodeParams launch = {};
  launch.func = (void *)negate, launch.gridDim = 1, launch.blockDim = 64;
  launch.kernelParams = arguments;
  hipGraph_t graph;
  hipGraphNode_t first, second;
  hipGraphExec_t ready;
  hipGraphCreate(&graph, 0);
  hipGraphAddKernelNode(&first, graph, nullptr, 0, &launch);
  hipGraphAddKernelNode(&second, graph, &first, !bug, &launch);
  hipGraphInstantiate(&ready, graph, nullptr, nullptr, 0);
  hipGraphLaunch(ready, 0);
}

KERNEL never_set(volatile int *flag) {
  if (!bug && blockIdx.x == 1) *flag = 1;
  while (!*flag) {}  // BUG never_set deadlock
}
CASE(never_set) { never_set<bug><<<2, 64>>>(zeros(1)); }

KERNEL lock_within_wave(int *lock) {
  if (bug || TID == 0) {
    while (atomicCAS(lock, 0, 1)) {}  // BUG lock_within_wave deadlock
    __builtin_amdgcn_wave_barrier();
    atomicExch(lock, 0);
  }
  __syncthreads();
}
CASE(lock_within_wave) { lock_within_wave<bug><<<1, 128>>>(zeros(1)); }

KERNEL too_many_for_barrier(unsigned *arrived) {
  if (TID == 0) {
    atomicAdd(arrived, 1);
    while (atomicAdd(arrived, 0) < gridDim.x) {}  // BUG too_many_for_barrier deadlock
  }
  __syncthreads();
}
CASE(too_many_for_barrier) { too_many_for_barrier<bug><<<bug ? 5000 : 8, 1024>>>(zeros<unsigned>(1)); }
