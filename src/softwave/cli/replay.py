"""Gives several runs the same standard input."""

import os
import select
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread
from typing import Self

_CHUNK_BYTES = 1 << 16


class Replay:
    """Replays standard input. A file is rewound, and a terminal is left to each run.

    A pipe is read only as far as a run gets, for it may never end, and what it gave is kept.
    """

    def __init__(self, spool: Path) -> None:
        self._spool = os.open(spool, os.O_RDWR | os.O_CREAT | os.O_APPEND)
        mode = os.fstat(0).st_mode
        self._is_stream = stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
        self._start = os.lseek(0, 0, os.SEEK_CUR) if stat.S_ISREG(mode) else None
        self._error: OSError | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._spool)

    @contextmanager
    def stdin(self) -> Iterator[int | None]:
        """Yields the descriptor for one run, or None for our own."""
        if self._start is not None:
            os.lseek(0, self._start, os.SEEK_SET)
        if not self._is_stream:
            yield None
            return
        (reader, writer), (stopped, stop) = os.pipe(), os.pipe()
        os.set_blocking(writer, False)
        feeder = Thread(target=self._feed, args=(writer, stopped), daemon=True)
        feeder.start()
        try:
            yield reader
        finally:
            os.close(stop)
            feeder.join()
            os.close(stopped)
            os.close(reader)
        if self._error:
            raise OSError(f"cannot keep standard input for the second run: {self._error.strerror}")

    def _feed(self, writer: int, stopped: int) -> None:
        position = 0
        try:
            while True:
                data = os.pread(self._spool, _CHUNK_BYTES, position)
                waits = ([stopped], [writer]) if data else ([stopped, 0], [])
                if stopped in select.select(*waits, [])[0]:
                    return
                with suppress(BlockingIOError):
                    if data:
                        position += os.write(writer, data)
                    elif not (fresh := os.read(0, _CHUNK_BYTES)):
                        return
                    else:
                        while fresh:
                            fresh = fresh[os.write(self._spool, fresh) :]
        except OSError as error:
            self._error = error
        finally:
            os.close(writer)
