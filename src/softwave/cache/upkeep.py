"""Keeps the cache within its limit. Only files named as entries are ever removed."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from softwave.arithmetic import ceil_div
from softwave.cache.folders import locked
from softwave.settings import cache_limit_bytes

_CHECKSUMS = "*/" + "[0-9a-f]" * 40 + ".sum"
_BLOCK_BYTES = 4096
# Counting reads the whole cache, so it is done each time that this share of the limit is written.
_SHARE_BETWEEN_COUNTS = 1 / 16
_SECONDS_IN_USE = 60  # a path that was just handed out must still lead to its file


class CacheEntry(NamedTuple):
    last_used: float
    size: int
    checksum: Path

    def remove(self) -> bool:
        """Removes the entry unless it is being built, and returns whether it did."""
        with suppress(OSError), locked(self.checksum, wait=False):
            for file in _files_of(self.checksum):
                file.unlink(missing_ok=True)
            return True
        return False


def _files_of(checksum: Path) -> list[Path]:
    return [checksum.with_suffix(suffix) for suffix in ("", ".partial", ".sum")]


def _blocks(size: int) -> int:
    return ceil_div(size, _BLOCK_BYTES)


def entries(root: Path) -> Iterator[CacheEntry]:
    for checksum in root.glob(_CHECKSUMS):
        with suppress(OSError):
            blocks = sum(_blocks(f.stat().st_size) for f in _files_of(checksum) if f.exists())
            yield CacheEntry(checksum.stat().st_mtime, blocks * _BLOCK_BYTES, checksum)


def note_growth(root: Path, size: int) -> None:
    """Counts a new entry, and trims the cache when enough has been added.

    The tally file has a byte for each block written, as appending needs no lock.
    """
    limit = cache_limit_bytes()
    with suppress(OSError), open(root / ".softwave-tally", "ab", buffering=0) as tally:
        tally.write(bytes(_blocks(size) + 1))
        if os.fstat(tally.fileno()).st_size * _BLOCK_BYTES > limit * _SHARE_BETWEEN_COUNTS:
            tally.truncate(0)
            _trim(root, limit * (1 - _SHARE_BETWEEN_COUNTS))


def _trim(root: Path, wanted_bytes: float) -> None:
    oldest_first = sorted(entries(root))
    total = sum(entry.size for entry in oldest_first)
    for entry in oldest_first:
        if total <= wanted_bytes or 0 <= time.time() - entry.last_used < _SECONDS_IN_USE:
            return
        if entry.remove():
            total -= entry.size
