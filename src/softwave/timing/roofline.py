"""A quick estimate of a dispatch's work, from how long it keeps each unit busy.

It ranks advice, and scales a simulated time to a dispatch that differs. Units overlap their work
imperfectly, so their times add like the sides of a right triangle.
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from math import hypot
from typing import TYPE_CHECKING, NamedTuple

from softwave.timing.rates import cache_bytes_per_cycle, latencies, memory_bytes_per_ns

if TYPE_CHECKING:
    from softwave.targets import Gpu

Amounts = Mapping[str, float]  # of some counters


class Spread(NamedTuple):
    """How much of the GPU a dispatch can use."""

    waves: float
    compute_units: float
    resident_waves: float


class Roofline:
    """Bounds a dispatch's time by each unit.

    A bound is a sum of counters times prices, so it can be shared out among instructions.
    """

    def __init__(self, gpu: Gpu, spread: Spread, totals: Amounts) -> None:
        generation, cycle = gpu.generation, 1000 / gpu.clock_mhz
        cus = spread.compute_units
        per_simd = cycle / min(spread.waves, cus * generation.simds_per_cu)
        per_scalar_unit = cycle / cus if gpu.features.shared_scalar_unit else per_simd
        scalar = ("salu_instructions", "smem_instructions", "branch_instructions")
        self.prices: dict[str, dict[str, float]] = {
            "valu": {"valu_cycles": per_simd},
            "matrix": {"matrix_cycles": per_simd},
            "scalar": dict.fromkeys(scalar, per_scalar_unit),
            "lds": {"lds_cycles": cycle / cus},
        }
        if not gpu.features.mai_insts:  # WMMA runs on the vector unit
            self.prices["valu"]["matrix_cycles"] = per_simd
        for cache in gpu.caches:
            speed = cache_bytes_per_cycle(gpu, cache, gpu.clock_mhz, cus)
            name = cache.name.lower()
            is_first = cache is gpu.caches[0]
            moved = ["bytes_moved"] if is_first else [f"{name}_read_bytes", f"{name}_write_bytes"]
            self.prices[name] = dict.fromkeys(moved, cycle / speed)
            if name == "l2":  # a request for part of a line takes as long as one for all of it
                price = gpu.caches[0].line_bytes * cycle / speed
                self.prices[name] = {"l2_hits": price, "l2_misses": price}
        self.prices["dram"] = dict.fromkeys(
            ("dram_read_bytes", "dram_write_bytes"), 1 / memory_bytes_per_ns(gpu)
        )
        wait = _mean_latency(gpu, totals) * cycle / spread.resident_waves
        self.prices["latency"] = {"memory_waits": wait}

        self.bounds = self.times(totals)
        arithmetic = max(self.bounds["valu"], self.bounds["matrix"])
        self.work_ns = hypot(
            arithmetic, self.bounds["scalar"], self.bounds["lds"], self.memory_ns(totals)
        )

    def times(self, counters: Amounts) -> dict[str, float]:
        """Returns for how many nanoseconds this work keeps each unit busy."""
        return {
            unit: sum(price * counters.get(name, 0) for name, price in prices.items())
            for unit, prices in self.prices.items()
        }

    def memory_ns(self, counters: Amounts) -> float:
        """Returns the time of the slowest level of memory, as the levels form one pipeline."""
        times = self.times(counters)
        return max(times[unit] for unit in times.keys() - {"valu", "matrix", "scalar", "lds"})


def _mean_latency(gpu: Gpu, totals: Amounts) -> float:
    """Returns a mean load's cycles: each level adds its own for the loads that reach it."""
    first, *others = (*(cache.name.lower() for cache in gpu.caches), "dram")
    cycles, asked = latencies(gpu, gpu.clock_mhz), max(totals[f"{first}_read_bytes"], 1)
    levels = zip(others, pairwise(cycles), strict=True)
    return cycles[0] + sum(
        min(totals[f"{level}_read_bytes"] / asked, 1) * (far - near)
        for level, (near, far) in levels
    )
