"""Commands with dependencies, kept to be run many times."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from softwave.runtime.errors import GraphError
from softwave.runtime.packets import GraphPacket, NodePacket

if TYPE_CHECKING:
    from softwave.runtime.observed_queue import ObservedQueue
    from softwave.runtime.stream import Command, Stream


class GraphNode:
    def __init__(self, graph: Graph, command: Command) -> None:
        self.graph = graph
        self.command = command
        self.dependencies: list[GraphNode] = []
        self.enabled = True
        self.attributes: dict[object, Any] = {}  # the caller's own, kept for it to ask about

    def run(self, stream: Stream) -> None:
        if self.enabled:
            self.command.run(stream)


class Graph:
    def __init__(self) -> None:
        self.nodes: list[GraphNode] = []
        self.copies: dict[
            GraphNode, GraphNode
        ] = {}  # in a clone: our node for each of the original's
        self.resources: list[object] = []  # kept alive by the graph, its clones and its launches
        self._order: list[GraphNode] | None = None

    def add(self, command: Command, dependencies: Iterable[GraphNode] = ()) -> GraphNode:
        node = GraphNode(self, command)
        for dependency in dependencies:
            self.connect(dependency, node)
        self.nodes.append(node)
        self._order = None
        return node

    def remove(self, node: GraphNode) -> None:
        for dependent in self.dependents(node):
            dependent.dependencies.remove(node)
        self.nodes.remove(node)
        self.copies = {original: n for original, n in self.copies.items() if n is not node}
        self._order = None

    def connect(self, first: GraphNode, second: GraphNode) -> None:
        if first.graph is not self or second.graph is not self:
            raise GraphError("a dependency joins two nodes of the same graph")
        if first is second or first in second.dependencies:
            raise GraphError("a node cannot depend on itself, or twice on another")
        second.dependencies.append(first)
        self._order = None

    def disconnect(self, first: GraphNode, second: GraphNode) -> None:
        if second.graph is not self or first not in second.dependencies:
            raise GraphError("the graph has no such dependency")
        second.dependencies.remove(first)

    def dependents(self, node: GraphNode) -> list[GraphNode]:
        return [other for other in self.nodes if node in other.dependencies]

    def edges(self) -> list[tuple[GraphNode, GraphNode]]:
        return [(first, second) for second in self.nodes for first in second.dependencies]

    def clone(self) -> Graph:
        clone = Graph()
        clone.resources = list(self.resources)
        for node in self.nodes:
            command = node.command
            if isinstance(command, RunGraph):
                command = RunGraph(command.graph.clone())
            copy = clone.copies[node] = clone.add(command)
            copy.enabled, copy.attributes = node.enabled, dict(node.attributes)
        for node, copy in clone.copies.items():
            copy.dependencies = [clone.copies[first] for first in node.dependencies]
        return clone

    def order(self) -> list[GraphNode]:
        """Returns every node after its dependencies, and otherwise as they were added."""
        if self._order is None:
            self._order = self._sort()
        return self._order

    def _sort(self) -> list[GraphNode]:
        from heapq import heappop, heappush

        missing = {node: len(node.dependencies) for node in self.nodes}
        dependents: dict[GraphNode, list[int]] = {node: [] for node in self.nodes}
        for index, node in enumerate(self.nodes):
            for first in node.dependencies:
                dependents[first].append(index)
        ready = [index for index, node in enumerate(self.nodes) if not node.dependencies]
        order = []
        while ready:
            order.append(self.nodes[heappop(ready)])
            for index in dependents[order[-1]]:
                missing[self.nodes[index]] -= 1
                if not missing[self.nodes[index]]:
                    heappush(ready, index)
        if len(order) < len(self.nodes):
            raise GraphError("the graph's dependencies form a cycle")
        return order


class RunGraph(NamedTuple):
    """Runs the nodes one after another, which is one of the orders that the graph allows."""

    graph: Graph

    def run(self, stream: Stream) -> None:
        if queue := stream.observed:
            queue.submit(GraphPacket(stream.view), partial(self._run_observed, stream, queue))
        else:
            for node in self.graph.order():
                node.run(stream)
        if self.graph.resources:
            stream.keep(self.graph.resources)

    def _run_observed(self, stream: Stream, queue: ObservedQueue) -> None:
        for node in self.graph.order():
            queue.submit(
                NodePacket(stream.view, node, node.dependencies), partial(node.run, stream)
            )
