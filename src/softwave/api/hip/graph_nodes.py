"""The parameters of a graph's nodes.

A node's command is made from them by one function, which serves three calls: adding the node,
changing it, and changing its copy in an executable graph.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from softwave.abi.entries import taking_parameters_of
from softwave.abi.parameters import Address, OutPointer, Size
from softwave.abi.structures import Structure
from softwave.api.hip.graph_executables import ExecutableHandle
from softwave.api.hip.graphs import GraphHandle, NodeHandle, add_node
from softwave.api.hip.status import HipError, Status, invalid
from softwave.api.hip.thread import Thread, hip
from softwave.runtime.function import Launch
from softwave.runtime.graph import GraphNode, RunGraph
from softwave.runtime.stream import Command

C = TypeVar("C")
GIVEN = "given"  # the attribute that holds a node's parameters as the program wrote them


class Made(NamedTuple):
    command: Command
    given: Structure | None = None
    # Refuses what only a new node may have. Takes the node, and whether it is an executable's.
    check_change: Callable[[GraphNode, bool], None] | None = None


Maker = TypeVar("Maker", bound=Callable[..., Made])


def command_of(node: GraphNode, kind: type[C]) -> C:
    if not isinstance(node.command, kind):
        raise invalid("the node is of another type")
    return node.command


def _change(node: GraphNode, made: Made, *, is_instantiated: bool) -> None:
    command, old = made.command, command_of(node, type(made.command))
    if made.check_change:
        made.check_change(node, is_instantiated)
    if isinstance(old, Launch) and isinstance(command, Launch):
        dispatch = command.dispatch._replace(cooperative=old.dispatch.cooperative)
        command = command._replace(dispatch=dispatch)
    elif isinstance(old, RunGraph) and isinstance(command, RunGraph):  # only parameters change
        pairs = zip(old.graph.breadth_first(), command.graph.breadth_first(), strict=True)
        for ours, theirs in pairs:
            ours.command, ours.attributes = theirs.command, theirs.attributes
        old.graph.resources, command = command.graph.resources, old
    node.command, node.attributes[GIVEN] = command, made.given


def node_calls(
    add: str, change: str = "", change_copy: str = "", *, is_vague: bool = False
) -> Callable[[Maker], Maker]:
    """Declares the three calls. The maker's parameters follow those that name the node.

    If `is_vague`, the last call gives hipErrorInvalidValue whatever is wrong with them.
    """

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
            add_node(node, graph, dependencies, count, made.command).attributes[GIVEN] = made.given

        def changing(thread: Thread, node: NodeHandle, *rest: Any) -> None:
            _change(node, make(thread, *rest), is_instantiated=False)

        def changing_copy(
            thread: Thread, executable: ExecutableHandle, node: NodeHandle, *rest: Any
        ) -> None:
            try:
                made = make(thread, *rest)
            except HipError as error:
                error.status = Status.InvalidValue if is_vague else error.status
                raise
            _change(executable.copy_of(node), made, is_instantiated=True)

        calls: tuple[Callable[..., None], ...] = (adding, changing, changing_copy)
        for name, call in zip((add, change, change_copy), calls, strict=True):
            if name:
                hip.entry(taking_parameters_of(make, call), name)
        return make

    return declare
