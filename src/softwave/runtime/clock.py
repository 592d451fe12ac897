"""A device's times come from the host's clock, unless the timing model takes its place."""

from __future__ import annotations

import ctypes
import time
from contextlib import AbstractContextManager, nullcontext
from functools import cache, wraps
from types import FunctionType
from typing import TYPE_CHECKING, Any, TypeVar

from softwave.native import CLOCK_LIBRARY, built_path, function_in

if TYPE_CHECKING:
    from softwave.backends.interface import Marker

T = TypeVar("T")
Span = tuple[int, int]


class Clock:
    is_modelled = False

    def now(self) -> int:
        """Returns the time in nanoseconds, as the program's monotonic clock shows it."""
        return time.monotonic_ns()

    def span(self, marker: Marker, submitted: int) -> Span:
        """Returns when the command before a marker that has just been awaited began and ended."""
        return submitted, self.now()

    def elapsed(self, earlier: Marker, later: Marker) -> int:
        """Returns the nanoseconds between two markers that have both been reached."""
        return later.nanoseconds_since(earlier)

    def has_reached(self, marker: Marker) -> bool:
        """Whether a marker counts as reached when the program asks."""
        return marker.reached()

    def spend(self, nanoseconds: int | None = None) -> None:
        """The host takes this long, or as long as a call, before its next event or command."""

    def fill_caches(self, size: int) -> None:
        """Evicts the caches, as if so many bytes of some other memory were written."""

    def unnoticed(self) -> AbstractContextManager[object]:
        """Encloses copies, fills and waits that a card would not need, and so take no time."""
        return nullcontext()


@cache
def program_clock() -> ctypes.PyDLL:
    """Loads native/readings.c. The program's clocks follow it only where it was preloaded."""
    library = ctypes.PyDLL(str(built_path(CLOCK_LIBRARY)))
    library.softwave_clock_now.restype = ctypes.c_int64
    for function in (library.softwave_clock_reach, library.softwave_clock_set_call_cost):
        function.argtypes = [ctypes.c_int64]
    return library


@cache
def is_preloaded() -> bool:
    """Whether the program's clocks are ours, as `softwave run --clock model` arranges."""
    return function_in(ctypes.PyDLL(None), "softwave_clock_now") is not None


class _SkippedTime:
    def __enter__(self) -> None:
        program_clock().softwave_clock_enter()

    def __exit__(self, *error: object) -> None:
        program_clock().softwave_clock_leave()


def time_skipped() -> AbstractContextManager[None]:
    """Encloses work whose time the program's clocks skip under `--clock model`."""
    return _SkippedTime() if is_preloaded() else nullcontext()


def inside_softwave(code: T) -> T:
    """Decorates a function or class whose time the program's clocks skip under `--clock model`."""
    if not is_preloaded():
        return code
    if isinstance(code, type):
        for name, member in list(vars(code).items()):
            if isinstance(member, FunctionType):
                setattr(code, name, inside_softwave(member))
        return code
    function: Any = code
    enter, leave = program_clock().softwave_clock_enter, program_clock().softwave_clock_leave

    @wraps(function)
    def skipped(*arguments: Any, **keywords: Any) -> Any:
        enter()
        try:
            return function(*arguments, **keywords)
        finally:
            leave()

    return skipped  # type: ignore[return-value]
