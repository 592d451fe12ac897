"""Idiom recognition: LLVM's expansions of square roots and integer division become one operation.

Each idiom has an anchor, a node early in its sequence that gives away the operands. From those the
pass makes the whole sequence again. Equal pure nodes are one object, so where the function computes
the same thing, in any order, registers or blocks, it arrives at the very node that the pass has
made, and that is replaced. Anything else is left as it is, so hand-written code is safe.

What must hold is only that each sequence below equals its replacement, for every operand and for
any approximation within AMD's bounds. A rounding or denormal mode other than the default adds
nodes, and so matches nothing. Float division is recognised in lift/semantics/division.py.
"""

from __future__ import annotations

import struct

from softwave.ir.attributes import FloatTest
from softwave.ir.builder import Builder
from softwave.ir.graph import Function, Node
from softwave.ir.matching import is_const
from softwave.ir.ops import APPROXIMATIONS, Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.passes.rebuild import rebuild
from softwave.ir.types import DOUBLE, FLOAT, INT1, INT32, INT64, Type

_ZERO_OR_PLUS_INFINITY = 0x260
_ALMOST_2_TO_32 = 2.0**32 - 512


def _bits(type: Type, value: float) -> int:
    return int.from_bytes(struct.pack("<f" if type is FLOAT else "<d", value), "little")


# Below these, the operand of a root is scaled up first.
_SMALL = {FLOAT: _bits(FLOAT, 2.0**-96), DOUBLE: _bits(DOUBLE, 2.0**-767)}


class _Recogniser:
    """A lowering that replaces each node for which an anchor has given an equal one."""

    b: Builder

    def __init__(self) -> None:
        self._equal: dict[Node, Node] = {}
        self._divisors: dict[Node, Node] = {}  # by the 64-bit form of 2 ** 32 over each

    def __call__(self, builder: Builder, node: Node) -> Node:
        self.b = builder
        if node.op is Op.FCMP and node.predicate is FloatTest.OLT and node.lhs.type in _SMALL:
            type = node.lhs.type
            root = self._single_root if type is FLOAT else self._double_root
            if is_const(node.rhs, _SMALL[type]):
                root(node.lhs, node)
            elif is_const(node.lhs, _SMALL[type] | 1 << type.bits - 1):
                root(builder.make(Op.FNEG, type, node.rhs), node)
        elif node.op is Op.APPROX_RCP and node.type is FLOAT and node.operand.op is Op.UITOFP:
            self._inverse(node.operand.operand, node)
        elif node.op is Op.MUL:
            for inverse, dividend in (node.args, node.args[::-1]):
                if inverse in self._divisors and not dividend.bits >> 32:
                    narrow = builder.make(Op.TRUNC, INT32, dividend)
                    estimate = builder.make(Op.HIGH, INT32, node)
                    self._division(narrow, self._divisors[inverse], estimate)
        while node in self._equal:
            node = self._equal[node]
        return node

    def _choose(self, condition: Node, a: Node, b: Node) -> Node:
        """Makes a select, which compilers also write with the opposite condition."""
        chosen = self.b.select(condition, a, b)
        opposite = self.b.select(self.b.invert(condition), b, a)
        if opposite is not chosen:
            self._equal.setdefault(opposite, chosen)
        return chosen

    def _replace(self, node: Node, by: Node) -> None:
        if node is not by and node.op in (Op.SELECT, Op.SHL):  # or it has folded away
            self._equal[node] = by

    def _real(self, type: Type, value: float) -> Node:
        return self.b.const(type, _bits(type, value))

    def _fma(self, x: Node, y: Node, z: Node) -> Node:
        return self.b.make(Op.FMA, x.type, x, y, z)

    def _residual(self, x: Node, y: Node, z: Node) -> Node:
        """Makes z - x * y."""
        return self._fma(self.b.make(Op.FNEG, x.type, x), y, z)

    def _is_own_root(self, x: Node) -> Node:
        return self.b.make(Op.FCLASS, INT1, x, self.b.const(INT32, _ZERO_OR_PLUS_INFINITY))

    def _single_root(self, x: Node, is_small: Node) -> None:
        """The estimate gives way to the neighbour that the signs of two residuals pick."""
        b, zero = self.b, self._real(FLOAT, 0)

        def real(bits: Node) -> Node:
            return b.make(Op.BITCAST, FLOAT, bits)

        def raw(value: Node) -> Node:
            return b.make(Op.BITCAST, INT32, value)

        def scaled_if_small(bits: Node, value: Node, factor: float) -> Node:
            product = b.binary(Op.FMUL, value, self._real(FLOAT, factor))
            return self._choose(is_small, raw(product), bits)

        scaled = scaled_if_small(raw(x), x, 2.0**32)
        estimate = b.make(Op.APPROX_SQRT, FLOAT, real(scaled))
        down, up = (b.binary(Op.ADD, raw(estimate), step) for step in (-1, 1))
        below, above = (self._residual(real(each), estimate, real(scaled)) for each in (down, up))
        is_high = b.make(Op.FCMP, INT1, below, zero, attr=FloatTest.OLE)
        is_low = b.make(Op.FCMP, INT1, zero, above, attr=FloatTest.OLT)
        root = self._choose(is_low, up, self._choose(is_high, down, raw(estimate)))
        root = scaled_if_small(root, real(root), 2.0**-16)
        result = self._choose(self._is_own_root(real(scaled)), scaled, root)
        self._replace(result, raw(b.make(Op.SQRT, FLOAT, x)))

    def _double_root(self, x: Node, is_small: Node) -> None:
        """One of Goldschmidt's steps, and two of Newton's."""
        b, half = self.b, self._real(DOUBLE, 0.5)

        def if_small(exponent: int) -> Node:
            return self._choose(is_small, b.const(INT32, exponent), b.const(INT32, 0))

        self._replace(b.binary(Op.SHL, if_small(1), 8), if_small(256))  # before LLVM 20
        scaled = b.make(Op.LDEXP, DOUBLE, x, if_small(256))
        estimate = b.make(Op.APPROX_RSQRT, DOUBLE, scaled)
        root, slope = b.binary(Op.FMUL, scaled, estimate), b.binary(Op.FMUL, estimate, half)
        error = self._residual(slope, root, half)
        root, slope = self._fma(root, error, root), self._fma(slope, error, slope)
        for _ in range(2):
            root = self._fma(self._residual(root, root, scaled), slope, root)
        root = b.make(Op.LDEXP, DOUBLE, root, if_small(-128))
        wholes = [
            b.make(Op.BITCAST, INT64, each) for each in (scaled, root, b.make(Op.SQRT, DOUBLE, x))
        ]
        for op, type in ((Op.COPY, INT64), (Op.TRUNC, INT32), (Op.HIGH, INT32)):
            special, usual, exact = (b.make(op, type, whole) for whole in wholes)
            self._replace(self._choose(self._is_own_root(scaled), special, usual), exact)

    def _inverse(self, divisor: Node, reciprocal: Node) -> None:
        """A float estimate of 2 ** 32 over the divisor, and one of Newton's steps in integers."""
        if divisor.type is not INT32:
            return
        b = self.b
        scaled = b.binary(Op.FMUL, reciprocal, self._real(FLOAT, _ALMOST_2_TO_32))
        estimate = b.make(Op.FPTOUI, INT32, scaled)
        error = b.binary(Op.MUL, b.binary(Op.SUB, b.const(INT32, 0), divisor), estimate)
        step = b.binary(Op.MUL, *(b.make(Op.ZEXT, INT64, each) for each in (estimate, error)))
        inverse = b.binary(Op.ADD, estimate, b.make(Op.HIGH, INT32, step))
        self._divisors[b.make(Op.ZEXT, INT64, inverse)] = divisor

    def _division(self, dividend: Node, divisor: Node, quotient: Node) -> None:
        """Two corrections of a quotient that may be too low."""
        if dividend.varying and not (divisor.varying or divisor.op is Op.CONST):
            return  # with one inverse for all lanes, the sequence is quicker than dividing
        b = self.b
        rest = b.binary(Op.SUB, dividend, b.binary(Op.MUL, quotient, divisor))
        for _ in range(2):
            is_done = b.test(Op.ULT, rest, divisor)
            quotient = self._choose(is_done, quotient, b.binary(Op.ADD, quotient, 1))
            rest = self._choose(is_done, rest, b.binary(Op.SUB, rest, divisor))
        exact = b.binary(Op.UDIV, dividend, b.binary(Op.UMAX, divisor, 1))
        # The inverse of 0 saturates, and both corrections apply.
        by_zero = b.binary(Op.ADD, b.binary(Op.UMAX, dividend, 1), 1)
        self._replace(quotient, b.select(b.test(Op.EQ, divisor, 0), by_zero, exact))
        self._replace(rest, b.binary(Op.SUB, dividend, b.binary(Op.MUL, exact, divisor)))


@ir_pass("idioms")
def recognise_idioms(function: Function) -> None:
    if any(node.op in APPROXIMATIONS for block in function.blocks for node in block.nodes):
        rebuild(function, _Recogniser())
