"""What a dispatch would be like without a fault, for the timing model to say what that saves."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from softwave.timing.prediction import predict

if TYPE_CHECKING:
    from softwave.observers.profile.profiles import Profile
    from softwave.timing.simulator import Floats
    from softwave.timing.workload import Work

Rows = list[int]

_TRAFFIC = ("_read_bytes", "_write_bytes", "_hits", "_misses")
_TILE_SIDE = 16  # of the tile in LDS that is supposed: each value is then loaded so much less often


def _changed(work: Work, rows: Rows, names: Iterable[str], new: Callable[[Floats], Floats]) -> Work:
    counters = dict(work.counters)
    for name in names:
        counters[name] = counters[name].copy()
        counters[name][rows] = new(counters[name][rows])
    return work._replace(counters=counters)


def _traffic(work: Work) -> list[str]:
    return [name for name in work.counters if name.endswith(_TRAFFIC)]


def _full_waves(profile: Profile, work: Work, rows: Rows) -> Work:
    rows = work.counters["lane_slots"].nonzero()[0].tolist()
    active = work.counters["active_lanes"][rows] / work.counters["lane_slots"][rows]
    return _changed(work, rows, ("instructions", "valu_cycles"), lambda old: old * active)


def _coalesced(profile: Profile, work: Work, rows: Rows) -> Work:
    ideal, actual = (work.counters[name][rows] for name in ("ideal_transactions", "transactions"))
    most = ideal * work.gpu.caches[0].line_bytes
    sizes = [name for name in _traffic(work) if name.endswith("_bytes")]
    work = _changed(work, rows, sizes, lambda old: np.minimum(old, most))
    counts = ["transactions", *(name for name in _traffic(work) if name not in sizes)]
    return _changed(work, rows, counts, lambda old: old * ideal / np.maximum(actual, 1))


def _without_conflicts(profile: Profile, work: Work, rows: Rows) -> Work:
    extra = work.counters["lds_conflict_cycles"][rows]
    return _changed(work, rows, ["lds_cycles"], lambda old: old - extra)


def _one_atomic_each(profile: Profile, work: Work, rows: Rows) -> Work:
    turns = work.counters["atomic_conflicts"][rows]
    plain, swaps = work.busiest_address
    if work.counters["memory_requests"][rows].any():
        work = work._replace(busiest_address=(max(plain - turns.sum(), 0), swaps / work.wave_size))
    return _changed(work, rows, ["lds_cycles"], lambda old: np.maximum(old - turns, 0))


def _in_registers(profile: Profile, work: Work, rows: Rows) -> Work:
    names = [name for name in work.counters if name != "instructions"]
    return _changed(work, rows, names, np.zeros_like)


def _tiled(profile: Profile, work: Work, rows: Rows) -> Work:
    """Most loads become reads of LDS. Memory still gives each byte once."""
    once = work.counters["fetch_bytes"][rows]
    reads = work.counters["memory_requests"][rows] * work.wave_size / work.gpu.generation.lds_banks
    work = _changed(work, rows, ["lds_cycles"], lambda old: old + reads)
    nearer = [name for name in _traffic(work) if not name.startswith(("l3", "dram"))]
    work = _changed(work, rows, nearer, lambda old: old / _TILE_SIDE)
    work = _changed(work, rows, ["l2_read_bytes"], lambda old: np.maximum(old, once))
    return _changed(work, rows, ["transactions", "memory_requests"], np.zeros_like)


def _next_occupancy(profile: Profile, work: Work, rows: Rows) -> Work:
    change = profile.occupancy["next_steps"][0]["change"]
    demand = profile.kernel.demand(profile.longest.shape)
    fuller = demand.but(change).on(work.gpu)
    # The paths are those of the present workgroups, so others count as so many of these.
    size = change.get("workgroup_size", demand.workgroup_size) / demand.workgroup_size
    return work._replace(occupancy=fuller._replace(workgroups=int(fuller.workgroups * size)))


def _single_precision(profile: Profile, work: Work, rows: Rows) -> Work:
    return _changed(work, rows, ["valu_cycles"], lambda old: old / work.gpu.rates.f64_slowdown)


_REMEDIES: dict[str, Callable[[Profile, Work, Rows], Work]] = {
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
    """In the mean dispatch. None for a fault that the model does not charge for."""
    work, prediction = profile.typical.work, profile.typical.prediction
    if kind == "many_launches":
        return prediction.launch_ns
    if kind == "small_grid":
        return profile.work_ns * (1 - prediction.share)
    if kind not in _REMEDIES:
        return None
    left = predict(_REMEDIES[kind](profile, work, rows)).work_ns / max(prediction.work_ns, 1)
    return profile.work_ns * max(1 - left, 0)
