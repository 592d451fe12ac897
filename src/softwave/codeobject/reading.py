"""Bounds-checked reading of GPU code, from a file or from a program's memory."""

from __future__ import annotations

import os
import stat
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from softwave.errors import CodeObjectError

# Gives `size` bytes at `offset` of a file or of memory, or fewer where the input ends.
Reader = Callable[[int, int], bytes]

MAX_FILE_BYTES = 4 << 30  # of a code object, a bundle after decompression, or a loaded image


class UnreadableFile(CodeObjectError):
    pass


def damaged(detail: str) -> CodeObjectError:
    return CodeObjectError(f"damaged GPU code: {detail}; rebuild it or fetch it again")


@contextmanager
def naming(file: str | None) -> Iterator[None]:
    """Puts the name of the file that is being read, if there is one, in each `CodeObjectError`."""
    try:
        yield
    except CodeObjectError as error:
        if file and not error.file:
            error.file, error.args = file, (f"{file}: {error}",)
        raise


def check_size(size: int, what: str) -> int:
    if size > MAX_FILE_BYTES:
        raise CodeObjectError(
            f"{what} is damaged or too large: it claims {size} bytes, "
            f"and the limit is {MAX_FILE_BYTES >> 30} GiB"
        )
    return size


def read_code_file(path: str | os.PathLike[str]) -> bytes:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):  # a pipe or a device may never end
            raise UnreadableFile(f"{path} is not a file")
        check_size(status.st_size, str(path))
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise UnreadableFile(f"cannot read {path}: {error.strerror}") from error


def reader_of(data: bytes, start: int = 0) -> Reader:
    return lambda offset, size: data[start + offset : start + offset + size]


def read_exactly(read: Reader, offset: int, size: int, what: str) -> bytes:
    check_size(offset + size, what)
    data = read(offset, size)
    if len(data) != size:
        raise damaged(f"{what} is cut short")
    return data


def read_struct(read: Reader, offset: int, layout: str, what: str) -> tuple[Any, ...]:
    return struct.unpack(layout, read_exactly(read, offset, struct.calcsize(layout), what))
