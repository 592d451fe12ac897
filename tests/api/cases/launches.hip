#include "check.h"

#include <hip/hip_cooperative_groups.h>
#include <hip/hip_ext.h>
#include <unistd.h>

#include <thread>

__global__ void __launch_bounds__(64) narrow() {}

__global__ void reverse(int *values) {
  extern __shared__ int staged[];
  __shared__ int count;
  count = blockDim.x;
  staged[threadIdx.x] = threadIdx.x;
  __syncthreads();
  values[threadIdx.x] = staged[count - 1 - threadIdx.x];
}

static hipError_t launch_narrow(dim3 grid, dim3 block, size_t shared = 0) {
  return hipLaunchKernel((void *)narrow, grid, block, nullptr, shared);
}

CASE(bad_launches) {
  GIVES(InvalidConfiguration, launch_narrow(0, 1));
  GIVES(InvalidConfiguration, launch_narrow(1, dim3(1, 0)));
  GIVES(InvalidConfiguration, launch_narrow(1, 1025));
  GIVES(InvalidConfiguration, launch_narrow(1, dim3(11, 11, 11)));
  GIVES(InvalidConfiguration, launch_narrow(1u << 27, 32));
  GIVES(InvalidValue, launch_narrow(1, 1, 65537));
  GIVES(LaunchFailure, launch_narrow(1, 65));
  GIVES(InvalidDeviceFunction, hipLaunchKernel(nullptr, 1, 1, nullptr));
  GIVES(InvalidDeviceFunction, hipLaunchKernel((void *)launch_narrow, 1, 1, nullptr));
  GIVES(InvalidValue, hipLaunchKernel((void *)append, 1, 1, nullptr));
  narrow<<<1, 2048>>>();
  GIVES(InvalidConfiguration, hipGetLastError());
  OK(launch_narrow(1, 64, 65536));
  OK(hipDeviceSynchronize());
}

CASE(bad_launches_by_handle) {
  hipFunction_t none, two;
  OK(hipGetFuncBySymbol(&none, (void *)narrow));
  OK(hipGetFuncBySymbol(&two, (void *)append));
  GIVES(InvalidValue, hipModuleLaunchKernel(none, 1, 1, 1, 1025, 1, 1, 0, 0, nullptr, nullptr));
  GIVES(InvalidValue, hipModuleLaunchKernel(none, 1 << 27, 1, 1, 32, 1, 1, 0, 0, nullptr, nullptr));
  GIVES(InvalidValue, hipModuleLaunchCooperativeKernel(none, 1, 1, 1, 1, 1, 1, 65537, 0, nullptr));
  GIVES(InvalidConfiguration, hipExtModuleLaunchKernel(none, 0, 1, 1, 1, 1, 1, 0, 0, nullptr, nullptr));
  GIVES(LaunchFailure, hipExtModuleLaunchKernel(none, 10, 1, 1, 128, 1, 1, 0, 0, nullptr, nullptr));

  struct {
    int *number, digit;
  } packed = {on_device(), 3};
  size_t size = sizeof(int *);
  void *extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &packed, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   HIP_LAUNCH_PARAM_END};
  void *reversed[] = {extra[2], extra[3], extra[0], extra[1], extra[4]};
  GIVES(InvalidValue, hipModuleLaunchKernel(two, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, reversed));
  GIVES(LaunchOutOfResources, hipModuleLaunchKernel(none, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, extra));
  OK(hipModuleLaunchKernel(two, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, extra));
  CHECK(fetch(packed.number) == 0);  // the digit lies beyond the size

  hipLaunchAttribute attribute = {hipLaunchAttributeCooperative};
  hipLaunchConfig_t config = {1, 1, 0, 0, &attribute, 1};
  GIVES(InvalidConfiguration, hipLaunchKernelExC(&config, (void *)narrow, nullptr));
  attribute.val.cooperative = 1;
  OK(hipLaunchKernelExC(&config, (void *)narrow, nullptr));
}

CASE(a_launch_is_for_the_current_device) {
  hipFunction_t function;
  OK(hipGetFuncBySymbol(&function, (void *)narrow));
  hipStream_t stream = new_stream();
  OK(hipSetDevice(1));
  GIVES(InvalidHandle, hipLaunchKernel((void *)narrow, 1, 1, nullptr, 0, stream));
  GIVES(InvalidDevice, hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, nullptr));
}

struct Mixed {
  char small;
  double wide;
  short rest[3];
};
struct Empty {};

__global__ void combine(char a, double b, Empty, short c, Mixed d, double *out, float4 e, bool f) {
  *out = a + b + c + d.small + d.wide + d.rest[2] + e.w + f;
}

CASE(arguments_of_every_size) {
  double *sum = on_device<double>();
  combine<<<1, 1>>>(1, 2, {}, 4, {8, 16, {0, 0, 32}}, sum, make_float4(0, 0, 0, 64), true);
  CHECK(fetch(sum) == 128);
}

static int *launch_and_return(int *number) {
  append<<<1, 1>>>(number, 1);
  return number;
}

CASE(a_launch_within_the_arguments_of_another) {
  int *values = on_device(64);
  reverse<<<1, 64, 256>>>(launch_and_return(values));
  CHECK(fetch(values) == 63 && fetch(values + 62) == 1);
}

CASE(attributes_and_occupancy) {
  hipFuncAttributes found;
  OK(hipFuncGetAttributes(&found, (void *)narrow));
  CHECK(found.maxThreadsPerBlock == 64 && found.sharedSizeBytes == 0);
  GIVES(InvalidDeviceFunction, hipFuncGetAttributes(&found, nullptr));
  GIVES(InvalidValue,
        hipFuncSetAttribute((void *)narrow, hipFuncAttributeMaxDynamicSharedMemorySize, 65537));
  int blocks, grid, block;
  OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, append, 256, 0));
  CHECK(blocks == 8);  // a WGP has 64 wave slots
  OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, append, 256, 32768));
  CHECK(blocks == 2);  // ROCm's clr divides localMemSize_, 64 KiB, though a WGP has twice that
  GIVES(InvalidValue, hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, append, 0, 0));
  OK(hipOccupancyMaxPotentialBlockSize(&grid, &block, append));
  CHECK(block == 1024 && grid == 40);
  OK(hipOccupancyMaxPotentialBlockSize(&grid, &block, narrow));
  CHECK(block == 1024 && grid == 40);  // launch bounds are for the caller to pass
  OK(hipOccupancyMaxPotentialBlockSize(&grid, &block, narrow, 0, 100));
  CHECK(block == 128 && grid == 320);
  size_t bytes;
  OK(hipOccupancyAvailableDynamicSMemPerBlock(&bytes, (void *)append, 3, 64));
  CHECK(bytes == 21504);
  OK(hipOccupancyAvailableDynamicSMemPerBlock(&bytes, (void *)append, 100, 256));
  CHECK(bytes == 8192);
  hipFunction_t handle;
  OK(hipGetFuncBySymbol(&handle, (void *)append));
  GIVES(InvalidSymbol, hipFuncGetAttributes(&found, handle));
  GIVES(InvalidDeviceFunction, hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, (void *)handle, 1, 0));
  OK(hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(&blocks, handle, 256, 0, 0));
  CHECK(blocks == 8);
}

CASE(other_ways_to_launch) {
  int *number = on_device(), digit = 2;
  hipEvent_t start = new_event(), stop = new_event();
  hipExtLaunchKernelGGL(append, 1, 1, 0, 0, start, stop, 0, number, 1);

  hipFunction_t function;
  OK(hipGetFuncBySymbol(&function, (void *)append));
  void *pointers[] = {&number, &digit};
  OK(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, pointers, nullptr));
  struct {
    int *number, digit;
  } packed = {number, 3};
  size_t size = sizeof packed;
  void *extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &packed, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   HIP_LAUNCH_PARAM_END};
  OK(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, extra));
  GIVES(InvalidValue, hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, pointers, extra));
  GIVES(InvalidHandle, hipModuleLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, 0, pointers, nullptr));

  hipLaunchConfig_t config = {1, 1};
  OK(hipLaunchKernelEx(&config, append, number, 4));

  digit = 5;
  OK(hipConfigureCall(1, 1));
  OK(hipSetupArgument(&number, 8, 0));
  OK(hipSetupArgument(&digit, 4, 8));
  OK(hipLaunchByPtr((void *)append));
  CHECK(fetch(number) == 12345);
  float milliseconds;
  OK(hipEventElapsedTime(&milliseconds, start, stop));
}

__global__ void count_threads(int *count) { atomicAdd(count, 1); }

CASE(a_grid_in_threads_has_whole_blocks_unless_the_kernel_was_built_for_others) {
  int *count = on_device();
  hipFunction_t function;
  OK(hipGetFuncBySymbol(&function, (void *)count_threads));
  void *pointers[] = {&count};
  GIVES(InvalidValue, hipExtModuleLaunchKernel(function, 100, 2, 1, 64, 2, 1, 0, 0, pointers, nullptr));
  OK(hipExtModuleLaunchKernel(function, 50, 4, 1, 64, 2, 1, 0, 0, pointers, nullptr));
  CHECK(fetch(count) == 200);
}

__global__ void rotate(int *values, int rounds) {
  auto grid = cooperative_groups::this_grid();
  int self = grid.thread_rank(), value = self;
  for (int round = 0; round < rounds; round++) {
    values[self] = value;
    grid.sync();
    value = values[(self + blockDim.x) % grid.size()];
    grid.sync();
  }
  values[self] = value;
}

CASE(cooperative_grids_synchronise) {
  int *values = on_device(10 * 64), rounds = 3;
  void *pointers[] = {&values, &rounds};
  for (int again = 0; again < 2; again++) {
    OK(hipLaunchCooperativeKernel(rotate, 10, 64, pointers, 0, 0));
    CHECK(fetch(values + 5) == 3 * 64 + 5 && fetch(values + 9 * 64) == 2 * 64);
  }
  GIVES(CooperativeLaunchTooLarge, hipLaunchCooperativeKernel(rotate, 41, 1024, pointers, 0, 0));
}

__global__ void swap_between_devices(int *values) {
  auto all = cooperative_groups::this_multi_grid();
  int self = all.thread_rank();
  values[self] = self;
  all.sync();
  int other = values[all.size() - 1 - self];
  all.sync();
  values[self] = other;
}

CASE(grids_on_two_devices_synchronise) {
  int *values = pinned(4 * 64), is_supported;
  OK(hipDeviceGetAttribute(&is_supported, hipDeviceAttributeCooperativeMultiDeviceLaunch, 0));
  if (!is_supported) return;
  void *pointers[] = {&values};
  hipLaunchParams launches[2];
  for (int device = 0; device < 2; device++) {
    OK(hipSetDevice(device));
    launches[device] = {(void *)swap_between_devices, 2, 64, pointers, 0, new_stream()};
  }
  for (int again = 0; again < 2; again++) {
    OK(hipLaunchCooperativeKernelMultiDevice(launches, 2, 0));
    for (int index = 0; index < 256; index++) CHECK(values[index] == 255 - index);
  }
  GIVES(InvalidDevice, hipLaunchCooperativeKernelMultiDevice(launches, 3, 0));
  GIVES(InvalidHandle, hipLaunchCooperativeKernelMultiDevice(launches + 1, 1, 0));
  launches[1].gridDim = 1;
  GIVES(InvalidValue, hipExtLaunchMultiKernelMultiDevice(launches, 2, 0));
}

__global__ void allocate(int **blocks) {
  int self = blockIdx.x * blockDim.x + threadIdx.x, count = self == 7 ? 300000 : self + 1;
  blocks[self] = (int *)malloc(count * sizeof(int));
  blocks[self][0] = blocks[self][count - 1] = self;
}

__global__ void add_and_free(int **blocks, int *sum) {
  int *block = blocks[blockIdx.x * blockDim.x + threadIdx.x];
  atomicAdd(sum, *block);
  free(block);
}

CASE(kernels_allocate) {
  int **blocks = on_device<int *>(96), *sum = on_device();
  for (int again = 0; again < 2; again++) {
    allocate<<<2, 48>>>(blocks);
    add_and_free<<<3, 32>>>(blocks, sum);
  }
  CHECK(fetch(sum) == 95 * 96);
}

CASE(a_fault_fails_every_later_call) {
  int *number = on_device(), device;
  append<<<1, 1>>>(nullptr, 1);
  GIVES(IllegalAddress, hipFree(number));
  GIVES(IllegalAddress, hipGetLastError());
  GIVES(IllegalAddress, hipGetLastError());
  GIVES(IllegalAddress, hipDeviceReset());
  GIVES(IllegalAddress, hipMalloc(&number, 4));
  std::thread([&] { GIVES(IllegalAddress, hipSetDevice(1)); }).join();
  GIVES(IllegalAddress, hipGetDevice(&device));
}

CASE(a_fault_shows_in_time_without_a_wait) {
  hipDeviceProp_t properties;
  OK(hipGetDeviceProperties(&properties, 0));
  if (!properties.isLargeBar) return;  // NVIDIA's driver tells of it only in a call
  append<<<1, 1>>>(nullptr, 1);
  while (hipPeekAtLastError() == hipSuccess) usleep(300000);
  GIVES(IllegalAddress, hipGetLastError());
}

__device__ __noinline__ int descend(int depth, volatile int *above) {
  volatile int own[8];
  own[depth & 7] = depth + *above;
  return depth ? descend(depth - 1, own) + own[depth & 7] : 0;
}

__global__ void tell_stack(unsigned *bytes, int depth) {
  volatile int frame[512];
  frame[0] = frame[depth] = 0;
  if (depth) descend(depth, frame);
  *bytes = ((const unsigned *)__builtin_amdgcn_dispatch_ptr())[6];  // private_segment_size
}

// As in ROCm's VirtualGPU::submitKernelInternal.
CASE(a_dynamic_stack_is_the_larger_of_the_limit_and_the_frame) {
  unsigned *bytes = pinned<unsigned>();
  hipFuncAttributes attributes;
  OK(hipFuncGetAttributes(&attributes, (const void *)tell_stack));
  tell_stack<<<1, 1>>>(bytes, 0);
  OK(hipDeviceSynchronize());
  CHECK(*bytes > 2048 && *bytes == attributes.localSizeBytes);
  OK(hipDeviceSetLimit(hipLimitStackSize, 8192));
  tell_stack<<<1, 1>>>(bytes, 8);
  OK(hipDeviceSynchronize());
  CHECK(*bytes == 8192);
}
