"""A dispatch as its busiest pool sees it: the mean cost of each instruction, in cycles.

The pool has the same share of the caches beyond it, and of memory, as it has of the workgroups.
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from softwave.timing import rates as parameters
from softwave.timing.simulator import (
    FILL_PATH,
    FIRST_CACHE,
    LDS_BANKS,
    REASONS,
    SLOTS,
    STAGES,
    UNITS,
    Floats,
    Pool,
)

if TYPE_CHECKING:
    from softwave.targets import Gpu, Occupancy
    from softwave.timing.paths import Paths
    from softwave.timing.steps import Code

_BUSIEST_ADDRESS = STAGES - 1
_LEAST_L2_REQUEST_BYTES = 64
_VALU, _TRANSCENDENTAL, _MATRIX, _SALU = map(UNITS.index, UNITS[1:5])
_SCALAR_MEMORY = REASONS.index("scalar_memory")


class Work(NamedTuple):
    """What the profiler recorded of a dispatch."""

    gpu: Gpu
    code: Code
    paths: Paths
    counters: Mapping[str, Floats]  # each with an entry for each instruction
    workgroups: int
    wave_size: int
    wgp_mode: bool
    occupancy: Occupancy
    longest_wave: int  # in instructions
    busiest_address: tuple[float, float]  # its plain atomics, and its swaps


def _ratio(part: Floats, whole: Floats) -> Floats:
    quotient: Floats = np.divide(part, whole, out=np.zeros_like(part), where=whole > 0)
    return quotient


class Workload:
    def __init__(self, work: Work, clock_mhz: float) -> None:
        self.work, self.clock_mhz = work, clock_mhz
        gpu = self._gpu = work.gpu
        self._rates = gpu.rates
        self._cus = 2 if work.wgp_mode else 1
        self.pools = max(gpu.compute_units // self._cus, 1)
        self.pools_used = min(self.pools, work.workgroups)
        self.groups = -(-work.workgroups // self.pools)
        self.share = self.groups / work.workgroups
        self.executions = work.counters["instructions"]
        self._levels = [*(cache.name.lower() for cache in gpu.caches), "dram"]
        self._l2 = self._levels.index("l2")
        self._latencies = parameters.latencies(gpu, clock_mhz)
        self.steps = work.code.steps.copy()
        self.pool = self._pool()
        self._price_arithmetic()
        self._price_latencies()
        self._price_bandwidth()

    def _mean(self, *names: str) -> Floats:
        return _ratio(np.add.reduce([self.work.counters[n] for n in names]), self.executions)

    def _pool(self) -> Pool:
        gpu, core, occupancy = self._gpu, self._rates.core, self.work.occupancy
        slots = min(occupancy.limits.get(name, SLOTS) for name in ("wave_slots", "vgprs", "sgprs"))
        # Where slots or registers set the limit, a wave that ends makes room by itself.
        by_waves = occupancy.limiter in ("wave_slots", "vgprs", "sgprs")
        most_groups = max(occupancy.workgroups, 1) * (2 if by_waves else 1)
        simds = self._cus * gpu.generation.simds_per_cu
        waves = int(np.diff(self.work.paths.group_starts).max())
        engines = min(gpu.shader_engines, self.pools_used)
        return Pool(
            simds=simds,
            simds_per_cu=gpu.generation.simds_per_cu,
            slots_per_simd=max(slots, -(-waves // simds)),
            most_groups=min(most_groups, SLOTS),
            returns_in_order=core.returns_in_order,
            wave_interval=core.wave_interval / engines / self.share,
            wave_start=self._rates.wave_start_cycles,
            branch_cycles=core.branch_cycles,
            barrier_cycles=core.barrier_cycles,
            tlb_cycles=self._rates.tlb_miss_ns * self.clock_mhz / 1000,
            steps_out=tuple(far - near for near, far in pairwise(self._latencies)),
        )

    def _price_arithmetic(self) -> None:
        steps, core = self.steps, self._rates.core
        rows = np.isin(steps["unit"], (_VALU, _TRANSCENDENTAL, _MATRIX))
        cycles = self._mean("valu_cycles", "matrix_cycles")[rows]
        steps["busy"][rows] = cycles
        steps["latency"][rows] = cycles + core.valu_pipeline
        # The wave may go on to other units while these work.
        steps["hold"][rows] = np.where(steps["unit"][rows] == _VALU, cycles, core.issue_interval)

    def _price_latencies(self) -> None:
        steps, counters, core = self.steps, self.work.counters, self._rates.core
        is_scalar = (steps["counter"] >= 0) & (steps["reason"] == _SCALAR_MEMORY)
        lines, in_lds = counters["transactions"], counters["lds_cycles"] > 0
        # A flat address goes down the vector memory's pipeline before it turns out to be in LDS.
        through_flat = self.work.code.is_flat[in_lds] * self._latencies[0]
        steps["latency"][in_lds] = core.lds_latency + through_flat
        steps["latency"][(lines > 0) | (steps["is_fence"] > 0)] = self._latencies[0]
        steps["latency"][is_scalar] = core.scalar_latency
        steps["reason"][in_lds & (lines == 0)] = REASONS.index("lds")
        in_scratch = 2 * counters["scratch_requests"] > counters["memory_requests"]
        steps["reason"][in_scratch] = REASONS.index("scratch")

        reads = [counters[f"{level}_read_bytes"] for level in self._levels]
        reads[0] = lines * self._gpu.caches[0].line_bytes
        misses = counters["scalar_cache_misses"]
        to_l2 = np.where(
            is_scalar, _ratio(misses, misses + counters["scalar_cache_hits"]), lines > 0
        )
        straight = is_scalar | self.work.code.passes_by
        # A request waits for the last of its lines. Those of one contiguous run go alike.
        apart = np.maximum(_ratio(lines, counters["ideal_transactions"]), 1)
        reach = np.ones(len(steps))
        for level, (near, far) in enumerate(pairwise(reads)):
            reach = reach * _ratio(far, near).clip(0, 1)
            if level < self._l2:
                reach = np.where(straight, to_l2, reach)
            steps["reaches"][:, level] = 1 - (1 - reach) ** apart
        walks = _ratio(counters["tlb_misses"], lines).clip(0, 1)
        steps["misses_tlb"] = 1 - (1 - walks) ** apart

    def _price_bandwidth(self) -> None:
        gpu, work, rates, demands = self._gpu, self.work, self._rates, self.steps["demands"]
        demands[:, LDS_BANKS] = self._mean("lds_cycles")
        returned = self._mean("memory_requests") * work.code.lane_bytes * work.wave_size
        flat_scratch = self._mean("scratch_requests") * work.code.is_flat
        demands[:, FIRST_CACHE] = np.maximum.reduce(
            [
                returned / rates.first_cache_bytes_per_cycle,
                self._mean("transactions") + self.steps["is_fence"],
                flat_scratch * rates.flat_scratch_cycles,
            ]
        )
        moved = [self._mean(f"{name}_read_bytes", f"{name}_write_bytes") for name in self._levels]
        demands[:, FILL_PATH] = moved[1] * (demands[:, FIRST_CACHE] > 0) / rates.core.fill_bytes
        lookups = self._mean("l2_hits", "l2_misses") * _LEAST_L2_REQUEST_BYTES
        moved[self._l2] = np.maximum(moved[self._l2], lookups)
        written, read = (work.counters[f"dram_{use}_bytes"].sum() for use in ("write", "read"))
        for level in range(1, len(self._levels)):
            if level < len(gpu.caches):
                cache = gpu.caches[level]
                speed = parameters.cache_bytes_per_cycle(
                    gpu, cache, self.clock_mhz, self.pools_used
                )
            else:
                per_ns = parameters.memory_bytes_per_ns(gpu, written / max(written + read, 1))
                speed = per_ns * 1000 / self.clock_mhz
            demands[:, FILL_PATH + level] = moved[level] / (speed * self.share)

        atomics = work.counters["vmem_atomics"] * (work.counters["memory_requests"] > 0)
        turns = rates.core.atomic_cycles, rates.swap_ns * self.clock_mhz / 1000
        for swaps, (count, turn) in enumerate(zip(work.busiest_address, turns, strict=True)):
            rows = (atomics > 0) & (work.code.swaps == swaps)
            if count > 1 and rows.any():
                demands[rows, _BUSIEST_ADDRESS] = count * turn / atomics[rows].sum() / self.share

    def busy_cycles(self) -> dict[str, float]:
        """For how long each resource works, if the pool's share of the dispatch is a mean one."""
        steps, pool = self.steps, self.pool
        counts = self.executions * self.share
        waves = self.groups * int(np.diff(self.work.paths.group_starts).max())
        simds, cus = min(pool.simds, waves), min(self._cus, waves)
        units = np.bincount(steps["unit"], counts * steps["busy"], len(UNITS)) / simds
        stages = counts @ steps["demands"]
        first = max(stages[FIRST_CACHE], stages[FILL_PATH]) / cus
        busy = {
            "valu": max(units[_VALU], units[_TRANSCENDENTAL]),
            "matrix": units[_MATRIX],
            "scalar": units[_SALU],
            "lds": stages[LDS_BANKS],
            **dict(zip(self._levels, (first, *stages[FILL_PATH + 1 :]), strict=False)),
            "atomics": stages[_BUSIEST_ADDRESS],
            "dispatcher": waves * pool.wave_interval,
        }
        return {name: float(cycles) for name, cycles in busy.items()}
