"""The means of a process's end: late exit handlers, and the exit code for an unseen fault."""

from __future__ import annotations

import atexit
import os
from collections.abc import Callable

from softwave.errors import KernelFault
from softwave.native import bridge
from softwave.progress import say

UNSEEN_FAULT = 70  # the exit code, in place of 0

is_embedded = False  # whether we started this Python, which is then never finalised
_faults: set[KernelFault] = set()
os.register_at_fork(after_in_child=_faults.clear)


class _AfterHandlers:
    """Python drops the arguments of its exit handlers once all have run, before anything ends."""

    def __init__(self, function: Callable[[], None]) -> None:
        self._function, self._process = function, os.getpid()

    def __del__(self) -> None:
        if os.getpid() == self._process:
            self._function()


def after_exit_handlers(function: Callable[[], None]) -> None:
    atexit.register(id, _AfterHandlers(function))


def report_fault(fault: KernelFault) -> None:
    """Prints a fault once. The process fails unless some call returns it to the program."""
    if fault not in _faults:
        _faults.add(fault)
        say(str(fault))


def has_unseen_fault() -> bool:
    return not all(fault.was_returned for fault in _faults)


def fail_at_exit() -> None:
    """Makes an exit with code 0 one with `UNSEEN_FAULT`."""
    bridge().softwave_fail_at_exit(UNSEEN_FAULT)
