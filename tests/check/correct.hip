// Code that a checker might take for faulty. These cases have no faulty twin.
#include "cases.h"

#include <atomic>
#include <hip/hip_cooperative_groups.h>

__constant__ float weights[3] = {1, 2, 3};
__global__ void wide_constant(float *out, const char *bytes) {
  out[TID] = weights[0] + weights[1] * TID + weights[2] + bytes[2];
}
CASE(wide_constant) { wide_constant<<<1, 32>>>(fresh<float>(32), ramp<char>(3)); }

__global__ void same_value(int *found, int *out) {
  __shared__ int size;
  size = blockDim.x;
  *found = 1;
  out[GID] = *(volatile int *)&size + size;
}
CASE(same_value) { same_value<<<200, 256>>>(fresh(1), fresh(200 * 256)); }

struct Padded {
  int small;
  double large;
};
__global__ void set_fields(Padded *out) { out[TID].small = 1, out[TID].large = 2; }
__global__ void copy_whole(Padded *out, const Padded *in) { out[TID] = in[TID]; }
CASE(padding) {
  Padded *first = fresh<Padded>(64);
  set_fields<<<1, 64>>>(first);
  copy_whole<<<1, 64>>>(fresh<Padded>(64), first);
}

__global__ void bit_fields(unsigned *out) {
  __shared__ struct { unsigned used : 3, unused : 9; } fields[64];
  fields[TID].used = TID;
  __syncthreads();
  out[TID] = fields[63 - TID].used;
}
CASE(bit_fields) { bit_fields<<<1, 64>>>(fresh<unsigned>(64)); }

__global__ void volatile_flag(int *out) {
  __shared__ volatile int data, ready;
  if (TID == 0) ready = 0;
  __syncthreads();
  if (TID == 127) data = out[TID], ready = 1;
  if (TID == 0) {
    while (!ready) {}
    out[0] = data;
  }
}
CASE(volatile_flag) { volatile_flag<<<1, 128>>>(ramp(128)); }

__global__ void discarded(int *out, int n) {
  __shared__ int tile[64];
  if (TID < n) tile[TID] = TID;
  __syncthreads();
  int value = *(volatile int *)&tile[TID] * 3;
  if (TID < n && value > 5) out[TID] = value;
}
CASE(discarded) { discarded<<<1, 64>>>(fresh(64), 40); }

__global__ void largest(float *best, double *sum, int *top) {
  atomicMax(best, float(GID));
  atomicAdd(sum, 1.0);
  if (GID > *top) atomicMax(top, GID);
}
CASE(compare_and_swap) { largest<<<16, 64>>>(zeros<float>(1), zeros<double>(1), zeros(1)); }

__global__ void rotate(int *values, int *spare) {
  auto grid = cooperative_groups::this_grid();
  for (int round = 0; round < 3; round++) {
    spare[GID] = values[(GID + 77) % grid.size()];
    grid.sync();
    values[GID] = spare[grid.size() - 1 - GID];
    grid.sync();
  }
}
CASE(grid_sync) {
  int *values = ramp(70 * 128), *spare = fresh(70 * 128);
  void *arguments[] = {&values, &spare};
  hipLaunchCooperativeKernel((void *)rotate, 70, 128, arguments, 0, 0);
}

// Each workgroup publishes its own sum, then its prefix, and looks back over both kinds.
__global__ void decoupled(int *states, int *sums, int *prefixes) {
  if (TID) return;
  auto publish = [&](int *values, int value, int state) {
    values[blockIdx.x] = value;
    __threadfence();
    __hip_atomic_store(states + blockIdx.x, state, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  };
  publish(sums, 1, 1);
  int prefix = 1;
  for (int other = blockIdx.x - 1; other >= 0; other--) {
    int state;
    while (!(state = __hip_atomic_load(states + other, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT))) {}
    __threadfence();
    prefix += (state == 2 ? prefixes : sums)[other];
    if (state == 2) break;
  }
  publish(prefixes, prefix, 2);
}
CASE(decoupled) { decoupled<<<1000, 64>>>(zeros(1000), fresh(1000), fresh(1000)); }

__global__ void reset_by_last(int *partial, int *arrived, int *out) {
  partial[blockIdx.x] = blockIdx.x;
  __threadfence();
  if (!__syncthreads_or(TID == 0 && atomicAdd(arrived, 1) == gridDim.x - 1)) return;
  *arrived = 0;
  out[TID] = partial[TID];
}
CASE(reset_by_last) { reset_by_last<<<128, 128>>>(fresh(128), zeros(1), fresh(128)); }

// Each workgroup's fence has swept its loads from the caches before any other goes on.
__global__ void own_grid_barrier(int *values, int *spare, int *arrived) {
  for (int round = 1; round <= 4; round++) {
    (round % 2 ? spare : values)[GID] = (round % 2 ? values : spare)[(GID + 77) % (8 * 128)];
    __syncthreads();
    if (TID == 0) {
      __threadfence();
      atomicAdd(arrived, 1);
      while (atomicAdd(arrived, 0) < round * gridDim.x) {}
    }
    __syncthreads();
  }
}
CASE(own_grid_barrier) { own_grid_barrier<<<8, 128>>>(ramp(1024), fresh(1024), zeros(1)); }

__global__ void spare_slot(unsigned *out) {
  __shared__ unsigned kept[16 + 1];
  kept[min(out[TID] - 1, 16u)] = TID;
  __syncthreads();
  out[TID] = kept[TID % 16];
}
CASE(spare_slot) { spare_slot<<<1, 128>>>(ramp<unsigned>(128)); }

__global__ void many_barriers(int *values, int rounds) {
  __shared__ int tile[128];
  for (int round = 0; round < rounds; round++) {
    tile[TID] = values[127 - TID];
    __syncthreads();
    values[TID] = tile[(TID + 40) % 128];
    __syncthreads();
  }
}
CASE(many_barriers) { many_barriers<<<1, 128>>>(ramp(128), 5000); }

__device__ int depth(const int *values, int n) {
  return n < 2 ? values[n] : depth(values, n - 1) * depth(values, n - 2);
}
__global__ void services(int *out) {
  int own[2];
  own[0] = own[1] = out[TID];
  out[TID] = depth(own, TID % 5);
  if (TID == 0) printf("%d\n", out[0]);
}
CASE(services) { services<<<1, 32>>>(ramp(32)); }

__global__ void add_one(int *values) { values[GID] += 1; }
CASE(host_orders) {
  hipStream_t first, second;
  hipStreamCreate(&first);
  hipStreamCreateWithFlags(&second, hipStreamNonBlocking);
  int *values = ramp(256), *pooled;
  add_one<<<2, 128, 0, first>>>(values);
  add_one<<<2, 128>>>(values);
  add_one<<<2, 128, 0, first>>>(values);
  while (hipStreamQuery(first) == hipErrorNotReady) {}
  for (int round = 0; round < 3; round++) {
    hipMallocAsync((void **)&pooled, 1024, second);
    hipMemcpyAsync(pooled, values, 1024, hipMemcpyDeviceToDevice, second);
    add_one<<<2, 128, 0, second>>>(pooled);
    hipFreeAsync(pooled, second);
  }
}

CASE(indirect_orders) {
  hipStream_t first, second;
  hipStreamCreate(&first);
  hipStreamCreate(&second);
  int *values = ramp(128), *flag = zeros(1);
  static std::atomic<bool> called;
  add_one<<<1, 128, 0, first>>>(values);
  hipLaunchHostFunc(first, [](void *) { called = true; }, nullptr);
  while (!called) {}
  add_one<<<1, 128, 0, second>>>(values);
  hipDeviceSynchronize();
  hipStreamWaitValue32(second, flag, 1, hipStreamWaitValueEq);
  add_one<<<1, 128, 0, second>>>(values);
  add_one<<<1, 128, 0, first>>>(values);
  hipStreamWriteValue32(first, flag, 1, 0);
}

CASE(forked_graph) {
  hipStream_t first, second;
  hipStreamCreate(&first);
  hipStreamCreate(&second);
  auto order = [](hipStream_t earlier, hipStream_t later) {
    hipEvent_t done;
    hipEventCreate(&done);
    hipEventRecord(done, earlier);
    hipStreamWaitEvent(later, done, 0);
  };
  int *values = ramp(256);
  hipStreamBeginCapture(first, hipStreamCaptureModeGlobal);
  add_one<<<2, 128, 0, first>>>(values);
  order(first, second);
  add_one<<<1, 128, 0, first>>>(values);
  add_one<<<1, 128, 0, second>>>(values + 128);
  order(second, first);
  hipGraph_t graph;
  hipGraphExec_t ready;
  hipStreamEndCapture(first, &graph);
  hipGraphInstantiate(&ready, graph, nullptr, nullptr, 0);
  for (int round = 0; round < 3; round++) hipGraphLaunch(ready, first);
  hipStreamSynchronize(first);
  add_one<<<2, 128, 0, second>>>(values);
}

CASE(host_writes_directly) {
  int *values = fresh(256);
  for (int i = 0; i < 256; i++) values[i] = 255 - i;
  add_one<<<2, 128>>>(values);
}
