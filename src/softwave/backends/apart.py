"""Runs a long translation in a process of its own.

There it holds neither the GIL nor LLVM, and it ends as soon as the program does, however that ends.
"""

from __future__ import annotations

import fcntl
import gc
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from softwave.errors import SetupError

P = ParamSpec("P")
R = TypeVar("R")

# It forks first of all, so that the program has a child that it does not know only for a moment.
_SERVE = f"""
import posix, sys
if not posix.fork():
    sys.path[:] = sys.argv[1:]
    from {__name__} import serve
    serve()
"""
_FIRST_PRIVATE_DESCRIPTOR = 3  # a program may still write to a standard one that it has closed
_STACK_BYTES = 64 << 20

_is_apart = False


class NoProcess(SetupError):
    """The process could not be started, or died."""


def _private(end: socket.socket) -> socket.socket:
    with end:
        copy = fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, _FIRST_PRIVATE_DESCRIPTOR)
    private = socket.socket(fileno=copy)
    private.setblocking(True)  # whatever the program's default timeout
    return private


def run_apart(function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
    """Returns what the function does, or raises what it raises. All of these must be picklable."""
    if _is_apart:
        return function(*args, **kwargs)
    command, null = [sys.executable, "-I", "-S", "-c", _SERVE, *sys.path], subprocess.DEVNULL
    try:
        # Not pipes, as writing to one whose reader has died would kill a C program.
        ours, theirs = map(_private, socket.socketpair())
        with ours, ours.makefile("rb") as answer:
            with theirs:
                subprocess.call(
                    command, stdin=theirs.fileno(), stdout=null, stderr=null, start_new_session=True
                )
            ours.sendall(pickle.dumps((function, args, kwargs)), socket.MSG_NOSIGNAL)
            result: R | Exception = pickle.load(answer)
    except (OSError, EOFError, pickle.UnpicklingError) as error:
        raise NoProcess(
            f"the process that translates a large kernel gave no result ({error!r}): "
            "the machine may be out of memory or processes"
        ) from error
    if isinstance(result, Exception):
        raise result
    return result


def serve() -> None:
    """Answers one request on stdin, and gives up when its sender closes the socket or dies."""
    global _is_apart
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
            socket.socket(fileno=os.dup(sys.stdin.fileno())).sendall(pickle.dumps(result))
        finally:
            os._exit(0)

    threading.stack_size(_STACK_BYTES)
    threading.Thread(target=answer).start()
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)
