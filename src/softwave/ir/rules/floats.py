"""Rules for floats. Most remove tests for signalling NaNs, which no arithmetic produces."""

from __future__ import annotations

from softwave.ir.attributes import FloatTest
from softwave.ir.builder import Builder
from softwave.ir.graph import Node
from softwave.ir.matching import is_const
from softwave.ir.ops import APPROXIMATIONS, Op
from softwave.ir.rules.registry import rule
from softwave.ir.types import FLOAT, INT1, Type

_ARITHMETIC = frozenset(
    {
        Op.FADD,
        Op.FSUB,
        Op.FMUL,
        Op.FDIV,
        Op.FMA,
        Op.SQRT,
        Op.FMIN,
        Op.FMAX,
        Op.QUIET,
        Op.SITOFP,
        Op.UITOFP,
    }
    | {Op.FPEXT, Op.FPTRUNC, Op.FLOOR, Op.CEIL, Op.FTRUNC, Op.RINT, Op.LDEXP}
    | APPROXIMATIONS
)
_INFINITY = {16: 0x7C00, 32: 0x7F80_0000, 64: 0x7FF << 52}
_ONE = {16: 0x3C00, 32: 0x3F80_0000, 64: 0x3FF << 52}
_MIRRORED = {
    FloatTest.OGT: FloatTest.OLT,
    FloatTest.OGE: FloatTest.OLE,
    FloatTest.UGT: FloatTest.ULT,
    FloatTest.UGE: FloatTest.ULE,
}


def _is_quiet(x: Node, depth: int = 3) -> bool:
    if x.op is Op.CONST:
        return x.value & x.type.mask >> 1 <= _INFINITY[x.type.bits]
    if x.op in (Op.FNEG, Op.FABS, Op.FLUSH, Op.SELECT) and depth:
        return all(_is_quiet(arg, depth - 1) for arg in x.args if arg.type is x.type)
    return x.op in _ARITHMETIC


def is_flushed(x: Node, type: Type, depth: int = 4) -> bool:
    """Returns whether the node's bits, as a float of this type, are never a denormal."""
    if x.op is Op.CONST:
        return bool(x.value & _INFINITY[type.bits]) or not x.value & type.mask >> 1
    if x.op in (Op.FNEG, Op.FABS, Op.BITCAST, Op.SELECT) and depth:
        return all(is_flushed(arg, type, depth - 1) for arg in x.args if arg.type is not INT1)
    return x.op in (Op.FLUSH, Op.SITOFP, Op.UITOFP) or (x.op in APPROXIMATIONS and type is FLOAT)


@rule(Op.FLUSH)
def _flush(b: Builder, type: Type, attr: None, x: Node) -> Node | None:
    return x if is_flushed(x, type) else None


@rule(Op.FCMP)
def _fcmp(b: Builder, type: Type, predicate: FloatTest, x: Node, y: Node) -> Node | None:
    mirrored = _MIRRORED.get(predicate)
    return b.make(Op.FCMP, type, y, x, attr=mirrored) if mirrored else None


@rule(Op.QUIET)
def _quiet(b: Builder, type: Type, attr: None, x: Node) -> Node | None:
    return x if _is_quiet(x) else None


@rule(Op.SIGNALLING)
def _signalling(b: Builder, type: Type, attr: None, x: Node) -> Node | None:
    return b.const(INT1, 0) if _is_quiet(x) else None


# LLVM would fold the next four to their operand, and so let a signalling NaN through.
@rule(Op.FADD)
def _fadd(b: Builder, type: Type, attr: None, x: Node, y: Node) -> Node | None:
    return b.make(Op.QUIET, type, x) if is_const(y, 1 << type.bits - 1) else None


@rule(Op.FSUB)
def _fsub(b: Builder, type: Type, attr: None, x: Node, y: Node) -> Node | None:
    if is_const(y, 0) or is_const(x, 1 << type.bits - 1):
        return b.make(Op.FADD, type, x, b.make(Op.FNEG, type, y))
    return None


@rule(Op.FMUL)
def _fmul(b: Builder, type: Type, attr: None, x: Node, y: Node) -> Node | None:
    if y.op is not Op.CONST or y.value & type.mask >> 1 != _ONE[type.bits]:
        return None
    return b.make(Op.QUIET, type, x if y.value == _ONE[type.bits] else b.make(Op.FNEG, type, x))


@rule(Op.FMA)
def _fma(b: Builder, type: Type, attr: None, x: Node, y: Node, z: Node) -> Node | None:
    if is_const(z, 1 << type.bits - 1):
        return b.make(Op.FMUL, type, x, y)
    # Compilers negate with an integer instruction at times, which would hide a division.
    for factor, other in ((x, y), (y, x)):
        bits = factor.operand if factor.op is Op.BITCAST else factor
        if bits.op is Op.XOR and is_const(bits.rhs, 1 << type.bits - 1):
            negated = b.make(Op.FNEG, type, b.make(Op.BITCAST, type, bits.lhs))
            return b.make(Op.FMA, type, negated, other, z)
    return None


@rule(Op.FNEG)
def _fneg(b: Builder, type: Type, attr: None, x: Node) -> Node | None:
    if x.op is Op.CONST:
        return b.const(type, x.value ^ 1 << type.bits - 1)
    return x.operand if x.op is Op.FNEG else None


@rule(Op.FABS)
def _fabs(b: Builder, type: Type, attr: None, x: Node) -> Node | None:
    if x.op is Op.CONST:
        return b.const(type, x.value & type.mask >> 1)
    return b.make(Op.FABS, type, x.operand) if x.op in (Op.FNEG, Op.FABS) else None
