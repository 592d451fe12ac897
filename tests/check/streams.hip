// What orders the work of two streams, and what only seems to.
#include "cases.h"

#include <unistd.h>

static hipStream_t lone_stream() {
  hipStream_t stream;
  hipStreamCreateWithFlags(&stream, hipStreamNonBlocking);
  return stream;
}

static void make_wait(hipStream_t waiting, hipStream_t awaited) {
  hipEvent_t event;
  hipEventCreate(&event);
  hipEventRecord(event, awaited);
  hipStreamWaitEvent(waiting, event);
}

static int *settled_zeros(size_t count) {
  int *memory = zeros(count);
  hipDeviceSynchronize();
  return memory;
}

// Repeats of two instructions are one finding, so each case has kernels of its own.
template <int> __global__ void produce(int *p) { p[TID] = TID; }
template <int> __global__ void consume(int *p) { p[TID] += 1; }

CASE(fill) {
  int *p = fresh(64);
  hipMemset(p, 0, 256);  // BUG fill global-race
  if (!bug) hipStreamSynchronize(nullptr);
  consume<0><<<1, 64, 0, lone_stream()>>>(p);  // BUG fill
}

CASE(device_copy) {
  int *to = fresh(64), *source = ramp(64);
  hipStream_t stream = lone_stream();
  hipMemcpy(to, source, 256, hipMemcpyDeviceToDevice);  // BUG device_copy global-race
  if (!bug) make_wait(stream, nullptr);
  consume<1><<<1, 64, 0, stream>>>(to);  // BUG device_copy
}

CASE(staged_copy) {
  int *to = fresh(64), source[64] = {};
  hipStream_t one = lone_stream(), other = lone_stream();
  hipMemcpyAsync(to, source, 256, hipMemcpyHostToDevice, one);  // BUG staged_copy global-race
  if (!bug) hipStreamDestroy(one);
  consume<2><<<1, 64, 0, other>>>(to);  // BUG staged_copy
}

CASE(early_free) {
  hipStream_t user = lone_stream(), owner = lone_stream();
  int *p;
  hipMallocAsync(&p, 256, owner);
  make_wait(user, owner);
  produce<3><<<1, 64, 0, user>>>(p);  // BUG early_free use-after-free
  if (bug) hipStreamQuery(owner), usleep(200000);
  else make_wait(owner, user);
  hipFreeAsync(p, owner);
  hipMallocAsync(&p, 256, owner);
  produce<4><<<1, 64, 0, owner>>>(p);
  hipFreeAsync(p, owner);
}

CASE(value) {
  int *p = settled_zeros(64), *flag = settled_zeros(1);
  hipStream_t one = lone_stream(), other = lone_stream();
  hipStreamWaitValue32(other, flag, 1, hipStreamWaitValueEq);
  consume<5><<<1, 64, 0, other>>>(p);  // BUG value global-race
  if (bug) hipStreamWriteValue32(one, flag, 1, 0);
  produce<5><<<1, 64, 0, one>>>(p);  // BUG value
  if (!bug) hipStreamWriteValue32(one, flag, 1, 0);
  hipStreamSynchronize(other);
  if (!bug) consume<6><<<1, 64>>>(p);
}

CASE(value_from_host) {
  int *p = settled_zeros(64), *flag;
  hipHostMalloc(&flag, 4);
  *flag = 0;
  hipStream_t one = lone_stream(), other = lone_stream();
  hipStreamWaitValue32(other, flag, 1, hipStreamWaitValueEq);
  consume<7><<<1, 64, 0, other>>>(p);  // BUG value_from_host global-race
  produce<7><<<1, 64, 0, one>>>(p);    // BUG value_from_host
  if (!bug) hipStreamSynchronize(one);
  *(volatile int *)flag = 1;
  hipStreamSynchronize(other);
}

KERNEL await_flag(volatile int *flag, int *p) {
  while (*flag != 1) {}
  __threadfence();
  p[TID] += 1;  // BUG polled_flag global-race
}
CASE(polled_flag) {
  int *p = settled_zeros(64), *flag = settled_zeros(2), *ones = ramp(64);
  hipStream_t one = lone_stream(), other = lone_stream();
  await_flag<bug><<<1, 64, 0, other>>>(flag, p);
  if (bug) hipStreamWriteValue32(one, flag, 1, 0);
  hipMemcpyAsync(p, ones, 256, hipMemcpyDeviceToDevice, one);  // BUG polled_flag
  if (!bug) hipMemcpyAsync(flag, ones, 4, hipMemcpyDeviceToDevice, one);
  usleep(bug * 500000);
}

__global__ void only_await(volatile int *flag) {
  while (!*flag) {}
}
__global__ void only_signal(volatile int *flag) { *flag = 1; }
CASE(kernel_flag) {
  int *p = settled_zeros(64), *flag = settled_zeros(1);
  hipStream_t one = lone_stream(), other = lone_stream();
  if (bug) only_signal<<<1, 1, 0, one>>>(flag);
  produce<9><<<1, 64, 0, one>>>(p);  // BUG kernel_flag global-race
  if (!bug) only_signal<<<1, 1, 0, one>>>(flag);
  only_await<<<1, 1, 0, other>>>(flag);
  consume<9><<<1, 64, 0, other>>>(p);  // BUG kernel_flag
}

CASE(stuck) {
  int *flags = settled_zeros(2);
  hipStream_t one = lone_stream(), other = lone_stream();
  if (!bug) hipStreamWriteValue32(one, flags + 1, 1, 0);
  hipStreamWaitValue32(one, flags, 1, hipStreamWaitValueEq);  // BUG stuck deadlock
  hipStreamWriteValue32(one, flags + 1, 1, 0);
  hipStreamWaitValue32(other, flags + 1, 1, hipStreamWaitValueEq);  // BUG stuck
  hipStreamWriteValue32(other, flags, 1, 0);
}

CASE(short_buffer) {
  std::vector<long> host(bug ? 100 : 800, 48);
  long *p = fresh<long>(800);
  hipMemcpy(p, host.data(), 6400, hipMemcpyHostToDevice);  // BUG short_buffer invalid-copy
  hipMemcpy(p, &host[2], 400, hipMemcpyHostToDevice);      // behind what looks like a size
}

static hipGraphNode_t add_kernel(hipGraph_t graph, void (*kernel)(int *), int *p,
                                 std::vector<hipGraphNode_t> after) {
  void *arguments[] = {&p};
  hipKernelNodeParams launch = {64, nullptr, (void *)kernel, 1, arguments};
  hipGraphNode_t node;
  hipGraphAddKernelNode(&node, graph, after.data(), after.size(), &launch);
  return node;
}

static void launch_twice(hipGraph_t graph, hipGraphExec_t executable = nullptr) {
  hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0);
  for (int i = 0; i < 2; i++) hipGraphLaunch(executable, nullptr);
}

__global__ void first_node(int *p) { p[TID] = 1; }    // BUG child_graph global-race
__global__ void second_node(int *p) { p[TID] += 2; }  // BUG child_graph
CASE(child_graph) {
  int *p = settled_zeros(64);
  hipGraph_t parent, child;
  hipGraphCreate(&parent, 0), hipGraphCreate(&child, 0);
  hipGraphNode_t holder, before = add_kernel(parent, produce<8>, p, {});
  hipGraphNode_t first = add_kernel(child, first_node, p, {});
  add_kernel(child, second_node, p, std::vector(!bug, first));
  hipGraphAddChildGraphNode(&holder, parent, &before, 1, child);
  add_kernel(parent, consume<8>, p, {holder});
  launch_twice(parent);
}

__global__ void last_user(int *p) { p[TID] = 3; }  // BUG free_node use-after-free
CASE(free_node) {
  hipGraph_t graph;
  hipGraphCreate(&graph, 0);
  hipMemAllocNodeParams memory = {};
  memory.poolProps.allocType = hipMemAllocationTypePinned;
  memory.poolProps.location.type = hipMemLocationTypeDevice;
  memory.bytesize = 256;
  hipGraphNode_t made, freed;
  hipGraphAddMemAllocNode(&made, graph, nullptr, 0, &memory);
  hipGraphNode_t user = add_kernel(graph, last_user, (int *)memory.dptr, {made});
  hipGraphAddMemFreeNode(&freed, graph, bug ? &made : &user, 1, memory.dptr);
  launch_twice(graph);
}
