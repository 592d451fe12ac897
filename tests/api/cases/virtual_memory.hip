// Expected statuses are from ROCm 7.2.4's own runtime, and its source where a card would be needed.
#include "check.h"

#include <unistd.h>

#include <vector>

__global__ void number(int *out, int first) { out[blockIdx.x * 256 + threadIdx.x] = first + blockIdx.x * 256 + threadIdx.x; }
__global__ void copy(int *to, const int *from) { to[threadIdx.x] = from[threadIdx.x]; }

using Handle = hipMemGenericAllocationHandle_t;

static hipMemAllocationProp on(int device, hipMemLocationType place = hipMemLocationTypeDevice) {
  hipMemAllocationProp properties = {};
  properties.type = hipMemAllocationTypePinned;
  properties.requestedHandleType = hipMemHandleTypePosixFileDescriptor;
  properties.location = {place, device};
  return properties;
}

static size_t unit() {
  size_t granularity;
  hipMemAllocationProp properties = on(0);
  OK(hipMemGetAllocationGranularity(&granularity, &properties, hipMemAllocationGranularityMinimum));
  return granularity;
}

static char *reserve(size_t units) {
  void *start;
  OK(hipMemAddressReserve(&start, units * unit(), 0, nullptr, 0));
  return (char *)start;
}

static Handle create(size_t units = 1, hipMemAllocationProp properties = on(0)) {
  Handle handle;
  OK(hipMemCreate(&handle, units * unit(), &properties, 0));
  return handle;
}

static hipError_t grant(void *start, size_t units, int device = 0,
                        hipMemAccessFlags flags = hipMemAccessFlagsProtReadWrite) {
  hipMemAccessDesc access = {{hipMemLocationTypeDevice, device}, flags};
  return hipMemSetAccess(start, units * unit(), &access, 1);
}

static int *map(char *at, Handle handle = create()) {
  OK(hipMemMap(at, unit(), 0, handle, 0));
  OK(grant(at, 1));
  return (int *)at;
}

CASE(a_range_grows_and_copies_span_its_mappings) {
  int supported;
  OK(hipDeviceGetAttribute(&supported, hipDeviceAttributeVirtualMemoryManagementSupported, 0));
  CHECK(supported);
  size_t before, after, total, count = 3 * unit() / 4;
  OK(hipMemGetInfo(&before, &total));
  char *start = reserve(8);
  for (int block = 0; block < 3; block++) {
    Handle handle = create();
    map(start + block * unit(), handle);
    OK(hipMemRelease(handle));
  }
  number<<<count / 256, 256>>>((int *)start, 0);
  OK(hipMemset(start + unit() - 4, 0xff, 8));
  std::vector<int> host(count + 1);
  OK(hipMemcpy(host.data(), start, 4 * count, hipMemcpyDeviceToHost));
  for (size_t at = 0; at < count; at++) CHECK(host[at] == (at + 1 - count / 3 < 2 ? -1 : int(at)));
  OK(hipMemGetInfo(&after, &total));
  CHECK(before - after >= 3 * unit());
  OK(hipMemUnmap(start, 3 * unit()));
  OK(hipMemGetInfo(&before, &total));
  CHECK(before - after == 3 * unit());
  OK(hipMemAddressFree(start, 8 * unit()));
}

CASE(aliases_and_imports_are_one_memory) {
  char *start = reserve(4);
  Handle handle = create(), retained, imported;
  int *here = map(start, handle), *there = map(start + 2 * unit(), handle), descriptor;
  number<<<1, 256>>>(here, 0);
  copy<<<1, 1>>>(there + 1, there + 9);
  CHECK(fetch(here + 1) == 9 && fetch(there) == 0);
  OK(hipMemRetainAllocationHandle(&retained, there + 3));
  CHECK(retained == handle);
  OK(hipMemRelease(retained));
  hipMemAllocationProp properties;
  OK(hipMemGetAllocationPropertiesFromHandle(&properties, handle));
  CHECK(properties.requestedHandleType == hipMemHandleTypePosixFileDescriptor);
  OK(hipMemExportToShareableHandle(&descriptor, handle, hipMemHandleTypePosixFileDescriptor, 0));
  OK(hipMemImportFromShareableHandle(&imported, (void *)intptr_t(descriptor), hipMemHandleTypePosixFileDescriptor));
  close(descriptor);
  OK(hipMemUnmap(here, unit()));
  OK(hipMemUnmap(there, unit()));
  OK(hipMemRelease(handle));
  copy<<<1, 1>>>(there = on_device(), map(start + unit(), imported) + 200);
  CHECK(fetch(there) == 200);
  void *base;
  size_t size;
  OK(hipMemGetAddressRange(&base, &size, start + unit() + 8));
  CHECK(base == start + unit() && size == unit());
}

CASE(physical_memory_may_be_the_hosts) {
  int *memory = map(reserve(1), create(1, on(0, hipMemLocationTypeHost)));
  hipMemAccessDesc access = {{hipMemLocationTypeHost, 0}, hipMemAccessFlagsProtReadWrite};
  OK(hipMemSetAccess(memory, unit(), &access, 1));
  memory[1] = 7;
  copy<<<1, 1>>>(memory, memory + 1);
  OK(hipDeviceSynchronize());
  CHECK(memory[0] == 7);
}

CASE(a_kernel_faults_on_writing_what_it_may_only_read) {
  int *memory = map(reserve(1)), *out = on_device(32);
  number<<<1, 256>>>(memory, 5);
  OK(hipDeviceSynchronize());
  OK(grant(memory, 1, 0, hipMemAccessFlagsProtRead));
  copy<<<1, 32>>>(out, memory);
  CHECK(fetch(out + 31) == 36 && fetch(memory) == 5);
  copy<<<1, 32>>>(memory, out);
  GIVES(IllegalAddress, hipDeviceSynchronize());
}

CASE(a_kernel_faults_without_its_own_devices_access) {
  int *memory = map(reserve(1));
  unsigned long long flags;
  hipMemLocation peer = {hipMemLocationTypeDevice, 1};
  OK(hipSetDevice(1));
  OK(hipDeviceEnablePeerAccess(0, 0));
  OK(grant(memory, 1, 1));
  OK(hipMemGetAccess(&flags, &peer, memory + 1));
  CHECK(flags == hipMemAccessFlagsProtReadWrite);
  number<<<1, 256>>>(memory, 0);
  OK(hipDeviceSynchronize());
  OK(grant(memory, 1, 1, hipMemAccessFlagsProtNone));
  number<<<1, 256>>>(memory, 0);
  GIVES(IllegalAddress, hipDeviceSynchronize());
}

CASE(xnack_does_not_open_a_reservation) {
  if (!strcmp(getenv("SOFTWAVE_BACKEND"), "cpu")) setenv("HSA_XNACK", "1", 1);
  number<<<1, 256>>>((int *)reserve(1), 0);
  GIVES(IllegalAddress, hipDeviceSynchronize());
}

CASE(copies_need_mappings_and_access) {
  char *start = reserve(3), host[8];
  GIVES(InvalidValue, hipMemcpy(host, start, 8, hipMemcpyDefault));
  GIVES(InvalidValue, hipHostRegister(start, 8, 0));
  OK(hipMemMap(start, unit(), 0, create(), 0));
  GIVES(IllegalAddress, hipMemcpy(host, start, 8, hipMemcpyDefault));
  OK(grant(start, 1, 0, hipMemAccessFlagsProtRead));
  OK(hipMemcpy(host, start, 8, hipMemcpyDefault));
  GIVES(IllegalAddress, hipMemset(start, 0, 8));
  GIVES(IllegalAddress, hipMemcpy(host, start + unit() - 4, 8, hipMemcpyDefault));
  GIVES(InvalidValue, hipMemset(start, 0, 4 * unit()));
  GIVES(InvalidValue, hipFree(start));
}

// Users report this of cards too: https://github.com/ROCm/rocm-systems/issues/2516
CASE(access_is_set_only_for_the_size_of_the_oldest_mappings) {
  char *start = reserve(8);
  map(start);
  OK(hipMemMap(start + unit(), 2 * unit(), 0, create(2), 0));
  GIVES(InvalidValue, grant(start + unit(), 2));
  OK(grant(start, 3));
}

CASE(virtual_memory_calls_check_their_arguments) {
  void *pointer;
  Handle handle, two = create(2);
  hipMemAllocationProp properties = on(0), absent = on(2), untyped = {}, for_windows = on(0);
  for_windows.requestedHandleType = hipMemHandleTypeWin32;
  GIVES(InvalidValue, hipMemAddressReserve(&pointer, unit() - 1, 0, nullptr, 0));
  GIVES(InvalidValue, hipMemAddressReserve(&pointer, unit(), 3, nullptr, 0));
  GIVES(InvalidValue, hipMemAddressReserve(&pointer, unit(), 0, nullptr, 1));
  GIVES(OutOfMemory, hipMemAddressReserve(&pointer, 1ull << 60, 0, nullptr, 0));
  GIVES(InvalidValue, hipMemCreate(&handle, unit() - 1, &properties, 0));
  GIVES(InvalidValue, hipMemCreate(&handle, unit(), &untyped, 0));
  GIVES(InvalidDevice, hipMemCreate(&handle, unit(), &absent, 0));
  GIVES(NotSupported, hipMemCreate(&handle, unit(), &for_windows, 0));
  GIVES(OutOfMemory, hipMemCreate(&handle, 1ull << 50, &properties, 0));
  char *start = reserve(4);
  GIVES(InvalidValue, hipMemMap(start, unit(), unit(), two, 0));
  GIVES(InvalidValue, hipMemMap(start + 3 * unit(), 2 * unit(), 0, two, 0));
  GIVES(InvalidValue, grant(start, 1));
  GIVES(InvalidValue, hipMemRetainAllocationHandle(&handle, start));
  OK(hipMemMap(start, 2 * unit(), 0, two, 0));
  GIVES(InvalidValue, grant(start, 1));
  GIVES(InvalidValue, grant(start, 2, 2));
  GIVES(InvalidValue, grant(start, 2, 0, hipMemAccessFlags(2)));
  GIVES(InvalidValue, hipMemUnmap(start, unit()));
  GIVES(Unknown, hipMemAddressFree(start, 4 * unit()));
  int descriptor = 1;
  GIVES(InvalidValue, hipMemExportToShareableHandle(&descriptor, two, hipMemHandleTypeWin32, 0));
  GIVES(InvalidValue, hipMemImportFromShareableHandle(&handle, &descriptor, hipMemHandleTypePosixFileDescriptor));
  GIVES(InvalidValue, hipMemImportFromShareableHandle(&handle, (void *)1, hipMemHandleTypePosixFileDescriptor));
  hipIpcMemHandle_t ipc;
  GIVES(InvalidValue, hipIpcGetMemHandle(&ipc, start));
  OK(hipMemRelease(two));
  GIVES(InvalidValue, hipMemRelease(two));
  OK(hipMemUnmap(start, 2 * unit()));
  GIVES(InvalidValue, hipMemMap(start, 2 * unit(), 0, two, 0));
}
