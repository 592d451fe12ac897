// Calls that C replays: that it does, and each way in which a replay goes stale.
#include "../cases/check.h"

#include <hip/hip_ext.h>
#include <hip/hiprtc.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <string>
#include <thread>
#include <vector>

// The bridge calls these, which are the model clock's, around every call that Python serves.
static thread_local int python_calls;
extern "C" void softwave_clock_enter() { python_calls++; }
extern "C" void softwave_clock_leave() {}

constexpr int ROUNDS = 8;

// Runs a loop's body until no call of it reaches Python, and returns how often that was. On a busy
// machine, a wait may outlast C's patience in any one round.
template <class Body> int until_replayed(Body body) {
  for (int rounds = 1; rounds < 1000; rounds++) {
    int before = python_calls;
    body();
    if (python_calls == before) return rounds;
  }
  CHECK(!"the loop is replayed");
  return 0;
}

static int release() {
  int version;
  OK(hipRuntimeGetVersion(&version));
  return version / 10000000;
}

__global__ void add(int *total, int step) { atomicAdd(total, step); }

__global__ void add_unless(int *total, int step, bool traps) {
  if (traps) __builtin_trap();
  atomicAdd(total, step);
}

struct Mixed {
  char small;
  double wide;
  short last;
};

__global__ void describe(int *out, char first, Mixed mixed, long last) {
  if (threadIdx.x || blockIdx.x + 1 < gridDim.x || blockIdx.y + 1 < gridDim.y ||
      blockIdx.z + 1 < gridDim.z)
    return;
  const int *packet = (const int *)__builtin_amdgcn_dispatch_ptr();
  out[0] = gridDim.x + 100 * gridDim.y + 10000 * gridDim.z;
  out[1] = packet[3] + 100 * packet[4] + 10000 * packet[5];
  out[2] = first + mixed.small + mixed.wide + mixed.last + last;
}

CASE(arguments_and_grids_change) {
  int *out = pinned(4 * 32);
  for (hipStream_t stream : {hipStream_t(), new_stream(), new_stream(hipStreamNonBlocking),
                             hipStreamPerThread}) {
    auto launch = [&](int n) {
      Mixed mixed = {char(2 * n), 3.0 * n, short(4 * n)};
      describe<<<dim3(1 + n, 1 + n % 3, 1 + n % 2), 2, 0, stream>>>(out + 4 * n, n, mixed, 5 * n);
    };
    until_replayed([&] { launch(0); });
    int before = python_calls;
    for (int n = 0; n < 32; n++) launch(n), OK(hipGetLastError()), OK(hipPeekAtLastError());
    CHECK(python_calls - before == 0);
    OK(hipStreamSynchronize(stream));
    for (int n = 0; n < 32; n++) {
      int rest = 100 * (1 + n % 3) + 10000 * (1 + n % 2);
      CHECK(out[4 * n] == 1 + n + rest && out[4 * n + 1] == 2 + 2 * n + rest);
      CHECK(out[4 * n + 2] == 15 * n);
    }
    memset(out, 0, 4 * 32 * sizeof *out);
  }
}

__global__ void copy_four(const int *source, int *to) { *(int4 *)to = *(const int4 *)source; }

CASE(pointers_change_their_alignment) {
  int *source = pinned(16), *to = pinned(16);
  for (int n = 0; n < 16; n++) source[n] = n;
  for (int round = 0; round < 2 * ROUNDS; round++) {
    int offset = round < ROUNDS ? 0 : round % 4;
    copy_four<<<1, 1>>>(source + offset, to + offset);
    OK(hipDeviceSynchronize());
    CHECK(to[offset] == offset && to[offset + 3] == offset + 3);
    memset(to, 0xff, 16 * sizeof *to);
  }
}

static hipModule_t module_adding(int constant) {
  std::string source = "extern \"C\" __global__ void add(int *total, int step) {"
                       "atomicAdd(total, step + " + std::to_string(constant) + "); }";
  hiprtcProgram program;
  size_t size;
  CHECK(!hiprtcCreateProgram(&program, source.c_str(), "add", 0, nullptr, nullptr));
  CHECK(!hiprtcCompileProgram(program, 0, nullptr) && !hiprtcGetCodeSize(program, &size));
  std::vector<char> code(size);
  CHECK(!hiprtcGetCode(program, code.data()));
  hipModule_t module;
  OK(hipModuleLoadData(&module, code.data()));
  return module;
}

CASE(every_form_of_launch) {
  hipFunction_t function;
  OK(hipGetFuncBySymbol(&function, (void *)add));
  struct {
    int *total;
    int step;
  } values = {on_device(), 0};
  void *pointers[] = {&values.total, &values.step};
  size_t size = sizeof values;
  void *extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &values, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   HIP_LAUNCH_PARAM_END};
  hipEvent_t start = new_event(), stop = new_event();
  hipStream_t stream = new_stream();
  int expected = 0;
  auto launches = [&](auto launch) {
    until_replayed([&] { expected += 6 * ++values.step, OK(launch()); });
    CHECK(fetch(values.total) == expected);
  };
  launches([&] { return hipLaunchKernel_spt((void *)add, 2, 3, pointers, 0, nullptr); });
  launches([&] {
    return hipExtLaunchKernel((void *)add, 2, 3, pointers, 0, stream, start, stop, 0);
  });
  for (void **packed : {(void **)nullptr, extra}) {
    void **each = packed ? nullptr : pointers;
    launches([&] {
      return hipModuleLaunchKernel(function, 2, 1, 1, 3, 1, 1, 0, stream, each, packed);
    });
    launches([&] {
      return hipExtModuleLaunchKernel(function, 6, 1, 1, 3, 1, 1, 0, stream, each, packed, start,
                                      stop);
    });
  }
  float elapsed;
  OK(hipEventElapsedTime(&elapsed, start, stop));
  CHECK(elapsed > 0);

  // Since ROCm 7, an argument beyond the size is zero.
  size = sizeof values.total;
  for (int round = 0; round < ROUNDS; round++)
    OK(hipModuleLaunchKernel(function, 1, 1, 1, 3, 1, 1, 0, stream, nullptr, extra));
  CHECK(fetch(values.total) == expected + (release() < 7 ? 3 * ROUNDS * values.step : 0));
  extra[2] = HIP_LAUNCH_PARAM_END;
  GIVES(InvalidValue, hipModuleLaunchKernel(function, 1, 1, 1, 3, 1, 1, 0, stream, nullptr, extra));
}

CASE(bad_launches_still_fail) {
  int *total = on_device(), step = 1;
  void *pointers[] = {&total, &step};
  auto launch = [&](dim3 grid, void **values) {
    return hipLaunchKernel((void *)add, grid, 4, values, 0, nullptr);
  };
  int rounds = until_replayed([&] { OK(launch(1, pointers)); });
  CHECK(launch(0, pointers) != hipSuccess);
  GIVES(InvalidConfiguration, launch(1u << 30, pointers));
  GIVES(InvalidValue, launch(1, nullptr));
  pointers[1] = nullptr;
  GIVES(InvalidValue, launch(1, pointers));

  // ROCm 7 keeps the last error past a success.
  pointers[1] = &step;
  int before = python_calls;
  OK(launch(1, pointers));
  CHECK(python_calls == before);
  hipError_t peeked = hipPeekAtLastError(), last = hipGetLastError();
  OK(hipGetLastError());
  CHECK(peeked == last && last == (release() < 7 ? hipSuccess : hipErrorInvalidValue));
  CHECK(fetch(total) == 4 * (rounds + 1));
}

CASE(whole_loops_stay_in_c) {
  int *total = on_device(), *copy = on_device(), *mapped = pinned(), value, step = 0, device;
  float elapsed;
  hipEvent_t start = new_event(), stop = new_event();
  hipStream_t stream = new_stream(hipStreamNonBlocking);
  until_replayed([&] {
    OK(hipSetDevice(0));
    OK(hipGetDevice(&device));
    value = ++step;
    OK(hipMemcpy(total, &value, sizeof value, hipMemcpyHostToDevice));
    OK(hipEventRecord(start, stream));
    add<<<1, 1, 0, stream>>>(total, step);
    OK(hipMemcpyAsync(mapped, total, sizeof value, hipMemcpyDeviceToHost, stream));
    OK(hipEventRecord(stop, stream));
    OK(hipEventSynchronize(stop));
    OK(hipEventElapsedTime(&elapsed, start, stop));
    CHECK(*mapped == 2 * step && device == 0 && elapsed > 0 && elapsed < 1e5);
    OK(hipMemsetD16Async((hipDeviceptr_t)total, 0x102, 2, stream));
    OK(hipStreamSynchronize(stream));
    OK(hipMemcpy(copy, total, sizeof value, hipMemcpyDeviceToDevice));
    OK(hipMemset(total, 0, sizeof value));
    OK(hipDeviceSynchronize());
    OK(hipMemcpy(&value, copy, sizeof value, hipMemcpyDeviceToHost));
    CHECK(value == 0x1020102);
  });
}

// The gate's kernel holds `first` up, so the digits show whether `second` has waited for it.
static void check_order(hipStream_t first, hipStream_t second) {
  int *number = pinned();
  volatile int *flag = pinned();
  for (int round = 0; round < ROUNDS; round++) {
    until_replayed([&] { append<<<1, 1, 0, second>>>(number, 0); });
    *flag = 1;
    until_replayed([&] {
      spin_until<<<1, 1, 0, first>>>(flag);
      append<<<1, 1, 0, first>>>(number, 0);
    });
    OK(hipDeviceSynchronize());
    *number = *flag = 0;
    spin_until<<<1, 1, 0, first>>>(flag);
    append<<<1, 1, 0, first>>>(number, 1);
    append<<<1, 1, 0, second>>>(number, 2);
    usleep(2000);
    *flag = 1;
    OK(hipDeviceSynchronize());
    CHECK(*number == 12);
  }
}

CASE(the_null_stream_and_blocking_ones_wait_for_each_other) {
  hipStream_t stream = new_stream();
  check_order(stream, nullptr);
  check_order(nullptr, stream);
}

CASE(a_wait_covers_streams_that_are_new_or_closed) {
  int *number = pinned();
  for (bool closes : {false, true})
    for (auto wait : {hipDeviceSynchronize, +[] { return hipStreamSynchronize(nullptr); }}) {
      until_replayed([&] { append<<<1, 1>>>(number, 0), OK(wait()); });
      hipStream_t stream = new_stream();
      Gate gate(stream);
      append<<<1, 1, 0, stream>>>(number, 7);
      if (closes) OK(hipStreamDestroy(stream));
      std::thread opener([&] { usleep(2000), gate.open(); });
      OK(wait());
      CHECK(*number == 7);
      *number = 0;
      opener.join();
    }
}

CASE(python_sees_replayed_commands_and_records) {
  hipStream_t stream = new_stream(hipStreamNonBlocking), other = new_stream(hipStreamNonBlocking);
  hipEvent_t event = new_event();
  int *number = pinned();
  volatile int *flag = pinned();
  append<<<1, 1, 0, other>>>(number, 0);
  *flag = 1;
  auto queue = [&] {
    spin_until<<<1, 1, 0, stream>>>(flag);
    append<<<1, 1, 0, stream>>>(number, 1);
    OK(hipEventRecord(event, stream));
  };
  until_replayed([&] { queue(), OK(hipDeviceSynchronize()); });
  *number = *flag = 0;
  queue();
  float elapsed;
  GIVES(NotReady, hipEventElapsedTime(&elapsed, event, event));
  GIVES(NotReady, hipStreamQuery(stream));
  GIVES(NotReady, hipEventQuery(event));
  OK(hipStreamWaitEvent(other, event, 0));
  append<<<1, 1, 0, other>>>(number, 2);
  usleep(2000);
  *flag = 1;
  OK(hipStreamSynchronize(other));
  CHECK(*number == 12);
}

CASE(a_copy_that_outlasts_the_wait_in_c_is_awaited) {
  int *number = on_device(), *copy = pinned();
  auto read = [&] { OK(hipMemcpy(copy, number, sizeof *copy, hipMemcpyDefault)); };
  append<<<1, 1>>>(number, 0);
  until_replayed(read);
  OK(hipLaunchHostFunc(nullptr, [](void *) { usleep(100000); }, nullptr));
  append<<<1, 1>>>(number, 7);
  read();
  CHECK(*copy == 7);
}

CASE(destroyed_handles_are_refused) {
  int *total = on_device(), step = 1;
  void *pointers[] = {&total, &step};
  hipStream_t stream = new_stream();
  hipEvent_t event = new_event();
  auto launch = [&] { return hipLaunchKernel((void *)add, 1, 1, pointers, 0, stream); };
  int rounds = until_replayed([&] {
    OK(launch()), OK(hipEventRecord(event, stream)), OK(hipEventSynchronize(event));
    OK(hipStreamSynchronize(stream));
  });
  OK(hipEventDestroy(event));
  hipEvent_t next = new_event();
  GIVES(InvalidHandle, hipEventRecord(event, stream));
  GIVES(InvalidHandle, hipEventSynchronize(event));
  OK(hipStreamDestroy(stream));
  add<<<1, 1, 0, new_stream()>>>(total, 0);
  GIVES(InvalidValue, launch());
  GIVES(ContextIsDestroyed, hipEventRecord(next, stream));
  GIVES(ContextIsDestroyed, hipStreamSynchronize(stream));
  CHECK(fetch(total) == rounds);
}

CASE(an_unloaded_module_is_forgotten) {
  int *total = on_device(), step = 0, expected = 0;
  void *pointers[] = {&total, &step};
  for (int constant : {1, 1000}) {
    hipModule_t module = module_adding(constant);
    hipFunction_t function;
    OK(hipModuleGetFunction(&function, module, "add"));
    auto launch = [&] {
      return hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, pointers, nullptr);
    };
    expected += constant * until_replayed([&] { OK(launch()); });
    OK(hipModuleUnload(module));
    CHECK(fetch(total) == expected);
    GIVES(InvalidHandle, launch());
  }
}

CASE(memory_that_has_gone_is_refused) {
  int *memory = on_device();
  void *pages = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  auto copy = [&] { return hipMemcpy(pages, memory, 4, hipMemcpyDeviceToHost); };
  until_replayed([&] { OK(copy()), OK(hipMemsetAsync(memory, 0, 4)); });
  munmap(pages, 4096);
  GIVES(InvalidValue, copy());
  OK(hipFree(memory));
  GIVES(InvalidValue, hipMemsetAsync(memory, 0, 4));
}

CASE(a_copy_follows_its_structure) {
  int *source = pinned(ROUNDS), *to = on_device();
  hip_Memcpy2D copy = {};
  copy.srcMemoryType = hipMemoryTypeHost, copy.dstMemoryType = hipMemoryTypeDevice;
  copy.dstDevice = to, copy.WidthInBytes = copy.srcPitch = copy.dstPitch = 4, copy.Height = 1;
  for (int round = 0; round < 2 * ROUNDS; round++) {
    int index = round < ROUNDS ? 0 : round - ROUNDS;
    source[index] = round;
    copy.srcHost = source + index;
    OK(hipMemcpyParam2D(&copy));
    CHECK(fetch(to) == round);
  }
}

CASE(a_busy_device_changes_what_a_transfer_does) {
  int *memory = on_device(), value = 1;
  auto transfers = [&] {
    OK(hipMemset(memory, 0, 4));
    OK(hipMemcpyAsync(memory, &value, 4, hipMemcpyHostToDevice));
  };
  until_replayed(transfers);
  Gate gate(nullptr);
  transfers();  // neither waits, and the second has read its source
  value = 2;
  gate.open();
  CHECK(fetch(memory) == 1);
}

CASE(a_wait_still_trims_pools) {
  hipMemPool_t pool;
  void *block;
  uint64_t reserved;
  OK(hipDeviceGetDefaultMemPool(&pool, 0));
  OK(hipMallocAsync(&block, 1 << 20, nullptr));
  until_replayed([] { OK(hipDeviceSynchronize()); });
  OK(hipFreeAsync(block, nullptr));
  OK(hipDeviceSynchronize());
  OK(hipMemPoolGetAttribute(pool, hipMemPoolAttrReservedMemCurrent, &reserved));
  CHECK(reserved == 0);
}

CASE(a_capture_takes_the_launches) {
  int *total = on_device();
  hipStream_t stream = new_stream();
  hipGraph_t graph;
  size_t nodes;
  int rounds = until_replayed([&] {
    add<<<1, 1, 0, stream>>>(total, 1);
    OK(hipDeviceSynchronize());
  });
  std::thread([&] { OK(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed)); }).join();
  for (int round = 0; round < ROUNDS; round++) add<<<1, 1, 0, stream>>>(total, 1);
  OK(hipStreamEndCapture(stream, &graph));
  OK(hipGraphGetNodes(graph, nullptr, &nodes));
  CHECK(nodes == ROUNDS && fetch(total) == rounds);
  until_replayed([] { OK(hipDeviceSynchronize()); });
  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  GIVES(StreamCaptureUnsupported, hipDeviceSynchronize());
}

__device__ __attribute__((noinline)) int descend(int depth) {
  volatile int kept[8] = {depth};
  return depth ? descend(depth - 1) + kept[0] : 0;
}

__global__ void recurse(int *out, int depth) { *out = descend(depth); }

CASE(a_new_stack_size_counts) {
  int *out = on_device();
  until_replayed([&] { recurse<<<1, 1>>>(out, 2); });
  OK(hipDeviceSetLimit(hipLimitStackSize, 16384));
  recurse<<<1, 1>>>(out, 100);
  CHECK(fetch(out) == 5050);
}

__global__ void allocate_if(bool *is_served, bool allocates) {
  if (allocates) *is_served = malloc(1 << 20);
}

CASE(kernels_that_call_the_host_are_served) {
  for (int pause : {0, 1300000, 0}) {
    bool *is_served = pinned<bool>();
    until_replayed([&] { allocate_if<<<1, 1>>>(is_served, false), OK(hipDeviceSynchronize()); });
    if (!pause) {
      OK(hipDeviceReset());  // which moves their buffers
      is_served = pinned<bool>();
    }
    usleep(pause);  // until the listener sleeps
    allocate_if<<<1, 1>>>(is_served, true);
    OK(hipDeviceSynchronize());
    CHECK(*is_served);
  }
}

CASE(a_fault_ends_every_call) {
  int *total = on_device(), value, device;
  auto calls = [&](bool traps, hipError_t status) {
    add_unless<<<1, 1>>>(total, 1, traps);
    expect(hipMemcpy(&value, total, 4, hipMemcpyDeviceToHost), status, "the copy", __LINE__);
    expect(hipDeviceSynchronize(), status, "the wait", __LINE__);
    expect(hipGetDevice(&device), status, "hipGetDevice", __LINE__);
    expect(hipGetLastError(), status, "hipGetLastError", __LINE__);
  };
  until_replayed([&] { calls(false, hipSuccess); });
  calls(true, hipErrorLaunchFailure);
  calls(false, hipErrorLaunchFailure);
}

CASE(two_devices_keep_their_own) {
  int *totals[2], device, step = 1;
  hipStream_t stream;
  for (int index : {0, 1}) {
    OK(hipSetDevice(index));
    totals[index] = on_device();
    if (!index) stream = new_stream();
  }
  hipEvent_t event = new_event();
  for (int round = 0; round < 4 * ROUNDS; round++) {
    OK(hipSetDevice(round / ROUNDS % 2));
    OK(hipGetDevice(&device));
    CHECK(device == round / ROUNDS % 2);
    void *pointers[] = {&totals[device], &step};
    OK(hipLaunchKernel((void *)add, 1, 1, pointers, 0, nullptr));
    hipError_t elsewhere = hipErrorInvalidHandle;
    expect(hipEventRecord(event), device ? hipSuccess : elsewhere, "the record", __LINE__);
    expect(hipLaunchKernel((void *)add, 1, 1, pointers, 0, stream), device ? elsewhere : hipSuccess,
           "the launch", __LINE__);
  }
  CHECK(fetch(totals[0]) == 4 * ROUNDS && fetch(totals[1]) == 2 * ROUNDS);
}

CASE(a_forked_child_is_refused) {
  int *total = on_device(), device, status;
  until_replayed([&] { add<<<1, 1>>>(total, 1), OK(hipGetDevice(&device)); });
  if (!fork()) _exit(hipGetDevice(&device) == hipSuccess);
  wait(&status);
  CHECK(status == 0);
}

CASE(a_long_queue_holds_the_host_up) {
  int *total = on_device();
  add<<<1, 1>>>(total, 0);  // NVIDIA's driver would not load it behind the gate
  Gate gate(nullptr);
  std::atomic<int> launched{0};
  constexpr int LAUNCHES = 40000;
  std::thread launcher([&] {
    for (; launched < LAUNCHES; launched++) add<<<1, 1>>>(total, 1);
  });
  for (int seen = -1; !launched || launched != seen; usleep(50000)) seen = launched;
  CHECK(launched < LAUNCHES);
  gate.open();
  launcher.join();
  CHECK(fetch(total) == LAUNCHES);
}

CASE(a_first_launch) {
  int *number = on_device();
  hipEvent_t event = new_event();
  int before = python_calls;
  append<<<1, 1>>>(number, 1);
  OK(hipEventRecord(event));
  fprintf(stderr, "%d in Python\n", python_calls - before);
  CHECK(fetch(number) == 1);
}

__global__ void count_on(int *number, int expected) {
  if (*number == expected) ++*number;
}

// Each thread's launches depend on each other, whichever of the ordered streams they are in.
CASE(threads_share_streams_while_others_come_and_go) {
  constexpr int THREADS = 3, LAUNCHES = 1500;
  int *numbers = on_device(4 * THREADS);
  hipStream_t shared = new_stream();
  std::atomic<int> running{THREADS};
  std::vector<std::thread> threads;
  for (int index = 0; index < THREADS; index++)
    threads.emplace_back([&, index] {
      hipEvent_t event = new_event();
      for (int n = 0; n < LAUNCHES; n++) {
        int phase = n / (7 + 13 * index) % 4;
        hipStream_t stream = phase % 2 ? nullptr : phase ? shared : hipStreamPerThread;
        count_on<<<1, 1, 0, stream>>>(numbers + 4 * index, n);
        if (n % 5 == 0) OK(hipEventRecord(event, stream));
        if (n % 25 == 0) OK(n % 50 ? hipEventSynchronize(event) : hipDeviceSynchronize());
      }
      running--;
    });
  while (running) {
    hipStream_t passing = new_stream();
    add<<<1, 1, 0, passing>>>(numbers + 1, 1);
    OK(hipStreamDestroy(passing));
    usleep(500);
  }
  for (std::thread &thread : threads) thread.join();
  for (int index = 0; index < THREADS; index++) CHECK(fetch(numbers + 4 * index) == LAUNCHES);
}
