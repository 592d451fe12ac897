"""Chooses how many lanes run at a time in each part of a kernel, and then lowers each part."""

from __future__ import annotations

from softwave.backends.cpu.array_demotion import demote_arrays
from softwave.backends.cpu.broadcasts import yields_anywhere
from softwave.backends.cpu.disjoint_rows import add_row_copies
from softwave.backends.cpu.host import Host
from softwave.backends.cpu.kept_lanes import drop_needless_merges
from softwave.backends.cpu.lowering import (
    carry_floats_as_floats,
    lower,
    lower_operation,
)
from softwave.backends.cpu.mask_logic import hoist_invariant_masks, shorten_masks
from softwave.backends.cpu.packing import pack_groups
from softwave.backends.cpu.regions import (
    independent_votes,
    is_private,
    list_as_scheduled,
    restore_votes,
    take_votes,
)
from softwave.backends.cpu.register_arrays import switch_on_register_indices
from softwave.backends.cpu.register_pairs import split_register_pairs
from softwave.backends.cpu.skips import if_convert_skips
from softwave.backends.cpu.small_groups import drop_barriers, narrow_waves
from softwave.backends.cpu.stragglers import add_straggler_copies, blocks_of_few_lanes
from softwave.backends.cpu.subwaves import outline_stretches
from softwave.backends.llvm.lowering import lower_operations
from softwave.ir.analyses.polling import polling_loops
from softwave.ir.attributes import Space
from softwave.ir.flow import loops
from softwave.ir.graph import Exit, Function, Node
from softwave.ir.ops import EFFECTS, Op
from softwave.ir.passes.demanded_lanes import simplify_demanded_lanes
from softwave.ir.passes.induction import split_induction_variables
from softwave.ir.passes.manager import ir_pass
from softwave.ir.passes.packed_arrays import unpack_arrays
from softwave.ir.passes.phis import remove_trivial_phis
from softwave.ir.passes.pipeline import merge_blocks
from softwave.ir.passes.predicate_cse import merge_equal_predicates
from softwave.ir.passes.thread_regions import merge_tails
from softwave.ir.passes.thread_votes import fold_nonempty_masks, isolate_votes

_FEWEST_OUTLINED_NODES = 100  # of a kernel without loops
_MOST_SCALAR_NODES = 2000  # LLVM's passes are slow on more


@ir_pass("outline-regions")
def outline_regions(function: Function, host: Host) -> None:
    """Moves stretches into sub-waves, and gives loops narrower copies. Votes must be isolated."""
    polling = set().union(*polling_loops(function).values())
    watches_lds = yields_anywhere(function)
    independent = independent_votes(function, polling)
    if not polling:
        demote_arrays(function, host)
    votes = take_votes(function, independent.regions)

    def needs_wave(node: Node) -> bool:
        if node.op not in EFFECTS:
            return node.crosses_lanes
        return not is_private(node) or (watches_lds and node.access.space is Space.LDS)

    cold = {block for block in function.blocks if block.is_cold}
    excluded = polling | cold | blocks_of_few_lanes(function, votes)
    for copy in outline_stretches(function, votes, needs_wave, excluded, host):
        add_straggler_copies(copy.function, copy.votes, needs_wave, host)
        restore_votes(copy.function, copy.votes)
    add_straggler_copies(function, votes, needs_wave, host)
    add_row_copies(function, votes, excluded)
    restore_votes(function, votes)


def lower_with_regions(function: Function, lds_capacity: int, host: Host) -> None:
    remove_trivial_phis(function)
    if function.wave_size > 1:
        lower(function, lds_capacity, host)
    else:
        lower_operations(function, lower_operation)
        switch_on_register_indices(function)
        carry_floats_as_floats(function)
    for node in function.nodes():
        if node.op is Op.REGION:
            lower_with_regions(node.region.function, lds_capacity, host)


def _simplify_loops(function: Function) -> None:
    """Votes are isolated before and after."""
    if not loops(function.blocks):
        return
    list_as_scheduled(function)  # merging tails may list a phi's operand after its predecessor
    if split_register_pairs(function):
        remove_trivial_phis(function)
        simplify_demanded_lanes(function)
        isolate_votes(function)
    if if_convert_skips(function):
        remove_trivial_phis(function)
        merge_blocks(function)
        merge_equal_predicates(function)
        isolate_votes(function)
        hoist_invariant_masks(function)
        shorten_masks(function)
        simplify_demanded_lanes(function)
        remove_trivial_phis(function)
        split_induction_variables(function)
    drop_needless_merges(function)
    shorten_masks(function)
    isolate_votes(function)


def choose_widths(function: Function, host: Host) -> None:
    """Fits the kernel's waves to its workgroups, and outlines the regions that want fewer lanes."""
    unpack_arrays(function)
    fold_nonempty_masks(function)
    drop_barriers(function)
    pack_groups(function)
    suspends = polling_loops(function) or any(x.exit is Exit.BARRIER for x in function.blocks)
    nodes = sum(len(block.nodes) for block in function.blocks)
    narrow_waves(function, may_be_scalar=nodes < _MOST_SCALAR_NODES and not suspends)
    if function.wave_size > 1 and (nodes > _FEWEST_OUTLINED_NODES or loops(function.blocks)):
        isolate_votes(function)
        merge_tails(function)
        _simplify_loops(function)
        outline_regions(function, host)
