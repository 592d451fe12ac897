"""Chooses the probes that a workgroup skips while it repeats another. See native/trace.c."""

from __future__ import annotations

from softwave.ir.graph import Function
from softwave.ir.ops import Op
from softwave.ir.passes.manager import ir_pass
from softwave.observers.check.sites import CheckSite, Flags

# Each changes only its workgroup's state, and looks at nothing but that, its lanes and addresses.
_OF_THE_GROUP = {"check_barrier", "check_end", "check_fence", "check_wave_barrier"}
_OF_ACCESSES = {
    "check_exchange_lds",
    *(f"check_{verb}_{space}" for verb in ("read", "write") for space in ("lds", "scratch")),
}
_CONCERNING_VALUES = Flags.SYNCHRONISES | Flags.POLLS | Flags.MAY_SIGNAL


@ir_pass("check-memoise")
def memoise_probes(function: Function, sites: list[CheckSite]) -> None:
    for node in (each for each in function.nodes() if each.op is Op.PROBE):
        probe = node.probe
        if probe.function in _OF_THE_GROUP or (
            probe.function in _OF_ACCESSES and not sites[probe.site].flags & _CONCERNING_VALUES
        ):
            node.attr = probe._replace(memoised=True)
