// The host's own loads and stores. Most clean twins also test that the program works as without check.
#include "cases.h"

#include <atomic>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <sys/mman.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

#define REQUIRE(condition) \
  if (!(condition)) fprintf(stderr, "line %d\n", __LINE__), _exit(1)

static volatile int sink;

template <typename T = int> T *managed(size_t count) {
  T *memory;
  hipMallocManaged(&memory, count * sizeof(T));
  return (T *)memset(memory, 0, count * sizeof(T));
}

static int *pinned(size_t count, unsigned flags = hipHostMallocDefault) {
  int *memory;
  hipHostMalloc(&memory, count * sizeof(int), flags);
  return (int *)memset(memory, 0, count * sizeof(int));
}

__global__ void number(int *p) { p[GID] = GID + 1; }
__global__ void set(int *p) { *p = 1; }

CASE(result) {
  int *p = managed(256);
  number<<<4, 64>>>(p);  // BUG result host-race
  usleep(20000);
  if (!bug) hipDeviceSynchronize();
  sink = p[255];  // BUG result
}

__global__ void add_up(int *sum) { atomicAdd(sum, 1); }
CASE(sum) {
  int *sum = managed(1);
  add_up<<<2, 64>>>(sum);  // BUG sum host-race
  if (!bug) hipStreamSynchronize(nullptr);
  sink = *sum;  // BUG sum
  REQUIRE(bug || sink == 128);
}

__global__ void after_delay(int *p) {
  for (auto start = wall_clock64(); wall_clock64() - start < 10000000;) {}
  p[TID] = 1;  // BUG delayed host-race
}
CASE(delayed) {
  int *p = pinned(64);
  after_delay<<<1, 64>>>(p);
  if (!bug) hipDeviceSynchronize();
  sink = p[7];  // BUG delayed
}

__managed__ int variable[64];
__global__ void number_variable() { variable[TID] = TID; }  // BUG variable host-race
CASE(variable) {
  number_variable<<<1, 64>>>();
  if (!bug) hipDeviceSynchronize();
  sink = variable[9];  // BUG variable
}

CASE(copy_source) {
  int *source = pinned(4096);
  hipEvent_t copied;
  hipEventCreate(&copied);
  hipMemcpyAsync(fresh(4096), source, 4 * 4096, hipMemcpyHostToDevice);  // BUG copy_source host-race
  hipEventRecord(copied);
  sink = source[2000];
  while (!bug && hipEventQuery(copied) == hipErrorNotReady) {}
  source[2000] = 1;  // BUG copy_source
}

CASE(other_stream) {
  int *to = pinned(64), *source = ramp(64);
  hipStream_t one, other;
  hipStreamCreate(&one), hipStreamCreate(&other);
  hipMemcpyAsync(to, source, 256, hipMemcpyDeviceToHost, one);  // BUG other_stream host-race
  while (hipStreamQuery(bug ? other : one) == hipErrorNotReady) {}
  sink = to[63];  // BUG other_stream
}

__global__ void even_bytes(char *p) { p[2 * GID] = 1; }  // BUG neighbour host-race
CASE(neighbour) {
  volatile char *p = managed<char>(256);
  even_bytes<<<2, 64>>>((char *)p);
  for (int i = 1; i < 256; i += 2) p[i] = p[i] + 2;
  sink = p[bug ? 200 : 201];  // BUG neighbour
  hipDeviceSynchronize();
  REQUIRE(p[254] == 1 && p[255] == 2);
}

CASE(large) {
  const int count = 1 << 22;
  volatile int *p = managed(count);
  number<<<1, 64>>>((int *)p + count - 64);  // BUG large host-race
  for (int i = 0; i < count - 64 + bug; i++) p[i] = i;  // BUG large
}

CASE(registered) {
  int *host = (int *)calloc(1 << 18, 4), *device;
  hipHostRegister(host, 1 << 20, hipHostRegisterDefault);
  hipHostGetDevicePointer((void **)&device, host, 0);
  number<<<1, 64>>>(device);  // BUG registered host-race
  if (!bug) hipDeviceSynchronize();
  sink = host[0];  // BUG registered
  hipHostUnregister(host);
  REQUIRE(host[63] == 64);
  free(host);
}

__global__ void publish(int *data, volatile int *flag) {
  data[TID] = TID;  // BUG flag host-race
  __threadfence_system();
  __syncthreads();
  if (!TID) *flag = 1;
}
CASE(flag) {
  int *data = pinned(65);
  volatile int *flag = data + 64;
  publish<<<1, 64>>>(data, flag);
  while (!bug && !*flag) {}
  sink = data[63];  // BUG flag
}

KERNEL flag_for_host(int *data, volatile int *flag) {
  data[TID] = TID;  // BUG flag_for_host fence-scope
  bug ? __threadfence() : __threadfence_system();
  *flag = 1;  // BUG flag_for_host
}
CASE(flag_for_host) {
  int *data = pinned(64);
  volatile int *flag = data + 32;
  *flag = 0;
  flag_for_host<bug><<<1, 32>>>(data, flag);
  while (!*flag) {}
  sink = data[31];  // BUG flag_for_host
}

KERNEL unfenced(int *data, volatile int *flag) {
  data[TID] = TID;  // BUG unfenced host-race
  if (!bug) __threadfence_system();
  *flag = 1;  // BUG unfenced
}
CASE(unfenced) {
  int *data = pinned(32);
  volatile int *flag = pinned(1);
  unfenced<bug><<<1, 32>>>(data, flag);
  while (!*flag) {}
  sink = data[31];  // BUG unfenced
}

KERNEL coarse(int *data, volatile int *flag) {
  data[TID] = TID;  // BUG coarse host-race
  bug ? __threadfence() : __threadfence_system();
  *flag = 1;  // BUG coarse
}
CASE(coarse) {
  int *data = pinned(32, hipHostMallocNonCoherent);
  volatile int *flag = pinned(1);
  coarse<bug><<<1, 32>>>(data, flag);
  while (!*flag) {}
  sink = data[31];  // BUG coarse
}

__global__ void set_own(int *flags) { flags[blockIdx.x] = 1; }  // BUG many_flags host-race
CASE(many_flags) {
  volatile int *flags = pinned(8);
  int *one = ramp(1);
  set_own<<<4, 1>>>((int *)flags);
  for (int i = 4; i < 8; i++) {
    hipStream_t lone;
    hipStreamCreateWithFlags(&lone, hipStreamNonBlocking);
    hipMemcpyAsync((int *)flags + i, one, 4, hipMemcpyDeviceToHost, lone);
  }
  int done;
  do {
    done = 0;
    for (int i = 0; i < 8; i++) done += flags[i];  // BUG many_flags
  } while (!bug && done < 8);
}

__global__ void set_to(int *p, int value) { *p = value; }  // BUG many_pollers host-race
CASE(many_pollers) {
  volatile int *flag = pinned(1);
  for (int round = 1; round < 20 && !bug; round++) {
    auto poll = [=] {
      while (*flag != round) std::this_thread::yield();
    };
    set_to<<<1, 1>>>((int *)flag, round);
    std::thread others[] = {std::thread(poll), std::thread(poll)};
    poll();
    for (auto &each : others) each.join();
  }
  if (bug) set_to<<<1, 1>>>((int *)flag, 1);
  sink = *flag;  // BUG many_pollers
}

KERNEL count_progress(int *count) {
  if (!TID) atomicAdd(count, 1);  // BUG progress host-race
  if (!bug) __threadfence_system();
}
CASE(progress) {
  volatile int *count = pinned(1);
  count_progress<bug><<<8, 64>>>((int *)count);
  sink = *count;  // BUG progress
}

__global__ void await_host(volatile int *flag) {
  while (!*flag) {}
}
CASE(flag_beside_kernel) {
  int *data = pinned(64);
  volatile int *flag = pinned(1), *stop = pinned(1);
  hipStream_t lone;
  hipStreamCreateWithFlags(&lone, hipStreamNonBlocking);
  await_host<<<1, 1, 0, lone>>>(stop);
  publish<<<1, 64>>>(data, flag);
  while (!*flag) {}
  *stop = 1;
  hipStreamSynchronize(lone);
  if (bug) number<<<1, 64>>>(data);  // BUG flag_beside_kernel host-race
  sink = data[63];                   // BUG flag_beside_kernel
}

CASE(plain_flag) {
  int *data = pinned(64);
  volatile int *flag = pinned(1);
  number<<<1, 64>>>(data);
  set<<<1, 1>>>((int *)flag);
  number<<<1, 64>>>(data);  // BUG plain_flag host-race
  if (!bug) hipMemcpyAsync((int *)flag, ramp(2) + 1, 4, hipMemcpyDeviceToHost);
  while (*flag < 2 - bug) usleep(100);
  sink = data[1];  // BUG plain_flag
}

CASE(host_function) {
  static std::atomic<bool> done;
  int *p = managed(64);
  hipStream_t one, other;
  hipStreamCreate(&one), hipStreamCreate(&other);
  number<<<1, 64, 0, one>>>(p);  // BUG host_function host-race
  auto use = [](void *p) { sink = *(int *)p, done = true; };  // BUG host_function
  hipLaunchHostFunc(bug ? other : one, use, p);
  while (!done) usleep(100);
  sink = p[1];
}

CASE(threads) {
  int *p = managed(4096);
  number<<<64, 64>>>(p);  // BUG threads host-race
  if (!bug) std::thread(hipDeviceSynchronize).join();
  std::vector<std::thread> readers;
  for (int i = 0; i < 4; i++)
    readers.emplace_back([=] {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_BLOCK, &all, nullptr);
      sink = p[1024 * i];  // BUG threads
    });
  for (auto &each : readers) each.join();
}

CASE(system_call) {
  int *p = pinned(8192), ends[2];
  FILE *file = tmpfile();
  REQUIRE(!pipe(ends));
  number<<<1, 64>>>(p);
  REQUIRE(write(ends[1], p + 64, 64) == 64);
  number<<<1, 64>>>(p);
  REQUIRE(read(ends[0], p + 128, 64) == 64);
  strcpy((char *)(p + 64), "/dev/null");
  number<<<1, 64>>>(p);
  REQUIRE(fopen((char *)(p + 64), "r"));
  memset(p + 64, 'a', 20000);
  number<<<1, 64>>>(p);
  REQUIRE(fputs((char *)(p + 64), file) >= 0);
  number<<<1, 64>>>(p);  // BUG system_call host-race
  REQUIRE(fwrite(p + 64 - bug, 4, 8000, file) == 8000);  // BUG system_call
  hipDeviceSynchronize();
}

static sigjmp_buf escape;
CASE(own_handler) {
  int *p = managed(128);
  number<<<1, 64>>>(p);  // BUG own_handler host-race
  auto old = signal(SIGSEGV, [](int) { siglongjmp(escape, 1); });
  REQUIRE(old == SIG_DFL);
  sink = p[64];
  if (!sigsetjmp(escape, 1)) {
    sink = *(int *)mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(!"a fault");
  }
  signal(SIGSEGV, old);
  int status;
  if (!fork()) _exit(p[100]);
  REQUIRE(wait(&status) > 0 && !status);
  sink = p[bug ? 63 : 65];  // BUG own_handler
}

__global__ void add_for_system(int *p) { atomicAdd_system(p, 1); }
CASE(atomics) {
  int *p = pinned(1);
  add_for_system<<<1, 64>>>(p);  // BUG atomics host-race
  if (bug) *p = 0;               // BUG atomics
  else __atomic_fetch_add(p, 1, __ATOMIC_RELAXED);
  hipDeviceSynchronize();
  REQUIRE(bug || *p == 65);
}

CASE(freed) {
  int *p = pinned(64);
  if (bug) hipHostFree(p);
  sink = p[0];  // BUG freed use-after-free
}

CASE(device_pointer) {
  int *p = fresh(64);
  number<<<1, 64>>>(p);
  hipDeviceSynchronize();
  if (bug) sink = p[3];  // BUG device_pointer host-access
  else hipMemcpy((int *)&sink, p + 3, 4, hipMemcpyDeviceToHost);
  REQUIRE(sink == 4);
}

__global__ void number_registered(int *p) { p[TID] = 1; }  // BUG host_address registered-pointer
CASE(host_address) {
  static int host[64];
  int *device = host;
  hipHostRegister(host, sizeof host, hipHostRegisterDefault);
  if (!bug) hipHostGetDevicePointer((void **)&device, host, 0);
  number_registered<<<1, 64>>>(device);
  hipHostUnregister(host);
}

__global__ void number_pages(int *p) { p[TID] = 2; }  // BUG unused_pointer registered-pointer
CASE(unused_pointer) {
  int *host = (int *)aligned_alloc(4096, 4096), *device, copy;
  host[64] = 7;
  hipHostRegister(host, 4096, hipHostRegisterDefault);
  hipHostGetDevicePointer((void **)&device, host, 0);
  number_pages<<<1, 64>>>(bug ? host : device);
  REQUIRE(!hipMemcpy(&copy, device + 64, 4, hipMemcpyDeviceToHost) && copy == 7 && host[0] == 2);
  hipHostUnregister(host);
  REQUIRE(host[63] == 2 && host[64] == 7);
  free(host);
}
