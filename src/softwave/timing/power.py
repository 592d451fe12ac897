"""The clock that a GPU keeps under its power limit, if the same work goes on for long."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from softwave.targets import Gpu

_LEVELS = 50  # of the clock, between zero and its full speed


def sustained_clock(gpu: Gpu, full: float, work_ns: float, busy_ns: Mapping[str, float]) -> float:
    """Returns the highest clock within the limit. The times are those at the `full` one."""
    power = gpu.rates.power
    if not power or work_ns < power.reaction_ns:
        return full
    arithmetic, memory = (
        max(busy_ns["valu"], busy_ns["matrix"]) / work_ns,
        busy_ns["dram"] / work_ns,
    )
    for level in range(_LEVELS, _LEVELS // 4, -1):
        speed = level / _LEVELS
        # Slower arithmetic stretches the whole once it nears the time that the rest takes.
        slowdown = (1 - arithmetic**4 + (arithmetic / speed) ** 4) ** 0.25
        cores = power.idle_cores + power.arithmetic * arithmetic / speed / slowdown
        if cores * speed**2 + power.memory * memory / slowdown <= 1:
            break
    return full * speed
