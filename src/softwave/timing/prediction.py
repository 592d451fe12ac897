"""Predicts a dispatch's time by simulating its busiest WGP or CU, as docs/timing.md describes."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from softwave.timing import rates
from softwave.timing.picture import picture_of
from softwave.timing.power import sustained_clock
from softwave.timing.simulator import FILL_PATH, REASONS, Floats, Simulation, simulate
from softwave.timing.workload import Workload

if TYPE_CHECKING:
    from softwave.record.profiles import WavePicture
    from softwave.timing.workload import DispatchTrace

# The simulation's budget. A round is as many workgroups as the WGP or CU holds at once.
_INSTRUCTIONS, _FEWEST_ROUNDS, _MOST_ROUNDS = 1 << 20, 3, 32
_SATURATED = 0.75  # a resource that is busy for this much of the time is the bottleneck
_BOUND_BY_STALL = {
    "issue": "dependency",
    "unit_busy": "valu",
    "memory": "latency",
    "scalar_memory": "latency",
}


class Prediction(NamedTuple):
    launch_ns: int
    work_ns: float
    limit: str  # of the work: a resource, or what waves wait for
    share: float  # of the device's scarcest resource, which another stream cannot have meanwhile
    clock_mhz: float
    busy_ns: dict[str, float]
    stalls: Floats  # cycles of all waves: a row for each instruction, a column for each reason
    instruction_cycles: Floats  # that a wave spends on one execution of each
    picture: WavePicture
    effort: int  # instructions simulated, about

    @property
    def predicted_ns(self) -> int:
        return self.launch_ns + round(self.work_ns)

    @property
    def bound(self) -> str:
        return self.limit if self.work_ns > self.launch_ns else "launch"

    def scaled(self, factor: float) -> Prediction:
        if factor == 1:
            return self
        busy = {name: time * factor for name, time in self.busy_ns.items()}
        work, stalls = self.work_ns * factor, self.stalls * factor
        return self._replace(work_ns=work, busy_ns=busy, stalls=stalls)


def predict(trace: DispatchTrace) -> Prediction:
    full_clock = rates.loaded_clock_mhz(trace.gpu)
    prediction = _at_clock(trace, full_clock)
    clock = sustained_clock(trace.gpu, full_clock, prediction.work_ns, prediction.busy_ns)
    if clock == full_clock:
        return prediction
    return _at_clock(trace, clock)._replace(effort=2 * prediction.effort)


def _at_clock(trace: DispatchTrace, clock_mhz: float) -> Prediction:
    load = Workload(trace, clock_mhz)
    run, simulated, cycles = _extrapolate(load)
    each = _cycles_of_each(load, run)
    stalls = each * load.executions[:, None]
    # The paths are a sample, and those of long waves are only the start of each loop.
    cycles *= stalls.sum() / trace.workgroups / max(run.cycles.sum() / simulated, 1)
    busy = load.busy_cycles()
    cycles = max(cycles, _longest_wave_cycles(load, cycles), *busy.values())

    nanoseconds = 1000 / clock_mhz
    resident = max(trace.occupancy.workgroups, 1) * load.multiprocessors
    return Prediction(
        launch_ns=trace.gpu.rates.launch_ns,
        work_ns=cycles * nanoseconds,
        limit=_limit(cycles, busy, stalls.sum(0)),
        share=min(max(trace.workgroups / resident, _device_share(load, busy, cycles)), 1),
        clock_mhz=clock_mhz,
        busy_ns={name: value * nanoseconds for name, value in busy.items()},
        stalls=stalls,
        instruction_cycles=each.sum(1),
        picture=picture_of(run, simulated / max(trace.occupancy.workgroups, 1), nanoseconds),
        effort=round(1.5 * run.executions.sum()),
    )


def _extrapolate(load: Workload) -> tuple[Simulation, int, float]:
    """Returns a simulation, its number of workgroups, and the cycles for all of the WGP's or CU's.

    Two runs with the same start and tail differ by whole rounds of the steady state.
    """
    paths, round_size = load.trace.paths, max(load.trace.occupancy.workgroups, 1)
    affordable = _INSTRUCTIONS // max(round_size * paths.instructions_per_group, 1)
    rounds = int(min(max(affordable, _FEWEST_ROUNDS), _MOST_ROUNDS))
    few = max(rounds // 4, 1) * round_size + load.groups % round_size
    many = few + max(rounds // 2, 1) * round_size
    if load.groups <= few + many:
        run = simulate(load.multiprocessor, load.records, paths, load.groups)
        return run, load.groups, run.end
    short, run = (
        simulate(load.multiprocessor, load.records, paths, groups) for groups in (few, many)
    )
    # The sampled workgroups differ, so the two runs are compared by their instructions.
    added = max(run.executions.sum() - short.executions.sum(), 1)
    per_group = max(run.end - short.end, 0) / added * run.executions.sum() / many
    return run, many, run.end + (load.groups - many) * per_group


def _cycles_of_each(load: Workload, run: Simulation) -> Floats:
    """Returns each instruction's mean cycles. One on no path costs what its unit's others do."""
    units, seen = load.records["unit"], run.executions > 0
    each: Floats = run.cycles / np.maximum(run.executions, 1)[:, None]
    for unit in np.unique(units[~seen & (load.executions > 0)]).tolist():
        own, unseen = units == unit, (units == unit) & ~seen
        each[unseen] = run.cycles[own].sum(0) / max(run.executions[own].sum(), 1)
        if not run.executions[own].any():
            each[unseen, 0] = load.records["hold"][unseen] + load.records["latency"][unseen]
    return each


def _longest_wave_cycles(load: Workload, mean_cycles: float) -> float:
    """Times the longest wave alone, which decides where a few workgroups have most of the work."""
    trace = load.trace
    waves = trace.workgroups * len(trace.paths.wave_bounds) / trace.paths.kinds
    if trace.longest_wave * waves < 2 * load.executions.sum():
        return mean_cycles
    paths, length = trace.paths.longest_group()
    records = load.records.copy()
    records["demands"][:, FILL_PATH + 1 :] *= load.share
    run = simulate(load.multiprocessor._replace(wave_start=0, wave_interval=0), records, paths, 1)
    if length < trace.longest_wave:  # its own path is unknown, so it is taken to be a mean one
        each = _cycles_of_each(load, run)[:, [r != "barrier" for r in REASONS]].sum(1)
        return float(each @ load.executions / load.executions.sum() * trace.longest_wave)
    return run.end


def _device_share(load: Workload, busy: dict[str, float], cycles: float) -> float:
    private = "valu", "matrix", "scalar", "lds", load.trace.gpu.caches[0].name.lower()
    used = load.trace.workgroups / load.groups / load.multiprocessors
    shares = (each * (used if name in private else 1) for name, each in busy.items())
    return max(shares) / max(cycles, 1)


def _limit(cycles: float, busy: dict[str, float], stalls: Floats) -> str:
    by_reason = dict(zip(REASONS, stalls.tolist(), strict=True))
    by_reason["barrier"] /= 4  # a wait at a barrier is mostly for another wave's other stalls
    reason, resource = max(by_reason, key=by_reason.__getitem__), max(busy, key=busy.__getitem__)
    if reason != "scratch" and busy[resource] >= _SATURATED * cycles:
        return resource
    return _BOUND_BY_STALL.get(reason, reason)
