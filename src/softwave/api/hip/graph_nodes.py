"""The parameters of a graph's nodes.

A node's command is made from them by one function, which serves three calls: adding the node,
changing it, and changing its copy in an executable graph.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from softwave.abi.entries import taking_parameters_of
from softwave.abi.parameters import Address, OutPointer, Size
from softwave.abi.structures import Structure
from softwave.api.hip.graph_executables import ExecutableHandle, GraphExecutable, update
from softwave.api.hip.graphs import GraphHandle, NodeHandle, add_node
from softwave.api.hip.status import HipError, invalid
from softwave.api.hip.thread import Thread, hip
from softwave.runtime.function import Launch
from softwave.runtime.graph import GraphNode, RunGraph
from softwave.runtime.stream import Command

C = TypeVar("C")
GIVEN = "given"  # the attribute that holds a node's parameters as the program wrote them


class Made(NamedTuple):
    command: Command
    given: Structure | None = None


Maker = TypeVar("Maker", bound=Callable[..., Made])


def command_of(node: GraphNode, kind: type[C]) -> C:
    if not isinstance(node.command, kind):
        raise invalid("the node is of another type")
    return node.command


def place(node: GraphNode, made: Made) -> None:
    command_of(node, type(made.command))
    if isinstance(node.command, Launch) and isinstance(made.command, Launch):
        dispatch = made.command.dispatch._replace(cooperative=node.command.dispatch.cooperative)
        made = Made(made.command._replace(dispatch=dispatch))
    node.command, node.attributes[GIVEN] = made


def place_in_executable(
    thread: Thread, executable: GraphExecutable, node: GraphNode, made: Made
) -> None:
    copy = executable.copy_of(node)
    if not isinstance(made.command, RunGraph):
        return place(copy, made)
    try:
        return update(thread, command_of(copy, RunGraph).graph, made.command.graph)
    except HipError as error:
        raise invalid(str(error)) from error


def node_calls(add: str, change: str = "", change_copy: str = "") -> Callable[[Maker], Maker]:
    """Declares the three calls. The maker's parameters follow those that name the node."""

    def declare(make: Maker) -> Maker:
        def adding(
            thread: Thread,
            node: OutPointer,
            graph: GraphHandle,
            dependencies: Address,
            count: Size,
            *rest: Any,
        ) -> None:
            made = make(thread, *rest)
            place(add_node(node, graph, dependencies, count, made.command), made)

        def changing(thread: Thread, node: NodeHandle, *rest: Any) -> None:
            place(node, make(thread, *rest))

        def changing_copy(
            thread: Thread, executable: ExecutableHandle, node: NodeHandle, *rest: Any
        ) -> None:
            place_in_executable(thread, executable, node, make(thread, *rest))

        calls: tuple[Callable[..., None], ...] = (adding, changing, changing_copy)
        for name, call in zip((add, change, change_copy), calls, strict=True):
            if name:
                hip.entry(taking_parameters_of(make, call), name)
        return make

    return declare
