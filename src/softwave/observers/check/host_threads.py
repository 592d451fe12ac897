"""Whether some thread of the program could still release a kernel that waits for memory."""

from __future__ import annotations

import threading
from collections.abc import Hashable
from typing import TYPE_CHECKING

from softwave.backends.blocking import blocked_threads
from softwave.runtime import exiting
from softwave.runtime.program_threads import TASKS, WORKER

if TYPE_CHECKING:
    from pathlib import Path

_FUTEX = 202
# x86-64's system calls that wait for input: which argument is a timeout, and what means none.
_NO_TIMEOUT: dict[int, tuple[int, int] | None] = {
    **dict.fromkeys((0, 19, 43, 45, 47, 288)),  # read, readv, accept, recvfrom, recvmsg, accept4
    7: (2, 0xFFFF_FFFF),  # poll
    **dict.fromkeys((232, 281), (3, 0xFFFF_FFFF)),  # epoll_wait, epoll_pwait
    **dict.fromkeys((23, 270), (4, 0)),  # select, pselect6
    271: (2, 0),  # ppoll
}


def frozen_state() -> Hashable | None:
    """Returns None if a thread may act. Two equal results mean that none has acted in between."""
    try:
        states = tuple(_state_of(task) for task in sorted(TASKS.iterdir()))
    except (OSError, ValueError):  # a thread has just ended, or the system does not tell
        return None
    return None if None in states else states


def _state_of(task: Path) -> Hashable | None:
    thread = int(task.name)
    if is_over := blocked_threads.get(thread):
        return None if is_over() else is_over
    status = (task / "status").read_text(errors="replace")
    if (task / "comm").read_text(errors="replace") == WORKER or "\nState:\tZ" in status:
        return thread
    number, *words = (task / "syscall").read_text().split()
    if number == "running":
        return None
    call, arguments = int(number), [int(word, 16) for word in words]
    if call == _FUTEX:  # a lock, a condition or a join, which only another thread can end
        is_stuck = not arguments[3]
    else:
        is_stuck = _awaits_input(call, arguments) and _is_machinery(thread)
    switches = [line for line in status.splitlines() if "ctxt_switches" in line]
    return (thread, *switches) if is_stuck else None


def _awaits_input(call: int, arguments: list[int]) -> bool:
    if call not in _NO_TIMEOUT:
        return False
    timeout = _NO_TIMEOUT[call]
    return timeout is None or arguments[timeout[0]] & 0xFFFF_FFFF == timeout[1]


def _is_machinery(thread: int) -> bool:
    """Whether it is a daemon thread, such as test runners and notebooks keep for their messages."""
    own = {each.native_id for each in threading.enumerate() if not each.daemon}
    return not exiting.is_embedded and thread not in own
