"""Finds the waves that have nothing left to do but meet barriers, as most have in a reduction.

Such a wave may as well end: a barrier does not wait for one that has. This is a backward analysis
over sets of waves, a bit for each. A branch whose condition depends only on the wave's number is
evaluated for all waves at once, by folding constants that have a lane for each wave.
"""

from __future__ import annotations

from functools import reduce
from operator import and_

from softwave.backends.cpu.native_library import MAX_WAVES
from softwave.ir.folding import fold
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.inputs import WAVE
from softwave.ir.ops import EFFECTS, Op

_ALL_WAVES = (1 << MAX_WAVES) - 1
_DEEPEST_CONDITION = 8
_WORK = EFFECTS - {Op.FENCE}


def _in_each_wave(node: Node, depth: int) -> Node | None:
    """Returns a constant with a lane for each wave, if the node depends on nothing else."""
    if node.op is Op.CONST:
        return node
    values: int | tuple[int, ...] | None = None
    if node.op is Op.INPUT and node.input is WAVE:
        values = tuple(range(MAX_WAVES))
    elif depth and node.args and not node.varying and node.op not in (Op.PHI, Op.UDIV):
        args = tuple(filter(None, (_in_each_wave(arg, depth - 1) for arg in node.args)))
        values = fold(node.op, node.type, args, MAX_WAVES) if len(args) == len(node.args) else None
    return Node(Op.LANES, node.type, (), values, True, 0) if isinstance(values, tuple) else None


def idle_waves(function: Function) -> dict[Block, int]:
    """Returns, for each block, a bit for each wave that has no effect from its start on."""
    idle: dict[Block, int] = {}
    for block in reversed(function.blocks):
        onward = [idle.get(successor, 0) for successor in block.successors]  # none on a back edge
        has_effect = any(node.op in _WORK for node in block.nodes)
        if has_effect or not (onward or block.exit is Exit.END):
            idle[block] = 0
            continue
        idle[block] = reduce(and_, onward, _ALL_WAVES)
        if block.exit is Exit.BRANCH and block.condition and len(set(onward)) > 1:
            test = _in_each_wave(block.condition, _DEEPEST_CONDITION)
            for wave, holds in enumerate(test.values if test and test.varying else ()):
                idle[block] |= onward[not holds] & 1 << wave
    return idle
