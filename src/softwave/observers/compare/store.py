"""The files of a run: a journal of JSON lines for each process, and memory in pieces.

A piece is named by its digest, and the two runs share one folder of them. So memory that does not
change, or is the same in both runs, is stored once.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from time import monotonic_ns

import msgspec

from softwave.arithmetic import ceil_div
from softwave.codeobject.code_object import CodeObject
from softwave.errors import SetupError
from softwave.observers.compare.events import Copied, Dispatched, Snapshot, Started

PIECE_BYTES = 1 << 20
MOST_EVENTS = 100_000
_PAGE = 4096
_RANKS = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "RANK")


class Full(Exception):
    """The run has reached a limit. The text says which, and what to do."""


def prepare(folder: Path, limit_bytes: int) -> None:
    """Makes the folder of one run, beside that of the other."""
    folder.mkdir()
    (folder.parent / "pieces").mkdir(exist_ok=True)
    (folder / "limit").write_text(str(limit_bytes))


def journals(folder: Path) -> Iterator[tuple[Started, list[Copied | Dispatched]]]:
    """Yields each process's description and events. An unfinished last line is dropped."""
    for path in sorted(folder.glob("*.journal")):
        if lines := path.read_bytes().split(b"\n")[:-1]:
            head, *events = map(json.loads, lines)  # which takes a path's surrogate escapes
            yield msgspec.convert(head, Started), msgspec.convert(events, list[Copied | Dispatched])


def reason_for_stopping(folder: Path) -> str | None:
    return next((path.name for path in (folder / "stopped").glob("*")), None)


def read(folder: Path, snapshot: Snapshot, start: int, stop: int) -> bytes:
    parts = []
    for index in range(start // PIECE_BYTES, ceil_div(stop, PIECE_BYTES)):
        piece, at = (folder.parent / "pieces" / snapshot[index]).read_bytes(), index * PIECE_BYTES
        parts.append(piece[max(start - at, 0) : stop - at])
    return b"".join(parts)


def code_path(folder: Path, digest: str) -> Path:
    return folder.parent / "pieces" / f"{digest}.co"


def _write_once(path: Path, data: bytes | memoryview) -> None:
    """Writes a file whole, as other processes may be writing the same."""
    partial = path.with_suffix(f".{os.getpid()}")
    partial.write_bytes(data)
    partial.replace(path)


def _append(path: Path, data: bytes) -> None:
    """Appends, and keeps no descriptor: the program might close it and reuse its number."""
    with path.open("ab") as file:
        file.write(data)


class Store:
    """One process's writer. `add` and `keep` raise `Full` or `OSError`."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._pieces = folder, folder.parent / "pieces"
        self._events = 0
        # Every process of the run adds a byte to this for each page that it stores.
        self._pages = folder / "pages"
        self._journal = folder / f"{monotonic_ns():020}-{os.getpid()}.journal"
        try:
            self.limit_bytes = int((folder / "limit").read_text())
            (folder / "stopped").mkdir(exist_ok=True)
            words = os.fsdecode(Path("/proc/self/cmdline").read_bytes()).split("\0")[:-1]
            self.add(Started(tuple(words), tuple(map(os.environ.get, _RANKS))))
        except OSError as error:
            raise SetupError(f"cannot record the run in {folder}: {error.strerror}") from error

    def add(self, event: Started | Copied | Dispatched) -> None:
        if self._events > MOST_EVENTS:
            raise Full(f"a process made {MOST_EVENTS:,} dispatches and copies; use a shorter run")
        self._events += 1
        line = json.dumps(msgspec.to_builtins(event), separators=(",", ":")).encode() + b"\n"
        if len(line) > _PAGE:
            self._charge(len(line))
        _append(self._journal, line)

    def keep(self, piece: memoryview) -> str:
        digest = hashlib.sha256(piece).hexdigest()[:24]
        if not (path := self._pieces / digest).exists():
            self._charge(len(piece))
            _write_once(path, piece)
        return digest

    def keep_code(self, code: CodeObject) -> str:
        """Returns a code object's name. It is kept for a replay, if it has source lines."""
        path = code_path(self._folder, name := code.digest[:16])
        if code.elf.named(".debug_line") and not path.exists():
            _write_once(path, code.data)
        return name

    def stop(self, reason: str) -> None:
        """The reason is an empty file's name, as a full disk still takes that."""
        (self._folder / "stopped" / reason).touch()

    def _charge(self, size: int) -> None:
        _append(self._pages, bytes(ceil_div(size, _PAGE)))
        if self._pages.stat().st_size * _PAGE > self.limit_bytes:
            limit = f"{self.limit_bytes >> 20} MiB"
            raise Full(f"its snapshots passed {limit}; raise --limit, or use a smaller input")
