"""What a dispatch would be like without a fault, for the timing model to say what that saves."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from softwave.record.counters import Counters
from softwave.timing.prediction import predict

if TYPE_CHECKING:
    from softwave.analysis.profiles import Profile
    from softwave.timing.simulator import Floats
    from softwave.timing.workload import DispatchTrace

Rows = list[int]

_TRAFFIC = ("_read_bytes", "_write_bytes", "_hits", "_misses")
_TILE_SIDE = 16  # of the tile in LDS that is supposed: each value is then loaded so much less often


def _changed(
    trace: DispatchTrace, rows: Rows, names: Iterable[str], new: Callable[[Floats], Floats]
) -> DispatchTrace:
    counters = Counters(trace.counters)
    for name in names:
        counters[name] = counters[name].copy()
        counters[name][rows] = new(counters[name][rows])
    return trace._replace(counters=counters)


def _traffic(trace: DispatchTrace) -> list[str]:
    return [name for name in trace.counters if name.endswith(_TRAFFIC)]


def _full_waves(profile: Profile, trace: DispatchTrace, rows: Rows) -> DispatchTrace:
    rows = trace.counters.lane_slots.nonzero()[0].tolist()
    active = trace.counters.active_lanes[rows] / trace.counters.lane_slots[rows]
    return _changed(trace, rows, ("instructions", "valu_cycles"), lambda old: old * active)


def _coalesced(profile: Profile, trace: DispatchTrace, rows: Rows) -> DispatchTrace:
    ideal, actual = trace.counters.ideal_transactions[rows], trace.counters.transactions[rows]
    most = ideal * trace.gpu.caches[0].line_bytes
    sizes = [name for name in _traffic(trace) if name.endswith("_bytes")]
    trace = _changed(trace, rows, sizes, lambda old: np.minimum(old, most))
    counts = ["transactions", *(name for name in _traffic(trace) if name not in sizes)]
    return _changed(trace, rows, counts, lambda old: old * ideal / np.maximum(actual, 1))


def _without_conflicts(profile: Profile, trace: DispatchTrace, rows: Rows) -> DispatchTrace:
    extra = trace.counters.lds_conflict_cycles[rows]
    return _changed(trace, rows, ["lds_cycles"], lambda old: old - extra)


def _one_atomic_each(profile: Profile, trace: DispatchTrace, rows: Rows) -> DispatchTrace:
    conflicts = trace.counters.atomic_conflicts[rows]
    plain, swaps = trace.busiest_address
    if trace.counters.memory_requests[rows].any():
        trace = trace._replace(
            busiest_address=(max(plain - conflicts.sum(), 0), swaps / trace.wave_size)
        )
    return _changed(trace, rows, ["lds_cycles"], lambda old: np.maximum(old - conflicts, 0))


def _in_registers(profile: Profile, trace: DispatchTrace, rows: Rows) -> DispatchTrace:
    names = [name for name in trace.counters if name != "instructions"]
    return _changed(trace, rows, names, np.zeros_like)


def _tiled(profile: Profile, trace: DispatchTrace, rows: Rows) -> DispatchTrace:
    """Turns most loads into reads of LDS. Memory still gives each byte once."""
    once = trace.counters.fetch_bytes[rows]
    reads = trace.counters.memory_requests[rows] * trace.wave_size / trace.gpu.generation.lds_banks
    trace = _changed(trace, rows, ["lds_cycles"], lambda old: old + reads)
    nearer = [name for name in _traffic(trace) if not name.startswith(("l3", "dram"))]
    trace = _changed(trace, rows, nearer, lambda old: old / _TILE_SIDE)
    trace = _changed(trace, rows, ["l2_read_bytes"], lambda old: np.maximum(old, once))
    return _changed(trace, rows, ["transactions", "memory_requests"], np.zeros_like)


def _next_occupancy(profile: Profile, trace: DispatchTrace, rows: Rows) -> DispatchTrace:
    change = profile.occupancy.next_steps[0].change
    demand = profile.kernel.demand(profile.longest.shape)
    fuller = demand.but(change).on(trace.gpu)
    # The paths are those of the present workgroups, so others count as so many of these.
    size = change.get("workgroup_size", demand.workgroup_size) / demand.workgroup_size
    return trace._replace(occupancy=fuller._replace(workgroups=int(fuller.workgroups * size)))


def _single_precision(profile: Profile, trace: DispatchTrace, rows: Rows) -> DispatchTrace:
    return _changed(trace, rows, ["valu_cycles"], lambda old: old / trace.gpu.rates.f64_slowdown)


_REMEDIES: dict[str, Callable[[Profile, DispatchTrace, Rows], DispatchTrace]] = {
    "divergence": _full_waves,
    "partial_waves": _full_waves,
    "uncoalesced": _coalesced,
    "bank_conflicts": _without_conflicts,
    "atomic_contention": _one_atomic_each,
    "scratch": _in_registers,
    "reuse": _tiled,
    "occupancy": _next_occupancy,
    "double_precision": _single_precision,
}


def saving_ns(profile: Profile, kind: str, rows: Rows) -> float | None:
    """Returns the gain in the mean dispatch; None if the model does not charge for the fault."""
    trace, prediction = profile.typical.trace, profile.typical.prediction
    if kind == "many_launches":
        return prediction.launch_ns
    if kind == "small_grid":
        return profile.work_ns * (1 - prediction.share)
    if kind not in _REMEDIES:
        return None
    left = predict(_REMEDIES[kind](profile, trace, rows)).work_ns / max(prediction.work_ns, 1)
    return profile.work_ns * max(1 - left, 0)
