// Expected statuses are those of ROCm 7.2.4's own runtime, or errors where its behaviour is undefined.
#include "check.h"

#include <initializer_list>

static hipGraph_t new_graph() {
  hipGraph_t graph;
  OK(hipGraphCreate(&graph, 0));
  return graph;
}

static hipGraphExec_t instantiate(hipGraph_t graph) {
  hipGraphExec_t executable;
  OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  return executable;
}

struct Append {
  int *number, digit;
  void *pointers[2] = {&number, &digit};
  hipKernelNodeParams parameters = {1, nullptr, (void *)append, 1, pointers, 0};

  hipGraphNode_t add_to(hipGraph_t graph, hipGraphNode_t after = nullptr) {
    hipGraphNode_t node;
    OK(hipGraphAddKernelNode(&node, graph, &after, after != nullptr, &parameters));
    return node;
  }
};

template <class Work> static hipGraph_t capture(hipStream_t stream, Work work) {
  hipGraph_t graph;
  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  work();
  OK(hipStreamEndCapture(stream, &graph));
  return graph;
}

CASE(nodes_run_after_their_dependencies) {
  int *number = on_device(), result = 0;
  hipGraph_t graph = new_graph();
  hipGraphNode_t last = Append{number, 3}.add_to(graph), fill, copy, host;
  hipMemsetParams one = {number, 4, 1, 0, 1, 1};
  OK(hipGraphAddMemsetNode(&fill, graph, nullptr, 0, &one));
  hipGraphNode_t middle = Append{number, 2}.add_to(graph, fill);
  OK(hipGraphAddDependencies(graph, &middle, &last, 1));
  OK(hipGraphAddMemcpyNode1D(&copy, graph, &last, 1, &result, number, 4, hipMemcpyDeviceToHost));
  hipHostNodeParams negate = {[](void *data) { *(int *)data *= -1; }, &result};
  OK(hipGraphAddHostNode(&host, graph, &copy, 1, &negate));

  size_t count;
  OK(hipGraphGetEdges(graph, nullptr, nullptr, &count));
  CHECK(count == 4);
  hipGraphNode_t roots[4];
  OK(hipGraphGetRootNodes(graph, roots, &count));
  CHECK(count == 1 && roots[0] == fill && !roots[1]);
  hipGraphNodeType type;
  OK(hipGraphNodeGetType(host, &type));
  CHECK(type == hipGraphNodeTypeHost);

  hipGraphExec_t executable = instantiate(graph);
  OK(hipGraphDestroy(graph));
  for (int again = 0; again < 2; again++) {
    OK(hipGraphLaunch(executable, 0));
    OK(hipStreamSynchronize(0));
    CHECK(result == -123);
  }
  OK(hipGraphExecDestroy(executable));
  GIVES(InvalidValue, hipGraphLaunch(executable, 0));
  GIVES(InvalidValue, hipGraphNodeGetType(host, &type));
}

CASE(bad_shapes) {
  hipGraph_t graph = new_graph();
  hipGraphNode_t first = Append{}.add_to(graph), second = Append{}.add_to(graph, first), node;
  GIVES(InvalidValue, hipGraphAddDependencies(graph, &first, &second, 1));
  GIVES(InvalidValue, hipGraphAddEmptyNode(&node, new_graph(), &first, 1));
  GIVES(InvalidValue, hipGraphAddEmptyNode(&node, graph, nullptr, 1));
  OK(hipGraphAddDependencies(graph, &second, &first, 1));
  hipGraphExec_t executable;
  GIVES(InvalidValue, hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
}

CASE(parameters_change_in_the_graph_or_in_its_copy) {
  int *number = on_device();
  hipGraph_t graph = new_graph();
  hipGraphNode_t node = Append{number, 1}.add_to(graph);
  hipGraphExec_t executable = instantiate(graph);
  Append two{number, 2}, three{number, 3};
  OK(hipGraphKernelNodeSetParams(node, &three.parameters));
  OK(hipGraphLaunch(executable, 0));
  OK(hipGraphExecKernelNodeSetParams(executable, node, &two.parameters));
  OK(hipGraphLaunch(executable, 0));
  OK(hipGraphNodeSetEnabled(executable, node, false));
  OK(hipGraphLaunch(executable, 0));
  OK(hipGraphLaunch(instantiate(graph), 0));
  CHECK(fetch(number) == 123);
  hipKernelNodeParams found;
  OK(hipGraphKernelNodeGetParams(node, &found));
  CHECK(found.func == (void *)append && *(int *)found.kernelParams[1] == 3 && found.gridDim.x == 1);
  hipMemsetParams fill;
  GIVES(InvalidValue, hipGraphMemsetNodeGetParams(node, &fill));
}

CASE(a_launch_into_a_capture_runs_at_once) {
  int *number = pinned(2);
  hipGraph_t graph = new_graph();
  Append{number, 1}.add_to(graph);
  hipGraphExec_t executable = instantiate(graph);
  hipStream_t stream = new_stream();
  hipGraph_t captured = capture(stream, [&] {
    OK(hipGraphLaunch(executable, stream));
    OK(hipStreamWriteValue32(stream, number + 1, 2, 0));
  });
  size_t count;
  OK(hipGraphGetNodes(captured, nullptr, &count));
  CHECK(count == 0 && fetch(number) == 1 && number[1] == 2);
}

CASE(a_child_is_a_copy) {
  int *number = on_device();
  hipGraph_t child = new_graph(), parent = new_graph(), inner;
  hipGraphNode_t first = Append{number, 1}.add_to(child), node, copy;
  OK(hipGraphAddChildGraphNode(&node, parent, nullptr, 0, child));
  Append{number, 9}.add_to(child, first);
  Append{number, 3}.add_to(parent, node);
  OK(hipGraphChildGraphNodeGetGraph(node, &inner));
  OK(hipGraphNodeFindInClone(&copy, first, inner));
  Append{number, 2}.add_to(inner, copy);
  OK(hipGraphLaunch(instantiate(parent), 0));
  CHECK(fetch(number) == 123);
}

CASE(capture_follows_events_into_other_streams) {
  int *number = on_device(), result = 0;
  hipStream_t stream = new_stream(), other = new_stream();
  hipEvent_t event = new_event();
  hipGraph_t graph = capture(stream, [&] {
    append<<<1, 1, 0, stream>>>(number, 1);
    OK(hipEventRecord(event, stream));
    OK(hipStreamWaitEvent(other, event, 0));
    hipStreamCaptureStatus status;
    OK(hipStreamIsCapturing(other, &status));
    CHECK(status == hipStreamCaptureStatusActive);
    append<<<1, 1, 0, other>>>(number, 2);
    OK(hipEventRecord(event, other));
    OK(hipStreamWaitEvent(stream, event, 0));
    OK(hipMemcpyAsync(&result, number, 4, hipMemcpyDeviceToHost, stream));
  });
  CHECK(fetch(number) == 0);
  hipGraphExec_t executable = instantiate(graph);
  OK(hipGraphLaunch(executable, other));
  OK(hipGraphLaunch(executable, other));
  OK(hipStreamSynchronize(other));
  CHECK(result == 1212);
}

CASE(update_takes_parameters_from_a_graph_of_the_same_shape) {
  int *number = on_device();
  hipStream_t stream = new_stream();
  auto appending = [&](int digit, int times) {
    return capture(stream, [&] {
      while (times--) append<<<1, 1, 0, stream>>>(number, digit);
    });
  };
  hipGraphExec_t executable = instantiate(appending(1, 2));
  hipGraphNode_t culprit;
  hipGraphExecUpdateResult result;
  OK(hipGraphLaunch(executable, stream));
  OK(hipGraphExecUpdate(executable, appending(2, 2), &culprit, &result));
  GIVES(GraphExecUpdateFailure, hipGraphExecUpdate(executable, appending(3, 1), &culprit, &result));
  CHECK(result == hipGraphExecUpdateErrorTopologyChanged);
  OK(hipGraphLaunch(executable, stream));
  CHECK(fetch(number) == 1122);
}

CASE(nodes_are_listed_and_updated_breadth_first) {
  int *number = on_device();
  hipGraph_t graph = new_graph(), backwards = new_graph();
  Append{number, 2}.add_to(graph, Append{number, 1}.add_to(graph));
  hipGraphNode_t last = Append{number, 4}.add_to(backwards), listed[2];
  hipGraphNode_t first = Append{number, 3}.add_to(backwards), culprit;
  OK(hipGraphAddDependencies(backwards, &first, &last, 1));
  size_t count = 2;
  OK(hipGraphGetNodes(backwards, listed, &count));
  CHECK(listed[0] == first && listed[1] == last);
  hipGraphExec_t executable = instantiate(graph);
  hipGraphExecUpdateResult result;
  OK(hipGraphExecUpdate(executable, backwards, &culprit, &result));
  OK(hipGraphLaunch(executable, 0));
  CHECK(fetch(number) == 34);
  OK(hipSetDevice(1));
  hipGraph_t elsewhere = new_graph();
  Append{}.add_to(elsewhere, Append{}.add_to(elsewhere));
  GIVES(GraphExecUpdateFailure, hipGraphExecUpdate(executable, elsewhere, &culprit, &result));
  CHECK(result == hipGraphExecUpdateErrorUnsupportedFunctionChange);
}

__device__ int variable;

CASE(a_copy_keeps_its_kind) {
  int *device = on_device(), *host = pinned(), ordinary;
  hipGraph_t graph = new_graph();
  hipGraphNode_t node, other;
  auto in = hipMemcpyHostToDevice, out = hipMemcpyDeviceToHost, any = hipMemcpyDefault;
  GIVES(InvalidValue, hipGraphAddMemcpyNode1D(&node, graph, nullptr, 0, device, &ordinary, 4, out));
  OK(hipGraphAddMemcpyNode1D(&node, graph, nullptr, 0, device, host, 4, in));
  hipGraphExec_t executable = instantiate(graph);
  GIVES(InvalidValue, hipGraphExecMemcpyNodeSetParams1D(executable, node, device, host, 4, any));
  GIVES(InvalidValue, hipGraphMemcpyNodeSetParams1D(node, device, device, 4, any));
  hipStream_t stream = new_stream();
  auto copying = [&](hipMemcpyKind kind) {
    return capture(stream, [&] { OK(hipMemcpyAsync(device, host, 4, kind, stream)); });
  };
  hipGraphExecUpdateResult result;
  OK(hipGraphExecUpdate(executable, copying(in), &other, &result));
  GIVES(GraphExecUpdateFailure, hipGraphExecUpdate(executable, copying(any), &other, &result));
  CHECK(result == hipGraphExecUpdateErrorParametersChanged);
  OK(hipGraphAddMemcpyNodeToSymbol(&node, graph, nullptr, 0, &variable, host, 4, 0, out));
  GIVES(InvalidValue, hipGraphMemcpyNodeSetParamsToSymbol(node, &variable, device, 4, 0, in));
  OK(hipGraphMemcpyNodeSetParamsToSymbol(node, &variable, host, 4, 0, in));
}

CASE(pageable_memory_is_read_and_written_during_the_launch) {
  int *number = on_device(), source = 1, result = 0;
  hipGraph_t in = new_graph(), out = new_graph();
  hipGraphNode_t node;
  OK(hipGraphAddMemcpyNode1D(&node, in, nullptr, 0, number, &source, 4, hipMemcpyDefault));
  hipGraphNode_t kernel = Append{number, 2}.add_to(out);
  OK(hipGraphAddMemcpyNode1D(&node, out, &kernel, 1, &result, number, 4, hipMemcpyDefault));
  hipGraphExec_t executables[] = {instantiate(in), instantiate(out)};
  Gate gate(0);
  OK(hipGraphLaunch(executables[0], 0));
  source = 9;
  gate.open();
  OK(hipGraphLaunch(executables[1], 0));
  CHECK(result == 12);
}

CASE(a_fill_of_rows_changes_only_within_a_pitched_allocation) {
  char *pitched;
  size_t pitch;
  OK(hipMallocPitch((void **)&pitched, &pitch, 64, 4));
  hipMemsetParams fill = {pitched, 1, 2, pitch, 7, 8};
  hipGraph_t graph = new_graph();
  hipGraphNode_t node;
  OK(hipDrvGraphAddMemsetNode(&node, graph, nullptr, 0, &fill, nullptr));
  hipGraphExec_t executable = instantiate(graph);
  fill.height = 3;
  OK(hipGraphMemsetNodeSetParams(node, &fill));
  GIVES(InvalidValue, hipGraphExecMemsetNodeSetParams(executable, node, &fill));
  fill.dst = on_device<char>(4 * pitch);
  GIVES(InvalidValue, hipGraphMemsetNodeSetParams(node, &fill));
  OK(hipGraphLaunch(executable, 0));
  CHECK(fetch(pitched + pitch + 7) == 7);
}

CASE(a_child_takes_parameters_from_a_graph_of_the_same_nodes) {
  int *number = on_device();
  hipGraph_t child = new_graph(), parent = new_graph(), other = new_graph();
  Append{number, 1}.add_to(child);
  hipGraphNode_t node;
  OK(hipGraphAddChildGraphNode(&node, parent, nullptr, 0, child));
  hipGraphExec_t executable = instantiate(parent);
  GIVES(Unknown, hipGraphExecChildGraphNodeSetParams(executable, node, other));
  Append{number, 2}.add_to(other);
  OK(hipGraphExecChildGraphNodeSetParams(executable, node, other));
  OK(hipGraphLaunch(executable, 0));
  CHECK(fetch(number) == 2);
}

CASE(a_kernel_node_has_one_attribute) {
  hipGraph_t graph = new_graph();
  hipGraphNode_t first = Append{}.add_to(graph), second = Append{}.add_to(graph);
  auto window = hipKernelNodeAttributeAccessPolicyWindow;
  hipKernelNodeAttrValue value = {};
  OK(hipGraphKernelNodeSetAttribute(first, hipKernelNodeAttributeCooperative, &value));
  GIVES(InvalidValue, hipGraphKernelNodeGetAttribute(first, window, &value));
  OK(hipGraphKernelNodeSetAttribute(second, window, &value));
  GIVES(InvalidContext, hipGraphKernelNodeCopyAttributes(first, second));
  value.accessPolicyWindow.hitRatio = 2;
  GIVES(InvalidValue, hipGraphKernelNodeSetAttribute(second, window, &value));
}

// HIP's reference: a kernel node runs on the device that was current when it was added.
CASE(a_kernel_node_runs_on_its_own_device) {
  int *near = on_device(), *result = pinned();
  hipGraph_t graph = new_graph();
  hipGraphNode_t first = Append{result, 1}.add_to(graph);
  OK(hipSetDevice(1));
  int *far = on_device();
  hipGraphNode_t second = Append{result, 2}.add_to(graph, Append{far, 5}.add_to(graph, first));
  OK(hipDeviceSynchronize());
  OK(hipSetDevice(0));
  Append{near, 6}.add_to(graph, Append{result, 3}.add_to(graph, second));
  OK(hipGraphLaunch(instantiate(graph), 0));
  CHECK(fetch(near) == 6 && fetch(far) == 5 && *result == 123);
}

CASE(a_batch_node_waits_and_writes) {
  int *words = pinned(3);
  hipStreamBatchMemOpParams operations[2] = {};
  operations[0].waitValue = {hipStreamMemOpWaitValue32, words, {1}, hipStreamWaitValueEq};
  operations[1].writeValue = {hipStreamMemOpWriteValue32, words + 1, {2}};
  hipBatchMemOpNodeParams batch = {nullptr, 2, operations, 0}, found;
  hipGraph_t graph = new_graph();
  hipGraphNode_t node;
  GIVES(InvalidValue, hipGraphAddBatchMemOpNode(&node, graph, nullptr, 0, &batch));
  OK(hipDevicePrimaryCtxRetain(&batch.ctx, 0));
  OK(hipGraphAddBatchMemOpNode(&node, graph, nullptr, 0, &batch));
  OK(hipGraphBatchMemOpNodeGetParams(node, &found));
  CHECK(found.count == 2 && found.paramArray == operations);
  OK(hipGraphLaunch(instantiate(graph), 0));
  GIVES(NotReady, hipStreamQuery(0));
  *(volatile int *)words = 1;
  CHECK(fetch(words + 1) == 2);
}

static hipGraphNode_t add_allocation(hipGraph_t graph, void **memory) {
  hipMemAllocNodeParams parameters = {};
  parameters.poolProps.allocType = hipMemAllocationTypePinned;
  parameters.poolProps.location.type = hipMemLocationTypeDevice;
  parameters.bytesize = 4096;
  hipGraphNode_t node;
  OK(hipGraphAddMemAllocNode(&node, graph, nullptr, 0, &parameters));
  *memory = parameters.dptr;
  return node;
}

CASE(a_graph_that_keeps_its_memory_launches_once) {
  void *memory;
  for (unsigned flags : {0, 1}) {
    hipGraph_t graph = new_graph();
    add_allocation(graph, &memory);
    hipGraphExec_t executable;
    GIVES(InvalidValue, hipGraphInstantiateWithFlags(&executable, graph, 9));
    OK(hipGraphInstantiateWithFlags(&executable, graph, flags));
    OK(hipGraphLaunch(executable, 0));
    bool frees = flags == hipGraphInstantiateFlagAutoFreeOnLaunch;
    CHECK(hipGraphLaunch(executable, 0) == (frees ? hipSuccess : hipErrorInvalidValue));
    OK(hipDeviceSynchronize());
    OK(hipFree(memory));
    CHECK(hipGraphLaunch(executable, 0) == (frees ? hipSuccess : hipErrorInvalidValue));
  }
}

CASE(memory_nodes_are_for_good) {
  void *memory;
  hipGraph_t graph = new_graph(), clone;
  hipGraphNode_t allocation = add_allocation(graph, &memory), release;
  OK(hipGraphAddMemFreeNode(&release, graph, &allocation, 1, memory));
  GIVES(InvalidValue, hipGraphAddMemFreeNode(&release, graph, &allocation, 1, memory));
  GIVES(NotSupported, hipGraphDestroyNode(allocation));
  GIVES(NotSupported, hipGraphClone(&clone, graph));
  hipGraphExec_t executable = instantiate(graph);
  OK(hipGraphLaunch(executable, 0));
  OK(hipGraphLaunch(executable, 0));
  OK(hipDeviceSynchronize());
  OK(hipGraphExecDestroy(executable));
  GIVES(NotSupported, hipGraphInstantiateWithFlags(&executable, graph, 0));
  OK(hipGraphDestroy(graph));
  GIVES(IllegalState, hipGraphDestroy(graph));
}

CASE(the_dot_file_names_nodes_and_edges) {
  hipGraph_t graph = new_graph();
  hipGraphNode_t first = Append{}.add_to(graph), second;
  int ordinary;
  OK(hipGraphAddMemcpyNode1D(&second, graph, &first, 1, &ordinary, on_device(), 4, hipMemcpyDefault));
  OK(hipGraphDebugDotPrint(graph, "graph.dot", hipGraphDebugDotFlagsVerbose));
  char text[4096] = {};
  fread(text, 1, sizeof text - 1, fopen("graph.dot", "r"));
  for (auto word : {"digraph", "KERNEL", "append", "MEMCPY", "DtoH", "->"}) CHECK(strstr(text, word));
  GIVES(OperatingSystem, hipGraphDebugDotPrint(graph, "no/such/folder", 0));
}

CASE(graphs_allocate) {
  int *result = pinned(), *temporary;
  hipStream_t stream = new_stream();
  size_t before, after, total;
  append<<<1, 1>>>(result, 0);
  OK(hipMemGetInfo(&before, &total));
  hipGraph_t graph = capture(stream, [&] {
    OK(hipMallocAsync(&temporary, 1 << 20, stream));
    OK(hipMemsetD32Async(temporary, 4, 1, stream));
    append<<<1, 1, 0, stream>>>(temporary, 2);
    OK(hipMemcpyAsync(result, temporary, 4, hipMemcpyDeviceToHost, stream));
    OK(hipFreeAsync(temporary, stream));
  });
  hipGraphExec_t executable = instantiate(graph);
  OK(hipGraphDestroy(graph));
  OK(hipGraphLaunch(executable, stream));
  OK(hipGraphExecDestroy(executable));
  OK(hipDeviceSynchronize());
  OK(hipMemGetInfo(&after, &total));
  CHECK(*result == 42 && after == before);
}

CASE(a_user_object_ends_with_its_last_graph) {
  int ended = 0;
  hipUserObject_t object;
  auto end = [](void *count) { ++*(int *)count; };
  OK(hipUserObjectCreate(&object, &ended, end, 1, hipUserObjectNoDestructorSync));
  hipGraph_t graph = new_graph();
  OK(hipGraphRetainUserObject(graph, object, 1, hipGraphUserObjectMove));
  hipGraphExec_t executable = instantiate(graph);
  OK(hipGraphDestroy(graph));
  CHECK(ended == 0);
  OK(hipGraphExecDestroy(executable));
  CHECK(ended == 1);
}
