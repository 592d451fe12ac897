"""Tells observers of calls that failed."""

from softwave.runtime.observer import Failure
from softwave.runtime.observers import PROCESS


def note_failure(
    call: str, error: BaseException, *, is_launch: bool = False, is_missing: bool = False
) -> None:
    PROCESS.failed(Failure(call, error, is_launch, is_missing))
