#include "check.h"

#include <unistd.h>

#include <thread>

CASE(handles) {
  hipStream_t stream;
  unsigned flags;
  int priority;
  GIVES(InvalidValue, hipStreamCreate(nullptr));
  GIVES(InvalidValue, hipStreamCreateWithFlags(&stream, 2));
  OK(hipStreamCreateWithPriority(&stream, hipStreamNonBlocking, -50));
  OK(hipStreamGetFlags(stream, &flags));
  OK(hipStreamGetPriority(stream, &priority));
  CHECK(flags == hipStreamNonBlocking && priority == -1);
  OK(hipStreamDestroy(stream));
  GIVES(ContextIsDestroyed, hipStreamDestroy(stream));
  GIVES(ContextIsDestroyed, hipStreamSynchronize(stream));
  GIVES(InvalidHandle, hipStreamDestroy(nullptr));
  GIVES(InvalidHandle, hipStreamDestroy(hipStreamPerThread));
}

CASE(attributes) {
  hipStream_t first = new_stream(), second;
  OK(hipStreamCreateWithPriority(&second, hipStreamDefault, -1));
  hipStreamAttrValue value;
  value.syncPolicy = hipSyncPolicyYield;
  OK(hipStreamSetAttribute(first, hipStreamAttributeSynchronizationPolicy, &value));
  GIVES(InvalidValue, hipStreamSetAttribute(first, hipStreamAttributePriority, &value));
  OK(hipStreamCopyAttributes(second, first));
  OK(hipStreamGetAttribute(second, hipStreamAttributePriority, &value));
  CHECK(value.priority == -1);
  OK(hipStreamGetAttribute(second, hipStreamAttributeSynchronizationPolicy, &value));
  CHECK(value.syncPolicy == hipSyncPolicyYield);
  unsigned long long numbers[3];
  OK(hipStreamGetId(0, numbers));
  OK(hipStreamGetId(first, numbers + 1));
  OK(hipSetDevice(1));
  OK(hipStreamGetId(0, numbers + 2));
  CHECK(numbers[0] != numbers[1] && numbers[1] != numbers[2] && numbers[2] != numbers[0]);
  OK(hipStreamDestroy(first));
  GIVES(InvalidHandle, hipStreamCopyAttributes(second, first));
}

CASE(the_null_stream_and_blocking_streams_take_turns) {
  int *number = on_device();
  hipStream_t first = new_stream(), second = new_stream();
  Gate gate(first);
  append<<<1, 1, 0, first>>>(number, 1);
  GIVES(NotReady, hipStreamQuery(0));
  OK(hipStreamQuery(second));
  append<<<1, 1>>>(number, 2);
  append<<<1, 1, 0, second>>>(number, 3);
  GIVES(NotReady, hipStreamQuery(second));
  OK(hipGetLastError());  // being busy is no error
  gate.open();
  CHECK(fetch(number) == 123);
}

CASE(a_non_blocking_stream_overtakes) {
  int *number = on_device();
  hipStream_t stream = new_stream(hipStreamNonBlocking);
  Gate gate(0);
  append<<<1, 1>>>(number, 2);
  append<<<1, 1, 0, stream>>>(number, 1);
  OK(hipStreamSynchronize(stream));
  gate.open();
  CHECK(fetch(number) == 12);
}

CASE(each_thread_has_a_stream) {
  int *number = on_device();
  Gate gate(hipStreamPerThread);
  append<<<1, 1, 0, hipStreamPerThread>>>(number, 2);
  std::thread([=] {
    append<<<1, 1, 0, hipStreamPerThread>>>(number, 1);
    OK(hipStreamSynchronize(hipStreamPerThread));
  }).join();
  GIVES(NotReady, hipStreamQuery_spt(0));
  gate.open();
  CHECK(fetch(number) == 12);
}

CASE(a_destroyed_stream_finishes_its_work) {
  int *number = pinned();
  hipStream_t stream = new_stream(hipStreamNonBlocking);
  Gate gate(stream);
  append<<<1, 1, 0, stream>>>(number, 1);
  OK(hipStreamDestroy(stream));
  gate.open();
  OK(hipDeviceSynchronize());
  CHECK(*number == 1);
}

CASE(a_stream_waits_for_the_latest_record) {
  int *number = on_device();
  hipStream_t first = new_stream(), second = new_stream();
  hipEvent_t event = new_event();
  OK(hipStreamWaitEvent(second, event, 0));
  Gate gate(first);
  append<<<1, 1, 0, first>>>(number, 1);
  OK(hipEventRecord(event, first));
  OK(hipStreamWaitEvent(second, event, 0));
  OK(hipEventDestroy(event));
  append<<<1, 1, 0, second>>>(number, 2);
  GIVES(NotReady, hipStreamQuery(second));
  gate.open();
  CHECK(fetch(number) == 12);
  GIVES(InvalidHandle, hipStreamWaitEvent(second, nullptr, 0));
  GIVES(ContextIsDestroyed, hipEventDestroy(event));
}

CASE(events_measure_wall_time) {
  hipEvent_t start = new_event(), stop = new_event(), untimed;
  float milliseconds;
  OK(hipEventQuery(start));
  OK(hipEventSynchronize(start));
  GIVES(InvalidHandle, hipEventElapsedTime(&milliseconds, start, stop));
  OK(hipEventRecord(start));
  Gate gate(0);
  OK(hipEventRecord(stop));
  GIVES(NotReady, hipEventQuery(stop));
  GIVES(NotReady, hipEventElapsedTime(&milliseconds, start, stop));
  usleep(30000);
  gate.open();
  OK(hipEventSynchronize(stop));
  OK(hipEventElapsedTime(&milliseconds, start, stop));
  CHECK(milliseconds >= 29 && milliseconds < 600000);
  OK(hipEventCreateWithFlags(&untimed, hipEventDisableTiming));
  OK(hipEventRecord(untimed));
  GIVES(InvalidHandle, hipEventElapsedTime(&milliseconds, start, untimed));
  GIVES(InvalidValue, hipEventElapsedTime(nullptr, start, stop));
  GIVES(InvalidValue, hipEventCreateWithFlags(&untimed, hipEventInterprocess));
  GIVES(InvalidHandle, hipEventRecord(nullptr));
  OK(hipSetDevice(1));
  GIVES(InvalidHandle, hipEventRecord(start));
}

static void append_on_host(void *number) { *(int *)number = *(int *)number * 10 + 2; }

CASE(host_functions_run_in_order) {
  int *number = pinned();
  static hipStream_t stream = new_stream();
  append<<<1, 1, 0, stream>>>(number, 1);
  OK(hipLaunchHostFunc(stream, append_on_host, number));
  append<<<1, 1, 0, stream>>>(number, 3);
  auto callback = [](hipStream_t given, hipError_t status, void *data) {
    if (given == stream && status == hipSuccess) append_on_host(data);
  };
  OK(hipStreamAddCallback(stream, callback, number, 0));
  OK(hipStreamSynchronize(stream));
  CHECK(*number == 1232);
  GIVES(InvalidValue, hipStreamAddCallback(stream, callback, number, 1));
  GIVES(InvalidValue, hipLaunchHostFunc(stream, nullptr, number));
}

CASE(threads_add_host_functions_to_one_stream) {
  static int calls;
  hipStream_t stream = new_stream();
  std::thread threads[8];
  for (auto &thread : threads)
    thread = std::thread([=] {
      for (int round = 0; round < 100; round++) OK(hipLaunchHostFunc(stream, [](void *) { calls++; }, nullptr));
    });
  for (auto &thread : threads) thread.join();
  OK(hipStreamSynchronize(stream));
  CHECK(calls == 800);
}

CASE(streams_wait_for_values) {
  int *number = on_device(), *flag = pinned();
  hipStream_t waiting = new_stream(), writing = new_stream();
  append<<<1, 1, 0, waiting>>>(number, 0);  // a card may load kernels only while it is idle
  OK(hipStreamSynchronize(waiting));
  OK(hipStreamWaitValue32(waiting, flag, 5, hipStreamWaitValueGte));
  append<<<1, 1, 0, waiting>>>(number, 2);
  append<<<1, 1, 0, writing>>>(number, 1);
  OK(hipStreamWriteValue32(writing, flag, 6, 0));
  CHECK(fetch(number) == 12);
}

CASE(eight_threads_on_eight_streams) {
  std::thread threads[8];
  for (int index = 0; index < 8; index++)
    threads[index] = std::thread([digit = index + 1] {
      for (int round = 0; round < 40; round++) {
        hipStream_t stream = new_stream(digit % 2 ? hipStreamNonBlocking : hipStreamDefault);
        int *number, value = round;
        OK(hipMalloc(&number, 4));
        OK(hipMemcpyAsync(number, &value, 4, hipMemcpyHostToDevice, stream));
        for (int times = 0; times < 3; times++) append<<<1, 1, 0, stream>>>(number, digit);
        OK(hipMemcpyAsync(&value, number, 4, hipMemcpyDeviceToHost, stream));
        OK(hipStreamSynchronize(stream));
        CHECK(value == round * 1000 + digit * 111);
        OK(hipStreamDestroy(stream));
        OK(hipFree(number));
      }
    });
  for (auto &thread : threads) thread.join();
}
