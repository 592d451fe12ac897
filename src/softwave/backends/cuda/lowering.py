"""Fits a lifted kernel to an NVIDIA GPU."""

from __future__ import annotations

from softwave.backends.cuda.float_atomics import use_float_atomics
from softwave.backends.cuda.stale_masks import drop_stale_masks
from softwave.backends.llvm.lowering import (
    expand_missing_op,
    lower_operations,
    normal_power_of_two,
    refined_reciprocal_root,
)
from softwave.ir.builder import Builder
from softwave.ir.graph import Function, Node
from softwave.ir.ops import Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.passes.packed_arrays import unpack_arrays
from softwave.ir.passes.phis import remove_trivial_phis
from softwave.ir.passes.thread_votes import fold_nonempty_masks
from softwave.ir.types import DOUBLE, FLOAT, INT32
from softwave.lift.floats import is_nan
from softwave.lift.values import select, wrap

# By the operation, its result and its operand. Of every f32, an H200's reciprocal is within
# 0.98 ulp and its root within 0.95, which meets AMD's bound of 1. Its reciprocal root (1.52),
# exponential (2.06), logarithm and sine do not.
_INTRINSICS = {
    (Op.APPROX_RCP, FLOAT, FLOAT): "llvm.nvvm.rcp.approx.ftz.f",
    (Op.APPROX_SQRT, FLOAT, FLOAT): "llvm.nvvm.sqrt.approx.ftz.f",
    (Op.APPROX_RSQRT, FLOAT, FLOAT): "llvm.nvvm.rsqrt.approx.ftz.f",
    (Op.APPROX_RSQRT, DOUBLE, DOUBLE): "llvm.nvvm.rsqrt.approx.d",
    (Op.SDOT4, INT32, INT32): "llvm.nvvm.idp4a.s.s",
    (Op.UDOT4, INT32, INT32): "llvm.nvvm.idp4a.u.u",
    (Op.SUDOT4, INT32, INT32): "llvm.nvvm.idp4a.s.u",
    (Op.FPTOSI, INT32, FLOAT): "llvm.nvvm.f2i.rz",
    (Op.FPTOUI, INT32, FLOAT): "llvm.nvvm.f2ui.rz",
    (Op.FPTOSI, INT32, DOUBLE): "llvm.nvvm.d2i.rz",
    (Op.FPTOUI, INT32, DOUBLE): "llvm.nvvm.d2ui.rz",
}
# LLVM's integer divisions take the reciprocal of a converted divisor, and go wrong if that is up to
# 1 ulp too high. So it is rounded correctly, unless its operand is plainly a float's arithmetic.
_NEVER_A_DIVISOR = frozenset({Op.FADD, Op.FSUB, Op.FMUL, Op.FMA, Op.SQRT, Op.APPROX_SQRT})


def intrinsic_for(node: Node) -> str | None:
    """Returns the intrinsic, if one instruction does what LLVM would otherwise spell out."""
    if node.op is Op.APPROX_RCP and node.type is FLOAT and node.operand.op not in _NEVER_A_DIVISOR:
        return "llvm.nvvm.rcp.rn.ftz.f"
    return _INTRINSICS.get((node.op, node.type, node.operand.type)) if node.args else None


def lower_operation(builder: Builder, node: Node) -> Node:
    if node.op is Op.APPROX_RSQRT:
        return refined_reciprocal_root(wrap(builder, node.operand), wrap(builder, node)).node
    if node.op in (Op.FPTOSI, Op.FPTOUI) and node.operand.type is DOUBLE and intrinsic_for(node):
        # The card saturates, but makes 0x8000_0000 of a double's NaN.
        return select(is_nan(wrap(builder, node.operand)), 0, wrap(builder, node)).node
    if node.op is Op.LDEXP:
        x, exponent = (wrap(builder, arg) for arg in node.args)
        if normal_power_of_two(x, exponent) is None:
            return node  # to become a branch
    return node if intrinsic_for(node) else expand_missing_op(builder, node)


@ir_pass("drop-needless-quieting")
def drop_needless_quieting(function: Function) -> None:
    """Skips the quieting of an f32 minimum's or maximum's operands: the card treats NaNs alike."""
    for node in function.nodes():
        if node.op in (Op.FMIN, Op.FMAX) and node.type is FLOAT:
            a, b = (arg.operand if arg.op is Op.QUIET else arg for arg in node.args)
            if a is not b and Op.CONST not in (a.op, b.op):  # which LLVM might fold
                function.edit(node, node.op, a, b)


def _lower_as_baseline_rounds(builder: Builder, node: Node) -> Node:
    """The baseline tier cannot see a reciprocal's operand, and so rounds each correctly."""
    if node.op is Op.APPROX_RCP:
        return expand_missing_op(builder, node)
    return lower_operation(builder, node)


def lower(function: Function, is_tiered: bool = False) -> None:
    use_float_atomics(function)
    unpack_arrays(function)
    drop_stale_masks(function)
    remove_trivial_phis(function)
    fold_nonempty_masks(function)
    drop_needless_quieting(function)
    lower_operations(function, _lower_as_baseline_rounds if is_tiered else lower_operation)
