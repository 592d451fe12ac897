// Expected statuses are from ROCm 7.2.4's own runtime, and its source where a card would be needed.
// A PEER is a second run of this program, which shares nothing with the first but a handle's bytes.
#include "check.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#define PEER CASE

// A peer reads its message from standard input, and may answer there.
struct Peer {
  pid_t process;
  int channel;
  template <class T> Peer(const char *name, const T &message) {
    int ends[2];
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    if (!(process = fork())) {
      dup2(ends[1], 0);
      execl("/proc/self/exe", "peer", name, nullptr);
      _exit(3);
    }
    close(ends[1]);
    CHECK(write(channel = ends[0], &message, sizeof message) == sizeof message);
  }
  int finish() {
    int status;
    CHECK(waitpid(process, &status, 0) == process);
    return status;
  }
};

template <class T> T receive(int channel = 0) {
  T message;
  CHECK(read(channel, &message, sizeof message) == sizeof message);
  return message;
}

static hipIpcMemHandle_t handle_of(void *memory) {
  hipIpcMemHandle_t handle;
  OK(hipIpcGetMemHandle(&handle, memory));
  return handle;
}

static int *opened(hipIpcMemHandle_t handle) {
  void *memory;
  OK(hipIpcOpenMemHandle(&memory, handle, hipIpcMemLazyEnablePeerAccess));
  return (int *)memory;
}

// It branches on the value, for `softwave check` to ask who has defined that.
__global__ void expect_and_set(int *place, int expected, int next) {
  if (*place == expected) *place = next;
}

PEER(appends) {
  auto handle = receive<hipIpcMemHandle_t>();
  OK(hipSetDevice(1));
  int *memory = opened(handle);
  CHECK(opened(handle) == memory);
  OK(hipIpcCloseMemHandle(memory));
  expect_and_set<<<1, 1>>>(memory + 1, 4, 42);
  OK(hipMemset(memory + 2, 0, 4));
  void *base;
  size_t size;
  OK(hipMemGetAddressRange(&base, &size, memory + 9));
  CHECK(base == memory && size == 400);
  OK(hipIpcCloseMemHandle(memory));
  GIVES(InvalidValue, hipIpcCloseMemHandle(memory));
}

CASE(another_process_opens_an_allocation) {
  int *memory, four = 4;
  OK(hipMalloc(&memory, 400));
  OK(hipMemcpy(memory + 1, &four, 4, hipMemcpyHostToDevice));
  CHECK(!Peer("appends", handle_of(memory + 50)).finish());
  expect_and_set<<<1, 1>>>(memory + 2, 0, 7);
  CHECK(fetch(memory + 1) == 42 && fetch(memory + 2) == 7);
  hipIpcMemHandle_t first = handle_of(memory), again = handle_of(memory);
  CHECK(!memcmp(&first, &again, sizeof first));
  OK(hipFree(memory));
}

__global__ void count_until(volatile int *flag, unsigned *counts, volatile int *started, unsigned *total) {
  unsigned laps = 0;
  for (*started = 1; !*flag; laps++) atomicAdd(counts + laps % 4096 * 1024, 1);
  unsigned counted = 0;
  for (int page = 0; page < 4096; page++) counted += atomicAdd(counts + page * 1024, 0);
  total[0] = laps, total[1] = counted;
}

PEER(raises_a_flag) {
  int *flag = opened(receive<hipIpcMemHandle_t>());
  expect_and_set<<<1, 1>>>(flag, 0, 1);
  OK(hipIpcCloseMemHandle(flag));
}

CASE(a_running_kernel_loses_no_write_to_an_export) {
  int *flag = on_device();
  unsigned *counts = on_device<unsigned>(4096 * 1024), *total = pinned<unsigned>(2);
  volatile int *started = pinned();
  count_until<<<1, 1, 0, new_stream()>>>(flag, counts, started, total);
  while (!*started) sched_yield();
  handle_of(counts);
  CHECK(!Peer("raises_a_flag", handle_of(flag)).finish());
  OK(hipDeviceSynchronize());
  CHECK(total[0] == total[1]);
}

CASE(a_kernel_waits_for_another_process) {
  int *flag = on_device();
  hipIpcMemHandle_t handle = handle_of(flag);
  spin_until<<<1, 1>>>(flag);
  Peer peer("raises_a_flag", handle);
  OK(hipDeviceSynchronize());
  CHECK(!peer.finish());
}

PEER(exports_and_waits) {
  int *kept = on_device(), *freed = on_device(), *unopened = on_device();
  OK(hipMemset(kept, 1, 4));
  OK(hipDeviceSynchronize());
  hipIpcMemHandle_t handles[3] = {handle_of(kept), handle_of(freed), handle_of(unopened)};
  OK(hipFree(freed));
  CHECK(write(0, handles, sizeof handles) == sizeof handles);
  pause();
}

CASE(a_handle_goes_stale_with_its_memory_or_its_process) {
  Peer peer("exports_and_waits", 0);
  auto handles = receive<std::array<hipIpcMemHandle_t, 3>>(peer.channel);
  void *memory;
  GIVES(InvalidDevicePointer, hipIpcOpenMemHandle(&memory, handles[1], hipIpcMemLazyEnablePeerAccess));
  int *kept = opened(handles[0]);
  CHECK(fetch(kept) == 0x01010101);
  kill(peer.process, SIGKILL);
  peer.finish();
  GIVES(InvalidDevicePointer, hipIpcOpenMemHandle(&memory, handles[2], hipIpcMemLazyEnablePeerAccess));
  if (!strcmp(getenv("SOFTWAVE_BACKEND"), "cpu")) CHECK(fetch(kept) == 0x01010101);
}

CASE(ipc_calls_check_their_arguments) {
  int *memory = on_device(), ordinary;
  void *result;
  hipIpcMemHandle_t handle = {};
  GIVES(InvalidValue, hipIpcOpenMemHandle(&result, handle, hipIpcMemLazyEnablePeerAccess));
  memset(&handle, 0x5a, sizeof handle);
  GIVES(InvalidValue, hipIpcOpenMemHandle(&result, handle, hipIpcMemLazyEnablePeerAccess));
  GIVES(InvalidValue, hipIpcGetMemHandle(&handle, &ordinary));
  GIVES(InvalidValue, hipIpcGetMemHandle(nullptr, memory));
  GIVES(InvalidValue, hipIpcOpenMemHandle(&result, handle_of(memory), 0));
  GIVES(InvalidContext, hipIpcOpenMemHandle(&result, handle_of(memory), hipIpcMemLazyEnablePeerAccess));
  GIVES(InvalidValue, hipIpcCloseMemHandle(memory));
  OK(hipMallocAsync(&result, 4, nullptr));
  GIVES(InvalidValue, hipIpcGetMemHandle(&handle, result));
}

// The descriptors are inherited here, where unrelated processes would pass them over a socket.
struct Exports {
  int pool, block;
  size_t block_bytes;
  hipMemPoolPtrExportData pointer;
};

static int *mapped(hipMemGenericAllocationHandle_t block, size_t size) {
  void *start;
  hipMemAccessDesc access = {{hipMemLocationTypeDevice, 0}, hipMemAccessFlagsProtReadWrite};
  OK(hipMemAddressReserve(&start, size, 0, nullptr, 0));
  OK(hipMemMap(start, size, 0, block, 0));
  OK(hipMemSetAccess(start, size, &access, 1));
  return (int *)start;
}

PEER(imports) {
  auto given = receive<Exports>();
  auto kind = hipMemHandleTypePosixFileDescriptor;
  hipMemPool_t pool;
  hipMemGenericAllocationHandle_t block;
  int *memory;
  OK(hipMemPoolImportFromShareableHandle(&pool, (void *)(given.pool | 1l << 40), kind, 0));  // only an int counts
  OK(hipMemPoolImportPointer((void **)&memory, pool, &given.pointer));
  expect_and_set<<<1, 1>>>(memory, 0, 5);
  OK(hipFreeAsync(memory, nullptr));
  OK(hipMemImportFromShareableHandle(&block, (void *)intptr_t(given.block), kind));
  OK(hipMemset(mapped(block, given.block_bytes), 0, 4));
  OK(hipDeviceSynchronize());
}

CASE(another_process_imports_a_pool_and_physical_memory) {
  auto kind = hipMemHandleTypePosixFileDescriptor;
  hipMemPoolProps wanted = {hipMemAllocationTypePinned, kind, {hipMemLocationTypeDevice, 0}};
  hipMemPool_t pool;
  Exports given;
  OK(hipDeviceGetDefaultMemPool(&pool, 0));
  GIVES(InvalidValue, hipMemPoolExportToShareableHandle(&given.pool, pool, kind, 0));
  OK(hipMemPoolCreate(&pool, &wanted));
  OK(hipMemPoolExportToShareableHandle(&given.pool, pool, kind, 0));
  int *memory;
  OK(hipMallocFromPoolAsync((void **)&memory, 4, pool, nullptr));
  OK(hipMemset(memory, 0, 4));
  OK(hipMemPoolExportPointer(&given.pointer, memory));

  hipMemAllocationProp properties = {hipMemAllocationTypePinned, {kind}, wanted.location};
  hipMemGenericAllocationHandle_t block;
  OK(hipMemCreate(&block, given.block_bytes = 2 << 20, &properties, 0));
  int *in_block = mapped(block, given.block_bytes);
  OK(hipMemExportToShareableHandle(&given.block, block, kind, 0));
  OK(hipDeviceSynchronize());
  for (int descriptor : {given.pool, given.block}) fcntl(descriptor, F_SETFD, 0);
  CHECK(!Peer("imports", given).finish());
  expect_and_set<<<1, 1>>>(in_block, 0, 6);
  CHECK(fetch(memory) == 5 && fetch(in_block) == 6);
}
