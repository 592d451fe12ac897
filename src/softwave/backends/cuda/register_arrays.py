"""Writes the selects that index an array of registers as jumps.

Nothing in machine code says where such an array ends. So an access at a uniform index is lifted as
a comparison and a select for every register up to the kernel's last, a hundred instructions or
more. A thread's jump to the one move that counts takes a few.

This runs after the mapping to threads, whose analyses need the selects, and changes no node. Each
select keeps its value in every thread, for any index, and the jumps enclose no vote or effect.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from softwave.backends.llvm.emitter import Emitter
from softwave.backends.llvm.values import LlvmValue
from softwave.ir.analyses.register_arrays import array_reads, register_writes
from softwave.ir.graph import Block, Node
from softwave.ir.types import INT1

_FEWEST_REGISTERS = 12
_WRITES_PER_SWITCH = 16  # the phis after one grow with the square of this


@dataclass(frozen=True, eq=False)
class Indexed:
    """A read, which has one result, or a write, which has one for each register."""

    index: Node
    otherwise: dict[Node, Node]  # each result's value, unless the index's case changes it
    cases: dict[int, tuple[Node, Node]]  # the result that changes, and its new value
    lanes: Node | None = None  # in which it changes, if not in all


def _is_element(node: Node) -> bool:
    return node.type is not INT1


def _reads(nodes: list[Node], uses: Counter[Node]) -> Iterator[Indexed]:
    for result, index, otherwise, registers in array_reads(nodes, uses, _is_element):
        if len(registers) >= _FEWEST_REGISTERS:
            cases = {case: (result, register) for case, register in registers.items()}
            yield Indexed(index, {result: otherwise}, cases)


def _writes(nodes: list[Node]) -> Iterator[Indexed]:
    """The results of one write are all computed where the first is, and so need nothing later."""
    position = {node: at for at, node in enumerate(nodes)}
    groups: dict[tuple[Node | None, ...], Indexed] = {}
    for result, index, case, lanes, new, old in register_writes(nodes, _is_element):
        write = groups.setdefault((index, lanes, new), Indexed(index, {}, {}, lanes))
        first = position[next(iter(write.otherwise), result)]
        is_ready = position.get(old, -1) < first <= position[result]
        if is_ready and case not in write.cases:
            write.otherwise[result] = old
            write.cases[case] = result, new
    return (each for each in groups.values() if len(each.cases) >= _FEWEST_REGISTERS)


def find_indexed(placed: dict[Block, list[Node]]) -> dict[Node, Indexed]:
    """Returns the access of which each select is a result."""
    uses = Counter(arg for x, nodes in placed.items() for n in (*x.phis, *nodes) for arg in n.args)
    found: dict[Node, Indexed] = {}
    for nodes in placed.values():
        for access in (*_reads(nodes, uses), *_writes(nodes)):
            if found.keys().isdisjoint(access.otherwise):
                found |= dict.fromkeys(access.otherwise, access)
    return found


def _write_switch(out: Emitter, access: Indexed, cases: list[int]) -> None:
    results = dict.fromkeys(access.cases[case][0] for case in cases)
    olds = {each: out.operand_like(each, access.otherwise[each]) for each in results}
    done, labels = out.fresh("indexed"), {case: out.fresh("case") for case in cases}
    index = out.operand(access.index)
    incoming: list[tuple[dict[Node, LlvmValue], str]] = [(olds, out.label)]
    out.switch(index, done, labels)
    for case, label in labels.items():
        result, value = access.cases[case]
        out.start(label)
        with out.scope():
            new = out.operand_like(result, value)
            if access.lanes:
                new = out.select(out.operand(access.lanes), new, olds[result])
        incoming.append((olds | {result: new}, out.label))
        out.jump(done)
    out.start(done)
    for each in results:
        out.bind(each, out.phi(*((values[each], label) for values, label in incoming)).value)


def write_indexed(out: Emitter, access: Indexed) -> None:
    """Binds all the results of an access."""
    cases = sorted(access.cases)
    step = _WRITES_PER_SWITCH if len(access.otherwise) > 1 else len(cases)
    for start in range(0, len(cases), step):
        _write_switch(out, access, cases[start : start + step])
