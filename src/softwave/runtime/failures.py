"""Tells the sanitizer of calls that failed, as a program may never look at their status."""

from collections.abc import Callable
from typing import NamedTuple


class Failure(NamedTuple):
    call: str
    error: BaseException
    is_launch: bool
    is_missing: bool  # softwave does not have the call


watchers: list[Callable[[Failure], None]] = []


def note_failure(
    call: str, error: BaseException, *, is_launch: bool = False, is_missing: bool = False
) -> None:
    for watcher in watchers:
        watcher(Failure(call, error, is_launch, is_missing))
