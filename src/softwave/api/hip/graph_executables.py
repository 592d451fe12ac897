"""Instantiated graphs: launching them, and updating them from another graph."""

from typing import Annotated

from softwave.abi.handles import Handles
from softwave.abi.parameters import (
    Int,
    OutInt,
    OutPointer,
    OutSize,
    OutUnsigned,
    Size,
    Unsigned,
)
from softwave.abi.structures import Structure, fields
from softwave.api.hip.graphs import (
    GraphHandle,
    NodeHandle,
    dispose,
    has_memory_nodes,
    node_type,
    nodes,
)
from softwave.api.hip.handles import DeviceId, StreamHandle, find_stream, refusal
from softwave.api.hip.status import HipError, Status, require
from softwave.api.hip.streams import HostFunction, submit_uncaptured
from softwave.api.hip.thread import Thread, hip
from softwave.api.hip.transfers import PITCHED_EXTENT
from softwave.runtime.commands import Copy, Fill, Nothing
from softwave.runtime.function import Launch
from softwave.runtime.graph import Graph, GraphLaunch, GraphNode, RunGraph
from softwave.runtime.graph_memory import AllocateNode, FreeNode

_AUTO_FREE, _UPLOAD, _DEVICE_LAUNCH, _NODE_PRIORITY = 1, 2, 4, 8
_UPDATED, _TOPOLOGY_CHANGED, _TYPE_CHANGED, _PARAMETERS_CHANGED, _DEVICE_CHANGED = 0, 2, 3, 5, 7
_INSTANTIATED, _NOT_INSTANTIATED = 0, 1


class GraphExecutable:
    """A private copy of a graph. Programs name its nodes by those of the original."""

    def __init__(self, graph: Graph, flags: int) -> None:
        self.graph = graph.clone()
        self.flags = flags
        commands = [node.command for node in self.graph.order()]
        self.allocated = {each.memory for each in commands if isinstance(each, AllocateNode)}
        self.frees = sum(isinstance(each, FreeNode) for each in commands)
        self.was_launched = False

    def copy_of(self, original: GraphNode) -> GraphNode:
        require(original in self.graph.copies, "the node was not instantiated with this graph")
        return self.graph.copies[original]


class hipGraphInstantiateParams(Structure):
    _fields_ = fields("pointer errNode_out; size_t flags; int result_out; pointer uploadStream")


executables = Handles[GraphExecutable](refusal("executable graph", Status.InvalidValue))
ExecutableHandle = Annotated[GraphExecutable, executables.parameter]


def _instantiate(graph: Graph, flags: int) -> GraphExecutable:
    if graph.was_instantiated and has_memory_nodes(graph):
        raise HipError(Status.NotSupported, "its memory has one address, so it has one instance")
    executable = GraphExecutable(graph, flags)
    graph.was_instantiated = True
    return executable


@hip.entry
def hipGraphInstantiateWithFlags(
    thread: Thread, executable: OutPointer, graph: GraphHandle, flags: Size
) -> None:
    require(flags in (0, _AUTO_FREE, _NODE_PRIORITY), "the flag is unknown, or there are several")
    executable.set(executables.of(_instantiate(graph, flags)))


@hip.entry
def hipGraphInstantiate(thread: Thread, executable: OutPointer, graph: GraphHandle) -> None:
    hipGraphInstantiateWithFlags(thread, executable, graph, 0)


@hip.entry
def hipGraphInstantiateWithParams(
    thread: Thread, executable: OutPointer, graph: GraphHandle, given: hipGraphInstantiateParams
) -> None:
    given.errNode_out, given.result_out = 0, _NOT_INSTANTIATED
    known = (0, _AUTO_FREE, _UPLOAD, _DEVICE_LAUNCH, _NODE_PRIORITY)
    require(given.flags in known, "the flag is unknown, or there are several")
    made = _instantiate(graph, given.flags)
    executable.set(executables.of(made))
    given.result_out = _INSTANTIATED
    if given.flags == _UPLOAD:
        hipGraphUpload(thread, made, find_stream(thread, given.uploadStream))


@hip.entry
def hipGraphExecGetFlags(thread: Thread, executable: ExecutableHandle, flags: OutSize) -> None:
    flags.set(executable.flags)


@hip.entry
def hipGraphExecDestroy(thread: Thread, executable: ExecutableHandle) -> None:
    executables.discard(executable)
    dispose(executable.graph)


def _holds_memory(thread: Thread, executable: GraphExecutable) -> bool:
    """Whether an earlier launch's allocations stand in the way of another.

    Since ROCm 6, only the graph's own free nodes count, and not hipFree or another graph's.
    """
    if thread.version >= 6:
        return len(executable.allocated) != executable.frees
    return any(memory.is_allocated for memory in executable.allocated)


@hip.entry
def hipGraphLaunch(thread: Thread, executable: ExecutableHandle, stream: StreamHandle) -> None:
    if executable.was_launched and executable.flags != _AUTO_FREE:
        require(not _holds_memory(thread, executable), "it does not free what it allocates")
    executable.was_launched = True
    launch = GraphLaunch(executable.graph)
    submit_uncaptured(stream, launch, "hipGraphLaunch")
    if launch.awaited is not None:
        stream.device.wait_for(launch.awaited)


@hip.entry
def hipGraphUpload(thread: Thread, executable: ExecutableHandle, stream: StreamHandle) -> None:
    for node in executable.graph.nodes:
        if isinstance(node.command, Launch):
            node.command.function.device.prepare(node.command.dispatch)


def can_refill(thread: Thread, fill: Fill) -> bool:
    """Whether a node can change to a fill. One of several rows must fit a pitched allocation."""
    found = thread.process.address_space.find(fill.to.address)
    if found is None or fill.extent[1] == 1:
        return True
    limits = found.attributes.get(PITCHED_EXTENT, (0, 0, 0))
    return all(size <= limit for size, limit in zip(fill.extent, limits, strict=True))


def _update_node(thread: Thread, ours: GraphNode, theirs: GraphNode) -> int:
    """Takes over a node's parameters, or returns why it cannot."""
    old, new = ours.command, theirs.command
    if node_type(ours) != node_type(theirs):
        return _TYPE_CHANGED
    if ours.graph.device is not theirs.graph.device and not isinstance(new, HostFunction | Nothing):
        return _DEVICE_CHANGED
    if isinstance(old, Copy) and isinstance(new, Copy) and old.kind != new.kind:
        return _PARAMETERS_CHANGED
    if len(ours.dependencies) != len(theirs.dependencies):
        return _TOPOLOGY_CHANGED
    if isinstance(new, Fill) and not can_refill(thread, new):
        return _PARAMETERS_CHANGED
    if isinstance(old, RunGraph) and isinstance(new, RunGraph):
        return _update(thread, old.graph, new.graph)[0]
    ours.command, ours.origin = new, theirs.origin
    return _UPDATED


def _update(thread: Thread, old: Graph, new: Graph) -> tuple[int, GraphNode | None]:
    """Returns the result of an update, and the node that failed. Those before it have changed."""
    if len(old.nodes) != len(new.nodes):
        return _TOPOLOGY_CHANGED, None
    for ours, theirs in zip(old.breadth_first(), new.breadth_first(), strict=True):
        if result := _update_node(thread, ours, theirs):
            old.resources = [*old.resources, *new.resources]
            return result, theirs
    old.resources = list(new.resources)
    return _UPDATED, None


@hip.entry
def hipGraphExecUpdate(
    thread: Thread,
    executable: ExecutableHandle,
    graph: GraphHandle,
    culprit: OutPointer,
    result: OutInt,
) -> None:
    outcome, node = _update(thread, executable.graph, graph)
    result.set(outcome)
    if outcome != _UPDATED:
        culprit.set(nodes.of(node) if node else 0)
        raise HipError(Status.GraphExecUpdateFailure, "the graphs differ in more than parameters")


def _switchable(executable: GraphExecutable, node: GraphNode) -> GraphNode:
    require(isinstance(node.command, Launch | Copy | Fill), "it is no kernel, copy or fill")
    return executable.copy_of(node)


@hip.entry
def hipGraphNodeSetEnabled(
    thread: Thread, executable: ExecutableHandle, node: NodeHandle, enabled: Unsigned
) -> None:
    _switchable(executable, node).enabled = bool(enabled)


@hip.entry
def hipGraphNodeGetEnabled(
    thread: Thread, executable: ExecutableHandle, node: NodeHandle, enabled: OutUnsigned
) -> None:
    enabled.set(_switchable(executable, node).enabled)


@hip.entry
def hipDeviceGetGraphMemAttribute(
    thread: Thread, device: DeviceId, attribute: Int, value: OutSize
) -> None:
    """Reports the bytes in use, or for odd attributes their peak. No more are reserved."""
    require(0 <= attribute <= 3, "no such attribute")
    gauge = device.device.memory.graph_bytes
    value.set(gauge.highest if attribute % 2 else gauge.current)


@hip.entry
def hipDeviceSetGraphMemAttribute(
    thread: Thread, device: DeviceId, attribute: Int, value: OutSize
) -> None:
    require(attribute in (1, 3) and value.get() == 0, "only a high-water mark can be set, to zero")
    device.device.memory.graph_bytes.highest = device.device.memory.graph_bytes.current


@hip.entry
def hipDeviceGraphMemTrim(thread: Thread, device: DeviceId) -> None:
    device.device.memory.release_abandoned()
