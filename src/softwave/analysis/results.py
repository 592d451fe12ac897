"""The log of native results: one entry for each dispatch, in the order in which they end."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import NamedTuple

# As in observers/profile/native/profile.h. The vector path's caches take the places from 0.
MEMORY, SCALAR_CACHE, TLB, PLACES = 4, 5, 6, 7
MOST_CHANNELS = 128

# The dispatch's number, then the sizes of its spans and of its counts. Counts that equal the last
# of the same code are left out.
_HEADER = struct.Struct("<QQQ")


class NativeResult(NamedTuple):
    counts: bytes  # a `struct result`; the same object as the code's last, if they are equal
    spans: bytes  # each a `struct span`


class NativeResults:
    """Reads a log of results, whole or a part at a time."""

    def __init__(self) -> None:
        self.by_dispatch: dict[int, NativeResult] = {}
        self._latest: dict[int | None, bytes] = {}  # by code

    def read(self, data: bytes, code_of: Mapping[int, int]) -> None:
        end = 0
        while end < len(data):
            number, span_bytes, size = _HEADER.unpack_from(data, end)
            spans = end + _HEADER.size
            end = spans + span_bytes + size
            if size:
                self._latest[code_of.get(number)] = data[end - size : end]
            if counts := self._latest.get(code_of.get(number)):
                self.by_dispatch[number] = NativeResult(counts, data[spans : end - size])
