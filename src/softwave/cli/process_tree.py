"""Finds and kills the processes of a run.

It is also the script that does so once the supervisor itself has been killed, so it imports
nothing of softwave.
"""

import os
import signal
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple


class Process(NamedTuple):
    pid: int
    parent: int
    group: int
    started: int  # with the pid, it tells a process from a later one
    handled_signals: int  # a bit for each, from 1

    def handles(self, number: int) -> bool:
        return bool(self.handled_signals >> number - 1 & 1)


def _read(pid: int, name: str) -> bytes:
    with suppress(OSError), open(f"/proc/{pid}/{name}", "rb") as file:
        return file.read()
    return b""


def find(pid: int) -> Process | None:
    """Returns the process, or None if it has ended."""
    fields = _read(pid, "stat").rpartition(b")")[2].split()  # from the third field of proc(5)
    if not fields or (fields[0] in b"ZX" and fields[17] == b"1"):
        return None
    return Process(pid, *(int(fields[index]) for index in (1, 2, 19, 31)))


def members(mark: str, known: Collection[Process]) -> list[Process]:
    """The known ones, those with `mark` in their environment, and all their descendants.

    The mark, NAME=VALUE, finds the processes whose parents have ended.
    """
    others = filter(None, (find(int(name)) for name in os.listdir("/proc") if name.isdigit()))
    identities, entry = {(each.pid, each.started) for each in known}, os.fsencode(mark)
    found: list[Process] = []
    children: dict[int, list[Process]] = {}
    for each in others:
        is_known = (each.pid, each.started) in identities
        if is_known or entry in _read(each.pid, "environ").split(b"\0"):
            found.append(each)
        else:
            children.setdefault(each.parent, []).append(each)
    for each in found:  # which grows
        found += children.pop(each.pid, ())
    return found


def send(processes: Iterable[Process], number: int) -> None:
    for each in processes:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(each.pid, number)


def kill_all(mark: str, known: Collection[Process]) -> None:
    """Stops them all first, so that none forks unseen or loses the parent that it is found by."""
    stopped: dict[int, Process] = {}
    try:
        while new := [
            p for p in members(mark, [*known, *stopped.values()]) if p.pid not in stopped
        ]:
            stopped |= {each.pid: each for each in new}
            send(new, signal.SIGSTOP)
    finally:
        send(stopped.values(), signal.SIGKILL)


if __name__ == "__main__":
    kill_all(sys.argv[1], [each for pid in sys.argv[2:] if (each := find(int(pid)))])
