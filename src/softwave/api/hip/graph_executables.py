"""Instantiated graphs: launching them, and updating them from another graph."""

from typing import Annotated

from softwave.abi.handles import Handles
from softwave.abi.parameters import (
    Int,
    Out,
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
from softwave.api.hip.handles import DeviceId, StreamHandle, refusal
from softwave.api.hip.status import HipError, Status, invalid, require
from softwave.api.hip.thread import Thread, hip
from softwave.runtime.commands import Copy, Fill
from softwave.runtime.function import Launch
from softwave.runtime.graph import Graph, GraphNode, RunGraph
from softwave.runtime.stream import Command

_ALL_FLAGS = 0xF
_UPDATED, _TOPOLOGY_CHANGED, _NODE_TYPE_CHANGED, _PARAMETERS_CHANGED = 0, 2, 3, 5
_INSTANTIATED, _NOT_INSTANTIATED = 0, 1


class GraphExecutable:
    """A private copy of a graph. Programs name its nodes by those of the original."""

    def __init__(self, graph: Graph, flags: int) -> None:
        self.original = graph
        self.graph = graph.clone()
        self.flags = flags
        self.graph.order()

    def copy_of(self, original: GraphNode) -> GraphNode:
        pending = [self.graph]
        while pending:
            graph = pending.pop()
            if original in graph.copies:
                return graph.copies[original]
            pending += [n.command.graph for n in graph.nodes if isinstance(n.command, RunGraph)]
        raise invalid("the node was not in the graph when it was instantiated")


class hipGraphInstantiateParams(Structure):
    _fields_ = fields("pointer errNode_out; size_t flags; int result_out; pointer uploadStream")


executables = Handles[GraphExecutable](refusal("executable graph", Status.InvalidValue))
ExecutableHandle = Annotated[GraphExecutable, executables.parameter]


@hip.entry
def hipGraphInstantiateWithFlags(
    thread: Thread, executable: OutPointer, graph: GraphHandle, flags: Size
) -> None:
    require(flags <= _ALL_FLAGS, "unknown flags")
    if has_memory_nodes(graph):
        is_first = all(other.original is not graph for other in executables.objects())
        require(is_first, "its memory has one address, so it has one instance", Status.NotSupported)
    executable.set(executables.of(GraphExecutable(graph, flags)))


@hip.entry
def hipGraphInstantiate(thread: Thread, executable: OutPointer, graph: GraphHandle) -> None:
    hipGraphInstantiateWithFlags(thread, executable, graph, 0)


@hip.entry
def hipGraphInstantiateWithParams(
    thread: Thread, executable: OutPointer, graph: GraphHandle, given: hipGraphInstantiateParams
) -> None:
    given.errNode_out, given.result_out = 0, _NOT_INSTANTIATED
    hipGraphInstantiateWithFlags(thread, executable, graph, given.flags)
    given.result_out = _INSTANTIATED


@hip.entry
def hipGraphExecGetFlags(thread: Thread, executable: ExecutableHandle, flags: OutSize) -> None:
    flags.set(executable.flags)


@hip.entry
def hipGraphExecDestroy(thread: Thread, executable: ExecutableHandle) -> None:
    executables.discard(executable)
    dispose(executable.graph)


@hip.entry
def hipGraphLaunch(thread: Thread, executable: ExecutableHandle, stream: StreamHandle) -> None:
    stream.submit(RunGraph(executable.graph))


@hip.entry
def hipGraphUpload(thread: Thread, executable: ExecutableHandle, stream: StreamHandle) -> None:
    for node in executable.graph.nodes:
        if isinstance(node.command, Launch):
            stream.device.prepare(node.command.dispatch)


def _direction(thread: Thread, command: Command) -> list[bool]:
    """Returns whether each side of a copy is device memory, which an update cannot change."""
    boxes = (command.to, command.source) if isinstance(command, Copy) else ()
    sides = (thread.process.address_space.find(box.address) for box in boxes)
    return [side is not None and not side.on_host for side in sides]


def _difference(thread: Thread, old: Graph, new: Graph) -> tuple[int, GraphNode | None]:
    """Returns why an update is refused, and at which node. Nodes pair up in order of addition."""
    if len(old.nodes) != len(new.nodes):
        return _TOPOLOGY_CHANGED, None
    partners = dict(zip(old.nodes, new.nodes, strict=True))
    for ours, theirs in partners.items():
        if node_type(ours) != node_type(theirs):
            return _NODE_TYPE_CHANGED, theirs
        if {partners[first] for first in ours.dependencies} != set(theirs.dependencies):
            return _TOPOLOGY_CHANGED, theirs
        if isinstance(ours.command, RunGraph) and isinstance(theirs.command, RunGraph):
            result, node = _difference(thread, ours.command.graph, theirs.command.graph)
            if result != _UPDATED:
                return result, node or theirs
        if _direction(thread, ours.command) != _direction(thread, theirs.command):
            return _PARAMETERS_CHANGED, theirs
    return _UPDATED, None


def update(
    thread: Thread, old: Graph, new: Graph, culprit: Out | None = None, outcome: Out | None = None
) -> None:
    result, node = _difference(thread, old, new)
    if culprit and outcome:
        culprit.set(nodes.of(node) if node else 0)
        outcome.set(result)
    if result != _UPDATED:
        raise HipError(Status.GraphExecUpdateFailure, "the graphs differ in more than parameters")
    old.resources = list(new.resources)
    for ours, theirs in zip(old.nodes, new.nodes, strict=True):
        if isinstance(ours.command, RunGraph) and isinstance(theirs.command, RunGraph):
            update(thread, ours.command.graph, theirs.command.graph)
        else:
            ours.command = theirs.command


@hip.entry
def hipGraphExecUpdate(
    thread: Thread,
    executable: ExecutableHandle,
    graph: GraphHandle,
    culprit: OutPointer,
    result: OutInt,
) -> None:
    update(thread, executable.graph, graph, culprit, result)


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
