"""Tells the program's threads from softwave's own."""

from __future__ import annotations

import threading
import time
from pathlib import Path

TASKS = Path("/proc/self/task")
WORKER = "softwave worker\n"
_LOOKS_AT_NEW_THREADS, _LOOK_SECONDS = 10, 0.002
_lasting: set[int] = set()  # the program's threads that have been seen


def has_others() -> bool:
    """Returns whether the program has a thread beside this one."""
    if not TASKS.exists():
        return True
    for _ in range(_LOOKS_AT_NEW_THREADS):  # one of ours that is ending is unknown to Python
        others = _others()
        if not others or others & _lasting:
            break
        time.sleep(_LOOK_SECONDS)
    _lasting.update(others)
    return bool(others)


def _others() -> set[int]:
    ours = {each.native_id for each in threading.enumerate() if each.name.startswith("softwave ")}
    others = {int(task.name) for task in TASKS.iterdir()} - {*ours, threading.get_native_id()}
    return {thread for thread in others if _name_of(thread) not in (WORKER, None)}


def _name_of(thread: int) -> str | None:
    try:
        return (TASKS / str(thread) / "comm").read_text(errors="replace")
    except OSError:  # it has ended
        return None
