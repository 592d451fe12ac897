"""The clock that a GPU keeps under its power limit, if the same work goes on for long."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from softwave.targets import Gpu

_STEPS = 50  # of the clock, between zero and its full speed


def sustained_clock(gpu: Gpu, full: float, work_ns: float, busy_ns: Mapping[str, float]) -> float:
    """The times are those at the full clock."""
    power = gpu.rates.power
    if not power or work_ns < power.reaction_ns:
        return full
    arithmetic, memory = (
        max(busy_ns["valu"], busy_ns["matrix"]) / work_ns,
        busy_ns["dram"] / work_ns,
    )
    for step in range(_STEPS, _STEPS // 4, -1):
        speed = step / _STEPS
        # Slower arithmetic stretches the whole once it nears the time that the rest takes.
        stretch = (1 - arithmetic**4 + (arithmetic / speed) ** 4) ** 0.25
        cores = power.idle_cores + power.arithmetic * arithmetic / speed / stretch
        if cores * speed**2 + power.memory * memory / stretch <= 1:
            break
    return full * speed
