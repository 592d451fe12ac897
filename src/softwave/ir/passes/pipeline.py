"""Recovers what the source knew and machine code hides, so that back ends can emit tight code."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from softwave.ir.analyses.lane_sets import TooComplex
from softwave.ir.analyses.masks import Masks
from softwave.ir.graph import Function
from softwave.ir.passes.demand import drop_unneeded_merges
from softwave.ir.passes.induction import split_induction_variables
from softwave.ir.passes.manager import ir_pass
from softwave.ir.passes.phi_bits import infer_known_bits
from softwave.ir.passes.phis import convert_masks, fuse_halves, remove_trivial_phis
from softwave.ir.passes.rebuild import rebuild
from softwave.ir.passes.uniformity import infer_uniformity


def _simplify_masks(function: Function) -> None:
    with suppress(TooComplex):
        Masks(function).replace_equal_predicates()


def _drop_merges(function: Function) -> None:
    with suppress(TooComplex):
        drop_unneeded_merges(Masks(function))


_PIPELINE: tuple[Callable[[Function], None], ...] = (
    remove_trivial_phis,
    fuse_halves,
    convert_masks,
    _simplify_masks,
    remove_trivial_phis,
    _drop_merges,
    remove_trivial_phis,
    fuse_halves,
    infer_uniformity,
    split_induction_variables,
    remove_trivial_phis,
    infer_known_bits,
)


@ir_pass("simplify")
def simplify(function: Function) -> None:
    rebuild(function)


def optimise(function: Function) -> None:
    rebuild(function)
    for each_pass in _PIPELINE:
        each_pass(function)
        if function.edited:
            rebuild(function)
