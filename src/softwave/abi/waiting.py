"""Waits for memory to change, in native code and without the GIL (native/waiting.c)."""

import ctypes
import struct
from collections.abc import Sequence
from typing import NamedTuple

from softwave.native import bridge, bridge_holding_gil

_FOR_EVER = 2**63 - 1
_WORD = struct.Struct("3Q")


class Word(NamedTuple):
    """An integer in the host's memory, and the value that was last seen there."""

    cell: ctypes.c_uint8 | ctypes.c_uint32 | ctypes.c_uint64 | ctypes.c_int64
    seen: int


def _arguments(words: Sequence[Word]) -> tuple[bytes, ctypes.c_size_t]:
    packed = (
        _WORD.pack(ctypes.addressof(cell), ctypes.sizeof(cell), seen % 2**64)
        for cell, seen in words
    )
    return b"".join(packed), ctypes.c_size_t(len(words))


def has_changed(words: Sequence[Word]) -> bool:
    return bool(bridge_holding_gil().softwave_has_changed(*_arguments(words)))


def await_change(words: Sequence[Word], timeout: int = _FOR_EVER, pause: int = 1_000_000) -> None:
    """Returns when one of the words changes, or earlier. The times are in nanoseconds.

    A change that nobody announces is noticed within a pause.
    """
    times = ctypes.c_int64(pause), ctypes.c_int64(min(timeout, _FOR_EVER))
    bridge().softwave_await_change(*_arguments(words), *times)


def announce_change() -> None:
    """Makes every waiting thread look at its words now."""
    bridge_holding_gil().softwave_announce_change()
