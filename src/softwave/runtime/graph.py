"""Commands with dependencies, kept to be run many times."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from softwave.runtime import host_memory
from softwave.runtime.commands import Copy, Fill, Nothing
from softwave.runtime.errors import GraphError
from softwave.runtime.function import Launch
from softwave.runtime.packets import GraphPacket, NodePacket
from softwave.runtime.stream import Command, Stream

if TYPE_CHECKING:
    from softwave.backends.interface import Marker
    from softwave.runtime.device import Device
    from softwave.runtime.observed_queue import ObservedQueue


class GraphNode:
    def __init__(self, graph: Graph, command: Command) -> None:
        self.graph = graph
        self.command = command
        self.dependencies: list[GraphNode] = []
        self.dependents: list[GraphNode] = []
        self.enabled = True
        self.origin: object = None  # what an observer has noted of the call that made it
        self.attributes: dict[object, Any] = {}  # the caller's own, kept for it to ask about


class Graph:
    def __init__(self, device: Device | None = None) -> None:
        self.device = device  # the one that was current when it was made
        self.was_instantiated = False
        self.nodes: list[GraphNode] = []
        self.copies: dict[GraphNode, GraphNode] = {}  # in a clone, by the original's nodes
        self.resources: list[object] = []  # kept alive by the graph, its clones and its launches
        self._order: list[GraphNode] | None = None

    def add(self, command: Command, dependencies: Iterable[GraphNode] = ()) -> GraphNode:
        node = GraphNode(self, command)
        node.dependencies = list(dependencies)
        if any(first.graph is not self for first in node.dependencies):
            raise GraphError("a dependency joins two nodes of the same graph")
        if len(set(node.dependencies)) < len(node.dependencies):
            raise GraphError("a node cannot depend twice on another")
        for first in node.dependencies:
            first.dependents.append(node)
        self.nodes.append(node)
        self._order = None
        return node

    def remove(self, node: GraphNode) -> None:
        for dependent in node.dependents:
            dependent.dependencies.remove(node)
        for first in node.dependencies:
            first.dependents.remove(node)
        self.nodes.remove(node)
        self.copies = {original: n for original, n in self.copies.items() if n is not node}
        self._order = None

    def connect(self, first: GraphNode, second: GraphNode) -> None:
        if first.graph is not self or second.graph is not self:
            raise GraphError("a dependency joins two nodes of the same graph")
        if first is second or first in second.dependencies:
            raise GraphError("a node cannot depend on itself, or twice on another")
        second.dependencies.append(first)
        first.dependents.append(second)
        self._order = None

    def disconnect(self, first: GraphNode, second: GraphNode) -> None:
        if second.graph is not self or first not in second.dependencies:
            raise GraphError("the graph has no such dependency")
        second.dependencies.remove(first)
        first.dependents.remove(second)

    def edges(self) -> list[tuple[GraphNode, GraphNode]]:
        return [(first, second) for first in self.nodes for second in first.dependents]

    def clone(self) -> Graph:
        clone = Graph(self.device)
        clone.resources = list(self.resources)
        for node in self.nodes:
            command = node.command
            if isinstance(command, RunGraph):
                command = RunGraph(command.graph.clone())
            copy = clone.copies[node] = clone.add(command)
            copy.enabled, copy.attributes = node.enabled, dict(node.attributes)
            copy.origin = node.origin
        for node, copy in clone.copies.items():
            copy.dependencies = [clone.copies[first] for first in node.dependencies]
            copy.dependents = [clone.copies[second] for second in node.dependents]
        return clone

    def breadth_first(self) -> list[GraphNode]:
        """Returns the nodes as Kahn's algorithm sorts them, which is how ROCm lists them."""
        missing = {node: len(node.dependencies) for node in self.nodes}
        order = [node for node in self.nodes if not node.dependencies]
        for node in order:
            for second in node.dependents:
                missing[second] -= 1
                if not missing[second]:
                    order.append(second)
        if len(order) < len(self.nodes):
            raise GraphError("the graph's dependencies form a cycle")
        return order

    def order(self) -> list[GraphNode]:
        """Returns every node after its dependencies, and otherwise as they were added."""
        if self._order is None:
            self._order = self._sort()
        return self._order

    def _sort(self) -> list[GraphNode]:
        # A node's turn comes once it and all that it depends on have been added.
        turns = {node: index for index, node in enumerate(self.nodes)}
        for node in (order := self.breadth_first()):
            turns[node] = max(turns[each] for each in (node, *node.dependencies))
        return sorted(order, key=turns.__getitem__)


class RunGraph(NamedTuple):
    """The command of a node that holds a child graph."""

    graph: Graph

    def run(self, stream: Stream) -> None:
        GraphLaunch(self.graph).run(stream)


class GraphLaunch:
    """A command that runs a graph's nodes one after another, in an order that the graph allows.

    As in ROCm, a small copy from pageable memory reads it during the launch, and the caller is to
    wait for `awaited`, which follows the other copies between pageable memory and the device.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._can_stage = True  # until a node that may write pageable memory
        self.awaited: Marker | None = None

    def run(self, stream: Stream) -> None:
        self._run_graph(self._graph, stream)

    def _run_graph(self, graph: Graph, stream: Stream) -> None:
        if queue := stream.observed:
            queue.submit(
                GraphPacket(stream.view), partial(self._run_observed, graph, stream, queue)
            )
        else:
            for node in graph.order():
                self._run_node(node, stream)
        if graph.resources:
            stream.keep(graph.resources)

    def _run_observed(self, graph: Graph, stream: Stream, queue: ObservedQueue) -> None:
        for node in graph.order():
            packet = NodePacket(stream.view, node, node.dependencies, node.origin)
            queue.submit(packet, partial(self._run_node, node, stream))

    def _run_node(self, node: GraphNode, stream: Stream) -> None:
        command = node.command
        if not node.enabled:
            return
        if type(command) is Launch:
            if command.function.device is stream.device:
                command.run(stream)
            else:
                _run_on_peer(command, stream)
        elif type(command) is Copy:
            self._copy(command, stream)
        elif type(command) is RunGraph:
            self._run_graph(command.graph, stream)
        else:
            self._can_stage &= type(command) in (Fill, Nothing)
            command.run(stream)

    def _copy(self, copy: Copy, stream: Stream) -> None:
        find = stream.device.address_space.find
        to, source = find(copy.to.address), find(copy.source.address)
        is_staged = to and not source and copy.can_stage
        if is_staged and self._can_stage:
            stream.queue_write(
                copy.to.address, host_memory.read(copy.source.address, copy.extent[0])
            )
            return
        copy.run(stream)
        self._can_stage &= to is not None
        if (to is None) != (source is None) and not is_staged:
            self.awaited = stream.queue.mark()


def _run_on_peer(launch: Launch, stream: Stream) -> None:
    """Runs a kernel on its own device, in the order of another device's stream."""
    beside = Stream(launch.function.device, blocking=False)
    try:
        beside.queue.wait(stream.queue.mark())
        beside.submit(launch)
        stream.queue.wait(beside.queue.mark())
    finally:
        beside.close()
