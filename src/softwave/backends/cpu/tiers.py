"""Tiered compilation: LLVM may take seconds over a large kernel that then runs for less.

A small kernel is optimised at once. A large one that is launched with few waves starts in the
baseline tier (interpreter.py) with a budget of run time, about a tenth of what optimising would
take, which the workers count down. It tiers up

- for a launch with many waves,
- for the next launch once the budget is spent, or
- during a launch, once the host has waited for it for several budgets.

The optimiser has a thread of its own. A launch waits for it only so long, and then starts in the
baseline tier. There is no on-stack replacement: only workgroups that have not begun switch.
"""

from __future__ import annotations

import sys
import threading
from contextlib import suppress
from ctypes import addressof
from functools import cache, partial
from math import prod
from typing import TYPE_CHECKING, NamedTuple

from softwave.backends.cpu.native_library import Budget, native
from softwave.backends.cpu.translation import HostCode, Recipe, Tier, program_for
from softwave.cache import cache_key, cached_bytes, is_cached
from softwave.errors import SoftwaveError

if TYPE_CHECKING:
    from softwave.backends.interface import Dispatch
    from softwave.codeobject.code_object import Kernel

_FORCED_TIERS = {"auto": None, "quick": Tier.BASELINE, "optimised": Tier.OPTIMISED}
_SMALL_CODE_BYTES = 4096
_FEW_WAVES = 256
# Most of a kernel that can print never runs, and it is the slowest kind to optimise.
_FEW_WAVES_IF_PRINTING = 32768
_PRINTING = ("hidden_hostcall_buffer", "hidden_printf_buffer")
_NANOSECONDS_PER_CODE_BYTE = 20_000  # of budget
_BUDGETS_WAITED = 5  # by the host, before a running launch tiers up
# How long a launch waits for the optimiser, by how many earlier runs went on without it. A run may
# end first and leave nothing in the cache, so the second waits longer.
_PATIENT_SECONDS = (4, 30, 0)


def _code_bytes(kernel: Kernel) -> int:
    """Returns the size of the kernel and of every function that it might call."""
    functions, kernels = kernel.code_object.functions, kernel.code_object.kernels
    return sum(size for _, size, name in functions if name == kernel.name or name not in kernels)


def _is_brief(dispatch: Dispatch) -> bool:
    may_print = any(argument.kind in _PRINTING for argument in dispatch.kernel.arguments)
    few = _FEW_WAVES_IF_PRINTING if may_print else _FEW_WAVES
    return prod(dispatch.grid) <= few * dispatch.kernel.descriptor.wave_size


class _Translations:
    """The tiers of one recipe. It has a budget if it may start in one and go on in the other."""

    def __init__(self, recipe: Recipe, forced: Tier | None) -> None:
        self.optimised: HostCode | None = None
        self.budget: Budget | None = None
        self._recipe = recipe
        self._program = cache(partial(program_for, recipe))
        self._baseline: HostCode | None = None
        self._optimiser: threading.Thread | None = None
        self._starting = threading.Lock()
        self._full_budget = self._last_seen = self._attempts = 0
        size = 0 if forced else _code_bytes(recipe.kernel)
        if size > _SMALL_CODE_BYTES and not recipe.is_optimised():
            while self._attempts < len(_PATIENT_SECONDS) - 1 and is_cached(*self._attempt()):
                self._attempts += 1
            self._full_budget = self._last_seen = size * _NANOSECONDS_PER_CODE_BYTE
            self.budget = Budget(0 if self._attempts == 1 else self._full_budget)
        elif forced is not Tier.BASELINE:
            self.optimised = self._program(Tier.OPTIMISED)

    def _attempt(self) -> tuple[str, str]:
        """Returns the cache entry that tells later runs that this one went on unoptimised."""
        return "cpu-attempts", cache_key(self._recipe.key(Tier.OPTIMISED), str(self._attempts))

    def baseline(self) -> HostCode:
        self._baseline = self._program(Tier.BASELINE)
        self._tier_up()
        return self._baseline

    def optimise(self, *, wait: bool) -> None:
        """Starts the optimiser, unless that has been done."""
        with self._starting:
            if self._optimiser or sys.is_finalizing():
                return
            self._optimiser = threading.Thread(
                target=self._run_optimiser, name="softwave optimiser", daemon=True
            )
            self._optimiser.start()
        self._optimiser.join(_PATIENT_SECONDS[self._attempts] if wait else 0)
        if not self.optimised:
            cached_bytes(*self._attempt(), lambda: b"")

    def _run_optimiser(self) -> None:
        assert self.budget
        with suppress(SoftwaveError):  # the baseline tier raises the same error, or else serves
            self.optimised = self._program(Tier.OPTIMISED)
            self.budget.nanoseconds_left = 0
            self._tier_up()

    def _tier_up(self) -> None:
        """Gives running launches the optimised code, if it fits what they were set up for."""
        baseline, optimised = self._baseline, self.optimised
        if (
            baseline
            and optimised
            and self.budget
            and optimised.frame_bytes <= baseline.frame_bytes
            and optimised.may_spin <= baseline.may_spin
            and optimised.sites == baseline.sites
        ):
            native().sw_tier_up(addressof(self.budget), optimised.entry)

    def note_wait(self, nanoseconds: int) -> None:
        if self.budget and not self._optimiser:
            before, self._last_seen = self._last_seen, self.budget.nanoseconds_left
            is_overdrawing = self._last_seen < min(before, 0)
            if is_overdrawing and nanoseconds > _BUDGETS_WAITED * self._full_budget:
                self.optimise(wait=False)


class TierChoice(NamedTuple):
    program: HostCode
    tier: Tier
    budget: int | None  # the address of the `Budget` that the launch is to count down


class Tiers:
    """Chooses the tier of each launch on one device."""

    def __init__(self, setting: str) -> None:
        """Takes `Settings.host_tier`."""
        self._forced = _FORCED_TIERS[setting]
        self._known: dict[tuple[object, ...], _Translations] = {}

    def choose(self, recipe: Recipe, dispatch: Dispatch) -> TierChoice:
        key = recipe.kernel, recipe.variant, recipe.instrumentation  # the rest is the device's
        if key not in self._known:
            self._known[key] = _Translations(recipe, self._forced)
        known = self._known[key]
        if known.budget and not (known.budget.nanoseconds_left > 0 and _is_brief(dispatch)):
            known.optimise(wait=True)
        if known.optimised:
            return TierChoice(known.optimised, Tier.OPTIMISED, None)
        budget = addressof(known.budget) if known.budget else None
        return TierChoice(known.baseline(), Tier.BASELINE, budget)

    def note_wait(self, nanoseconds: int) -> None:
        """Hears how long the host has waited, and starts to optimise what keeps it waiting."""
        for known in list(self._known.values()):
            known.note_wait(nanoseconds)


def is_spent(budget: int | None) -> bool:
    """Whether a launch that was planned with this budget must choose its tier again."""
    return budget is not None and Budget.from_address(budget).nanoseconds_left <= 0
