#include "check.h"

#include <thread>

CASE(properties_are_the_radeon_8060s) {
  hipDeviceProp_t p;
  OK(hipGetDeviceProperties(&p, 0));
  CHECK(!strcmp(p.gcnArchName, "gfx1151") && strstr(p.name, "Radeon 8060S"));
  CHECK(p.major == 11 && p.minor == 5 && p.warpSize == 32 && p.integrated);
  CHECK(p.multiProcessorCount == 20 && p.maxThreadsPerMultiProcessor == 2048);
  CHECK(p.clockRate == 2900000 && p.l2CacheSize == 2 << 20 && p.memoryBusWidth == 256);
  CHECK(p.maxThreadsPerBlock == 1024 && p.maxThreadsDim[2] == 1024);
  CHECK(p.sharedMemPerBlock == 65536 && p.maxGridSize[0] == 2147483647);
  CHECK(p.sharedMemPerMultiprocessor == 65536 && p.maxBlocksPerMultiProcessor == 64);
  CHECK(p.arch.hasDoubles && p.arch.has3dGrid && p.arch.hasWarpShuffle);
  CHECK(!p.arch.hasDynamicParallelism && !p.arch.hasFunnelShift && p.arch.hasThreadFenceSystem);
  GIVES(InvalidValue, hipGetDeviceProperties(nullptr, 0));
  GIVES(InvalidDevice, hipGetDeviceProperties(&p, -1));
}

CASE(attributes_agree_with_properties) {
  hipDeviceProp_t p;
  OK(hipGetDeviceProperties(&p, 1));
  int value;
#define SAME(attribute, expected)                                   \
  OK(hipDeviceGetAttribute(&value, hipDeviceAttribute##attribute, 1)); \
  CHECK(value == int(expected))
  SAME(EccEnabled, p.ECCEnabled);
  SAME(CooperativeLaunch, p.cooperativeLaunch);
  SAME(ComputeCapabilityMajor, p.major);
  SAME(ComputeCapabilityMinor, p.minor);
  SAME(MaxBlockDimY, p.maxThreadsDim[1]);
  SAME(MaxGridDimX, p.maxGridSize[0]);
  SAME(MaxGridDimZ, p.maxGridSize[2]);
  SAME(MaxThreadsPerBlock, p.maxThreadsPerBlock);
  SAME(MultiprocessorCount, p.multiProcessorCount);
  SAME(PciBusId, p.pciBusID);
  SAME(MaxSharedMemoryPerBlock, p.sharedMemPerBlock);
  SAME(WarpSize, p.warpSize);
  SAME(HostRegisterSupported, p.hostRegisterSupported);
  SAME(MaxSharedMemoryPerMultiprocessor, p.maxSharedMemoryPerMultiProcessor);
  SAME(ImageSupport, 0);
  SAME(WallClockRate, 100000);
  GIVES(InvalidValue, hipDeviceGetAttribute(&value, hipDeviceAttribute_t(-1), 0));
  GIVES(InvalidValue, hipDeviceGetAttribute(nullptr, hipDeviceAttributeWarpSize, 0));
  GIVES(InvalidDevice, hipDeviceGetAttribute(&value, hipDeviceAttributeWarpSize, 2));
}

CASE(each_thread_has_its_device_and_its_error) {
  int count, device;
  OK(hipGetDeviceCount(&count));
  CHECK(count == 2);
  OK(hipSetDevice(1));
  GIVES(InvalidDevice, hipSetDevice(2));
  std::thread([&] {
    OK(hipGetLastError());
    OK(hipGetDevice(&device));
    CHECK(device == 0);
    GIVES(InvalidValue, hipGetDevice(nullptr));
    GIVES(InvalidValue, hipPeekAtLastError());
  }).join();
  OK(hipGetDevice(&device));
  CHECK(device == 1);
  GIVES(InvalidDevice, hipPeekAtLastError());
  GIVES(InvalidDevice, hipGetLastError());
  OK(hipGetLastError());
}

CASE(the_last_status_and_the_last_error_are_apart) {
  int device;
  GIVES(InvalidDevice, hipSetDevice(2));
  GIVES(InvalidDevice, hipExtGetLastError());
  OK(hipExtGetLastError());
  OK(hipGetDevice(&device));
  GIVES(InvalidDevice, hipGetLastError());
}

CASE(valid_devices_matter_until_one_is_set) {
  int order[] = {1, 0}, device;
  OK(hipSetValidDevices(order, 2));
  OK(hipGetDevice(&device));
  CHECK(device == 1);
  OK(hipSetDevice(0));
  OK(hipSetValidDevices(order, 2));
  OK(hipGetDevice(&device));
  CHECK(device == 0);
}

CASE(error_names_and_texts) {
  CHECK(!strcmp(hipGetErrorName(hipSuccess), "hipSuccess"));
  CHECK(!strcmp(hipGetErrorString(hipSuccess), "no error"));
  CHECK(!strcmp(hipGetErrorName(hipErrorMemoryAllocation), "hipErrorOutOfMemory"));
  CHECK(!strcmp(hipGetErrorString(hipErrorInvalidDevice), "invalid device ordinal"));
  CHECK(!strcmp(hipGetErrorName(hipError_t(-1)), "hipErrorUnknown"));
  const char *text;
  GIVES(InvalidValue, hipDrvGetErrorString(hipError_t(-1), &text));
}

CASE(identity) {
  GIVES(InvalidValue, hipInit(1));
  OK(hipInit(0));
  int version, device;
  OK(hipRuntimeGetVersion(&version));
  CHECK(version == HIP_VERSION);
  char text[16];
  OK(hipDeviceGetName(text, 4, 0));
  CHECK(!strcmp(text, "AMD"));
  GIVES(InvalidValue, hipDeviceGetPCIBusId(text, 12, 1));
  OK(hipDeviceGetPCIBusId(text, 13, 1));
  OK(hipDeviceGetByPCIBusId(&device, text));
  CHECK(device == 1);
  GIVES(InvalidValue, hipDeviceGetByPCIBusId(&device, "0000:ff:00.0"));
  GIVES(InvalidDevice, hipDeviceGet(&device, 2));
}

CASE(limits_and_flags) {
  size_t value;
  OK(hipDeviceSetLimit(hipLimitStackSize, 4096));
  OK(hipDeviceGetLimit(&value, hipLimitStackSize));
  CHECK(value == 4096);
  GIVES(InvalidValue, hipDeviceSetLimit(hipLimitStackSize, 1 << 30));
  GIVES(UnsupportedLimit, hipDeviceGetLimit(&value, hipLimit_t(99)));
  OK(hipDeviceSetLimit(hipLimitStackSize, 262072));
  GIVES(InvalidValue, hipDeviceSetLimit(hipLimitStackSize, 262073));
  const hipLimit_t most_scratch = hipLimit_t(0x1001), scratch = hipLimit_t(0x1002);
  OK(hipDeviceGetLimit(&value, most_scratch));
  GIVES(InvalidValue, hipDeviceSetLimit(scratch, value + 1));
  OK(hipDeviceSetLimit(scratch, 1 << 20));
  OK(hipDeviceGetLimit(&value, scratch));
  CHECK(value == 1 << 20);
  unsigned flags;
  OK(hipGetDeviceFlags(&flags));
  CHECK(flags == hipDeviceScheduleSpin);
  OK(hipSetDeviceFlags(hipDeviceScheduleYield | hipDeviceMapHost));
  OK(hipGetDeviceFlags(&flags));
  CHECK(flags == hipDeviceScheduleYield);
  GIVES(InvalidValue, hipSetDeviceFlags(hipDeviceScheduleSpin | hipDeviceScheduleYield));
}

CASE(peers) {
  int can;
  OK(hipDeviceCanAccessPeer(&can, 0, 0));
  CHECK(!can);
  OK(hipDeviceCanAccessPeer(&can, 0, 1));
  CHECK(can);
  GIVES(InvalidDevice, hipDeviceCanAccessPeer(&can, 0, 2));
  GIVES(PeerAccessNotEnabled, hipDeviceDisablePeerAccess(1));
  GIVES(InvalidValue, hipDeviceEnablePeerAccess(1, 1));
  GIVES(InvalidDevice, hipDeviceEnablePeerAccess(0, 0));
  OK(hipDeviceEnablePeerAccess(1, 0));
  GIVES(PeerAccessAlreadyEnabled, hipDeviceEnablePeerAccess(1, 0));

  int *here = on_device();
  OK(hipSetDevice(1));
  int *there = on_device();
  append<<<1, 1>>>(there, 4);
  OK(hipSetDevice(0));
  OK(hipMemcpyPeer(here, 0, there, 1, sizeof(int)));
  CHECK(fetch(here) == 4);
  append<<<1, 1>>>(there, 2);
  CHECK(fetch(there) == 42);
  OK(hipDeviceDisablePeerAccess(1));
}

CASE(a_copy_waits_for_the_device_that_owns_the_memory) {
  int *result = pinned();
  hipStream_t stream = new_stream();
  OK(hipSetDevice(1));
  int *number = on_device();
  Gate gate(0);
  append<<<1, 1>>>(number, 7);
  OK(hipMemcpyAsync(result, number, 4, hipMemcpyDeviceToHost, stream));
  GIVES(NotReady, hipStreamQuery(stream));
  gate.open();
  OK(hipFree(number));
  OK(hipStreamSynchronize(stream));
  CHECK(*result == 7);
}

// These follow ROCm's clr: Device::enableP2P, MemoryPool::SetAccess and ihipFree.
static hipError_t append_from(int device, int *number) {
  OK(hipSetDevice(device));
  append<<<1, 1>>>(number, 1);
  return hipDeviceSynchronize();
}

CASE(a_kernel_reaches_a_peer_only_while_that_is_enabled) {
  int *before = on_device();
  OK(append_from(1, pinned()));
  OK(hipDeviceEnablePeerAccess(0, 0));
  OK(hipSetDevice(0));
  int *during = on_device();
  OK(append_from(1, before));
  OK(append_from(1, during));
  CHECK(fetch(before) == 1 && fetch(during) == 1);
  OK(hipDeviceDisablePeerAccess(0));
  OK(hipSetDevice(0));
  GIVES(IllegalAddress, append_from(1, on_device()));
}

CASE(peer_access_has_a_direction) {
  OK(hipDeviceEnablePeerAccess(1, 0));
  GIVES(IllegalAddress, append_from(1, on_device()));
}

__global__ void keep_pointer(int **kept, int *pointer) { *kept = pointer; }

CASE(a_pointer_to_a_peer_may_be_passed_along) {
  int *number = on_device(), **kept = pinned<int *>();
  OK(hipSetDevice(1));
  keep_pointer<<<1, 1>>>(kept, number);
  OK(hipDeviceSynchronize());
  CHECK(*kept == number);
}

CASE(a_pool_is_closed_to_a_peer) {
  int *number;
  OK(hipMallocAsync(&number, 4, 0));
  GIVES(IllegalAddress, append_from(1, number));
}

CASE(a_pool_grants_access_to_a_peer) {
  int *before, *after;
  hipMemPool_t pool;
  OK(hipDeviceGetDefaultMemPool(&pool, 0));
  OK(hipMallocAsync(&before, 4, 0));
  hipMemAccessDesc access = {{hipMemLocationTypeDevice, 1}, hipMemAccessFlagsProtReadWrite};
  OK(hipMemPoolSetAccess(pool, &access, 1));
  OK(hipMallocAsync(&after, 4, 0));
  OK(append_from(1, before));
  OK(append_from(1, after));
}

CASE(frees_and_resets_do_not_wait_for_another_device) {
  int *number = on_device(), *on_host = pinned();
  OK(hipSetDevice(1));
  Gate gate(0);
  OK(hipFree(number));
  OK(hipHostFree(on_host));
  OK(hipSetDevice(0));
  OK(hipDeviceReset());
  OK(hipSetDevice(1));
  GIVES(NotReady, hipStreamQuery(0));
  gate.open();
  OK(hipDeviceSynchronize());
}

CASE(freeing_pool_memory_waits_for_nothing) {
  int *number;
  hipStream_t stream = new_stream(hipStreamNonBlocking);
  OK(hipMallocAsync(&number, 4, stream));
  Gate gate(stream);
  append<<<1, 1, 0, stream>>>(number, 1);
  OK(hipFree(number));
  GIVES(InvalidValue, hipFree(number));
  gate.open();
  OK(hipDeviceSynchronize());
}

__device__ int counter = 7;

CASE(each_device_has_its_own_variables) {
  int value = 1;
  OK(hipMemcpyToSymbol(HIP_SYMBOL(counter), &value, sizeof value));
  OK(hipSetDevice(1));
  OK(hipMemcpyFromSymbol(&value, HIP_SYMBOL(counter), sizeof value));
  CHECK(value == 7);
}

CASE(a_reset_frees_memory_and_streams_but_keeps_variables_and_limits) {
  size_t before, after, total;
  int value = 1;
  OK(hipMemcpyToSymbol(HIP_SYMBOL(counter), &value, sizeof value));
  OK(hipMemGetInfo(&before, &total));
  int *old = on_device(1 << 20);
  hipStream_t stream = new_stream();
  OK(hipDeviceSetLimit(hipLimitStackSize, 2048));
  OK(hipDeviceReset());
  OK(hipMemGetInfo(&after, &total));
  CHECK(after == before);
  GIVES(InvalidValue, hipFree(old));
  GIVES(ContextIsDestroyed, hipStreamSynchronize(stream));
  OK(hipMemcpyFromSymbol(&value, HIP_SYMBOL(counter), sizeof value));
  OK(hipDeviceGetLimit(&total, hipLimitStackSize));
  CHECK(value == 1 && total == 2048);
  int *number = on_device();
  append<<<1, 1>>>(number, 3);
  CHECK(fetch(number) == 3);
}

#pragma clang diagnostic ignored "-Wdeprecated-declarations"
CASE(contexts) {
  hipCtx_t first, second, current;
  hipDevice_t device;
  OK(hipCtxCreate(&first, 0, 0));
  OK(hipCtxCreate(&second, 0, 1));
  OK(hipCtxGetDevice(&device));
  CHECK(device == 0);
  OK(hipCtxSetCurrent(second));
  OK(hipCtxGetDevice(&device));
  CHECK(device == 1);
  OK(hipCtxDestroy(second));
  OK(hipCtxSetCurrent(first));
  GIVES(NotSupported, hipCtxSynchronize());
  int *number = on_device();
  OK(hipDevicePrimaryCtxReset(0));
  OK(hipFree(number));
  OK(hipCtxGetCurrent(&current));
  CHECK(current == first);
  OK(hipCtxPopCurrent(&current));
  GIVES(InvalidContext, hipCtxPopCurrent(&current));
  GIVES(InvalidValue, hipCtxDestroy(nullptr));
}

CASE(functions_by_name) {
  void *function;
  hipDriverProcAddressQueryResult result;
  OK(hipGetProcAddress("hipGetDeviceProperties", &function, 700, 0, &result));
  hipDeviceProp_t properties;
  OK(((decltype(&hipGetDeviceProperties))function)(&properties, 0));
  CHECK(properties.warpSize == 32);
  GIVES(InvalidValue, hipGetProcAddress("hipNothing", &function, 700, 0, &result));
  CHECK(result == HIP_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
}
