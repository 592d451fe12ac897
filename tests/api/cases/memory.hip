// Where HIP's reference is silent, the statuses are those that ROCm 7.2.4's own runtime gives.
#include "check.h"

CASE(malloc_and_free) {
  void *memory = &memory;
  OK(hipMalloc(&memory, 0));
  CHECK(!memory);
  OK(hipFree(nullptr));
  GIVES(InvalidValue, hipMalloc(nullptr, 8));
  GIVES(OutOfMemory, hipMalloc(&memory, SIZE_MAX));
  GIVES(OutOfMemory, hipMalloc(&memory, 65ull << 30));
  size_t before, after, total;
  OK(hipMemGetInfo(&before, &total));
  OK(hipMalloc(&memory, 1 << 20));
  OK(hipMemGetInfo(&after, &total));
  CHECK(before - after == 1 << 20 && before <= total && uintptr_t(memory) % 256 == 0);
  GIVES(InvalidValue, hipFree(&total));
  GIVES(InvalidValue, hipFree((char *)memory + 256));
  OK(hipHostFree(on_device()));  // any call frees any kind
  OK(hipFreeAsync(pinned(), nullptr));
  OK(hipFree(memory));
  GIVES(InvalidValue, hipFree(memory));
}

CASE(copies_check_their_ranges) {
  int host[5] = {1, 2, 3, 4, 5}, *device = on_device(4);
  OK(hipMemcpy(nullptr, nullptr, 0, hipMemcpyHostToDevice));
  GIVES(InvalidValue, hipMemcpy(nullptr, host, 4, hipMemcpyHostToDevice));
  GIVES(InvalidValue, hipMemcpy(device, nullptr, 4, hipMemcpyHostToDevice));
  GIVES(InvalidValue, hipMemcpy(device, host, 20, hipMemcpyHostToDevice));
  GIVES(InvalidValue, hipMemcpy(host, device + 1, 16, hipMemcpyDeviceToHost));
  GIVES(InvalidValue, hipMemcpy(device, (void *)4096, 4, hipMemcpyHostToDevice));
  GIVES(InvalidValue, hipMemcpy(device, host, SIZE_MAX, hipMemcpyHostToDevice));
  GIVES(InvalidMemcpyDirection, hipMemcpy(device, host, 4, hipMemcpyKind(9)));
  OK(hipMemcpy(device, host, 16, hipMemcpyDeviceToHost));  // the pointers decide
  OK(hipMemcpyDtoD(device, device + 2, 8));
  OK(hipMemcpyDtoH(host, device, 16));
  CHECK(host[0] == 3 && host[1] == 4 && host[2] == 3 && host[4] == 5);
  OK(hipMemcpy(host, host + 4, 4, hipMemcpyHostToHost));
  CHECK(host[0] == 5);
  OK(hipFree(device));
  GIVES(InvalidValue, hipMemcpy(device, host, 4, hipMemcpyHostToDevice));
}

CASE(ordinary_memory_may_be_reused_after_an_async_copy) {
  int *device = on_device(), value = 5;
  hipStream_t stream = new_stream();
  Gate gate(stream);
  OK(hipMemcpyAsync(device, &value, 4, hipMemcpyHostToDevice, stream));
  value = 6;
  gate.open();
  OK(hipMemcpyAsync(&value, device, 4, hipMemcpyDeviceToHost, stream));
  CHECK(value == 5);
}

CASE(pinned_copies_are_asynchronous) {
  int *device = on_device(), *host = pinned();
  hipStream_t stream = new_stream();
  Gate gate(stream);
  OK(hipMemsetD32Async(device, 9, 1, stream));
  OK(hipMemcpyAsync(host, device, 4, hipMemcpyDeviceToHost, stream));
  CHECK(*host == 0);
  gate.open();
  OK(hipStreamSynchronize(stream));
  CHECK(*host == 9);
}

CASE(fills) {
  unsigned *device = on_device<unsigned>(4), host;
  OK(hipMemset(device, 0x1ab, 5));
  OK(hipMemsetD16(device + 2, 0x1234, 3));
  CHECK(fetch(device) == 0xabababab && fetch(device + 1) == 0xab);
  CHECK(fetch(device + 2) == 0x12341234 && fetch(device + 3) == 0x1234);
  OK(hipMemsetD32(device, -2, 4));
  CHECK(fetch(device + 3) == 0xfffffffe);
  OK(hipMemset(nullptr, 0, 0));
  GIVES(InvalidValue, hipMemset(nullptr, 0, 4));
  GIVES(InvalidValue, hipMemset(device, 0, 17));
  GIVES(InvalidValue, hipMemset(&host, 0, 4));
}

CASE(rectangles) {
  char *device, host[3][5], text[] = "abcdefghijkl";
  size_t pitch;
  OK(hipMallocPitch((void **)&device, &pitch, 5, 3));
  CHECK(pitch >= 5 && pitch % 256 == 0);
  OK(hipMemset2D(device, pitch, '.', 5, 3));
  OK(hipMemcpy2D(device + 1, pitch, text, 4, 3, 2, hipMemcpyHostToDevice));
  OK(hipMemcpy2D(host, 5, device, pitch, 5, 3, hipMemcpyDeviceToHost));
  CHECK(!memcmp(host, ".abc..efg......", 15));
  GIVES(InvalidPitchValue, hipMemcpy2D(host, 4, device, pitch, 5, 3, hipMemcpyDeviceToHost));
  GIVES(InvalidValue, hipMemcpy2D(device, pitch, text, 3, 3, 4, hipMemcpyHostToDevice));
  GIVES(InvalidValue, hipMemcpy2D(host, 5, device, pitch, 5, 3, hipMemcpyHostToDevice));
  OK(hipMemcpy2D(host, 4, device, pitch, 5, 0, hipMemcpyDeviceToHost));
  GIVES(InvalidValue, hipMemset2D(device, 4, 0, 5, 1));
  GIVES(InvalidValue, hipMemAllocPitch((void **)&device, &pitch, 0, 3, 4));

  hip_Memcpy2D copy = {};
  copy.srcMemoryType = hipMemoryTypeDevice, copy.srcDevice = device, copy.srcPitch = pitch;
  copy.dstMemoryType = hipMemoryTypeHost, copy.dstHost = text, copy.dstPitch = 2;
  copy.srcXInBytes = 2, copy.WidthInBytes = 2, copy.Height = 2;
  OK(hipMemcpyParam2D(&copy));
  CHECK(!memcmp(text, "bcfge", 5));
}

CASE(boxes) {
  char source[4][4][4], result[2][2][2];
  for (int n = 0; n < 64; n++) source[n / 16][n / 4 % 4][n % 4] = n;
  hipMemcpy3DParms copy = {};
  OK(hipMalloc3D(&copy.dstPtr, make_hipExtent(4, 4, 4)));
  copy.srcPtr = make_hipPitchedPtr(source, 4, 4, 4), copy.extent = make_hipExtent(4, 4, 4);
  copy.kind = hipMemcpyDefault;
  OK(hipMemcpy3D(&copy));
  OK(hipMemset3D(copy.dstPtr, 99, make_hipExtent(2, 3, 2)));
  copy.srcPtr = copy.dstPtr, copy.dstPtr = make_hipPitchedPtr(result, 2, 2, 2);
  copy.srcPos = make_hipPos(1, 2, 1), copy.extent = make_hipExtent(2, 2, 2);
  OK(hipMemcpy3D(&copy));
  const char expected[] = {99, 26, 29, 30, 41, 42, 45, 46};
  CHECK(!memcmp(result, expected, 8));
  copy.srcPos.z = 3;
  GIVES(InvalidValue, hipMemcpy3D(&copy));
  copy.srcPos.z = 16;
  GIVES(InvalidValue, hipMemcpy3D(&copy));
  copy.srcPos.z = 0, copy.extent.width = 3;
  GIVES(InvalidValue, hipMemcpy3D(&copy));
  copy.extent.width = 2, copy.dstPtr.xsize = 3;
  GIVES(InvalidPitchValue, hipMemcpy3D(&copy));
}

CASE(batches) {
  char *device = on_device<char>(16), text[] = "abcdefgh", host[16];
  void *to[] = {device, device + 4}, *from[] = {text + 6, text};
  size_t sizes[] = {2, 3}, failed, first = 0;
  OK(hipMemcpyBatchAsync(to, from, sizes, 2, nullptr, nullptr, 0, &failed, nullptr));
  OK(hipMemcpyDtoH(host, device, 8));
  CHECK(failed == SIZE_MAX && !memcmp(host, "gh\0\0abc", 8));
  hipMemcpyAttributes attributes = {hipMemcpySrcAccessOrderStream};
  GIVES(NotSupported, hipMemcpyBatchAsync(to, from, sizes, 2, &attributes, &first, 1, &failed, nullptr));
  sizes[1] = 0;
  GIVES(InvalidValue, hipMemcpyBatchAsync(to, from, sizes, 2, nullptr, nullptr, 0, &failed, nullptr));
  CHECK(failed == 1);

  hipMemcpy3DBatchOp box = {};
  box.src.type = box.dst.type = hipMemcpyOperandTypePointer;
  box.src.op.ptr = {text}, box.dst.op.ptr = {device, 3, 3}, box.extent = {2, 2, 2};
  OK(hipMemset(device, '.', 16));
  OK(hipMemcpy3DBatchAsync(1, &box, &failed, 0, nullptr));
  OK(hipMemcpyDtoH(host, device, 16));
  CHECK(!memcmp(host, "ab.cd....ef.gh..", 16));
}

template <class Call> static void capturing(hipStreamCaptureMode mode, bool stays_valid, Call call) {
  hipStream_t stream = new_stream();
  hipGraph_t graph;
  OK(hipStreamBeginCapture(stream, mode));
  call(stream);
  CHECK((hipStreamEndCapture(stream, &graph) == hipSuccess) == stays_valid);
}

CASE(memory_calls_beside_a_capture) {
  int *device = on_device(), *managed;
  hipStream_t other = new_stream(hipStreamNonBlocking);
  hipMemPool_t pool;
  OK(hipMallocManaged(&managed, 4));
  OK(hipDeviceGetDefaultMemPool(&pool, 0));
  auto global = hipStreamCaptureModeGlobal;
  capturing(global, false, [&](auto) { GIVES(StreamCaptureUnsupported, hipFree(nullptr)); });
  capturing(global, false, [&](auto) { GIVES(StreamCaptureUnsupported, hipHostRegister(&pool, 4, 0)); });
  capturing(global, false, [&](auto own) { GIVES(StreamCaptureUnsupported, hipMemPrefetchAsync(managed, 4, 0, own)); });
  capturing(global, false, [&](auto) {
    GIVES(StreamCaptureUnsupported, hipMemcpyWithStream(device, managed, 4, hipMemcpyDefault, other));
  });
  capturing(hipStreamCaptureModeRelaxed, false, [&](auto) { GIVES(StreamCaptureImplicit, hipMemset(device, 0, 0)); });
  capturing(global, true, [&](auto own) {
    void *memory;
    GIVES(StreamCaptureUnsupported, hipDeviceSetMemPool(0, pool));
    GIVES(StreamCaptureUnsupported, hipMallocAsync(&memory, 4, other));
    GIVES(InvalidValue, hipMemsetAsync(device, 0, 0, own));
    OK(hipExtMallocWithFlags(&memory, 4, 0));
  });
}

CASE(some_copies_and_fills_wait_for_earlier_work) {
  int *host = pinned(2), *device = on_device(2);
  append<<<1, 1>>>(host, 1);
  OK(hipMemcpyAsync(host + 1, host, 4, hipMemcpyDefault));
  CHECK(host[1] == 1);
  append<<<1, 1>>>(host, 2);
  OK(hipMemset(device + 1, 0, 4));
  CHECK(host[0] == 12);
}

CASE(pinned_memory) {
  int *host, *device, ordinary;
  unsigned flags;
  GIVES(InvalidValue, hipHostMalloc(&host, 4, hipHostMallocCoherent | hipHostMallocNonCoherent));
  GIVES(InvalidValue, hipHostMalloc(&host, 4, hipHostMallocCoherent | hipHostMallocUncached));
  GIVES(InvalidValue, hipHostAlloc((void **)&host, 4, hipHostMallocCoherent));
  GIVES(OutOfMemory, hipHostMalloc(&host, SIZE_MAX));
  OK(hipHostMalloc(&host, 8, hipHostMallocMapped));
  OK(hipHostGetFlags(&flags, host));
  CHECK(flags == hipHostMallocMapped);
  OK(hipHostGetDevicePointer((void **)&device, host + 1, 0));
  host[1] = 1;
  append<<<1, 1>>>(device, 2);
  OK(hipDeviceSynchronize());
  CHECK(host[1] == 12);
  GIVES(InvalidValue, hipHostGetDevicePointer((void **)&device, &ordinary, 0));
  GIVES(InvalidValue, hipHostGetDevicePointer((void **)&device, host, 1));
  OK(hipHostFree(host));
  GIVES(InvalidValue, hipHostFree(host));
}

CASE(registered_memory) {
  int *host = (int *)calloc(5000, 4), *device;
  GIVES(HostMemoryNotRegistered, hipHostUnregister(host));
  GIVES(InvalidValue, hipHostRegister(host, 0, 0));
  OK(hipHostRegister(host, 20000, hipHostRegisterMapped));
  int *is_pinned = pinned();
  OK(hipHostRegister(is_pinned, 4, 0));
  OK(hipHostUnregister(is_pinned));
  unsigned flags;
  GIVES(InvalidValue, hipHostGetFlags(&flags, host));
  OK(hipHostRegister(host + 2, 4, 0));
  OK(hipHostUnregister(host + 2));
  OK(hipHostGetDevicePointer((void **)&device, host, 0));
  append<<<1, 1>>>(device + 4999, 8);
  OK(hipDeviceSynchronize());
  CHECK(host[4999] == 8);
  GIVES(InvalidValue, hipFree(host));
  GIVES(HostMemoryNotRegistered, hipHostUnregister(host + 1));
  OK(hipHostUnregister(host));
}

CASE(registering_memory_again_leaves_a_running_kernel_alone) {
  int *host = (int *)memset(aligned_alloc(4096, 8192), 0, 8192), *device;
  OK(hipHostRegister(host, 8192, 0));
  OK(hipHostGetDevicePointer((void **)&device, host, 0));
  spin_until<<<1, 1>>>(device);
  OK(hipHostRegister(host, 8192, 0));
  OK(hipHostRegister(host + 1000, 400, 0));
  *(volatile int *)host = 1;
  OK(hipDeviceSynchronize());
  OK(hipHostUnregister(host));
  GIVES(HostMemoryNotRegistered, hipHostUnregister(host));
  OK(hipHostUnregister(host + 1000));
}

CASE(a_registration_may_bridge_two_others) {
  int *host = (int *)calloc(5000, 4), *device;
  OK(hipHostRegister(host, 4000, 0));
  OK(hipHostRegister(host + 4000, 4000, 0));
  OK(hipHostRegister(host + 500, 16000, 0));
  OK(hipHostUnregister(host));
  OK(hipHostUnregister(host + 4000));
  OK(hipHostGetDevicePointer((void **)&device, host + 500, 0));
  append<<<1, 1>>>(device + 2000, 8);
  OK(hipHostUnregister(host + 500));
  CHECK(host[2500] == 8);
  GIVES(InvalidValue, hipHostGetDevicePointer((void **)&device, host + 500, 0));
}

CASE(copies_that_share_a_page_with_registered_memory) {
  constexpr int PAGE = 4096, SIZE = 3 * PAGE;
  char *pages = (char *)aligned_alloc(PAGE, 5 * PAGE), *plain = pages + 100, *device;
  for (int at = 0; at < SIZE; at++) plain[at] = at % 101;
  OK(hipHostRegister(pages, 50, 0));
  OK(hipHostRegister(plain + SIZE, 50, 0));
  OK(hipMalloc(&device, SIZE));
  OK(hipMemcpy(device, plain, SIZE, hipMemcpyHostToDevice));
  memset(plain, -1, SIZE);
  OK(hipMemcpy2D(plain, 1024, device, 1024, 1000, SIZE / 1024, hipMemcpyDeviceToHost));
  for (int at = 0; at < SIZE; at++) CHECK(plain[at] == (at % 1024 < 1000 ? at % 101 : -1));
  // The back end pins this in two pieces, as its first page is pinned already.
  OK(hipHostRegister(plain, PAGE, 0));
  OK(hipHostGetDevicePointer((void **)&device, plain, 0));
  OK(hipMemset(device, 7, PAGE));
  OK(hipDeviceSynchronize());
  for (int at = 0; at <= PAGE; at++) CHECK(plain[at] == (at < PAGE ? 7 : PAGE % 101));
}

CASE(managed_memory) {
  int *shared, answer;
  GIVES(InvalidValue, hipMallocManaged(&shared, 4, 0));
  OK(hipMallocManaged(&shared, 8192));
  *shared = 3;
  OK(hipMemAdvise(shared, 4096, hipMemAdviseSetReadMostly, 0));
  OK(hipMemPrefetchAsync(shared, 8192, 0));
  append<<<1, 1>>>(shared, 4);
  OK(hipDeviceSynchronize());
  CHECK(*shared == 34);
  OK(hipMemRangeGetAttribute(&answer, 4, hipMemRangeAttributeReadMostly, shared, 4096));
  CHECK(answer == 1);
  OK(hipMemRangeGetAttribute(&answer, 4, hipMemRangeAttributeReadMostly, shared, 8192));
  CHECK(answer == 0);
  OK(hipMemRangeGetAttribute(&answer, 4, hipMemRangeAttributePreferredLocation, shared, 8192));
  CHECK(answer == hipInvalidDeviceId);
  GIVES(InvalidValue, hipMemPrefetchAsync(shared, 8193, 0));
  GIVES(InvalidDevice, hipMemPrefetchAsync(shared, 4, 5));
  GIVES(InvalidDevice, hipMemAdvise(shared, 4, hipMemAdviseSetCoarseGrain, 5));
  GIVES(NotSupported, hipMemPrefetchAsync(&answer, 4, 0));
  OK(hipFree(shared));
}

CASE(pointer_attributes) {
  int *device = on_device(4), *host = pinned(), *managed, ordinary;
  OK(hipMallocManaged(&managed, 4));
  hipPointerAttribute_t found;
  OK(hipPointerGetAttributes(&found, device + 1));
  CHECK(found.type == hipMemoryTypeDevice && found.devicePointer == device + 1 && !found.hostPointer);
  OK(hipPointerGetAttributes(&found, host));
  CHECK(found.type == hipMemoryTypeHost && found.hostPointer == host);
  OK(hipPointerGetAttributes(&found, managed));
  CHECK(found.type == hipMemoryTypeManaged && found.isManaged);
  OK(hipPointerGetAttributes(&found, &ordinary));
  CHECK(found.type == hipMemoryTypeUnregistered);
  void *base;
  size_t size;
  OK(hipMemGetAddressRange(&base, &size, device + 3));
  CHECK(base == device && size == 16);
  OK(hipPointerGetAttribute(&base, HIP_POINTER_ATTRIBUTE_DEVICE_POINTER, device + 2));
  CHECK(base == device + 2);
  GIVES(InvalidValue, hipPointerGetAttribute(&base, HIP_POINTER_ATTRIBUTE_DEVICE_POINTER, &size));
  unsigned words[2] = {7, 7};
  OK(hipPointerGetAttribute(words, HIP_POINTER_ATTRIBUTE_RANGE_SIZE, device));
  CHECK(words[0] == 16 && words[1] == 7);
  OK(hipPointerGetAttribute(words, HIP_POINTER_ATTRIBUTE_MEMORY_TYPE, managed));
  CHECK(words[0] == hipMemoryTypeHost);
  OK(hipPointerGetAttribute(words, HIP_POINTER_ATTRIBUTE_IS_LEGACY_HIP_IPC_CAPABLE, device));
  CHECK(words[0] == 1);
  GIVES(NotSupported, hipPointerGetAttribute(&base, HIP_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, device));
  GIVES(InvalidValue, hipPointerGetAttribute(words, HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL, &size));
  CHECK(int(words[0]) == hipInvalidDeviceId);
}

static uint64_t pool_figure(hipMemPool_t pool, hipMemPoolAttr which) {
  uint64_t figure;
  OK(hipMemPoolGetAttribute(pool, which, &figure));
  return figure;
}

CASE(pools_reuse_in_stream_order) {
  hipMemPool_t pool;
  OK(hipDeviceGetDefaultMemPool(&pool, 0));
  hipStream_t stream = new_stream(), other = new_stream();
  int *first, *second, *third;
  OK(hipMallocAsync(&first, 4096, stream));
  Gate gate(stream);
  OK(hipFreeAsync(first, stream));
  GIVES(InvalidValue, hipFreeAsync(first, stream));
  OK(hipMallocAsync(&second, 4096, other));
  OK(hipMallocAsync(&third, 4096, stream));
  CHECK(second != first && third == first);
  CHECK(pool_figure(pool, hipMemPoolAttrUsedMemCurrent) == 8192);
  gate.open();
  uint64_t threshold = 4096;
  OK(hipMemPoolSetAttribute(pool, hipMemPoolAttrReleaseThreshold, &threshold));
  OK(hipFreeAsync(third, stream));
  OK(hipFree(second));
  OK(hipDeviceSynchronize());
  CHECK(pool_figure(pool, hipMemPoolAttrReservedMemCurrent) == 4096);
  OK(hipMemPoolTrimTo(pool, 0));
  CHECK(pool_figure(pool, hipMemPoolAttrReservedMemCurrent) == 0);
  CHECK(pool_figure(pool, hipMemPoolAttrUsedMemHigh) == 8192);
  GIVES(InvalidValue, hipMemPoolDestroy(pool));
}

CASE(pools_reuse_along_events) {
  hipStream_t stream = new_stream(), other = new_stream();
  hipEvent_t before = new_event(), after = new_event();
  int *first, *second, *third;
  OK(hipMallocAsync(&first, 4096, stream));
  Gate gate(stream);
  OK(hipEventRecord(before, stream));
  OK(hipFreeAsync(first, stream));
  OK(hipEventRecord(after, stream));
  OK(hipStreamWaitEvent(other, before));
  OK(hipMallocAsync(&second, 4096, other));
  OK(hipStreamWaitEvent(other, after));
  OK(hipMallocAsync(&third, 4096, other));
  CHECK(second != first && third == first);
  gate.open();
}

CASE(a_pool_keeps_its_limit) {
  hipMemPoolProps properties = {hipMemAllocationTypePinned, {}, {hipMemLocationTypeDevice, 0}};
  properties.maxSize = 1 << 20;
  hipMemPool_t pool;
  void *memory;
  OK(hipMemPoolCreate(&pool, &properties));
  OK(hipDeviceSetMemPool(0, pool));
  GIVES(OutOfMemory, hipMallocAsync(&memory, 2 << 20, 0));
  OK(hipMallocAsync(&memory, 1 << 20, 0));
  OK(hipFree(memory));
  OK(hipMemPoolTrimTo(pool, 0));
  GIVES(OutOfMemory, hipMallocAsync(&memory, 1 << 20, 0));  // what it has once held still counts
  OK(hipMemPoolDestroy(pool));
  OK(hipMallocAsync(&memory, 2 << 20, 0));
}

__constant__ int factors[3] = {2, 3, 5};
__device__ int product;
__managed__ int total = 100;

__global__ void multiply() {
  product = factors[0] * factors[1] * factors[2];
  total += product;
}

CASE(variables) {
  CHECK(total == 100);  // before any call
  total++;
  int value = 7;
  OK(hipMemcpyToSymbol(HIP_SYMBOL(factors), &value, 4, 8));
  multiply<<<1, 1>>>();
  OK(hipMemcpyFromSymbol(&value, HIP_SYMBOL(product), 4));
  CHECK(value == 42 && total == 143 && fetch(&total) == 143);
  OK(hipMemcpyFromSymbol(&value, HIP_SYMBOL(total), 4));
  CHECK(value == 143);
  int *address;
  size_t size;
  OK(hipGetSymbolAddress((void **)&address, HIP_SYMBOL(factors)));
  OK(hipGetSymbolSize(&size, HIP_SYMBOL(factors)));
  CHECK(fetch(address + 1) == 3 && size == 12);
  GIVES(InvalidValue, hipMemcpyToSymbol(HIP_SYMBOL(factors), &value, 4, 9));
  GIVES(InvalidMemcpyDirection, hipMemcpyToSymbol(HIP_SYMBOL(factors), &value, 4, 0, hipMemcpyDefault));
  GIVES(InvalidSymbol, hipMemcpyToSymbol((const void *)&value, &value, 4));
  GIVES(InvalidValue, hipFree(address));
}
