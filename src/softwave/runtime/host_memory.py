"""This process's memory, by address. Device memory goes through a queue instead."""

import ctypes
import functools
import os
from contextlib import suppress

# Indexed by address. Slicing it and `struct.unpack_from` are several times faster than ctypes.
MEMORY = memoryview((ctypes.c_char * (1 << 57)).from_address(0)).cast("B")

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_PAGE_BYTES, _MS_ASYNC = 4096, 1
_CHUNK_HEADER_BYTES, _IS_MMAPPED = 16, 2
_msync = ctypes.PyDLL(None).msync  # keeps the GIL: with MS_ASYNC it only looks the range up
_msync.argtypes = (ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int)


@functools.cache
def host_bytes() -> int:
    """The machine's memory, or its container's share."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError), open(path) as file:
            limits.append(int(file.read()))
    return min(limits)


def read(address: int, size: int) -> bytes:
    return bytes(MEMORY[address : address + size])


def write(address: int, data: bytes) -> None:
    MEMORY[address : address + len(data)] = data


def is_mapped(address: int, size: int) -> bool:
    """Whether the process has memory at every byte of the range."""
    start = address & -_PAGE_BYTES
    return address + size <= len(MEMORY) and not _msync(start, address + size - start, _MS_ASYNC)


def read_mapped(address: int, size: int) -> bytes:
    """Reads a range that may not be mapped, and returns nothing if it is not."""
    return read(address, size) if is_mapped(address, size) else b""


def mappings_of(pages: range, permissions: str) -> list[str]:
    """Returns the files that are mapped there, "" for none, if all have such permissions."""
    files, covered = [], pages.start
    with suppress(OSError), open("/proc/self/maps", errors="replace") as lines:
        for line in lines:
            span, given, _, _, _, *file = line.split(None, 5)
            start, end = (int(each, 16) for each in span.split("-"))
            if start <= covered < end and given.startswith(permissions):
                files.append("".join(file).strip())
                if (covered := end) >= pages.stop:
                    return files
    return []


def mapped_chunk(address: int) -> range | None:
    """Returns the pages that glibc's malloc has mapped for a large block that begins here."""
    if address % _PAGE_BYTES != _CHUNK_HEADER_BYTES or not is_mapped(address, 1):
        return None
    start = address - _CHUNK_HEADER_BYTES
    lead, size = MEMORY[start:address].cast("Q")
    size -= _IS_MMAPPED
    is_chunk = not lead and size > 0 and not size % _PAGE_BYTES and is_mapped(start, size)
    return range(start, start + size) if is_chunk else None


def own_pages(address: int, size: int) -> range:
    """Returns the pages of a buffer that hold nothing else of the program's."""
    if (chunk := mapped_chunk(address)) and 0 <= chunk.stop - address - size < _PAGE_BYTES + 16:
        return chunk
    return range(address + -address % _PAGE_BYTES, (address + size) & -_PAGE_BYTES)


class HostBuffer:
    """Bytes at an address that stays valid as long as this object lives."""

    def __init__(self, content: bytes | int) -> None:
        self.size = content if isinstance(content, int) else len(content)
        self._storage = (ctypes.c_char * self.size)()
        self.address = ctypes.addressof(self._storage)
        if isinstance(content, bytes):
            write(self.address, content)

    def __bytes__(self) -> bytes:
        return read(self.address, self.size)


@functools.cache
def _text_buffer(text: str) -> HostBuffer:
    return HostBuffer(text.encode(errors="surrogateescape") + b"\0")


def lasting_text(text: str) -> int:
    """The address of a C string that is never freed."""
    return _text_buffer(text).address
