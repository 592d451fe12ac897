"""What the clocks within a kernel count: the cycles that each of its instructions will take."""

from __future__ import annotations

from ctypes import POINTER, Structure, c_double, c_uint64, pointer
from typing import TYPE_CHECKING

import numpy as np

from softwave.native import fields_of
from softwave.timing import rates
from softwave.timing.unloaded import unloaded_cycles

if TYPE_CHECKING:
    from softwave.analysis.outcomes import Outcome
    from softwave.observers.profile.library import WatchRequest
    from softwave.record.probes import Probes
    from softwave.targets import Gpu
    from softwave.timing.issue import KernelModel


class DeviceTime(Structure):
    """Mirrors `struct device_time`. It must be kept until its dispatch has run."""

    _fields_ = (
        *fields_of(POINTER(c_double), "block_cycles places latest"),
        ("place_count", c_uint64),
        *fields_of(c_double, "start wave_start group_interval ticks_per_cycle"),
    )


class ClockCosts:
    """The cycles of each timed block, in one translation of a kernel that reads a clock."""

    def __init__(self, gpu: Gpu, model: KernelModel, probes: Probes) -> None:
        self._gpu, self._blocks = gpu, probes.timed_blocks
        self._cycles = unloaded_cycles(gpu, model, probes, {rows[0] for rows in self._blocks})
        self._is_barrier = model.records["is_barrier"] > 0
        self._learnt: object = None
        self._add_up()

    def learn(self, outcome: Outcome) -> None:
        """Adopts a dispatch's mean cycles, but for barriers, which the probes time themselves."""
        if outcome.prediction is not self._learnt:
            self._learnt = outcome.prediction
            ran = (outcome.trace.counters.instructions > 0) & ~self._is_barrier
            self._cycles = np.where(ran, outcome.prediction.instruction_cycles, self._cycles)
            self._add_up()

    def _add_up(self) -> None:
        """Sums each block. None is free, so that a loop which waits for the clock ends."""
        sums = (max(self._cycles[rows].sum(), 1) for rows in self._blocks)
        self._block_cycles = (c_double * len(self._blocks))(*sums)

    def start(
        self, request: WatchRequest, waves: int, ready_ns: int, latest: c_double
    ) -> DeviceTime:
        """Sets a dispatch's clocks. `waves` are a workgroup's; `latest` is the stream's reading."""
        gpu, own = self._gpu, self._gpu.rates
        megahertz = rates.loaded_clock_mhz(gpu)
        multiprocessors = max(gpu.compute_units // request.cus_per_multiprocessor, 1)
        places = multiprocessors * request.groups_per_multiprocessor
        return DeviceTime(
            block_cycles=self._block_cycles,
            places=(c_double * places)(),
            latest=pointer(latest),
            place_count=places,
            start=round((ready_ns + own.launch_ns) * megahertz / 1000),
            wave_start=own.wave_start_cycles,
            group_interval=waves * own.core.wave_interval / gpu.shader_engines,
            ticks_per_cycle=gpu.wall_clock_mhz / megahertz,
        )
