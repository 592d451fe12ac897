"""The ends of the program's ordinary buffers, as far as glibc's malloc shows them."""

from __future__ import annotations

import ctypes
from functools import cache
from pathlib import Path

from softwave.runtime import host_memory

_START_BRK = 44  # among the fields of /proc/self/stat that follow the name


@cache
def _heap_start() -> int:
    try:
        return int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[_START_BRK])
    except (OSError, IndexError):
        return 0


def room_if_short(library: ctypes.CDLL, address: int, wanted: int) -> int:
    """Returns the room in the block that begins at an address if it is too little, and else 0."""
    if chunk := host_memory.mapped_chunk(address):
        return room if (room := chunk.stop - address) < wanted else 0
    short_block = library.check_short_block
    short_block.restype, short_block.argtypes = ctypes.c_uint64, (ctypes.c_uint64,) * 3
    return int(short_block(heap, address, wanted)) if (heap := _heap_start()) else 0
