"""How every contestant is checked and timed."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from benchmarks.problem import Problem

CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}
# Launches between two events on an NVIDIA card, so that the host's part is hidden.
CARD_BATCH = 4

Run = Callable[[], float]  # returns the seconds of one launch


class Loaded(NamedTuple):
    """A problem whose kernel and data are in place."""

    run: Run
    output: Callable[[], np.ndarray]
    launch: Callable[[], object]  # exactly once, for the check


def on_host(launch: Callable[[], object], output: Callable[[], np.ndarray], clock: str) -> Loaded:
    """For a `launch` that waits for its kernel."""

    def run() -> float:
        start = CLOCKS[clock]()
        launch()
        return CLOCKS[clock]() - start

    return Loaded(run, output, launch)


def checked(loaded: Loaded, problem: Problem) -> Run:
    """The first launch compiles and is checked. It is not timed."""
    loaded.launch()
    problem.check(loaded.output())
    return loaded.run


def best_times(runs: dict[str, Run], repeats: int) -> dict[str, float]:
    """Contestants take turns, so that a busy spell on the machine slows them alike."""
    rounds = [{name: run() for name, run in runs.items()} for _ in range(repeats)]
    return {name: min(times[name] for times in rounds) for name in runs}
