"""A graph's shape: its nodes and their dependencies."""

from collections.abc import Sequence
from typing import Annotated

from softwave.abi.handles import Handles
from softwave.abi.parameters import (
    Address,
    Out,
    OutInt,
    OutPointer,
    OutSize,
    Pointer,
    Size,
    Unsigned,
    read_array,
    write_array,
)
from softwave.api.hip.handles import refusal
from softwave.api.hip.status import HipError, Status, invalid, require
from softwave.api.hip.stream_values import Batch
from softwave.api.hip.streams import HostFunction
from softwave.api.hip.thread import Thread, hip
from softwave.runtime.commands import Copy, Fill, Nothing, Write
from softwave.runtime.function import Launch
from softwave.runtime.graph import Graph, GraphNode, RunGraph
from softwave.runtime.graph_memory import AllocateNode, FreeNode
from softwave.runtime.stream import Command, RecordEvent, WaitEvent

graphs = Handles[Graph](refusal("graph", Status.InvalidValue))
nodes = Handles[GraphNode](refusal("node", Status.InvalidValue))
GraphHandle = Annotated[Graph, graphs.parameter]
NodeHandle = Annotated[GraphNode, nodes.parameter]

NODE_TYPES: dict[type, int] = {
    Launch: 0,
    Copy: 1,
    Write: 1,
    Fill: 2,
    HostFunction: 3,
    RunGraph: 4,
    Nothing: 5,
    WaitEvent: 6,
    RecordEvent: 7,
    AllocateNode: 10,
    FreeNode: 11,
    Batch: 14,
}


def node_type(node: GraphNode) -> int:
    return NODE_TYPES.get(type(node.command), NODE_TYPES[HostFunction])


def read_nodes(array: int, count: int, graph: Graph) -> list[GraphNode]:
    require(count <= max(len(graph.nodes), 1) ** 2, "the graph has not so many nodes")
    listed = [nodes[handle] for handle in read_array(array, count)]
    require(all(node.graph is graph for node in listed), "a node is another graph's")
    return listed


def add_node(
    result: Out, graph: Graph, dependencies: int, count: int, command: Command
) -> GraphNode:
    node = graph.add(command, read_nodes(dependencies, count, graph))
    if graph.device:
        graph.device.observers.notify("added_node", node)
    result.set(nodes.of(node))
    return node


def _list(found: Sequence[GraphNode], array: int, room: int) -> int:
    """Fills the array, with nulls past the last node. Returns the count for the caller."""
    if not array:
        return len(found)
    write_array(array, [nodes.of(node) for node in found[:room]] + [0] * (room - len(found)))
    return min(len(found), room)


def dispose(graph: Graph) -> None:
    """Releases all that a graph holds, without waiting for the cycle collector."""
    graphs.discard(graph)
    for node in graph.nodes:
        _dispose_node(node)
    graph.resources = []


def _dispose_node(node: GraphNode) -> None:
    nodes.discard(node)
    if isinstance(node.command, RunGraph):
        dispose(node.command.graph)
    node.command = Nothing()


def has_memory_nodes(graph: Graph) -> bool:
    return any(isinstance(node.command, AllocateNode | FreeNode) for node in graph.nodes)


@hip.entry
def hipGraphCreate(thread: Thread, graph: OutPointer, flags: Unsigned) -> None:
    require(flags == 0, "flags must be zero")
    graph.set(graphs.of(Graph(thread.device)))


@hip.entry
def hipGraphDestroy(thread: Thread, graph: Pointer) -> None:
    require(graphs.find(graph), "it is destroyed already", Status.IllegalState)
    dispose(graphs[graph])


@hip.entry
def hipGraphClone(thread: Thread, clone: OutPointer, graph: GraphHandle) -> None:
    if thread.version >= 6:
        require(not has_memory_nodes(graph), "it allocates or frees memory", Status.NotSupported)
    clone.set(graphs.of(graph.clone()))


@hip.entry
def hipGraphNodeFindInClone(
    thread: Thread, found: OutPointer, original: NodeHandle, clone: GraphHandle
) -> None:
    require(original in clone.copies, "the graph has no copy of that node")
    found.set(nodes.of(clone.copies[original]))


@hip.entry
def hipGraphDestroyNode(thread: Thread, node: NodeHandle) -> None:
    if thread.version >= 6 and isinstance(node.command, AllocateNode | FreeNode):
        raise HipError(Status.NotSupported, "it allocates or frees memory")
    node.graph.remove(node)
    _dispose_node(node)


@hip.entry
def hipGraphAddEmptyNode(
    thread: Thread, node: OutPointer, graph: GraphHandle, dependencies: Address, count: Size
) -> None:
    add_node(node, graph, dependencies, count, Nothing())


def _edges(
    graph: Graph, firsts: int, seconds: int, count: int
) -> list[tuple[GraphNode, GraphNode]]:
    ends = read_nodes(firsts, count, graph), read_nodes(seconds, count, graph)
    return list(zip(*ends, strict=True))


@hip.entry
def hipGraphAddDependencies(
    thread: Thread, graph: GraphHandle, firsts: Address, seconds: Address, count: Size
) -> None:
    for first, second in _edges(graph, firsts, seconds, count):
        graph.connect(first, second)


@hip.entry
def hipGraphRemoveDependencies(
    thread: Thread, graph: GraphHandle, firsts: Address, seconds: Address, count: Size
) -> None:
    for first, second in _edges(graph, firsts, seconds, count):
        graph.disconnect(first, second)


@hip.entry
def hipGraphGetEdges(
    thread: Thread, graph: GraphHandle, firsts: Address, seconds: Address, count: OutSize
) -> None:
    if bool(firsts) != bool(seconds):
        raise invalid("only one of the two arrays is given")
    edges, room = graph.edges(), count.get()
    _list([first for first, _ in edges], firsts, room)
    count.set(_list([second for _, second in edges], seconds, room))


@hip.entry
def hipGraphGetNodes(thread: Thread, graph: GraphHandle, array: Address, count: OutSize) -> None:
    count.set(_list(graph.breadth_first(), array, count.get()))


@hip.entry
def hipGraphGetRootNodes(
    thread: Thread, graph: GraphHandle, array: Address, count: OutSize
) -> None:
    count.set(_list([node for node in graph.nodes if not node.dependencies], array, count.get()))


@hip.entry
def hipGraphNodeGetDependencies(
    thread: Thread, node: NodeHandle, array: Address, count: OutSize
) -> None:
    count.set(_list(node.dependencies, array, count.get()))


@hip.entry
def hipGraphNodeGetDependentNodes(
    thread: Thread, node: NodeHandle, array: Address, count: OutSize
) -> None:
    count.set(_list(node.dependents, array, count.get()))


@hip.entry
def hipGraphNodeGetType(thread: Thread, node: NodeHandle, kind: OutInt) -> None:
    kind.set(node_type(node))
