// Two processes that share events. Expected statuses are those of ROCm 7.2.4's own runtime.
#include "../cases/check.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static int peer;
static pid_t child;

// Returns true in the parent. HIP has not been used yet, so both can use it.
static bool split() {
  int ends[2];
  CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
  child = fork();
  peer = ends[!child];
  close(ends[!!child]);
  return child;
}

static void join() {
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

template <class T = char> static void tell(T value = {}) {
  CHECK(write(peer, &value, sizeof value) == sizeof value);
}

template <class T = char> static T hear() {
  T value;
  CHECK(read(peer, &value, sizeof value) == sizeof value);
  return value;
}

static hipEvent_t new_shared_event() {
  hipEvent_t event;
  OK(hipEventCreateWithFlags(&event, hipEventInterprocess | hipEventDisableTiming));
  return event;
}

static hipEvent_t offer(hipEvent_t event = new_shared_event()) {
  hipIpcEventHandle_t handle;
  OK(hipIpcGetEventHandle(&handle, event));
  tell(handle);
  return event;
}

static hipEvent_t take() {
  hipEvent_t event;
  OK(hipIpcOpenEventHandle(&event, hear<hipIpcEventHandle_t>()));
  return event;
}

CASE(a_record_holds_the_other_process) {
  int *number = (int *)mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  bool is_parent = split();
  OK(hipHostRegister(number, 4096, 0));
  hipStream_t stream = new_stream();
  append<<<1, 1, 0, stream>>>(number + 1 + is_parent, 0);  // a card may load kernels only while idle
  if (is_parent) {
    Gate gate(stream);
    append<<<1, 1, 0, stream>>>(number, 1);
    hipEvent_t event = new_shared_event();
    OK(hipEventRecord(event, stream));  // before the handle exists, as PyTorch does
    offer(event);
    hear();
    gate.open();
    hear();
    OK(hipEventSynchronize(event));
    CHECK(*number == 12);
    return join();
  }
  hipEvent_t event = take();
  GIVES(NotReady, hipEventQuery(event));
  OK(hipStreamWaitEvent(stream, event, 0));
  append<<<1, 1, 0, stream>>>(number, 2);
  GIVES(NotReady, hipStreamQuery(stream));
  OK(hipEventRecord(event, stream));
  tell();
  tell();
  OK(hipEventDestroy(event));
}

// The parent's streams are ordered only through the child: by a message, and then by an event.
CASE(order_passes_through_the_other_process) {
  if (!split()) {
    hipEvent_t there = take(), back = take();
    hear();
    OK(hipEventSynchronize(there));
    tell();
    hear();
    OK(hipStreamWaitEvent(0, there, 0));
    OK(hipEventRecord(back, 0));
    return tell();
  }
  int *number = on_device();
  hipStream_t first = new_stream(), second = new_stream(), third = new_stream();
  hipEvent_t there = offer(), back = offer();
  append<<<1, 1, 0, first>>>(number, 1);
  OK(hipEventRecord(there, first));
  tell();
  hear();
  append<<<1, 1, 0, second>>>(number, 2);
  Gate gate(second);
  append<<<1, 1, 0, second>>>(number, 3);
  OK(hipEventRecord(there, second));
  tell();
  hear();
  OK(hipStreamWaitEvent(third, back, 0));
  append<<<1, 1, 0, third>>>(number, 4);
  gate.open();
  CHECK(fetch(number) == 1234);
  join();
}

CASE(an_event_is_recorded_any_number_of_times) {
  if (!split()) {
    hipEvent_t event = take();
    while (hear()) OK(hipEventSynchronize(event));
    return OK(hipEventQuery(event));
  }
  hipEvent_t event = offer();
  for (int round = 0; round < 1100; round++) {
    OK(hipEventRecord(event, 0));
    if (round % 100 == 0) tell<char>(1);
  }
  OK(hipEventSynchronize(event));
  tell<char>(0);
  join();
}

// ROCm would wait for ever.
CASE(a_wait_ends_when_the_recorder_is_killed) {
  if (!split()) {
    hipEvent_t event = take();
    OK(hipStreamWaitValue32(0, pinned(), 1, hipStreamWaitValueEq));
    OK(hipEventRecord(event, 0));
    tell();
    hear();
  }
  hipEvent_t event = offer();
  hear();
  OK(hipStreamWaitEvent(0, event, 0));
  GIVES(NotReady, hipStreamQuery(0));
  kill(child, SIGKILL);
  OK(hipStreamSynchronize(0));
  GIVES(LaunchFailure, hipEventSynchronize(event));
  OK(hipEventRecord(event, 0));
  OK(hipEventSynchronize(event));
}

CASE(bad_handles) {
  hipIpcEventHandle_t handle = {};
  hipEvent_t event;
  if (!split()) return (void)offer();
  GIVES(InvalidValue, hipIpcOpenEventHandle(&event, handle));
  GIVES(InvalidConfiguration, hipIpcGetEventHandle(&handle, new_event()));
  GIVES(InvalidValue, hipIpcGetEventHandle(&handle, nullptr));
  OK(hipIpcGetEventHandle(&handle, new_shared_event()));
  GIVES(InvalidContext, hipIpcOpenEventHandle(&event, handle));
  join();  // ROCm would now make up an event that nobody records
  GIVES(InvalidValue, hipIpcOpenEventHandle(&event, hear<hipIpcEventHandle_t>()));
}
