"""Writes the selects that index an array of registers as jumps.

Nothing in machine code says where such an array ends. So an access at a uniform index is lifted as
a comparison and a select for every register up to the kernel's last, a hundred instructions or
more. A thread's jump to the one move that counts takes a few. That serves the arrays, and the
registers beyond an array, that array_memory.py has left.

This runs after the mapping to threads, whose analyses need the selects, and changes no node. Each
select keeps its value in every thread, for any index, and the jumps enclose no vote or effect.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from softwave.backends.llvm.emitter import Emitter
from softwave.backends.llvm.module import LIKELY
from softwave.backends.llvm.values import LlvmValue
from softwave.ir.analyses.register_arrays import array_reads, case_of, register_writes
from softwave.ir.flow import loops
from softwave.ir.graph import Block, Node
from softwave.ir.types import INT1

_FEWEST_REGISTERS = 4
_SHORTEST_ARRAY = 8
_MOST_RESULTS = 400  # each is a phi with many inputs, over which LLVM and the driver are slow
_WRITES_PER_SWITCH = 16  # the phis after one grow with the square of this


@dataclass(frozen=True, eq=False)
class Indexed:
    """A read, which has one result, or a write, which has one for each register."""

    index: Node
    otherwise: dict[Node, Node]  # each result's value, unless the index's case changes it
    cases: dict[int, tuple[Node, Node]]  # the result that changes, and its new value
    lanes: Node | None = None  # in which it changes, if not in all

    @property
    def is_write(self) -> bool:
        return len(self.otherwise) > 1

    def possible_cases(self, end: int) -> list[int]:
        return [case for case in range(end) if not case & ~self.index.bits]

    def elements(self) -> dict[int, Node]:
        """Returns what each case reads, or overwrites."""
        if self.is_write:
            return {case: self.otherwise[result] for case, (result, _) in self.cases.items()}
        [default] = self.otherwise.values()
        cases = self.possible_cases(max(self.cases) + 1)
        return {case: self.cases[case][1] if case in self.cases else default for case in cases}

    def common_values(self) -> set[Node]:
        """Returns what a read gives in so many cases that it is no element, as of a padded row."""
        counts = Counter(() if self.is_write else self.elements().values())
        return {value for value, count in counts.items() if count >= _FEWEST_REGISTERS}


def _is_element(node: Node) -> bool:
    return node.type is not INT1


def _reads(nodes: list[Node], uses: Counter[Node], varying: bool) -> Iterator[Indexed]:
    """A chain goes on through a select that has other uses too, which is also a read of its own."""
    for result, index, otherwise, registers in array_reads(nodes, uses, _is_element, varying):
        while (case := case_of(otherwise, _is_element, varying)) and case[0] is index:
            registers.setdefault(case[1], otherwise.if_true)
            otherwise = otherwise.if_false
        cases = {case: (result, register) for case, register in registers.items()}
        yield Indexed(index, {result: otherwise}, cases)


def _writes(nodes: list[Node], varying: bool) -> Iterable[Indexed]:
    """The results of one write are all computed where the first is, and so need nothing later."""
    position = {node: at for at, node in enumerate(nodes)}
    groups: dict[tuple[Node | None, ...], Indexed] = {}
    for result, index, case, lanes, new, old in register_writes(nodes, _is_element, varying):
        write = groups.setdefault((index, lanes, new), Indexed(index, {}, {}, lanes))
        first = position[next(iter(write.otherwise), result)]
        is_ready = position.get(old, -1) < first <= position[result]
        if is_ready and case not in write.cases:
            write.otherwise[result] = old
            write.cases[case] = result, new
    return groups.values()


def indexed_accesses(
    placed: dict[Block, list[Node]], fewest_cases: int, varying: bool = False
) -> Iterator[tuple[Block, Indexed]]:
    """Yields accesses, of which no two share a result."""
    uses = Counter(arg for x, nodes in placed.items() for n in (*x.phis, *nodes) for arg in n.args)
    taken: set[Node] = set()
    for block, nodes in placed.items():
        for access in (*_writes(nodes, varying), *_reads(nodes, uses, varying)):
            if len(access.cases) >= fewest_cases and taken.isdisjoint(access.otherwise):
                taken.update(access.otherwise)
                yield block, access


def find_indexed(placed: dict[Block, list[Node]]) -> dict[Node, Indexed]:
    """Returns the access of which each select is a result, for those in the deepest loops."""
    if not (accesses := list(indexed_accesses(placed, _FEWEST_REGISTERS))):
        return {}
    depth = Counter(block for body in loops(list(placed)).values() for block in body)
    found: dict[Node, Indexed] = {}
    for _, access in sorted(accesses, key=lambda each: -depth[each[0]]):
        if len(found) + len(access.otherwise) <= _MOST_RESULTS:
            found |= dict.fromkeys(access.otherwise, access)
    return found


def _write_switch(out: Emitter, access: Indexed, cases: list[int]) -> None:
    results = dict.fromkeys(access.cases[case][0] for case in cases)
    olds = {each: out.operand_like(each, access.otherwise[each]) for each in results}
    done, labels = out.fresh("indexed"), {case: out.fresh("case") for case in cases}
    index = out.operand(access.index)
    incoming: list[tuple[dict[Node, LlvmValue], str]] = [(olds, out.label)]
    if cases[0] >= _SHORTEST_ARRAY:  # these lie beyond an array, or what memory holds of it
        beyond = out.fresh("beyond")
        out.branch(out.test("ult", index, cases[0]), done, beyond, LIKELY)
        out.start(beyond)
        incoming.append((olds, beyond))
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
