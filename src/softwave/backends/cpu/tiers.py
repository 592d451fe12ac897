"""Decides when a kernel is worth optimising: a large one may take seconds, and run for less.

A large kernel is optimised on a thread of its own. A launch waits for that only so long, and then
starts in the quick form; its remaining workgroups switch when the code is ready.
"""

from __future__ import annotations

import os
import sys
import threading
from contextlib import suppress
from ctypes import addressof
from functools import cache, partial
from math import prod
from typing import TYPE_CHECKING, NamedTuple

from softwave.backends.cpu.native_library import Trial
from softwave.backends.cpu.translation import Program, Recipe, program_for
from softwave.cache import cache_key, cached_bytes, is_cached
from softwave.errors import SetupError, SoftwaveError

if TYPE_CHECKING:
    from softwave.backends.interface import Dispatch
    from softwave.codeobject.kernel import Kernel
    from softwave.lift.variant import Variant

_TIERS = ("auto", "quick", "optimised")
_SMALL_CODE_BYTES = 4096
_FEW_WAVES = 256
# Most of a kernel that can print never runs, and it is the slowest kind to optimise.
_FEW_WAVES_IF_PRINTING = 32768
_PRINTING = ("hidden_hostcall_buffer", "hidden_printf_buffer")
_NANOSECONDS_PER_CODE_BYTE = 20_000  # about a tenth of what optimising it takes
_ALLOWANCES_WAITED = 5
# How long a launch waits for the optimiser, by how many earlier runs went on without it. A run may
# end first and leave nothing in the cache, so the second waits longer.
_PATIENT_SECONDS = (4, 30, 0)


def _code_bytes(kernel: Kernel) -> int:
    """With every function that it might call."""
    functions, kernels = kernel.code_object.functions, kernel.code_object.kernels
    return sum(size for _, size, name in functions if name == kernel.name or name not in kernels)


def _is_brief(dispatch: Dispatch) -> bool:
    may_print = any(argument.kind in _PRINTING for argument in dispatch.kernel.arguments)
    few = _FEW_WAVES_IF_PRINTING if may_print else _FEW_WAVES
    return prod(dispatch.grid) <= few * dispatch.kernel.descriptor.wave_size


class _Translations:
    """Those of one recipe."""

    def __init__(self, recipe: Recipe, tier: str) -> None:
        self.recipe = recipe
        self.program = cache(partial(program_for, recipe))
        self.optimised: Program | None = None
        self._quick: Program | None = None
        self.trial: Trial | None = None
        self._optimiser: threading.Thread | None = None
        self._starting = threading.Lock()
        self._allowance = self._last_seen = self._attempts = 0
        size = _code_bytes(recipe.kernel) if tier == "auto" else 0
        if size > _SMALL_CODE_BYTES and not recipe.is_optimised():
            while self._attempts < len(_PATIENT_SECONDS) - 1 and is_cached(*self._attempt()):
                self._attempts += 1
            self._allowance = self._last_seen = size * _NANOSECONDS_PER_CODE_BYTE
            self.trial = Trial(0 if self._attempts == 1 else self._allowance)
        elif tier != "quick":
            self.optimised = self.program(False)

    def _attempt(self) -> tuple[str, str]:
        """Returns the cache entry that tells later runs that this one went on unoptimised."""
        return "cpu-attempts", cache_key(self.recipe.key(quick=False), str(self._attempts))

    def optimise(self, *, wait: bool) -> None:
        """Starts the optimiser, unless that has been done."""
        with self._starting:
            if self._optimiser or sys.is_finalizing():
                return
            self._optimiser = threading.Thread(
                target=self._end_trial, name="softwave optimiser", daemon=True
            )
            self._optimiser.start()
        self._optimiser.join(_PATIENT_SECONDS[self._attempts] if wait else 0)
        if not self.optimised:
            cached_bytes(*self._attempt(), lambda: b"")

    def _end_trial(self) -> None:
        assert self.trial
        with suppress(SoftwaveError):  # the quick form has the same to say, or else serves
            self.optimised = self.program(False)
            self.trial.nanoseconds_left = 0
            self._hand_over()

    def quick(self) -> Program:
        self._quick = self.program(True)
        self._hand_over()
        return self._quick

    def _hand_over(self) -> None:
        """Lets the workgroups that have not started run the optimised code."""
        quick, optimised = self._quick, self.optimised
        if quick and optimised and self.trial:
            fits = optimised.frame_bytes <= quick.frame_bytes and optimised.sites == quick.sites
            if fits and optimised.may_spin <= quick.may_spin:
                self.trial.successor = optimised.entry

    def hurry(self, waited_nanoseconds: int) -> None:
        if self.trial and not self._optimiser:
            before, self._last_seen = self._last_seen, self.trial.nanoseconds_left
            is_running = self._last_seen < min(before, 0)
            if is_running and waited_nanoseconds > _ALLOWANCES_WAITED * self._allowance:
                self.optimise(wait=False)


class Choice(NamedTuple):
    program: Program
    is_quick: bool
    trial: int | None  # its address


class Tiers:
    def __init__(self) -> None:
        self._forced = os.environ.get("SOFTWAVE_HOST_TIER") or "auto"
        if self._forced not in _TIERS:
            raise SetupError(
                f"SOFTWAVE_HOST_TIER is {self._forced!r}: choose from {', '.join(_TIERS)}"
            )
        self._known: dict[tuple[Kernel, Variant], _Translations] = {}

    def choose(self, recipe: Recipe, dispatch: Dispatch) -> Choice:
        key = recipe.kernel, recipe.variant
        if key not in self._known:
            self._known[key] = _Translations(recipe, self._forced)
        known = self._known[key]
        if self._forced == "quick":
            return Choice(known.quick(), True, None)
        if known.trial and not (known.trial.nanoseconds_left > 0 and _is_brief(dispatch)):
            known.optimise(wait=True)
        if known.optimised:
            return Choice(known.optimised, False, None)
        assert known.trial
        return Choice(known.quick(), True, addressof(known.trial))

    def hurry(self, waited_nanoseconds: int) -> None:
        """Starts to optimise what the host has long waited for, for its remaining groups."""
        for known in list(self._known.values()):
            known.hurry(waited_nanoseconds)


def is_over(trial: int | None) -> bool:
    return trial is not None and Trial.from_address(trial).nanoseconds_left <= 0
