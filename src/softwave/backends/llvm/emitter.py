"""Writes the pure nodes of the IR as LLVM instructions.

A uniform value is a scalar. A varying one is a vector of `width` elements: the whole wave on the
CPU, and one thread's lanes on an NVIDIA GPU. With a width of 1 it too is a scalar.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from softwave.backends.llvm.instructions import InstructionWriter
from softwave.backends.llvm.lowering import lower_operations
from softwave.backends.llvm.module import LlvmModule
from softwave.backends.llvm.values import (
    FALSE,
    LlvmType,
    LlvmValue,
    literal,
    parameters_for,
    scalar_type,
    vector,
)
from softwave.ir.graph import Function, Node, Routine
from softwave.ir.ops import ACROSS_LANES, Op
from softwave.ir.passes.rebuild import Lowering
from softwave.ir.types import Type

CONSTANTS = frozenset({Op.CONST, Op.UNDEF})
# These are rematerialised wherever they are used, and so are never live across blocks.
LEAVES = CONSTANTS | {Op.LANES, Op.LANE, Op.INPUT, Op.LAUNCH_WORD}
_BOUND_ELSEWHERE = LEAVES | {Op.PART, Op.PARAM}

_BINARY = {
    op: op.value
    for op in (
        *(Op.ADD, Op.SUB, Op.MUL, Op.UDIV, Op.AND, Op.OR, Op.XOR, Op.SHL, Op.LSHR, Op.ASHR),
        *(Op.FADD, Op.FSUB, Op.FMUL, Op.FDIV),
    )
}
_CASTS = {
    op: op.value
    for op in (Op.ZEXT, Op.SEXT, Op.TRUNC, Op.BITCAST, Op.FPEXT, Op.FPTRUNC, Op.SITOFP, Op.UITOFP)
}
_INTRINSICS = {
    **{op: op.value for op in (Op.UMIN, Op.UMAX, Op.SMIN, Op.SMAX, Op.CTPOP, Op.BITREVERSE)},
    **{op: op.value for op in (Op.FMA, Op.FABS, Op.SQRT, Op.FLOOR, Op.CEIL)},
    Op.FTRUNC: "trunc",
    Op.RINT: "roundeven",
    Op.FMIN: "minimumnum",
    Op.FMAX: "maximumnum",
}
_INTEGER_TESTS = {Op.EQ: "eq", Op.ULT: "ult", Op.SLT: "slt", Op.BORROW: "ult"}
_MOST_INLINED_NODES = 1200  # for all the calls of one routine


def parts_by_whole(nodes: Iterable[Node]) -> dict[Node, list[Node]]:
    """Returns the `part` nodes that take each node's results."""
    parts = defaultdict(list)
    for node in nodes:
        if node.op is Op.PART:
            parts[node.whole].append(node)
    return parts


def constant_bits(node: Node) -> int:
    """Returns the bits of one of `CONSTANTS`. What is undefined is 0, so that runs repeat."""
    return node.value if node.op is Op.CONST else 0


@lru_cache(4096)
def _constant(type: Type, bits: int, width: int) -> LlvmValue:
    element = scalar_type(type)
    whole = vector(width, element) if width > 1 else element
    return whole.constant(literal(element, bits & type.mask))


class Emitter(InstructionWriter, ABC):
    """Maps nodes to LLVM values. A back end supplies the leaves and what crosses lanes."""

    lowering: Lowering  # for the bodies of routines

    def __init__(self, module: LlvmModule, width: int, wave_size: int) -> None:
        super().__init__(module)
        self.width, self.wave_size = width, wave_size
        self.values: dict[Node, LlvmValue] = {}
        self.parts: dict[Node, list[Node]] = {}
        self._calls: Counter[Routine] = Counter()
        self._routines: dict[Routine, Function] = {}

    @abstractmethod
    def sibling(self, width: int) -> Emitter:
        """Returns an emitter of the same kind, for another function of the module."""

    @abstractmethod
    def leaf(self, node: Node) -> LlvmValue:
        """Materialises one of `LEAVES` that is not a constant."""

    @abstractmethod
    def across_lanes(self, node: Node) -> LlvmValue: ...

    def survey(self, nodes: Sequence[Node]) -> None:
        """Looks ahead at all the nodes that are to be written."""
        self.parts = parts_by_whole(nodes)
        self._calls = Counter(node.routine for node in nodes if node.op is Op.CALL)

    # Types and operands

    def per_lane(self, element: LlvmType) -> LlvmType:
        return vector(self.width, element) if self.width > 1 else element

    def type_of(self, node: Node) -> LlvmType:
        element = scalar_type(node.type)
        return self.per_lane(element) if node.varying else element

    def constant(self, type: Type, bits: int, varying: bool = False) -> LlvmValue:
        return _constant(type, bits, self.width if varying else 1)

    def splat(self, value: LlvmValue) -> LlvmValue:
        return self.shuffle(self.assemble([value]), [0] * self.width) if self.width > 1 else value

    def bind(self, node: Node, value: LlvmValue) -> None:
        self.values[node] = value

    def fetch(self, node: Node) -> LlvmValue:
        """Returns the value of a node that the current block has not made available."""
        if node.op in LEAVES and node not in self.values:
            self.available[node] = self.leaf(node)
            return self.available[node]
        return self.values[node]

    def operand(self, node: Node) -> LlvmValue:
        """Returns the node's value, which is a scalar if it is uniform."""
        if node.op in CONSTANTS:
            return _constant(node.type, constant_bits(node), 1)
        return self.available.get(node) or self.fetch(node)

    def wide(self, node: Node) -> LlvmValue:
        """Returns the node's value in each lane, even if it is uniform."""
        if node.op in CONSTANTS:
            return _constant(node.type, constant_bits(node), self.width)
        if node.varying:
            return self.operand(node)
        key = "splat", node
        if key not in self.available:
            self.available[key] = self.splat(self.operand(node))
        return self.available[key]

    def operand_like(self, user: Node, node: Node) -> LlvmValue:
        """Returns the node's value with as many lanes as the user has."""
        return self.wide(node) if user.varying else self.operand(node)

    # Operations

    def compute(self, node: Node) -> None:
        """Writes any node that is not an effect or a phi, and binds its results."""
        op = node.op
        if op in _BOUND_ELSEWHERE:
            return
        if op in ACROSS_LANES:
            self.bind(node, self.across_lanes(node))
        elif op is Op.CALL:
            results = self.apply(node.routine, [self.wide(arg) for arg in node.args])
            for part in self.parts[node]:
                self.bind(part, results[part.position])
        else:
            self.bind(node, self.lanewise(node))

    def lanewise(self, node: Node) -> LlvmValue:
        """Writes a node whose result in each lane depends on that lane only."""
        read = self.wide if node.varying else self.operand
        if node.op is Op.SELECT:
            condition = self.operand(node.condition)
            return self.select(condition, read(node.if_true), read(node.if_false))
        return self.operation(node, [read(arg) for arg in node.args], scalar_type(node.type))

    def operation(self, node: Node, values: list[LlvmValue], result: LlvmType) -> LlvmValue:
        """Applies the node's operation to the values. `result` is the type of one lane."""
        op, first = node.op, values[0]
        if op in _BINARY:
            return self.binary(_BINARY[op], first, values[1])
        if op in _CASTS:
            return self.cast(_CASTS[op], first, result)
        if op in _INTRINSICS:
            return self.intrinsic(_INTRINSICS[op], *values)
        if op in _INTEGER_TESTS:
            return self.test(_INTEGER_TESTS[op], first, values[1])
        match op:
            case Op.FCMP:
                return self.test(node.predicate.value, first, values[1], "fcmp")
            case Op.HIGH:
                return self.cast("trunc", self.binary("lshr", first, 32), result)
            case Op.PACK:
                return self.pack(*values)
            case Op.FNEG:
                return self.emit(first.type, f"fneg {first}")
            case Op.CTLZ | Op.CTTZ:
                return self.intrinsic(op.value, first, FALSE)  # defined for 0 too
            case Op.FPTOSI | Op.FPTOUI:
                whole = first.type.with_element(result)
                return self.call(
                    whole, f"llvm.{op.value}.sat.{whole.mangled}.{first.type.mangled}", first
                )
            case Op.CARRY:
                return self.test("ult", self.binary("add", first, values[1]), first)
            case Op.ADD_HIGH | Op.SUB_HIGH:
                _, second, flag = values
                opcode = "add" if op is Op.ADD_HIGH else "sub"
                carried = self.cast("zext", flag, result)
                return self.binary(opcode, self.binary(opcode, first, second), carried)
        raise NotImplementedError(f"no LLVM instruction for {node}")

    # Routines

    def apply(self, routine: Routine, arguments: Sequence[LlvmValue]) -> list[LlvmValue]:
        """Inlines a routine, or calls it if inlining all its uses would make too much code."""
        if routine not in self._routines:
            self._routines[routine] = routine.build(self.wave_size)
            lower_operations(self._routines[routine], self.lowering)
        function, calls = self._routines[routine], self._calls[routine]
        if calls <= 1 or calls * len(function.blocks[0].nodes) <= _MOST_INLINED_NODES:
            inner = self.sibling(self.width)
            inner.body = self.body
            return inner._expand(function, arguments)
        name = f"{routine.name}_by_{self.width}"
        if name not in self.module:
            inner, parameters = self.sibling(self.width), parameters_for(arguments)
            result = inner.return_all(inner._expand(function, parameters))
            inner.define_local(name, result, parameters)
        types = [self.per_lane(scalar_type(result.type)) for result in function.results]
        return self.call_local(name, types, *arguments)

    def _expand(self, function: Function, arguments: Sequence[LlvmValue]) -> list[LlvmValue]:
        nodes = function.blocks[0].nodes
        self.survey(nodes)
        self.values = {node: arguments[node.position] for node in nodes if node.op is Op.PARAM}
        for node in nodes:
            self.compute(node)
        return [self.wide(result) for result in function.results]
