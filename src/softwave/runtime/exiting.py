"""What happens as the process ends: kernels finish, and a fault that nobody saw fails it."""

from __future__ import annotations

import atexit
import os
from collections.abc import Callable

from softwave.errors import KernelFault
from softwave.native import bridge
from softwave.progress import say

UNSEEN_FAULT = 70  # the exit code, in place of 0

is_embedded = False  # whether we started this Python, which is then never finalised
_finishers: list[Callable[[], None]] = []
_faults: set[KernelFault] = set()


class _AfterHandlers:
    """Python drops the arguments of its exit handlers once all have run, before anything ends."""

    def __init__(self, function: Callable[[], None]) -> None:
        self._function, self._process = function, os.getpid()

    def __del__(self) -> None:
        if os.getpid() == self._process:
            self._function()


def after_exit_handlers(function: Callable[[], None]) -> None:
    atexit.register(id, _AfterHandlers(function))


def at_exit(function: Callable[[], None]) -> None:
    """Calls it at exit, and again after later exit handlers, which may launch kernels too."""
    _finishers.append(function)
    atexit.register(function)


def finish() -> None:
    for function in reversed(_finishers):
        function()
    if not all(fault.was_returned for fault in _faults):
        bridge().softwave_fail_at_exit(UNSEEN_FAULT)


def report_fault(fault: KernelFault) -> None:
    """Says it once. The process fails unless some call returns it to the program."""
    if fault not in _faults:
        _faults.add(fault)
        say(str(fault))


def _start_afresh() -> None:
    _faults.clear()
    after_exit_handlers(finish)


_start_afresh()
os.register_at_fork(after_in_child=_start_afresh)
