"""The types of graph node other than kernels and transfers, and the calls that take any type."""

from softwave.abi.parameters import Address, OutPointer, Pointer, Size, read_array
from softwave.abi.structures import Structure, fields
from softwave.api.hip.allocations import allocation_to_free
from softwave.api.hip.graph_kernels import hipKernelNodeParams, kernel_node
from softwave.api.hip.graph_nodes import GIVEN, Made, command_of, node_calls
from softwave.api.hip.graph_transfers import box_copy_node, fill_node, hipMemsetParams
from softwave.api.hip.graphs import GraphHandle, NodeHandle, add_node, graphs, node_type
from softwave.api.hip.handles import events
from softwave.api.hip.pools import accessing_devices, context_for
from softwave.api.hip.status import HipError, Status, invalid, require
from softwave.api.hip.stream_values import Batch, batch_of
from softwave.api.hip.streams import HostFunction
from softwave.api.hip.structures import hipMemcpy3DParms, hipMemPoolProps
from softwave.api.hip.thread import Thread, hip
from softwave.runtime.graph import GraphNode, RunGraph
from softwave.runtime.graph_memory import AllocateNode, FreeNode, GraphMemory
from softwave.runtime.memory import MemoryKind
from softwave.runtime.stream import Event, RecordEvent, WaitEvent

_SEMAPHORE_TYPES = (8, 9)


class hipHostNodeParams(Structure):
    _fields_ = fields("pointer fn, userData")


class hipMemAllocNodeParams(Structure):
    _fields_ = fields(
        "Properties poolProps; pointer accessDescs; size_t accessDescCount, bytesize; pointer dptr",
        Properties=hipMemPoolProps,
    )


class hipBatchMemOpNodeParams(Structure):
    _fields_ = fields("pointer ctx; unsigned count; pointer paramArray; unsigned flags")


@node_calls("hipGraphAddHostNode", "hipGraphHostNodeSetParams", "hipGraphExecHostNodeSetParams")
def _host_function(thread: Thread, given: hipHostNodeParams) -> Made:
    require(given.fn, "the function is null")
    return Made(HostFunction(given.fn, given.userData))


@hip.entry
def hipGraphHostNodeGetParams(thread: Thread, node: NodeHandle, out: hipHostNodeParams) -> None:
    out.fn, out.userData = command_of(node, HostFunction)


@node_calls("hipGraphAddChildGraphNode", "", "hipGraphExecChildGraphNodeSetParams")
def _child(thread: Thread, child: GraphHandle) -> Made:
    def check_change(node: GraphNode, is_instantiated: bool) -> None:
        old, new = (
            [node_type(each) for each in graph.breadth_first()]
            for graph in (command_of(node, RunGraph).graph, child)
        )
        require(old == new, "the graph has other nodes", Status.Unknown)

    return Made(RunGraph(child.clone()), None, check_change)


@hip.entry
def hipGraphChildGraphNodeGetGraph(thread: Thread, node: NodeHandle, graph: OutPointer) -> None:
    graph.set(graphs.of(command_of(node, RunGraph).graph))


def _event(handle: int) -> Event:
    if (event := events.find(handle)) is None:
        raise invalid(f"{handle:#x} is not a live event")
    return event


@node_calls(
    "hipGraphAddEventRecordNode",
    "hipGraphEventRecordNodeSetEvent",
    "hipGraphExecEventRecordNodeSetEvent",
)
def _record(thread: Thread, event: Address) -> Made:
    return Made(RecordEvent(_event(event)))


@node_calls(
    "hipGraphAddEventWaitNode", "hipGraphEventWaitNodeSetEvent", "hipGraphExecEventWaitNodeSetEvent"
)
def _wait(thread: Thread, event: Address) -> Made:
    return Made(WaitEvent(_event(event)))


@hip.entry
def hipGraphEventRecordNodeGetEvent(thread: Thread, node: NodeHandle, event: OutPointer) -> None:
    event.set(events.of(command_of(node, RecordEvent).event))


@hip.entry
def hipGraphEventWaitNodeGetEvent(thread: Thread, node: NodeHandle, event: OutPointer) -> None:
    event.set(events.of(command_of(node, WaitEvent).event))


@node_calls(
    "hipGraphAddBatchMemOpNode",
    "hipGraphBatchMemOpNodeSetParams",
    "hipGraphExecBatchMemOpNodeSetParams",
)
def _batch(thread: Thread, given: hipBatchMemOpNodeParams) -> Made:
    require(given.ctx or thread.version < 7, "the context is null")
    return Made(batch_of(given.paramArray, given.count, given.flags), given.copy())


@hip.entry
def hipGraphBatchMemOpNodeGetParams(
    thread: Thread, node: NodeHandle, out: hipBatchMemOpNodeParams
) -> None:
    command_of(node, Batch)
    out.assign(node.attributes[GIVEN])


def _refuse_change(node: GraphNode, is_instantiated: bool) -> None:
    raise HipError(Status.NotSupported, "a node that allocates or frees cannot change")


def _allocate(
    thread: Thread, given: hipMemAllocNodeParams, *, awaits_free_node: bool = False
) -> Made:
    given.dptr = 0
    require(given.bytesize, "the allocation is empty")
    peers = accessing_devices(thread, given.accessDescs or 0, given.accessDescCount)
    memory = GraphMemory(context_for(thread, given.poolProps).device, given.bytesize, peers)
    given.dptr, memory.awaits_free_node = memory.address, awaits_free_node
    return Made(AllocateNode(memory), given.copy(), _refuse_change)


@node_calls("hipGraphAddMemAllocNode")
def _allocate_for_free_node(thread: Thread, given: hipMemAllocNodeParams) -> Made:
    return _allocate(thread, given, awaits_free_node=True)


@hip.entry
def hipGraphMemAllocNodeGetParams(
    thread: Thread, node: NodeHandle, out: hipMemAllocNodeParams
) -> None:
    memory = command_of(node, AllocateNode).memory
    properties = hipMemPoolProps(allocType=1, location=(1, memory.device.index))
    captured = hipMemAllocNodeParams(properties, bytesize=memory.size, dptr=memory.address)
    out.assign(node.attributes.get(GIVEN) or captured)


def _graph_memory(thread: Thread, pointer: int) -> GraphMemory:
    memory = GraphMemory.of(allocation_to_free(thread, pointer, MemoryKind.DEVICE))
    if memory is None:
        raise invalid("a graph can free only memory from a graph")
    return memory


@node_calls("hipDrvGraphAddMemFreeNode")
def _free(thread: Thread, pointer: Pointer) -> Made:
    return Made(FreeNode(_graph_memory(thread, pointer)), None, _refuse_change)


@hip.entry
def hipGraphAddMemFreeNode(
    thread: Thread,
    node: OutPointer,
    graph: GraphHandle,
    dependencies: Address,
    count: Size,
    pointer: Pointer,
) -> None:
    """Since ROCm 6, it takes only what hipGraphAddMemAllocNode gave, and only once."""
    require(count or not dependencies, "there are dependencies, but their count is zero")
    memory = _graph_memory(thread, pointer)
    require(memory.awaits_free_node or thread.version < 6, "no node's allocation is left to free")
    add_node(node, graph, dependencies, count, FreeNode(memory))
    memory.awaits_free_node = False


@hip.entry
def hipGraphMemFreeNodeGetParams(thread: Thread, node: NodeHandle, pointer: OutPointer) -> None:
    pointer.set(command_of(node, FreeNode).memory.address)


@node_calls("hipGraphAddNode", "hipGraphNodeSetParams", "hipGraphExecNodeSetParams")
def _any_type(thread: Thread, given: Pointer) -> Made:
    """Reads a hipGraphNodeParams: a type, and sixteen bytes on, a union."""
    (kind,), union = read_array(given, 1, "i"), given + 16
    (handle,) = read_array(union, 1)
    makers = {
        0: lambda: kernel_node(thread, hipKernelNodeParams.from_address(union)),
        1: lambda: box_copy_node(thread, hipMemcpy3DParms.from_address(union + 16)),
        2: lambda: fill_node(thread, hipMemsetParams.from_address(union)),
        3: lambda: _host_function(thread, hipHostNodeParams.from_address(union)),
        4: lambda: _child(thread, graphs[handle]),
        6: lambda: _wait(thread, handle),
        7: lambda: _record(thread, handle),
        10: lambda: _allocate(thread, hipMemAllocNodeParams.from_address(union)),
        11: lambda: _free(thread, handle),
    }
    require(kind not in _SEMAPHORE_TYPES, "ROCm takes no semaphores here", Status.NotSupported)
    require(kind in makers, f"this call takes no nodes of type {kind}")
    return makers[kind]()
