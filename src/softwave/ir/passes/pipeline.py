"""The passes that every kernel goes through. They recover what machine code hides of its source."""

from __future__ import annotations

from softwave.ir.graph import Function
from softwave.ir.passes.demanded_lanes import simplify_demanded_lanes
from softwave.ir.passes.idioms import recognise_idioms
from softwave.ir.passes.induction import split_induction_variables
from softwave.ir.passes.manager import ir_pass
from softwave.ir.passes.phi_bits import infer_known_bits
from softwave.ir.passes.phis import convert_mask_phis, fuse_halves, remove_trivial_phis
from softwave.ir.passes.predicate_cse import merge_equal_predicates
from softwave.ir.passes.rebuild import rebuild
from softwave.ir.passes.uniformity import infer_uniformity


@ir_pass("simplify")
def simplify(function: Function) -> None:
    """Runs CSE, address space inference, branch folding and DCE, even where nothing was edited."""
    rebuild(function)


_PIPELINE = (
    simplify,
    remove_trivial_phis,
    fuse_halves,
    convert_mask_phis,
    merge_equal_predicates,
    remove_trivial_phis,
    simplify_demanded_lanes,
    remove_trivial_phis,
    fuse_halves,
    infer_uniformity,
    recognise_idioms,
    split_induction_variables,
    remove_trivial_phis,
    infer_known_bits,
)


def optimise(function: Function) -> None:
    for each_pass in _PIPELINE:
        each_pass(function)
