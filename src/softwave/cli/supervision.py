"""Runs a target under an observer, and outlives it to report.

The target shares our process group, so it keeps the terminal. A signal for the whole group
reaches it directly, and we pass on only those that came to us alone.
"""

import os
import signal
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from subprocess import DEVNULL, PIPE
from threading import Thread
from typing import NamedTuple

from softwave.cli import interruptions, process_tree
from softwave.cli.commands import cannot_execute, command_line
from softwave.cli.interruptions import ENDING
from softwave.settings import Observation

_PASSED_ON = (*ENDING, signal.SIGUSR1, signal.SIGUSR2)
_FROM_KEYS = (signal.SIGINT, signal.SIGQUIT)
_TARGET_ENDED = 0
_GRACE_SECONDS, _NAP_SECONDS = 5, 0.02
# For each signal number that it reads, it answers whether it has had that signal too.
_WITNESS = """
import os, signal
while asked := os.read(0, 1):
    os.write(1, bytes([signal.sigtimedwait(asked, 0) is not None]))
"""
# It reads the target's pid and then a farewell, which does not come if we are killed.
_GUARD = 'read -r target; read -r _ || exec "$PYTHON" -I -S "$SCRIPT" "$MARK" $target'


class Ending(NamedTuple):
    status: int  # negative if a signal ended the target
    interruption: int | None  # the last signal that asked the run to end


def run_observed(
    arguments: Namespace,
    tool: str,
    folder: Path,
    variables: Mapping[str, str] = {},
    stdin: int | None = None,
) -> Ending:
    """Runs a target as `run` does, under a tool. Interruptions are then held for the reports."""
    observation = Observation(tool, folder.absolute()).exported()
    interruptions.allow()
    program, words, environment = command_line(arguments, {**variables, **observation})
    sys.stderr.flush()
    (mark,) = map("=".join, observation.items())  # every process of the run inherits it
    events = SimpleQueue[int]()
    with _guard(mark) as entrust:
        interruptions.handle(_PASSED_ON, events.put)
        try:
            child = subprocess.Popen(
                words, executable=program, env=environment, stdin=stdin, close_fds=False
            )
        except OSError as error:
            raise cannot_execute(program, error) from error
        entrust(child.pid)
        with _witness() as went_to_group:
            ending = _supervise(child, mark, events, went_to_group)
    interruptions.hold()
    while not events.empty():
        if (number := events.get()) in ENDING:
            signal.raise_signal(number)
    return ending


def _supervise(
    child: "subprocess.Popen[bytes]",
    mark: str,
    events: SimpleQueue[int],
    went_to_group: Callable[[int], bool],
) -> Ending:
    def wait() -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, _PASSED_ON)  # they must wake the main thread
        child.wait()
        events.put(_TARGET_ENDED)

    family = list(filter(None, [process_tree.find(child.pid)]))
    Thread(target=wait, daemon=True).start()
    interruption, reached = None, set[int]()
    pending: list[int] = []
    while pending or child.returncode is None or not events.empty():
        if (number := pending.pop(0) if pending else events.get()) == _TARGET_ENDED:
            continue
        is_for_group = went_to_group(number)
        while not events.empty():
            pending.append(events.get())
        if is_for_group:  # the witness holds repeats of a signal as one
            pending = [each for each in pending if each != number]
        family = process_tree.members(mark, family)
        group = {each.pid for each in family if each.group == os.getpgrp()}
        # A shell sits out a Ctrl-C that its command did not get, so do as a terminal would.
        receivers = {child.pid, *(group if number in _FROM_KEYS else ())}
        had_it = group if is_for_group else set()
        process_tree.send((each for each in family if each.pid in receivers - had_it), number)
        if number in ENDING:
            interruption, reached = number, receivers | had_it
    if interruption:
        family = process_tree.members(mark, family)
        process_tree.send((each for each in family if each.pid not in reached), interruption)
        _end_survivors(mark, family, interruption)
    return Ending(child.returncode, interruption)


def _end_survivors(mark: str, family: list[process_tree.Process], number: int) -> None:
    """Kills what is left of a run, after some time for those that handle the signal."""
    deadline = time.monotonic() + _GRACE_SECONDS
    while any(each.handles(number) for each in family) and time.monotonic() < deadline:
        time.sleep(_NAP_SECONDS)
        family = process_tree.members(mark, family)
    process_tree.kill_all(mark, family)


@contextmanager
def _witness() -> Iterator[Callable[[int], bool]]:
    """Tells whether a signal went to our whole process group, which the signal does not say."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _PASSED_ON)  # for it to inherit
    try:
        # Its command line does not name us, or `pkill -f softwave` would pass for the group.
        words = [os.path.realpath(sys.executable), "-I", "-S", "-c", _WITNESS]
        witness = subprocess.Popen(words, bufsize=0, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def went_to_group(number: int) -> bool:
        assert witness.stdin and witness.stdout
        with suppress(BrokenPipeError):
            witness.stdin.write(bytes([number]))
        return witness.stdout.read(1) == b"\1"

    with witness:
        try:
            yield went_to_group
        finally:
            witness.kill()


@contextmanager
def _guard(mark: str) -> Iterator[Callable[[int], None]]:
    """Kills the run's processes if we are killed. It is given the target's pid."""
    environment = {"PYTHON": sys.executable, "SCRIPT": process_tree.__file__, "MARK": mark}
    with subprocess.Popen(
        ["/bin/sh", "-c", _GUARD],
        bufsize=0,
        stdin=PIPE,
        stdout=DEVNULL,
        stderr=DEVNULL,
        env={**os.environ, **environment},
        start_new_session=True,
    ) as guard:

        def tell(line: object) -> None:
            assert guard.stdin
            with suppress(BrokenPipeError):
                guard.stdin.write(f"{line}\n".encode())

        yield tell
        tell("done")


def exit_like(status: int) -> int:
    """Returns the exit code for an `Ending`'s status. After a signal, this process dies of it."""
    if status >= 0:
        return status
    import resource

    sys.stderr.flush()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # the target's core is the one of interest
    if -status != signal.SIGKILL:
        signal.signal(-status, signal.SIG_DFL)
    os.kill(os.getpid(), -status)
    return 128 - status
