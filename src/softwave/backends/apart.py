"""Runs a compiler in a process of its own, where this one's is busy or has been destroyed."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable

from softwave.errors import SetupError

_SERVE = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


def compile_apart(compiler: Callable[..., bytes], *arguments: object) -> bytes:
    """Calls a module's function in a new process, and returns or raises what that does."""
    command, pipe = [sys.executable, "-I", "-S", "-c", _SERVE, *sys.path], subprocess.PIPE
    try:
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True
        ) as child:
            assert child.stdin and child.stdout
            # It forks at once, so that the program's own wait() never sees a child of ours.
            if status := child.wait():
                raise OSError(f"{sys.executable} ended with status {status}")
            pickle.dump((compiler, arguments), child.stdin)
            child.stdin.flush()
            result: bytes | Exception = pickle.load(child.stdout)
    except (OSError, EOFError, pickle.UnpicklingError) as error:
        raise SetupError(
            f"the process that translates a kernel gave no result ({error!r}): "
            "the machine may be out of memory or processes"
        ) from error
    if isinstance(result, Exception):
        raise result
    return result


def serve() -> None:
    """Answers one request on stdin, and gives up when its sender closes the pipe or dies."""
    if os.fork():
        os._exit(0)
    compiler, arguments = pickle.load(sys.stdin.buffer)

    def answer() -> None:
        try:
            result: bytes | Exception = compiler(*arguments)
        except Exception as error:
            result = error
        pickle.dump(result, sys.stdout.buffer)
        sys.stdout.flush()
        os._exit(0)

    threading.stack_size(64 << 20)
    threading.Thread(target=answer).start()
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)
