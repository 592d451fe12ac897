"""Lowers the operations that a target has no instruction for to those that it has."""

from __future__ import annotations

from softwave.ir.builder import Builder
from softwave.ir.graph import Function, Node
from softwave.ir.ops import Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.passes.rebuild import Lowering, rebuild
from softwave.lift import floats
from softwave.lift.values import wrap

_EXPANSIONS = {
    Op.QUIET: floats.quiet,
    Op.SIGNALLING: floats.signalling,
    Op.ROUGH_RSQRT: floats.rough_rsqrt,
}


def expand_missing_op(builder: Builder, node: Node) -> Node:
    """Expands the operations that LLVM lacks on every target."""
    expansion = _EXPANSIONS.get(node.op)
    return expansion(wrap(builder, node.operand)).node if expansion else node


@ir_pass("lower-operations")
def lower_operations(function: Function, lowering: Lowering) -> None:
    """Replaces each node by what a back end's `lowering` makes of it."""
    rebuild(function, lowering)
