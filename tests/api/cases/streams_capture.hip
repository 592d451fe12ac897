// What a capture refuses. Expected statuses are those of ROCm 7.2.4's and 6.4.3's own runtimes.
#include "check.h"

#include <functional>
#include <thread>

constexpr auto global = hipStreamCaptureModeGlobal, local = hipStreamCaptureModeThreadLocal,
               relaxed = hipStreamCaptureModeRelaxed;
constexpr auto none = hipStreamCaptureStatusNone, active = hipStreamCaptureStatusActive,
               invalidated = hipStreamCaptureStatusInvalidated;
static hipGraph_t graph;

static bool is_rocm7() {
  int version;
  OK(hipRuntimeGetVersion(&version));
  return version >= 70000000;
}

static hipStreamCaptureStatus status_of(hipStream_t stream) {
  hipStreamCaptureStatus status;
  OK(hipStreamIsCapturing(stream, &status));
  return status;
}

// Makes a call beside a capture, and marks with an x each time that it was refused and invalidated
// that. The groups are the capture's modes. Within each, the capturing thread calls in each mode,
// and then another thread does.
static void check_refusals(const char *expected, hipError_t refusal, std::function<hipError_t()> call) {
  char found[32] = {}, *next = found;
  hipStream_t stream = new_stream();
  for (auto capture_mode : {global, local, relaxed}) {
    for (bool is_other : {false, true})
      for (auto mode : {global, local, relaxed}) {
        hipError_t status;
        auto in_mode = [&] {
          OK(hipThreadExchangeStreamCaptureMode(&mode));
          status = call();
          OK(hipThreadExchangeStreamCaptureMode(&mode));
        };
        OK(hipStreamBeginCapture(stream, capture_mode));
        is_other ? std::thread(in_mode).join() : in_mode();
        CHECK(!status || status == refusal);
        CHECK(hipStreamEndCapture(stream, &graph) == (status ? hipErrorStreamCaptureInvalidated : hipSuccess));
        *next++ = status ? 'x' : '.';
      }
    if (capture_mode != relaxed) *next++ = ' ';
  }
  if (strcmp(found, expected)) printf("%s, not %s\n", found, expected), exit(1);
}

static const char *unsafe = "xx.x.. xx.... ......", *always = "xxxxxx xxxxxx xxxxxx",
                  *never = "...... ...... ......";

CASE(the_modes_decide_which_calls_are_refused) {
  int *number = on_device();
  void *memory;
  hipStream_t other = new_stream(hipStreamNonBlocking);
  hipEvent_t recorded = new_event(), unused = new_event();
  OK(hipEventRecord(recorded, other));
  OK(hipDeviceSynchronize());
  auto unsupported = hipErrorStreamCaptureUnsupported;
  const char *waits = is_rocm7() ? unsafe : "xx.xx. xx.... ......";
  check_refusals(unsafe, unsupported, [&] { return hipMalloc(&memory, 4); });
  check_refusals(waits, unsupported, [&] { return hipStreamSynchronize(other); });
  check_refusals(waits, unsupported, [&] { return hipStreamQuery(other); });
  check_refusals(waits, unsupported, [&] { return hipEventSynchronize(recorded); });
  check_refusals(is_rocm7() ? unsafe : never, unsupported, [&] { return hipEventSynchronize(unused); });
  check_refusals(is_rocm7() ? unsafe : never, unsupported, [&] { return hipEventQuery(recorded); });
  check_refusals(always, unsupported, hipDeviceSynchronize);
  check_refusals(always, hipErrorStreamCaptureImplicit, [&] { return hipMemset(number, 0, 4); });
  check_refusals(is_rocm7() ? always : never, hipErrorStreamCaptureImplicit, [&] {
    return hipStreamAddCallback(0, [](hipStream_t, hipError_t, void *) {}, nullptr, 0);
  });
  check_refusals(never, hipSuccess, [&] { return hipMemsetAsync(number, 0, 4, 0); });
  check_refusals(never, hipSuccess, [&] { return hipStreamSynchronize(0); });
}

CASE(an_invalidated_stream_stays_so_until_it_captures_again) {
  int *number = on_device();
  hipStream_t stream = new_stream();
  GIVES(StreamCaptureUnsupported, hipStreamBeginCapture(0, global));
  GIVES(IllegalState, hipStreamEndCapture(stream, &graph));
  OK(hipStreamBeginCapture(stream, relaxed));
  GIVES(IllegalState, hipStreamBeginCapture(stream, global));
  hipStreamCaptureStatus status;
  GIVES(StreamCaptureImplicit, hipStreamIsCapturing(0, &status));
  GIVES(StreamCaptureUnsupported, hipStreamQuery(stream));
  GIVES(StreamCaptureInvalidated, hipStreamEndCapture(stream, &graph));
  CHECK(!graph && status_of(stream) == invalidated && status_of(0) == none);
  GIVES(StreamCaptureInvalidated, hipMemsetAsync(number, 1, 4, stream));
  OK(hipDeviceSynchronize());
  OK(hipStreamBeginCapture(stream, global));
  OK(hipStreamEndCapture(stream, &graph));
  OK(hipMemsetAsync(number, 1, 4, stream));
  CHECK(fetch(number) == 0x01010101);
}

CASE(a_fork_must_be_joined) {
  int *number = on_device();
  hipStream_t stream = new_stream(), other = new_stream();
  hipEvent_t event = new_event();
  OK(hipStreamBeginCapture(stream, global));
  OK(hipEventRecord(event, stream));
  OK(hipStreamWaitEvent(other, event, 0));
  OK(hipMemsetAsync(number, 1, 4, other));
  GIVES(StreamCaptureUnmatched, hipStreamEndCapture(other, &graph));
  std::thread([&] { GIVES(StreamCaptureWrongThread, hipStreamEndCapture(stream, &graph)); }).join();
  GIVES(StreamCaptureUnjoined, hipStreamEndCapture(stream, &graph));
  CHECK(status_of(stream) == active && fetch(number) == 0);
  OK(hipStreamDestroy(stream));
  CHECK(status_of(other) == none);
}

CASE(events_from_outside_a_capture) {
  hipStream_t stream = new_stream(), other = new_stream();
  hipEvent_t before = new_event(), foreign = new_event(), inside = new_event();
  OK(hipEventRecord(before, stream));
  OK(hipEventRecord(foreign, other));
  OK(hipDeviceSynchronize());
  OK(hipStreamBeginCapture(stream, relaxed));
  GIVES(StreamCaptureIsolation, hipStreamWaitEvent(other, before, 0));
  OK(hipStreamWaitEvent(stream, foreign, 0));
  OK(hipStreamWaitEvent(stream, foreign, hipEventWaitExternal));
  OK(hipEventRecordWithFlags(foreign, stream, hipEventRecordExternal));
  OK(hipStreamEndCapture(stream, &graph));
  size_t count;
  OK(hipGraphGetNodes(graph, nullptr, &count));
  CHECK(count == 2);

  OK(hipStreamBeginCapture(stream, relaxed));
  CHECK(hipEventQuery(before) == (is_rocm7() ? hipSuccess : hipErrorCapturedEvent));
  OK(hipEventRecord(inside, stream));
  CHECK(hipEventQuery(inside) == (is_rocm7() ? hipErrorCapturedEvent : hipSuccess));
  GIVES(StreamCaptureInvalidated, hipStreamEndCapture(stream, &graph));
}

CASE(batches_on_a_stream) {
  int *word = pinned();
  hipStreamBatchMemOpParams write = {};
  write.writeValue = {hipStreamMemOpWriteValue32, word, {4}};
  CHECK(hipStreamBatchMemOp(0, 1, &write, 0) == (is_rocm7() ? hipErrorInvalidValue : hipSuccess));
  CHECK(fetch(word) == (is_rocm7() ? 0 : 4));
}
