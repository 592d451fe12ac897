"""The time that a kernel has spent in the baseline tier, in this run and in earlier ones.

In this run it is a `struct budget`, which the workers count down (native/baseline.c), and through
which they are offered faster code. Between runs it is a note in the cache.
"""

from __future__ import annotations

import atexit
import json
from ctypes import addressof

from softwave.backends.cpu.native_library import Budget, Optimised, native
from softwave.backends.cpu.translation import HostCode, Recipe
from softwave.backends.tiers import Tier
from softwave.cache import Note

# The budget is about a sixteenth of what optimising takes, going by the baseline's own translation.
_BUDGET_PER_BASELINE_SECOND, _LEAST_BUDGET_SECONDS = 0.25, 0.02
_LEAST_REMEMBERED_SECONDS = 0.001
_WORDS_PER_TICK = 8192  # some 20 us of arithmetic
_NO_OSR = -1

_started: list[Rent] = []  # for good, as a launch may outlive its device


class Rent:
    def __init__(self, recipe: Recipe) -> None:
        self._note = Note("cpu-rent", recipe.key(Tier.OPTIMISED))
        saved = self._note.read()
        self.earlier: float  # in seconds
        self.earlier_osr_depth: int  # of the code with entries that an earlier run made, or -1
        self.earlier, self.earlier_osr_depth = json.loads(saved) if saved else (0.0, _NO_OSR)
        self.budget: Budget | None = None
        self._offers: list[Optimised] = []

    def start(self, baseline: HostCode) -> None:
        seconds = _LEAST_BUDGET_SECONDS + baseline.seconds * _BUDGET_PER_BASELINE_SECOND
        left, whole = int((seconds - self.earlier) * 1e9), int(seconds * 1e9)
        self.budget = Budget(left, whole, _WORDS_PER_TICK, self.earlier_osr_depth)
        _started.append(self)

    @property
    def is_over_budget(self) -> bool:
        return bool(self.budget and self.budget.nanoseconds_left <= 0)

    def end_budget(self) -> None:
        """Makes each later launch choose its tier again."""
        if self.budget and not self.is_over_budget:
            self.budget.nanoseconds_left = 0

    def offer(self, code: HostCode, osr_depth: int | None) -> None:
        assert self.budget
        depth = _NO_OSR if osr_depth is None else osr_depth
        self._offers.append(Optimised(code.entry, code.frame_bytes, depth))
        native().sw_tier_up(addressof(self.budget), addressof(self._offers[-1]))

    def remember(self) -> None:
        if not self.budget or self.budget.optimised:
            return
        seconds = (self.budget.nanoseconds - self.budget.nanoseconds_left) / 1e9
        if seconds > self.earlier + _LEAST_REMEMBERED_SECONDS:
            depth = self._offers[-1].osr_depth if self._offers else self.earlier_osr_depth
            self._note.write(json.dumps([seconds, depth]).encode())


@atexit.register
def remember_rents() -> None:
    for rent in _started:
        rent.remember()
