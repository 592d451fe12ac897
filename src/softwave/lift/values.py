"""Typed values with Python's operators: the language in which instructions are defined."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

from softwave.ir.attributes import FloatTest
from softwave.ir.builder import Builder
from softwave.ir.graph import Attribute, Node
from softwave.ir.ops import Op
from softwave.ir.routine import define_routine
from softwave.ir.types import DOUBLE, FLOAT, HALF, INT1, INT8, INT16, INT32, INT64, VOID, Type


class Number(NamedTuple):
    """A type as mnemonics name it."""

    name: str
    type: Type
    signed: bool = False

    @property
    def bits(self) -> int:
        return self.type.bits

    @property
    def is_float(self) -> bool:
        return self.type.is_float

    @property
    def lowest(self) -> int:
        return -(1 << self.bits - 1) if self.signed else 0

    @property
    def highest(self) -> int:
        return self.type.mask >> self.signed

    @property
    def fraction_bits(self) -> int:
        return {16: 10, 32: 23, 64: 52}[self.bits]

    @property
    def bias(self) -> int:
        return (1 << self.bits - self.fraction_bits - 2) - 1


BOOL = Number("bool", INT1)
_WIDTHS = (INT8, INT16, INT32, INT64)
B8, B16, B32, B64 = (Number(f"b{each.bits}", each) for each in _WIDTHS)
U8, U16, U32, U64 = (Number(f"u{each.bits}", each) for each in _WIDTHS)
I8, I16, I32, I64 = (Number(f"i{each.bits}", each, True) for each in _WIDTHS)
F16, F32, F64 = (Number(f"f{each.bits}", each) for each in (HALF, FLOAT, DOUBLE))
UNSIGNED = {each.bits: each for each in (BOOL, U8, U16, U32, U64)}
SIGNED = {each.bits: each for each in (I8, I16, I32, I64)}
FLOATS = {each.bits: each for each in (F16, F32, F64)}


def float_bits(real: float, bits: int) -> int:
    return int.from_bytes(struct.pack({16: "<e", 32: "<f", 64: "<d"}[bits], real), "little")


def constant(builder: Builder, number: Number, value: float) -> Value:
    bits = float_bits(value, number.bits) if number.is_float else int(value)
    return Value(builder, builder.const(number.type, bits), number)


def wrap(builder: Builder, node: Node) -> Value:
    """Returns a node as a value. An integer is taken as unsigned."""
    return Value(builder, node, (FLOATS if node.type.is_float else UNSIGNED)[node.type.bits])


class Value:
    """A node with a type. It may be uniform or vary by lane, and operators on it make new nodes.

    A Python number takes the other operand's type.
    """

    __slots__ = ("builder", "node", "number")

    def __init__(self, builder: Builder, node: Node, number: Number) -> None:
        self.builder = builder
        self.node = node
        self.number = number

    @property
    def known(self) -> int | None:
        """The value's bits, if it is a constant."""
        return self.node.value if self.node.op is Op.CONST else None

    @property
    def raw(self) -> Value:
        return self.view(UNSIGNED[self.node.type.bits])

    def like(self, other: Value | float) -> Value:
        if not isinstance(other, Value):
            return constant(self.builder, self.number, other)
        if other.node.type is not self.node.type:
            raise TypeError(f"{self.number.name} is mixed with {other.number.name}")
        return other

    def apply(
        self, op: Op, *others: Value | float, to: Number | None = None, attr: Attribute = None
    ) -> Value:
        number = to or self.number
        nodes = [self.node]
        for each in others:
            nodes.append((each if isinstance(each, Value) else self.like(each)).node)
        return Value(self.builder, self.builder.make(op, number.type, *nodes, attr=attr), number)

    def _binary(self, op: Op, other: Value | float, to: Number | None = None) -> Value:
        """Is `apply` for an operand of this value's type, on the lifter's hottest path."""
        builder, node, number = self.builder, self.node, to or self.number
        if isinstance(other, int) and not node.type.is_float:
            second = builder.const(node.type, other)
        else:
            second = self.like(other).node
        return Value(builder, builder.make(op, number.type, node, second), number)

    def view(self, number: Number) -> Value:
        """Reinterprets the bits as another type."""
        if number is self.number:
            return self
        if number.type is self.node.type:
            return Value(self.builder, self.node, number)
        return self.apply(Op.BITCAST, to=number)

    def to(self, number: Number) -> Value:
        """Converts as C does, but from a float to an integer it saturates, and NaN gives 0."""
        source = self.number
        if number.type is source.type:
            return self.view(number)
        wider = number.bits > source.bits
        if source.is_float and number.is_float:
            op = Op.FPEXT if wider else Op.FPTRUNC
        elif source.is_float:
            op = Op.FPTOSI if number.signed else Op.FPTOUI
        elif number.is_float:
            op = Op.SITOFP if source.signed else Op.UITOFP
        else:
            op = Op.TRUNC if not wider else Op.SEXT if source.signed else Op.ZEXT
        return self.apply(op, to=number)

    def field(self, low: int, width: int) -> Value:
        """Extracts a bit field, sign-extended if the value is signed."""
        if self.number.signed:
            return self << self.number.bits - low - width >> self.number.bits - width
        return self >> low & (1 << width) - 1

    def bit(self, position: int) -> Value:
        return self & 1 << position != 0

    def piece(self, number: Number, index: int) -> Value:
        """Returns one of the narrower values that it is made of."""
        if index and self.number.bits == 64 and number.bits == 32:
            return self.raw.apply(Op.HIGH, to=U32).view(number)
        return (self.raw >> index * number.bits).to(UNSIGNED[number.bits]).view(number)

    def pieces(self, number: Number) -> list[Value]:
        return [self.piece(number, index) for index in range(self.number.bits // number.bits)]

    def _shift(self, op: Op, count: Value | int) -> Value:
        """Like the hardware, uses only the low bits of the count."""
        if isinstance(count, Value):
            return self.apply(op, (count.raw & self.number.bits - 1).to(self.number))
        return self._binary(op, count % self.node.type.bits)

    def compare(self, predicate: FloatTest, other: Value | float) -> Value:
        """Compares floats."""
        return self.apply(Op.FCMP, self.like(other), to=BOOL, attr=predicate)

    def __bool__(self) -> bool:
        raise TypeError("a kernel's value is not known while it is translated: use select")

    def __add__(self, other: Value | float) -> Value:
        return self._binary(Op.FADD if self.number.is_float else Op.ADD, other)

    def __sub__(self, other: Value | float) -> Value:
        return self._binary(Op.FSUB if self.number.is_float else Op.SUB, other)

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __mul__(self, other: Value | float) -> Value:
        return self._binary(Op.FMUL if self.number.is_float else Op.MUL, other)

    def __truediv__(self, other: Value | float) -> Value:
        return self._binary(Op.FDIV, other)

    def __rtruediv__(self, other: float) -> Value:
        return self.like(other) / self

    def __floordiv__(self, other: Value | int) -> Value:
        """Divides as unsigned. The divisor must never be 0."""
        return self._binary(Op.UDIV, other)

    def __mod__(self, other: int) -> Value:
        return self & other - 1 if other.bit_count() == 1 else self - self // other * other

    def __and__(self, other: Value | int) -> Value:
        return self._binary(Op.AND, other)

    def __or__(self, other: Value | int) -> Value:
        return self._binary(Op.OR, other)

    def __xor__(self, other: Value | int) -> Value:
        return self._binary(Op.XOR, other)

    def __invert__(self) -> Value:
        return self ^ -1

    def __neg__(self) -> Value:
        return self.apply(Op.FNEG) if self.number.is_float else 0 - self

    def __abs__(self) -> Value:
        return self.apply(Op.FABS) if self.number.is_float else maximum(self, -self)

    def __lshift__(self, count: Value | int) -> Value:
        return self._shift(Op.SHL, count)

    def __rshift__(self, count: Value | int) -> Value:
        return self._shift(Op.ASHR if self.number.signed else Op.LSHR, count)

    def __eq__(self, other: Value | float) -> Value:  # type: ignore[override]
        if self.number.is_float:
            return self.compare(FloatTest.OEQ, other)
        return self._binary(Op.EQ, other, to=BOOL)

    def __ne__(self, other: Value | float) -> Value:  # type: ignore[override]
        return self.compare(FloatTest.UNE, other) if self.number.is_float else ~(self == other)

    def __lt__(self, other: Value | float) -> Value:
        if self.number.is_float:
            return self.compare(FloatTest.OLT, other)
        return self._binary(Op.SLT if self.number.signed else Op.ULT, other, to=BOOL)

    def __gt__(self, other: Value | float) -> Value:
        return self.like(other).view(self.number) < self

    def __le__(self, other: Value | float) -> Value:
        return self.compare(FloatTest.OLE, other) if self.number.is_float else ~(self > other)

    def __ge__(self, other: Value | float) -> Value:
        return self.compare(FloatTest.OGE, other) if self.number.is_float else ~(self < other)

    __radd__ = __add__
    __rmul__ = __mul__
    __hash__ = None  # type: ignore[assignment]


def select(condition: Value, a: Value | float, b: Value | float) -> Value:
    """Chooses in each lane. Two Python numbers are taken as u32."""
    model = a if isinstance(a, Value) else b
    if not isinstance(model, Value):
        model = constant(condition.builder, U32, model)
    return condition.apply(Op.SELECT, model.like(a), model.like(b), to=model.number)


def first_of(*cases: tuple[Value, Value | float], otherwise: Value) -> Value:
    for condition, value in reversed(cases):
        otherwise = select(condition, value, otherwise)
    return otherwise


def lookup(index: Value, table: Sequence[Value]) -> Value:
    """Indexes a table at run time. An index past the end gives the last entry."""
    if index.known is not None:
        return table[min(index.known, len(table) - 1)]
    cases = [(index == position, entry) for position, entry in enumerate(table[:-1])]
    return first_of(*cases, otherwise=table[-1])


def minimum(a: Value, b: Value | float) -> Value:
    """Returns the lesser. Among floats a NaN loses, and -0 is below +0."""
    op = Op.FMIN if a.number.is_float else Op.SMIN if a.number.signed else Op.UMIN
    return a.apply(op, a.like(b))


def maximum(a: Value, b: Value | float) -> Value:
    op = Op.FMAX if a.number.is_float else Op.SMAX if a.number.signed else Op.UMAX
    return a.apply(op, a.like(b))


def clamp(value: Value, low: float, high: float) -> Value:
    return minimum(maximum(value, low), high)


def saturate(value: Value, number: Number) -> Value:
    """Narrows an integer to the nearest value of the type."""
    if value.number.signed:
        value = maximum(value, number.lowest)
    return minimum(value, number.highest).to(number)


def fma(a: Value, b: Value | float, c: Value | float) -> Value:
    return a.apply(Op.FMA, a.like(b), a.like(c))


def join(*pieces: Value) -> Value:
    """Concatenates values, the lowest first. It is the inverse of `Value.pieces`."""
    width = pieces[0].number.bits
    if width == 32 and len(pieces) == 2:
        return pieces[0].raw.apply(Op.PACK, pieces[1].raw, to=U64)
    number = UNSIGNED[width * len(pieces)]
    whole = pieces[0].raw.to(number)
    for index, piece in enumerate(pieces[1:], 1):
        whole |= piece.raw.to(number) << index * width
    return whole


class Outlined:
    """A function of values that stays one `call` node in the kernel: an IR routine."""

    def __init__(
        self,
        name: str,
        parameters: Sequence[Number],
        results: Sequence[Number],
        body: Callable[..., Value | Sequence[Value]],
        *,
        lanewise: bool = True,
        shortcut: Callable[..., Value | None] | None = None,
    ) -> None:
        def typed(builder: Builder, nodes: Sequence[Node]) -> list[Value]:
            return [Value(builder, *pair) for pair in zip(nodes, parameters, strict=True)]

        def build(builder: Builder, nodes: Sequence[Node]) -> list[Node]:
            made = body(*typed(builder, nodes))
            return [each.node for each in ([made] if isinstance(made, Value) else made)]

        def cheaper(builder: Builder, *nodes: Node) -> Node | None:
            found = shortcut(*typed(builder, nodes)) if shortcut else None
            return None if found is None else found.node

        types = tuple(number.type for number in parameters)
        self.routine = define_routine(name, types, build, lanewise, cheaper if shortcut else None)
        self._results = results

    def all(self, *arguments: Value) -> list[Value]:
        builder = arguments[0].builder
        call = builder.make(Op.CALL, VOID, *(each.node for each in arguments), attr=self.routine)
        return [
            Value(builder, builder.make(Op.PART, number.type, call, attr=index), number)
            for index, number in enumerate(self._results)
        ]

    def __call__(self, *arguments: Value) -> Value:
        return self.all(*arguments)[0]
