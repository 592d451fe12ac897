"""Runs native/simulator.c, whose structures this mirrors."""

from __future__ import annotations

import ctypes
from ctypes import c_double, c_int32, c_int64, c_void_p
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softwave.errors import OutOfMemoryError
from softwave.native import built_path, fields_of

if TYPE_CHECKING:
    from softwave.timing.paths import Paths

Floats = NDArray[np.float64]
Records = NDArray[np.void]  # a structured array

UNITS = ("", "valu", "transcendental", "matrix", "salu", "vmem", "lds", "branch")
LOADS, STORES, LDS_ACCESSES, SCALAR_LOADS = range(4)
LDS_BANKS, FIRST_CACHE, FILL_PATH, STAGES = 0, 1, 2, 8
REASONS = (
    *("issue", "unit_busy", "dependency", "memory", "scratch", "atomics", "lds"),
    *("scalar_memory", "barrier"),
)
READS, WRITES, LEVELS, SLOTS = 8, 3, 5, 64
# `struct issue_record`: an instruction, with the costs of its mean execution.
ISSUE_RECORD = np.dtype(
    [
        *((name, np.int32) for name in ("unit", "counter", "reason")),
        *((name, np.int32) for name in ("is_barrier", "is_fence", "has_waits")),
        ("waits", np.int32, 4),
        ("reads", np.int16, (READS, 2)),
        ("writes", np.int16, (WRITES, 2)),
        *((name, np.float64) for name in ("busy", "hold", "latency")),
        ("demands", np.float64, STAGES),
        ("reaches", np.float64, LEVELS),
        ("misses_tlb", np.float64),
    ],
    align=True,
)
_SEGMENT = np.dtype([("start", float), ("end", float), ("slot", np.int32), ("reason", np.int32)])
_MOST_SEGMENTS = 1 << 17


class Multiprocessor(NamedTuple):
    """The WGP or CU that a workgroup runs on, as one kernel finds it. Times are in cycles."""

    simds: int
    simds_per_cu: int
    slots_per_simd: int
    most_groups: int
    returns_in_order: bool
    wave_interval: float  # between two waves from the dispatcher
    wave_start: float
    branch_cycles: float
    barrier_cycles: float
    tlb_cycles: float
    level_latencies: tuple[float, ...]  # the latency that each level adds to the one before it


class _Job(ctypes.Structure):
    _fields_ = (
        *fields_of(c_void_p, "records rows wave_bounds group_starts"),
        *fields_of(c_int32, "kinds groups simds simds_per_cu slots_per_simd most_groups"),
        *fields_of(c_int32, "returns_in_order segment_room"),
        *fields_of(c_double, "wave_interval wave_start branch_cycles barrier_cycles tlb_cycles"),
        ("level_latencies", c_double * LEVELS),
        *fields_of(c_void_p, "cycles executions segments"),
        ("segment_count", c_int64),
        ("end", c_double),
    )


class Simulation(NamedTuple):
    end: float
    cycles: Floats  # of all waves: a row for each instruction, a column for each reason
    executions: Floats
    segments: Records  # what the waves of one SIMD did
    cut_short: bool  # there was no room for more segments


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(built_path("libsoftwave_timing.so")))
    library.sw_simulate.restype = ctypes.c_bool
    return library


def simulate(
    multiprocessor: Multiprocessor, records: Records, paths: Paths, groups: int
) -> Simulation:
    """Plays so many workgroups on one WGP or CU. They take the paths of the sample in turn."""
    cycles, executions = np.zeros((len(records), len(REASONS))), np.zeros(len(records))
    segments = np.empty(_MOST_SEGMENTS, _SEGMENT)
    arrays = {"records": records, **paths._asdict()}
    arrays |= {"cycles": cycles, "executions": executions, "segments": segments}
    job = _Job(
        **{name: array.ctypes.data for name, array in arrays.items()},
        **multiprocessor._asdict(),
        kinds=paths.kinds,
        groups=groups,
        segment_room=len(segments),
    )
    if not _library().sw_simulate(ctypes.byref(job)):
        raise OutOfMemoryError("the host has no memory left to model a dispatch's time")
    count = job.segment_count
    return Simulation(job.end, cycles, executions, segments[:count], count == len(segments))
