"""Turns the selects that index an array of registers into a switch.

Compilers keep a small private array in vector registers. An access at a uniform index is lifted as
a select for each register that it may reach, which is dozens of vectors' work. The pass gathers
those selects into one call of a routine that has the same meaning, and its code is a jump through a
table to the one move that counts.

    read(index, otherwise, register...)        the register whose case is the index
    write(index, lanes, value, register...)    all the registers, one of them changed in those lanes
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

from softwave.backends.llvm.emitter import Emitter
from softwave.backends.llvm.instructions import Arm
from softwave.backends.llvm.values import LlvmValue
from softwave.ir.analyses.register_arrays import array_reads, case_of, register_writes
from softwave.ir.analyses.schedule import earliest_blocks
from softwave.ir.builder import Builder
from softwave.ir.graph import Function, Node, Routine
from softwave.ir.ops import Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.routine import define_routine
from softwave.ir.types import INT1, INT32, VOID

_FEWEST_REGISTERS = 6
_WRITES_PER_SWITCH = 8  # the phis after one grow with the square of this


@dataclass(frozen=True, eq=False, repr=False)
class ArrayAccess(Routine):
    cases: tuple[int, ...]  # the index of each register
    writes: bool


@cache
def _access(cases: tuple[int, ...], writes: bool) -> ArrayAccess:
    def body(b: Builder, arguments: Sequence[Node]) -> list[Node]:
        index, first, second = arguments[:3]
        chosen = [b.test(Op.EQ, index, case) for case in cases]
        pairs = zip(chosen, arguments[-len(cases) :], strict=True)
        if writes:
            return [b.select(b.binary(Op.AND, each, first), second, old) for each, old in pairs]
        for each, register in pairs:
            first = b.select(each, register, first)
        return [first]

    name = f"{'write' if writes else 'read'}_registers_{'_'.join(map(str, cases))}"
    parameters = (INT32, *[INT1] * writes, *[INT32] * (1 + len(cases)))
    return ArrayAccess(
        name, parameters, define_routine(name, parameters, body).build, True, None, cases, writes
    )


def _is_element(node: Node) -> bool:
    return node.type is INT32 and node.varying


@dataclass
class _Write:
    index: Node
    lanes: Node | None
    value: Node
    selects: dict[int, Node]  # each register's new value; its old one is the select's `if_false`


def _find_writes(function: Function, nodes: list[Node]) -> list[_Write]:
    """The selects of one write can all be computed where the first is, and so from one node."""
    earliest, position = earliest_blocks(function), {node: at for at, node in enumerate(nodes)}
    groups: dict[tuple[object, ...], _Write] = {}
    for result, index, case, lanes, new, old in register_writes(nodes, _is_element):
        key = index, lanes, new, earliest[result]
        write = groups.setdefault(key, _Write(index, lanes, new, {}))
        first = next(iter(write.selects.values()), result)
        if position[old] < position[first] <= position[result]:
            write.selects.setdefault(case, result)
    return [each for each in groups.values() if len(each.selects) >= _FEWEST_REGISTERS]


@ir_pass("switch-on-register-indices")
def switch_on_register_indices(function: Function) -> None:
    nodes = list(function.nodes())
    if sum(bool(case_of(node, _is_element)) for node in nodes) < _FEWEST_REGISTERS:
        return
    before: dict[Node, list[Node]] = defaultdict(list)

    def call(first: Node, routine: Routine, *args: Node) -> Node:
        before[first].append(function.draft(Op.CALL, VOID, *args, attr=routine))
        return before[first][-1]

    uses = Counter(arg for node in nodes for arg in node.args)
    reads = [
        x for x in array_reads(nodes, uses, _is_element) if len(x.registers) >= _FEWEST_REGISTERS
    ]
    writes = _find_writes(function, nodes)
    results: dict[Node, tuple[Node, int]] = {}
    for write in writes:
        selects = list(write.selects.values())
        lanes = write.lanes or function.draft(Op.CONST, INT1, attr=1)
        before[selects[0]] += [] if write.lanes else [lanes]
        olds = (each.if_false for each in selects)
        whole = call(
            selects[0], _access(tuple(write.selects), True), write.index, lanes, write.value, *olds
        )
        results |= {each: (whole, at) for at, each in enumerate(selects)}
    for node, index, rest, registers in reads:
        results[node] = (
            call(node, _access(tuple(registers), False), index, rest, *registers.values()),
            0,
        )
    for node, (whole, position) in results.items():
        function.edit(node, Op.PART, whole)
        node.attr = position
    for block in function.blocks:
        block.nodes = [each for node in block.nodes for each in (*before.get(node, ()), node)]


def _by_switch(
    out: Emitter, index: Node, arms: dict[int, Arm], otherwise: list[LlvmValue]
) -> list[LlvmValue]:
    done, labels = out.fresh("indexed"), {case: out.fresh("case") for case in arms}
    incoming = [(otherwise, out.label)]
    out.switch(out.operand(index), done, labels)
    for case, label in labels.items():
        out.start(label)
        with out.scope():
            incoming.append((arms[case](), out.label))
        out.jump(done)
    out.start(done)
    places = range(len(otherwise))
    return [out.phi(*((values[at], label) for values, label in incoming)).value for at in places]


def _write_some(out: Emitter, node: Node, registers: dict[int, Node]) -> list[LlvmValue]:
    index, lanes, value = node.args[:3]
    olds = {case: out.wide(register) for case, register in registers.items()}

    def with_changed(case: int) -> list[LlvmValue]:
        return [
            *(olds | {case: out.select(out.operand(lanes), out.wide(value), olds[case])}).values()
        ]

    arms: dict[int, Arm] = {case: partial(with_changed, case) for case in olds}
    return _by_switch(out, index, arms, [*olds.values()])


def write_array_access(out: Emitter, node: Node) -> list[LlvmValue]:
    """Returns the results of a call of an `ArrayAccess`."""
    routine = node.routine
    assert isinstance(routine, ArrayAccess)
    pairs = list(zip(routine.cases, node.args[-len(routine.cases) :], strict=True))
    if routine.writes:
        starts = range(0, len(pairs), _WRITES_PER_SWITCH)
        groups = (dict(pairs[at : at + _WRITES_PER_SWITCH]) for at in starts)
        return [value for group in groups for value in _write_some(out, node, group)]

    def read(register: Node) -> list[LlvmValue]:
        return [out.wide(register)]

    arms: dict[int, Arm] = {case: partial(read, register) for case, register in pairs}
    return _by_switch(out, node.args[0], arms, [out.wide(node.args[1])])
