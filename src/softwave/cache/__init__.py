"""The one disk cache.

An entry is the file KIND/KEY. Beside it, KEY.sum holds its digest and is also the lock that its
builder takes. An entry counts only while the two agree, so neither a kill nor a damaged disk can
hand out a wrong one. The time of KEY.sum is that of the entry's last use.
"""

import errno
import functools
import hashlib
import os
import resource
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from softwave.cache.folders import (
    Unwritable,
    cache_directory,
    in_writable_folder,
    is_trusted,
    locked,
)
from softwave.cache.keys import cache_key, source_version

__all__ = [
    "Note",
    "cache_directory",
    "cache_key",
    "cached_bytes",
    "cached_file",
    "in_writable_folder",
    "is_cached",
    "locked",
    "source_version",
]

_DIGEST_BYTES = 32


def cached_bytes(kind: str, key: str, build: Callable[[], bytes]) -> bytes:
    """Returns the entry's content. With nowhere to store it, it is built each time."""
    if (data := _read_entry(cache_directory() / kind / key)) is not None:
        return data
    build_once = functools.cache(build)
    try:
        data = _read_entry(cached_file(kind, key, functools.partial(_write, build_once)))
    except Unwritable:
        data = None
    return build_once() if data is None else data


def is_cached(kind: str, key: str) -> bool:
    return _read_entry(cache_directory() / kind / key) is not None


class Note:
    """A small entry that later runs may replace. To lose it must be harmless."""

    def __init__(self, kind: str, key: str) -> None:
        self._entry = cache_directory() / kind / key

    def read(self) -> bytes | None:
        return _read_entry(self._entry)

    def write(self, data: bytes) -> None:
        with suppress(OSError):
            self._entry.parent.mkdir(0o700, exist_ok=True)
            if is_trusted(self._entry.parent):
                _build_entry(self._entry, functools.partial(_write, lambda: data), replaces=True)


def cached_file(kind: str, key: str, build: Callable[[Path], None]) -> Path:
    """Returns the entry's path. On a miss, one process calls `build` with a path to write to."""
    entry = cache_directory() / kind / key
    if _read_entry(entry) is not None:
        return entry
    return in_writable_folder(kind, lambda folder: _build_entry(folder / key, build))


def _write(content: Callable[[], bytes], path: Path) -> None:
    # Writing past `ulimit -f` would kill a C program, with SIGXFSZ. A digest must fit too.
    if 0 <= resource.getrlimit(resource.RLIMIT_FSIZE)[0] < max(len(content()), _DIGEST_BYTES):
        raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))
    path.write_bytes(content())


def _beside(entry: Path, suffix: str) -> Path:
    return entry.with_name(entry.name + suffix)


def _read_entry(entry: Path) -> bytes | None:
    checksum = _beside(entry, ".sum")
    try:
        if not is_trusted(entry.parent):
            return None
        expected, data = checksum.read_bytes(), entry.read_bytes()
    except OSError:
        return None
    with suppress(OSError):
        os.utime(checksum)
    return data if hashlib.sha256(data).digest() == expected else None


def _build_entry(entry: Path, build: Callable[[Path], None], replaces: bool = False) -> Path:
    from softwave.cache.upkeep import note_growth

    with locked(_beside(entry, ".sum")) as checksum:
        if not replaces and _read_entry(entry) is not None:
            return entry
        partial = _beside(entry, ".partial")
        try:
            partial.unlink(missing_ok=True)
            build(partial)
            data = partial.read_bytes()
            os.ftruncate(checksum, 0)
            os.write(checksum, hashlib.sha256(data).digest())
            partial.replace(entry)
        finally:
            partial.unlink(missing_ok=True)
    note_growth(entry.parent.parent, len(data))
    return entry
