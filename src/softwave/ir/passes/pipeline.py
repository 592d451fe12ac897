"""The passes that every kernel goes through. They recover what machine code hides of its source."""

from __future__ import annotations

from softwave.ir.attributes import Space
from softwave.ir.graph import Function, Node
from softwave.ir.ops import ACCESSES, Op
from softwave.ir.passes.branch_folding import merge_straight_blocks
from softwave.ir.passes.call_coldness import mark_cold_blocks
from softwave.ir.passes.demanded_lanes import simplify_demanded_lanes
from softwave.ir.passes.idioms import recognise_idioms
from softwave.ir.passes.induction import split_induction_variables
from softwave.ir.passes.manager import ir_pass
from softwave.ir.passes.phi_bits import infer_known_bits
from softwave.ir.passes.phis import convert_mask_phis, fuse_halves, remove_trivial_phis
from softwave.ir.passes.predicate_cse import merge_equal_predicates
from softwave.ir.passes.promote_flat import fix_apertures, promote_flat_accesses
from softwave.ir.passes.promote_lane_spills import forward_lane_spills
from softwave.ir.passes.rebuild import rebuild
from softwave.ir.passes.stack_slots import forward_stack_slots, remove_dead_stack_stores
from softwave.ir.passes.uniformity import infer_uniformity

_MAY_SPILL = ACCESSES | {Op.WRITE_LANE}
_MOST_LEVELS_OF_STACK = 4
_MOST_ROUNDS = 3
_NODES_PER_VALUE = 400  # that passes may go over again, for each value that the stack has given up


@ir_pass("simplify")
def simplify(function: Function) -> None:
    """Runs CSE, address space inference, branch folding and DCE, even where nothing was edited."""
    rebuild(function)


@ir_pass("merge-blocks")
def merge_blocks(function: Function) -> None:
    merge_straight_blocks(function)


def _remove_masking(function: Function) -> None:
    fuse_halves(function)
    convert_mask_phis(function)
    convert_mask_phis(function)  # for those that meet what only the first has shown to be a mask
    merge_equal_predicates(function)
    remove_trivial_phis(function)
    simplify_demanded_lanes(function)
    remove_trivial_phis(function)
    fuse_halves(function)


def _may_use_stack(node: Node) -> bool:
    return node.op in _MAY_SPILL and (
        node.op is Op.WRITE_LANE or node.access.space in (Space.SCRATCH, Space.FLAT)
    )


def _is_worth_a_round(function: Function, values: int) -> bool:
    return values * _NODES_PER_VALUE >= sum(len(block.nodes) for block in function.blocks)


def _remove_stack(function: Function) -> int:
    """Returns how many values it has found. Each may be a pointer, or a caller's frame."""
    total = 0
    for _ in range(_MOST_LEVELS_OF_STACK):
        promote_flat_accesses(function)
        found = forward_stack_slots(function) + forward_lane_spills(function)
        total += found
        if found:
            remove_trivial_phis(function)
        remove_dead_stack_stores(function)
        if not (found and _is_worth_a_round(function, found)):
            break
    return total


def optimise(function: Function) -> None:
    simplify(function)
    remove_trivial_phis(function)
    has_stack = not function.is_observed and any(map(_may_use_stack, function.nodes()))
    if has_stack:
        _remove_stack(function)
    merge_blocks(function)
    _remove_masking(function)
    # Masking hides pointers, and the stack hides masks.
    for _ in range(_MOST_ROUNDS if has_stack else 0):
        if not (found := _remove_stack(function)) or not _is_worth_a_round(function, found):
            break
        _remove_masking(function)
    fix_apertures(function)
    infer_uniformity(function)
    recognise_idioms(function)
    split_induction_variables(function)
    remove_trivial_phis(function)
    merge_blocks(function)
    infer_known_bits(function)
    mark_cold_blocks(function)
