"""Fits a lifted kernel to an NVIDIA GPU."""

from __future__ import annotations

from softwave.backends.cuda.float_atomics import use_float_atomics
from softwave.backends.llvm.lowering import expand_missing_op, lower_operations
from softwave.ir.builder import Builder
from softwave.ir.graph import Function, Node
from softwave.ir.ops import Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.passes.phis import remove_trivial_phis
from softwave.ir.passes.thread_votes import fold_nonempty_masks
from softwave.ir.types import FLOAT, INT32

_FROM_FLOAT = {  # by the operation and its result
    (Op.APPROX_RCP, FLOAT): "llvm.nvvm.rcp.approx.ftz.f",
    (Op.FPTOSI, INT32): "llvm.nvvm.f2i.rz",
    (Op.FPTOUI, INT32): "llvm.nvvm.f2ui.rz",
}


def intrinsic_for(node: Node) -> str | None:
    """Returns the intrinsic, if one instruction does what LLVM would otherwise spell out."""
    name = _FROM_FLOAT.get((node.op, node.type))
    return name if name and node.operand.type is FLOAT else None


def lower_operation(builder: Builder, node: Node) -> Node:
    return node if intrinsic_for(node) else expand_missing_op(builder, node)


@ir_pass("drop-needless-quieting")
def drop_needless_quieting(function: Function) -> None:
    """Skips the quieting of an f32 minimum's or maximum's operands: the card treats NaNs alike."""
    for node in function.nodes():
        if node.op in (Op.FMIN, Op.FMAX) and node.type is FLOAT:
            a, b = (arg.operand if arg.op is Op.QUIET else arg for arg in node.args)
            if a is not b and Op.CONST not in (a.op, b.op):  # which LLVM might fold
                function.edit(node, node.op, a, b)


def lower(function: Function) -> None:
    use_float_atomics(function)
    remove_trivial_phis(function)
    fold_nonempty_masks(function)
    drop_needless_quieting(function)
    lower_operations(function, lower_operation)
