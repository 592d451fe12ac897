"""Writes a graph in Graphviz's language. Nodes have the labels that ROCm gives them."""

from collections.abc import Iterator

from softwave.abi.parameters import Text, Unsigned
from softwave.api.hip.graphs import GraphHandle, graphs, node_type, nodes
from softwave.api.hip.status import HipError, Status
from softwave.api.hip.thread import Thread, hip
from softwave.runtime.commands import Copy, Fill
from softwave.runtime.function import Launch
from softwave.runtime.graph import Graph, GraphNode, RunGraph

_VERBOSE, _KERNEL_PARAMETERS = 1, 4
_LABELS = {
    1: "MEMCPY",
    2: "MEMSET",
    3: "HOST",
    4: "GRAPH",
    5: "EMPTY",
    6: "EVENT_WAIT",
    7: "EVENT_RECORD",
    10: "MEM_ALLOC",
    11: "MEM_FREE",
    14: "BATCH_MEM_OP_NODE",
}


def _label(thread: Thread, node: GraphNode, flags: int) -> str:
    command = node.command
    if isinstance(command, Launch):
        name, dispatch = command.function.kernel.name, command.dispatch
        if flags & (_VERBOSE | _KERNEL_PARAMETERS):
            return f"KERNEL\\n{name}<<<{dispatch.workgroups}, {dispatch.block}>>>"
        return name
    label = _LABELS[node_type(node)]
    if isinstance(command, Copy):
        find = thread.process.address_space.find
        source, to = ("D" if find(box.address) else "H" for box in (command.source, command.to))
        return f"{label}\\n{source}to{to} {command.extent}"
    return f"{label}\\n{command.extent}" if isinstance(command, Fill) else label


def _lines(thread: Thread, graph: Graph, flags: int) -> Iterator[str]:
    yield f"subgraph cluster_{graphs.of(graph):x} {{"
    for node in graph.nodes:
        yield f'node_{nodes.of(node):x} [label="{_label(thread, node, flags)}"];'
    for first, second in graph.edges():
        yield f"node_{nodes.of(first):x} -> node_{nodes.of(second):x};"
    yield "}"
    for node in graph.nodes:
        if isinstance(node.command, RunGraph):
            yield from _lines(thread, node.command.graph, flags)


@hip.entry
def hipGraphDebugDotPrint(thread: Thread, graph: GraphHandle, path: Text, flags: Unsigned) -> None:
    try:
        with open(path, "w", encoding="utf-8") as file:
            file.write("\n".join(["digraph dot {", *_lines(thread, graph, flags), "}\n"]))
    except OSError as error:
        raise HipError(Status.OperatingSystem, f"cannot write it: {error.strerror}") from error
