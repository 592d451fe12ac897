"""Runs a long translation in a process of its own.

There it holds neither the GIL nor LLVM, and it ends as soon as the program does, however that ends.
"""

from __future__ import annotations

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from softwave.errors import SetupError

P = ParamSpec("P")
R = TypeVar("R")

_SERVE = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_STACK_BYTES = 64 << 20

_is_apart = False


class NoProcess(SetupError):
    """The process could not be started, or died."""


def run_apart(function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
    """Returns what the function does, or raises what it raises. All of these must be picklable."""
    if _is_apart:
        return function(*args, **kwargs)
    command, pipe = [sys.executable, "-I", "-S", "-c", _SERVE, *sys.path], subprocess.PIPE
    try:
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True
        ) as child:
            assert child.stdin and child.stdout
            # It forks at once, so that the program's own wait() never sees a child of ours.
            if status := child.wait():
                raise OSError(f"{sys.executable} ended with status {status}")
            pickle.dump((function, args, kwargs), child.stdin)
            child.stdin.flush()
            result: R | Exception = pickle.load(child.stdout)
    except (OSError, EOFError, pickle.UnpicklingError) as error:
        raise NoProcess(
            f"the process that translates a large kernel gave no result ({error!r}): "
            "the machine may be out of memory or processes"
        ) from error
    if isinstance(result, Exception):
        raise result
    return result


def serve() -> None:
    """Answers one request on stdin, and gives up when its sender closes the pipe or dies."""
    global _is_apart
    if os.fork():
        os._exit(0)
    _is_apart = True
    gc.disable()
    signal.pthread_sigmask(signal.SIG_SETMASK, ())  # the sender's thread may have blocked them
    function, args, kwargs = pickle.load(sys.stdin.buffer)

    def answer() -> None:
        try:
            try:
                result = function(*args, **kwargs)
            except Exception as error:
                result = error
            pickle.dump(result, sys.stdout.buffer)
            sys.stdout.flush()
        finally:
            os._exit(0)

    threading.stack_size(_STACK_BYTES)
    threading.Thread(target=answer).start()
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)
