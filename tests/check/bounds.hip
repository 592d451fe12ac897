#include "cases.h"

KERNEL unguarded(int *out, int n) {
  if (bug || GID < n) out[GID] = 1;  // BUG unguarded out-of-bounds
}
CASE(unguarded) { unguarded<bug><<<4, 256>>>(fresh(1000), 1000); }

KERNEL left_neighbour(float *out, const float *in) {
  if (bug || GID > 0) out[GID] = in[GID - 1];  // BUG left_neighbour out-of-bounds
}
CASE(left_neighbour) { left_neighbour<bug><<<2, 64>>>(fresh<float>(128), ramp<float>(128)); }

// The stride is in bytes, and not in elements.
KERNEL far_row(float *out, const float *in, size_t stride) {
  out[GID] = in[blockIdx.x * stride + TID];  // BUG far_row out-of-bounds
}
CASE(far_row) {
  float *out = zeros<float>(1 << 20), *in = zeros<float>(1 << 17);
  zeros<float>(1 << 20);
  far_row<bug><<<2, 64>>>(out, in, bug ? sizeof(float) << 16 : 1 << 16);
}

KERNEL one_byte(char *out, int n) {
  if (TID < n + bug) out[TID] = 'x';  // BUG one_byte out-of-bounds
}
CASE(one_byte) { one_byte<bug><<<1, 64>>>(fresh<char>(13), 13); }

KERNEL narrow_atomic(short *counts) {
  short *own = counts + TID % (3 + 2 * bug);
  __hip_atomic_fetch_add(own, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);  // BUG narrow_atomic out-of-bounds
}
CASE(narrow_atomic) { narrow_atomic<bug><<<2, 64>>>(ramp<short>(3)); }

KERNEL vector_tail(float4 *out) {
  out[TID] = float4{1, 2, 3, 4};  // BUG vector_tail out-of-bounds
}
CASE(vector_tail) { vector_tail<bug><<<1, 64>>>((float4 *)fresh<float>(256 - bug)); }

KERNEL uniform_load(int *out, const int *in, int n) {
  int last = in[n - 1 + bug];  // BUG uniform_load out-of-bounds
  out[TID] = last;
}
CASE(uniform_load) { uniform_load<bug><<<1, 64>>>(fresh(64), ramp(10), 10); }

__device__ inline void count(int *bins, int bin) {
  atomicAdd(&bins[bin], 1);  // BUG inlined_atomic out-of-bounds
}
KERNEL inlined_atomic(int *bins, const int *in) {
  count(bins, in[TID] - !bug);  // CALLS
}
CASE(inlined_atomic) { inlined_atomic<bug><<<1, 64>>>(zeros(64), ramp(64)); }

__device__ int table[25];
KERNEL device_variable(int n) {
  if (TID < n + bug) table[TID] = TID;  // BUG device_variable out-of-bounds
}
CASE(device_variable) { device_variable<bug><<<1, 64>>>(25); }

KERNEL static_lds(int *out, int n) {
  __shared__ int first[64];
  __shared__ int second[64];
  __shared__ int third[64];
  first[TID] = out[TID];
  second[TID] = out[TID] + 1;
  third[TID] = out[TID] + 2;
  __syncthreads();
  int next = second[bug ? TID + n : (TID + n) % 64];  // BUG static_lds out-of-bounds
  out[TID] = first[63 - TID] * next + third[TID / 2];
}
CASE(static_lds) { static_lds<bug><<<1, 64>>>(ramp(64), 1); }

KERNEL dynamic_lds(int *out) {
  extern __shared__ int tile[];
  tile[TID] = TID;  // BUG dynamic_lds out-of-bounds
  __syncthreads();
  out[TID] = tile[TID / 8];
}
CASE(dynamic_lds) { dynamic_lds<bug><<<1, 64, bug ? 64 : 64 * sizeof(int)>>>(fresh(64)); }

KERNEL below_dynamic_lds(int *out, int shift) {
  __shared__ int fixed[64];
  extern __shared__ int tile[];
  fixed[TID] = out[TID];
  tile[TID] = TID;
  __syncthreads();
  int left = tile[TID - shift];  // BUG below_dynamic_lds out-of-bounds
  out[TID] = left + fixed[63 - TID];
}
CASE(below_dynamic_lds) { below_dynamic_lds<bug><<<1, 64, 256>>>(ramp(64), bug); }

KERNEL local_array(int *out, int index) {
  volatile int local[40];
  for (int i = 0; i < 40; i++) local[i] = i * TID;
  int chosen = local[index];  // BUG local_array out-of-bounds
  out[TID] = chosen;
}
CASE(local_array) { local_array<bug><<<1, 32>>>(fresh(32), bug ? 60 : 39); }

KERNEL one_past_local(int *out, const int *in, int last) {
  int local[100];
  for (int i = 0; i <= last; i++) local[i] = in[i];  // BUG one_past_local out-of-bounds
  out[TID] = local[in[TID]];
}
CASE(one_past_local) { one_past_local<bug><<<1, 32>>>(fresh(32), ramp(128), 99 + bug); }

KERNEL misaligned_atomic(char *counters) {
  atomicAdd((int *)(counters + (bug ? 2 : 4)), TID);  // BUG misaligned_atomic misaligned
}
CASE(misaligned_atomic) { misaligned_atomic<bug><<<1, 32>>>(zeros<char>(16)); }

KERNEL misaligned_scalar(int *__restrict__ out, const int *__restrict__ in) {
  int first = *in;  // BUG misaligned_scalar misaligned
  out[TID] = first;
}
CASE(misaligned_scalar) {
  misaligned_scalar<bug><<<1, 32>>>(fresh(32), (int *)(ramp<char>(16) + (bug ? 1 : 4)));
}

KERNEL after_free(int *out) {
  out[TID] = 1;  // BUG after_free use-after-free
}
CASE(after_free) {
  int *memory = fresh(64);
  if (bug) hipFree(memory);
  fresh(64);
  after_free<bug><<<1, 64>>>(memory);
}

KERNEL after_async_free(int *out) {
  out[TID] = 1;  // BUG after_async_free use-after-free
}
CASE(after_async_free) {
  int *memory;
  hipMallocAsync((void **)&memory, 256, 0);
  if (bug) hipFreeAsync(memory, 0);
  after_async_free<bug><<<1, 64>>>(memory);
  if (!bug) hipFreeAsync(memory, 0);
}

KERNEL host_pointer(int *out) {
  out[TID] = 1;  // BUG host_pointer invalid-pointer
}
CASE(host_pointer) {
  static int ordinary[64];
  void *pointer = ordinary;
  if (!bug) {
    hipHostRegister(ordinary, sizeof ordinary, 0);
    hipHostGetDevicePointer(&pointer, ordinary, 0);
  }
  host_pointer<bug><<<1, 64>>>((int *)pointer);
}

KERNEL null_pointer(int *out) {
  out[TID] = 1;  // BUG null_pointer invalid-pointer
}
CASE(null_pointer) { null_pointer<bug><<<1, 64>>>(bug ? nullptr : fresh(64)); }

CASE(long_copy) {
  int values[65] = {};
  hipMemcpy(fresh(64), values, 256 + bug, hipMemcpyHostToDevice);  // BUG long_copy invalid-copy
  hipDeviceSynchronize();
}

CASE(long_symbol_copy) {
  int values[26] = {};
  hipMemcpyToSymbol(table, values, sizeof table + bug);  // BUG long_symbol_copy invalid-copy
  hipDeviceSynchronize();
}

CASE(fill_of_host) {
  int values[4];
  hipMemset(bug ? values : fresh(4), 0, 16);  // BUG fill_of_host invalid-copy
  hipDeviceSynchronize();
}

CASE(copy_after_free) {
  int *from = ramp(64), *to = fresh(64);
  if (bug) hipFree(from);
  hipMemcpy(to, from, 256, hipMemcpyDeviceToDevice);  // BUG copy_after_free use-after-free
  hipDeviceSynchronize();
}

CASE(double_free) {
  int *memory = fresh(4);
  if (bug) hipFree(memory);
  hipFree(memory);  // BUG double_free invalid-free
  hipDeviceSynchronize();
}

CASE(inner_free) {
  hipFree(fresh(4) + bug);  // BUG inner_free invalid-free
  hipDeviceSynchronize();
}
