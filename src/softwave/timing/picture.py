"""What each wave slot of one SIMD does over time, as a run record has it."""

from __future__ import annotations

import numpy as np

from softwave.record.profiles import WavePicture
from softwave.timing.simulator import REASONS, Simulation

_COLUMNS, _ROUNDS = 240, 3


def picture_of(run: Simulation, rounds: float, cycle_ns: float) -> WavePicture:
    """Samples the first few rounds of workgroups at evenly spaced moments."""
    segments = run.segments
    end = run.end * min(_ROUNDS / rounds, 1)
    if run.cut_short:
        end = min(end, segments["start"][-1])
    moments = (np.arange(_COLUMNS) + 0.5) * end / _COLUMNS
    slots = []
    for slot in range(int(segments["slot"].max(initial=-1)) + 1):
        own = segments[segments["slot"] == slot]
        at = np.searchsorted(own["start"], moments, "right") - 1
        is_held = (at >= 0) & (moments < own["end"][at]) if len(own) else np.zeros(_COLUMNS, bool)
        digits = own["reason"][at] + ord("0") if len(own) else 0
        slots.append(np.where(is_held, digits, ord(" ")).astype(np.uint8).tobytes().decode())
    return WavePicture(round(float(end * cycle_ns), 1), [*REASONS], slots)
