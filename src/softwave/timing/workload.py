"""A dispatch as its busiest WGP or CU sees it: the mean cost of each instruction, in cycles.

That multiprocessor has the same share of the outer caches, and of memory, as of the workgroups.
"""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from softwave.arithmetic import ceil_div
from softwave.timing.rates import cache_bytes_per_cycle, latencies, memory_bytes_per_ns
from softwave.timing.simulator import (
    FILL_PATH,
    FIRST_CACHE,
    LDS_BANKS,
    REASONS,
    SLOTS,
    STAGES,
    UNITS,
    Floats,
    Multiprocessor,
)

if TYPE_CHECKING:
    from softwave.record.counters import Counters
    from softwave.targets import Gpu, Occupancy
    from softwave.timing.issue import KernelModel
    from softwave.timing.paths import Paths

_BUSIEST_ADDRESS = STAGES - 1
_LEAST_L2_REQUEST_BYTES = 64
_VALU, _TRANSCENDENTAL, _MATRIX, _SALU = map(UNITS.index, UNITS[1:5])
_SCALAR_MEMORY = REASONS.index("scalar_memory")


class DispatchTrace(NamedTuple):
    """What the profiler recorded of a dispatch."""

    gpu: Gpu
    kernel: KernelModel
    paths: Paths
    counters: Counters[Floats]  # each with an entry for each instruction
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
    """Completes a kernel's issue records with the costs that follow from a dispatch's counters."""

    def __init__(self, trace: DispatchTrace, clock_mhz: float) -> None:
        self.trace, self.clock_mhz = trace, clock_mhz
        gpu = self._gpu = trace.gpu
        self._rates = gpu.rates
        self._cus = 2 if trace.wgp_mode else 1
        self.multiprocessors = max(gpu.compute_units // self._cus, 1)
        self.multiprocessors_used = min(self.multiprocessors, trace.workgroups)
        self.groups = ceil_div(trace.workgroups, self.multiprocessors)
        self.share = self.groups / trace.workgroups
        self.executions = trace.counters.instructions
        self._levels = [*(cache.name.lower() for cache in gpu.caches), "dram"]
        self._l2 = self._levels.index("l2")
        self._latencies = latencies(gpu, clock_mhz)
        self.records = trace.kernel.records.copy()
        self.multiprocessor = self._multiprocessor()
        self._price_arithmetic()
        self._price_latencies()
        self._price_bandwidth()

    def _mean(self, counts: Floats) -> Floats:
        return _ratio(counts, self.executions)

    def _multiprocessor(self) -> Multiprocessor:
        gpu, core, occupancy = self._gpu, self._rates.core, self.trace.occupancy
        slots = min(occupancy.limits.get(name, SLOTS) for name in ("wave_slots", "vgprs", "sgprs"))
        # Where slots or registers set the limit, a wave that ends makes room by itself.
        by_waves = occupancy.limiter in ("wave_slots", "vgprs", "sgprs")
        most_groups = max(occupancy.workgroups, 1) * (2 if by_waves else 1)
        simds = self._cus * gpu.generation.simds_per_cu
        waves = int(np.diff(self.trace.paths.group_starts).max())
        engines = min(gpu.shader_engines, self.multiprocessors_used)
        return Multiprocessor(
            simds=simds,
            simds_per_cu=gpu.generation.simds_per_cu,
            slots_per_simd=max(slots, ceil_div(waves, simds)),
            most_groups=min(most_groups, SLOTS),
            returns_in_order=core.returns_in_order,
            wave_interval=core.wave_interval / engines / self.share,
            wave_start=self._rates.wave_start_cycles,
            branch_cycles=core.branch_cycles,
            barrier_cycles=core.barrier_cycles,
            tlb_cycles=self._rates.tlb_miss_ns * self.clock_mhz / 1000,
            level_latencies=tuple(far - near for near, far in pairwise(self._latencies)),
        )

    def _price_arithmetic(self) -> None:
        records, counters, core = self.records, self.trace.counters, self._rates.core
        rows = np.isin(records["unit"], (_VALU, _TRANSCENDENTAL, _MATRIX))
        cycles = self._mean(counters.valu_cycles + counters.matrix_cycles)[rows]
        records["busy"][rows] = cycles
        records["latency"][rows] = cycles + core.valu_pipeline
        # The wave may go on to other units while these work.
        records["hold"][rows] = np.where(
            records["unit"][rows] == _VALU, cycles, core.issue_interval
        )

    def _price_latencies(self) -> None:
        records, counters, core = self.records, self.trace.counters, self._rates.core
        is_scalar = (records["counter"] >= 0) & (records["reason"] == _SCALAR_MEMORY)
        lines, in_lds = counters.transactions, counters.lds_cycles > 0
        # A flat address goes down the vector memory's pipeline before it turns out to be in LDS.
        through_flat = self.trace.kernel.has_generic_address[in_lds] * self._latencies[0]
        records["latency"][in_lds] = core.lds_latency + through_flat
        records["latency"][(lines > 0) | (records["is_fence"] > 0)] = self._latencies[0]
        records["latency"][is_scalar] = core.scalar_latency
        records["reason"][in_lds & (lines == 0)] = REASONS.index("lds")
        in_scratch = 2 * counters.scratch_requests > counters.memory_requests
        records["reason"][in_scratch] = REASONS.index("scratch")

        reads = [counters[f"{level}_read_bytes"] for level in self._levels]
        reads[0] = lines * self._gpu.caches[0].line_bytes
        misses = counters.scalar_cache_misses
        to_l2 = np.where(is_scalar, _ratio(misses, misses + counters.scalar_cache_hits), lines > 0)
        straight = is_scalar | self.trace.kernel.passes_by
        # A request waits for the last of its lines. Those of one contiguous run go alike.
        apart = np.maximum(_ratio(lines, counters.ideal_transactions), 1)
        reach = np.ones(len(records))
        for level, (near, far) in enumerate(pairwise(reads)):
            reach = reach * _ratio(far, near).clip(0, 1)
            if level < self._l2:
                reach = np.where(straight, to_l2, reach)
            records["reaches"][:, level] = 1 - (1 - reach) ** apart
        walks = _ratio(counters.tlb_misses, lines).clip(0, 1)
        records["misses_tlb"] = 1 - (1 - walks) ** apart

    def _price_bandwidth(self) -> None:
        gpu, trace, rates, demands = self._gpu, self.trace, self._rates, self.records["demands"]
        counters = trace.counters
        demands[:, LDS_BANKS] = self._mean(counters.lds_cycles)
        returned = self._mean(counters.memory_requests) * trace.kernel.lane_bytes * trace.wave_size
        flat_scratch = self._mean(counters.scratch_requests) * trace.kernel.has_generic_address
        demands[:, FIRST_CACHE] = np.maximum.reduce(
            [
                returned / rates.first_cache_bytes_per_cycle,
                self._mean(counters.transactions) + self.records["is_fence"],
                flat_scratch * rates.flat_scratch_cycles,
            ]
        )
        moved = [
            self._mean(counters[f"{name}_read_bytes"] + counters[f"{name}_write_bytes"])
            for name in self._levels
        ]
        demands[:, FILL_PATH] = moved[1] * (demands[:, FIRST_CACHE] > 0) / rates.core.fill_bytes
        lookups = self._mean(counters.l2_hits + counters.l2_misses) * _LEAST_L2_REQUEST_BYTES
        moved[self._l2] = np.maximum(moved[self._l2], lookups)
        written, read = counters.dram_write_bytes.sum(), counters.dram_read_bytes.sum()
        for level in range(1, len(self._levels)):
            if level < len(gpu.caches):
                cache = gpu.caches[level]
                speed = cache_bytes_per_cycle(gpu, cache, self.clock_mhz, self.multiprocessors_used)
            else:
                per_ns = memory_bytes_per_ns(gpu, written / max(written + read, 1))
                speed = per_ns * 1000 / self.clock_mhz
            demands[:, FILL_PATH + level] = moved[level] / (speed * self.share)

        atomics = counters.vmem_atomics * (counters.memory_requests > 0)
        intervals = rates.core.atomic_cycles, rates.swap_ns * self.clock_mhz / 1000
        for swaps, count in enumerate(trace.busiest_address):
            rows = (atomics > 0) & (trace.kernel.swaps == swaps)
            if count > 1 and rows.any():
                demands[rows, _BUSIEST_ADDRESS] = (
                    count * intervals[swaps] / atomics[rows].sum() / self.share
                )

    def busy_cycles(self) -> dict[str, float]:
        """Returns how long each resource works, given a mean share of the dispatch."""
        records, multiprocessor = self.records, self.multiprocessor
        counts = self.executions * self.share
        waves = self.groups * int(np.diff(self.trace.paths.group_starts).max())
        simds, cus = min(multiprocessor.simds, waves), min(self._cus, waves)
        units = np.bincount(records["unit"], counts * records["busy"], len(UNITS)) / simds
        stages = counts @ records["demands"]
        first = max(stages[FIRST_CACHE], stages[FILL_PATH]) / cus
        busy = {
            "valu": max(units[_VALU], units[_TRANSCENDENTAL]),
            "matrix": units[_MATRIX],
            "scalar": units[_SALU],
            "lds": stages[LDS_BANKS],
            **dict(zip(self._levels, (first, *stages[FILL_PATH + 1 :]), strict=False)),
            "atomics": stages[_BUSIEST_ADDRESS],
            "dispatcher": waves * multiprocessor.wave_interval,
        }
        return {name: float(cycles) for name, cycles in busy.items()}
