"""A compilation's temporary folder and processes, none of which outlasts it.

The tools run in a process group of their own, so a signal reaches only the program that asked for
the compilation, and that decides. The group's leader is a shell that waits on a pipe. However the
program ends, even by SIGKILL, the pipe closes, and the shell removes the folder and ends the tools.
"""

import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from types import FrameType
from typing import IO

from softwave.errors import SoftwaveError

# A tool may add a file while the first rm is at work.
_JANITOR = 'trap "" HUP INT TERM; read _; rm -rf "$0" || rm -rf "$0"; kill -KILL 0'


class ToolStopped(SoftwaveError):
    """A tool was told to stop. That says nothing of its input, so no other way is tried."""


class Workspace:
    def __init__(self, folder: Path, group: int) -> None:
        self.folder = folder
        self._group = group
        self._starting = threading.Lock()
        self._is_stopped = False

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def start(
        self, command: Sequence[str | Path], variables: Mapping[str, str], output: IO[bytes]
    ) -> subprocess.Popen[bytes]:
        """Starts a tool, with a pipe for its stdin and one file for its stdout and stderr."""
        with self._starting:
            if self._is_stopped:
                raise ToolStopped("the compilation was stopped")
            return subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                env={**os.environ, "TMPDIR": str(self.folder), **variables},
                process_group=self._group,
            )

    def stop(self) -> None:
        """Ends the tools that run, and starts no more."""
        with self._starting:
            if not self._is_stopped:
                with suppress(ProcessLookupError):
                    os.killpg(self._group, signal.SIGKILL)
            self._is_stopped = True


_current: ContextVar[Workspace | None] = ContextVar("workspace", default=None)


@contextmanager
def workspace() -> Iterator[Workspace]:
    """Gives the enclosing compilation's workspace, or else a new one."""
    if enclosing := _current.get():
        yield enclosing
        return
    with (
        tempfile.TemporaryDirectory(prefix="softwave-", ignore_cleanup_errors=True) as folder,
        subprocess.Popen(
            ["/bin/sh", "-c", _JANITOR, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": f"{os.defpath}:{os.environ.get('PATH', '')}"},
            process_group=0,
        ) as janitor,
    ):
        token = _current.set(own := Workspace(Path(folder), janitor.pid))
        try:
            yield own
        finally:
            own.stop()
            _current.reset(token)


class _Terminated(BaseException):
    pass


@contextmanager
def cleaning_up_before_death() -> Iterator[None]:
    """Makes SIGTERM and SIGHUP unwind the stack, as SIGINT does, before they take effect."""

    def unwind(number: int, _: FrameType | None) -> None:
        raise _Terminated(number)

    is_main = threading.current_thread() is threading.main_thread()
    fatal = (signal.SIGTERM, signal.SIGHUP) if is_main else ()
    taken = [number for number in fatal if signal.getsignal(number) == signal.SIG_DFL]
    try:
        try:
            for number in taken:
                signal.signal(number, unwind)
            yield
        finally:
            for number in taken:
                signal.signal(number, signal.SIG_DFL)
    except _Terminated as stop:
        signal.raise_signal(stop.args[0])
        raise
