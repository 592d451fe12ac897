"""Predicts a dispatch's time by simulating its busiest pool, as docs/timing.md describes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from softwave.timing import rates
from softwave.timing.picture import picture_of
from softwave.timing.power import sustained_clock
from softwave.timing.simulator import FILL_PATH, REASONS, Floats, Run, simulate
from softwave.timing.workload import Workload

if TYPE_CHECKING:
    from softwave.timing.workload import Work

# Of the simulation. A round is as many workgroups as the pool holds at once.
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
    picture: dict[str, Any]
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


def predict(work: Work) -> Prediction:
    full_clock = rates.loaded_clock_mhz(work.gpu)
    prediction = _at_clock(work, full_clock)
    clock = sustained_clock(work.gpu, full_clock, prediction.work_ns, prediction.busy_ns)
    if clock == full_clock:
        return prediction
    return _at_clock(work, clock)._replace(effort=2 * prediction.effort)


def _at_clock(work: Work, clock_mhz: float) -> Prediction:
    load = Workload(work, clock_mhz)
    run, simulated, cycles = _extrapolate(load)
    each = _cycles_of_each(load, run)
    stalls = each * load.executions[:, None]
    # The paths are a sample, and those of long waves are only the start of each loop.
    cycles *= stalls.sum() / work.workgroups / max(run.cycles.sum() / simulated, 1)
    busy = load.busy_cycles()
    cycles = max(cycles, _longest_wave_cycles(load, cycles), *busy.values())

    nanoseconds = 1000 / clock_mhz
    resident = max(work.occupancy.workgroups, 1) * load.pools
    return Prediction(
        launch_ns=work.gpu.rates.launch_ns,
        work_ns=cycles * nanoseconds,
        limit=_limit(cycles, busy, stalls.sum(0)),
        share=min(max(work.workgroups / resident, _device_share(load, busy, cycles)), 1),
        clock_mhz=clock_mhz,
        busy_ns={name: value * nanoseconds for name, value in busy.items()},
        stalls=stalls,
        instruction_cycles=each.sum(1),
        picture=picture_of(run, simulated / max(work.occupancy.workgroups, 1), nanoseconds),
        effort=round(1.5 * run.executions.sum()),
    )


def _extrapolate(load: Workload) -> tuple[Run, int, float]:
    """A run, its number of workgroups, and the cycles for all that the pool has.

    Two runs with the same start and tail differ by whole rounds of the steady state.
    """
    paths, round_size = load.work.paths, max(load.work.occupancy.workgroups, 1)
    affordable = _INSTRUCTIONS // max(round_size * paths.instructions_per_group, 1)
    rounds = int(min(max(affordable, _FEWEST_ROUNDS), _MOST_ROUNDS))
    few = max(rounds // 4, 1) * round_size + load.groups % round_size
    many = few + max(rounds // 2, 1) * round_size
    if load.groups <= few + many:
        run = simulate(load.pool, load.steps, paths, load.groups)
        return run, load.groups, run.end
    short, run = (simulate(load.pool, load.steps, paths, groups) for groups in (few, many))
    # The sampled workgroups differ, so the two runs are compared by their instructions.
    added = max(run.executions.sum() - short.executions.sum(), 1)
    per_group = max(run.end - short.end, 0) / added * run.executions.sum() / many
    return run, many, run.end + (load.groups - many) * per_group


def _cycles_of_each(load: Workload, run: Run) -> Floats:
    """An instruction on no simulated path costs what others of its unit do."""
    units, seen = load.steps["unit"], run.executions > 0
    each: Floats = run.cycles / np.maximum(run.executions, 1)[:, None]
    for unit in np.unique(units[~seen & (load.executions > 0)]).tolist():
        own, unseen = units == unit, (units == unit) & ~seen
        each[unseen] = run.cycles[own].sum(0) / max(run.executions[own].sum(), 1)
        if not run.executions[own].any():
            each[unseen, 0] = load.steps["hold"][unseen] + load.steps["latency"][unseen]
    return each


def _longest_wave_cycles(load: Workload, mean_cycles: float) -> float:
    """With the pool to itself. It decides the time where a few workgroups have most of the work."""
    work = load.work
    waves = work.workgroups * len(work.paths.wave_bounds) / work.paths.kinds
    if work.longest_wave * waves < 2 * load.executions.sum():
        return mean_cycles
    paths, length = work.paths.longest_group()
    steps = load.steps.copy()
    steps["demands"][:, FILL_PATH + 1 :] *= load.share
    run = simulate(load.pool._replace(wave_start=0, wave_interval=0), steps, paths, 1)
    if length < work.longest_wave:  # its own path is unknown, so it is taken to be a mean one
        each = _cycles_of_each(load, run)[:, [r != "barrier" for r in REASONS]].sum(1)
        return float(each @ load.executions / load.executions.sum() * work.longest_wave)
    return run.end


def _device_share(load: Workload, busy: dict[str, float], cycles: float) -> float:
    in_pool = "valu", "matrix", "scalar", "lds", load.work.gpu.caches[0].name.lower()
    used = load.work.workgroups / load.groups / load.pools
    shares = (each * (used if name in in_pool else 1) for name, each in busy.items())
    return max(shares) / max(cycles, 1)


def _limit(cycles: float, busy: dict[str, float], stalls: Floats) -> str:
    by_reason = dict(zip(REASONS, stalls.tolist(), strict=True))
    by_reason["barrier"] /= 4  # a wait at a barrier is mostly for another wave's other stalls
    reason, resource = max(by_reason, key=by_reason.__getitem__), max(busy, key=busy.__getitem__)
    if reason != "scratch" and busy[resource] >= _SATURATED * cycles:
        return resource
    return _BOUND_BY_STALL.get(reason, reason)
