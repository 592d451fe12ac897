"""What LLVM's OpenMP runtime does on purpose inside a kernel, and is no fault of the program."""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.observers.check.library import Detected

if TYPE_CHECKING:
    from softwave.backends.interface import Dispatch
    from softwave.observers.check.allocations import Allocations, MemoryBlock


def _is_target_region(dispatch: Dispatch) -> bool:
    return f"{dispatch.kernel.name}_kernel_environment" in dispatch.kernel.code_object.symbols


def note_launch(dispatch: Dispatch, allocations: Allocations) -> None:
    """The first argument leads to the counters of a reduction, which the last team resets."""
    if _is_target_region(dispatch) and (
        block := allocations.holding(int.from_bytes(dispatch.arguments[:8], "little"))
    ):
        block.has_intended_races = True


def is_intended(what: Detected, dispatch: Dispatch | None, block: MemoryBlock | None) -> bool:
    if what is Detected.GLOBAL_RACE:
        return bool(block and block.has_intended_races)
    # The main thread releases waiting ones from another barrier, or by ending.
    barriers = (Detected.PARTIAL_BARRIER, Detected.SKIPPED_BARRIER, Detected.DIFFERENT_BARRIERS)
    return what in barriers and bool(dispatch and _is_target_region(dispatch))
