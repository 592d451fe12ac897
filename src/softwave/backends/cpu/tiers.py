"""Tiered compilation: LLVM may take seconds over a kernel that then runs for less.

When to optimise is the ski-rental problem: time in the baseline tier (interpreter.py) is rent, and
optimising is the purchase. The aim is a run of at most twice the time that the better tier would
have taken alone.

At its first launch  A kernel is optimised at once if that is cheap, or if the launch is so large
                     that renting would cost as much. Kernels in between are too, while the process
                     has waited for them less than it has spent on everything else.
In the background    The workers count a kernel's rent down from a budget, and then wake a thread
                     that has it optimised in another process. With no more of those than cores,
                     they can at most double a run that was about to end, so the budget is small.
                     Launches under way switch at their next workgroup.
In a long workgroup  It asks for code that can resume its waves (osr.py), which is made first.
In later runs        Rent that led to nothing is remembered (rent.py). It counts against the budget,
                     and once it exceeds the price, a first launch waits for as long.
"""

from __future__ import annotations

import os
import threading
import weakref
from contextlib import nullcontext
from ctypes import addressof
from functools import partial
from math import prod
from time import monotonic, sleep
from typing import TYPE_CHECKING, NamedTuple

from softwave.backends.cpu.native_library import Budget, native
from softwave.backends.cpu.rent import Rent
from softwave.backends.cpu.translation import HostCode, Recipe, optimised_apart, program_for
from softwave.backends.tiers import FORCED_TIERS, Tier, code_bytes, optimisers, start_thread
from softwave.backends.variants import announced
from softwave.errors import SoftwaveError
from softwave.settings import available_cores

if TYPE_CHECKING:
    from softwave.backends.interface import Dispatch

# The price of optimising, as guessed before any translation.
_SECONDS_PER_CODE_BYTE = 70e-6
_TINY_SECONDS = 0.08  # the baseline tier would cost about half as much
_SMALL_SECONDS = 0.3
_LONGEST_WAIT_SECONDS = 1.5  # which leaves as long again for the baseline tier
_START_UP_SECONDS = 0.4  # that any run with a translation takes
# Launches, by their waves. In a huge one, to interpret each instruction once would cost the price.
_FEW_WAVES, _HUGE_WAVES = 256, 4096
# Most of a kernel that can print never runs, and it is the slowest kind to optimise.
_WAVES_PER_PRINTING_WAVE = 128
_PRINTING = ("hidden_hostcall_buffer", "hidden_printf_buffer")


class _Waiting:
    """Accounts for the waits that the process need not have made."""

    def __init__(self) -> None:
        self._start, self._seconds = monotonic() - _START_UP_SECONDS, 0.0

    @property
    def affordable_seconds(self) -> float:
        """What would bring them up to the time of everything else."""
        return monotonic() - self._start - 2 * self._seconds

    def add(self, seconds: float) -> None:
        self._seconds += seconds


_waiting = _Waiting()


def _price_of(recipe: Recipe, waves: int) -> float:
    """Guesses the seconds that optimising takes, from the size of all that the kernel may call."""

    def is_in_doubt(own: int, others: int) -> bool:
        return waves > _FEW_WAVES and own * _SECONDS_PER_CODE_BYTE <= _LONGEST_WAIT_SECONDS

    return code_bytes(recipe.kernel, recipe.gpu, is_in_doubt) * _SECONDS_PER_CODE_BYTE


def _working_waves(dispatch: Dispatch) -> int:
    may_print = any(argument.kind in _PRINTING for argument in dispatch.kernel.arguments)
    waves = prod(dispatch.grid) // dispatch.kernel.descriptor.wave_size
    return waves // _WAVES_PER_PRINTING_WAVE if may_print else waves


class _Background:
    """What the kernels of a process share. After a fork, the child starts with none of it."""

    def __init__(self) -> None:
        self._renting: weakref.WeakSet[_Translations] = weakref.WeakSet()
        self._lock = threading.Lock()
        self._watcher: threading.Thread | None = None

    def watch(self, translations: _Translations) -> None:
        with self._lock:
            self._renting.add(translations)
            self._watcher = self._watcher or start_thread("tiers", self._answer_workers)

    def _answer_workers(self) -> None:
        while True:
            native().sw_await_hot_kernel()
            self._review()

    def _review(self) -> None:
        with self._lock:
            renting = list(self._renting)
        for each in renting:
            each.review()


_background = _Background()
os.register_at_fork(after_in_child=partial(_Background.__init__, _background))


class TierChoice(NamedTuple):
    program: HostCode
    tier: Tier
    budget: int | None = None  # the address of the `Budget` that the launch is to count down


class _Translations:
    """The tiers of one recipe. Optimisers are known by their depth of OSR, which may be None."""

    def __init__(self, recipe: Recipe, price: float) -> None:
        self._recipe = recipe
        self._price = price
        self._rent = Rent(recipe)
        self._lock = threading.RLock()
        self._baseline: HostCode | None = None
        self._threads: dict[int | None, threading.Thread | None] = {}
        self._results: dict[int | None, HostCode | Exception] = {}
        self._may_wait = self._may_wait_when_hot = True

    def choose(self, dispatch: Dispatch) -> TierChoice:
        if self._rent.is_over_budget and self._may_wait_when_hot:
            self._may_wait, self._may_wait_when_hot = True, False
        if self._may_wait and None not in self._results:
            self._consider_waiting(_working_waves(dispatch))
        optimised = self._results.get(None)
        if isinstance(optimised, HostCode):
            return TierChoice(optimised, Tier.OPTIMISED)
        # The baseline tier raises the same `SoftwaveError`, or else serves. It needs less, too.
        if optimised and not isinstance(optimised, SoftwaveError | MemoryError | OSError):
            raise optimised
        if not self._baseline:
            self._start_renting(program_for(self._recipe, Tier.BASELINE))
        assert self._baseline and self._rent.budget
        return TierChoice(self._baseline, Tier.BASELINE, addressof(self._rent.budget))

    def _consider_waiting(self, waves: int) -> None:
        price, is_hot = self._price, self._rent.is_over_budget
        if self._rent.earlier_osr_depth >= 0:  # that code will serve meanwhile
            return
        if self._rent.earlier > price and not self._baseline:
            self._wait(max(self._rent.earlier, _LONGEST_WAIT_SECONDS), apart=True)
        elif price > _LONGEST_WAIT_SECONDS:
            if waves >= _HUGE_WAVES and available_cores() > 1:
                self._optimise(None, apart=True)  # beside the baseline's translation
        elif price <= _TINY_SECONDS or waves >= _HUGE_WAVES:
            self._wait(_LONGEST_WAIT_SECONDS)
        elif price <= _SMALL_SECONDS or waves > _FEW_WAVES or is_hot:
            start, affordable = monotonic(), _waiting.affordable_seconds
            if price <= affordable:
                self._wait(min(affordable, _LONGEST_WAIT_SECONDS))
                _waiting.add(monotonic() - start)

    def _wait(self, seconds: float, apart: bool = False) -> None:
        """Another process would take about as long to start as a cheap kernel to optimise."""
        self._may_wait = False
        if thread := self._optimise(None, apart):
            with announced(self._recipe.kernel) if apart else nullcontext():
                thread.join(seconds)

    def _start_renting(self, baseline: HostCode) -> None:
        with self._lock:
            self._baseline = baseline
            self._rent.start(baseline)
            self._publish(None)
        _background.watch(self)
        self.review()

    def review(self) -> None:
        """Starts whichever optimiser is due."""
        with self._lock:
            budget, recipe = self._rent.budget, self._recipe
            if not budget or budget.nanoseconds_left > 0:
                return
            if any(depth is not None for depth in self._threads.keys() - self._results.keys()):
                return  # that one has a workgroup waiting for it, and reviews when it is done
            # Probes and shuffling have state of their own in a running workgroup.
            can_replace = budget.osr_depth >= 0 and not (recipe.instrumentation or recipe.shuffles)
            is_new = budget.osr_depth not in self._threads
            self._optimise(budget.osr_depth if can_replace and is_new else None, apart=True)

    def _optimise(self, osr_depth: int | None, apart: bool) -> threading.Thread | None:
        """Starts an optimiser, unless that has been done."""

        def run() -> None:
            recipe, start = self._recipe._replace(osr_depth=osr_depth), monotonic()
            result: HostCode | Exception
            try:
                if apart:
                    self._rent.remember()  # now, as a long run may well be killed
                    with optimisers():
                        result = optimised_apart(recipe)
                else:
                    result = program_for(recipe, Tier.OPTIMISED)
            except Exception as error:
                result = error
            with self._lock:
                self._results[osr_depth] = result
                self._publish(osr_depth)
            if osr_depth is not None and available_cores() == 1:
                sleep(monotonic() - start)  # the next one would take its time from the kernel
            self.review()

        with self._lock:
            if osr_depth not in self._threads:
                self._threads[osr_depth] = start_thread("optimiser", run)
            return self._threads[osr_depth]

    def _publish(self, osr_depth: int | None) -> None:
        """Gives launches under way the optimised code, if it fits what they were set up for."""
        code, baseline = self._results.get(osr_depth), self._baseline
        if not (isinstance(code, HostCode) and baseline):
            return
        self._rent.end_budget()
        if code.sites == baseline.sites and (osr_depth is None or code.layout == baseline.layout):
            self._rent.offer(code, osr_depth)


class Tiers:
    """Chooses the tier of each launch on one device."""

    def __init__(self, setting: str) -> None:
        """Takes `Settings.host_tier`."""
        self._forced = FORCED_TIERS[setting]
        self._known: dict[tuple[object, ...], TierChoice | _Translations] = {}

    def choose(self, recipe: Recipe, dispatch: Dispatch) -> TierChoice:
        key = recipe.kernel, recipe.variant, recipe.instrumentation  # the rest is the device's
        if key not in self._known:
            tier = self._forced or (Tier.OPTIMISED if recipe.is_optimised() else None)
            if tier:
                self._known[key] = TierChoice(program_for(recipe, tier), tier)
            else:
                self._known[key] = _Translations(
                    recipe, _price_of(recipe, _working_waves(dispatch))
                )
        known = self._known[key]
        return known if isinstance(known, TierChoice) else known.choose(dispatch)


def is_spent(budget: int | None) -> bool:
    """Whether a launch that was planned with this budget must choose its tier again."""
    return budget is not None and Budget.from_address(budget).nanoseconds_left <= 0
