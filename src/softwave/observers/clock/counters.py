"""What the clocks within a kernel count: the cycles that each of its instructions will take."""

from __future__ import annotations

from ctypes import POINTER, Structure, c_double, c_uint64, pointer
from typing import TYPE_CHECKING, Any

import numpy as np

from softwave.native import fields_of
from softwave.timing import rates
from softwave.timing.unloaded import unloaded_cycles

if TYPE_CHECKING:
    from softwave.observers.profile.library import Request
    from softwave.observers.profile.profiles import Outcome
    from softwave.targets import Gpu
    from softwave.timing.steps import Code


class DeviceTime(Structure):
    """As in observers/profile/native/profile.h. It must be kept until its dispatch has run."""

    _fields_ = (
        *fields_of(POINTER(c_double), "leg_cycles places latest"),
        ("place_count", c_uint64),
        *fields_of(c_double, "start wave_start group_interval ticks_per_cycle"),
    )


class Counters:
    """For one translation of a kernel that reads a clock."""

    def __init__(self, gpu: Gpu, code: Code, probes: dict[str, Any]) -> None:
        self._gpu, self._legs, kernel = gpu, probes["legs"], probes["kernel"]
        listing, entries = kernel["instructions"], {leg[0] for leg in self._legs}
        self._cycles = unloaded_cycles(gpu, code, listing, kernel["wave_size"], entries)
        self._is_barrier = code.steps["is_barrier"] > 0
        self._learnt: object = None
        self._add_up()

    def learn(self, outcome: Outcome) -> None:
        """The probes themselves hold a wave at a barrier, until the last has come."""
        if outcome.prediction is not self._learnt:
            self._learnt = outcome.prediction
            ran = (outcome.work.counters["instructions"] > 0) & ~self._is_barrier
            self._cycles = np.where(ran, outcome.prediction.instruction_cycles, self._cycles)
            self._add_up()

    def _add_up(self) -> None:
        """Every leg takes some time, so that a loop which waits for the clock ends."""
        sums = (max(self._cycles[leg].sum(), 1) for leg in self._legs)
        self._leg_cycles = (c_double * len(self._legs))(*sums)

    def start(self, request: Request, waves: int, ready_ns: int, latest: c_double) -> DeviceTime:
        """`waves` are a workgroup's, and `latest` holds the last reading in the stream."""
        gpu, own = self._gpu, self._gpu.rates
        megahertz = rates.loaded_clock_mhz(gpu)
        places = max(gpu.compute_units // request.cus_per_pool, 1) * request.groups_per_pool
        return DeviceTime(
            leg_cycles=self._leg_cycles,
            places=(c_double * places)(),
            latest=pointer(latest),
            place_count=places,
            start=round((ready_ns + own.launch_ns) * megahertz / 1000),
            wave_start=own.wave_start_cycles,
            group_interval=waves * own.core.wave_interval / gpu.shader_engines,
            ticks_per_cycle=gpu.wall_clock_mhz / megahertz,
        )
