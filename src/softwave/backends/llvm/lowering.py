"""Spells out the ops of the IR that LLVM has no instruction for."""

from __future__ import annotations

from softwave.ir.builder import Builder
from softwave.ir.graph import Node
from softwave.lift import floats
from softwave.lift.values import wrap

_EXPANSIONS = {
    "quiet": floats.quiet,
    "signalling": floats.signalling,
    "rough_rsqrt": floats.rough_rsqrt,
}


def expand_missing_op(builder: Builder, node: Node) -> Node:
    expansion = _EXPANSIONS.get(node.op)
    return expansion(wrap(builder, node.args[0])).node if expansion else node
