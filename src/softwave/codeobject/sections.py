"""The plain structure of a 64-bit little-endian ELF file, for the GPU or for the host."""

from __future__ import annotations

import os
import stat
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from softwave.errors import CodeObjectError

# Gives `size` bytes at `offset` of a file or of memory, or fewer where the input ends.
Reader = Callable[[int, int], bytes]

ELF_MAGIC = b"\x7fELF"
MAX_FILE_BYTES = 4 << 30  # of a code object, a bundle after decompression, or a loaded image

_HEADER = struct.Struct("<4sBBxBB7xHH4x8xQQI2xHHHHH")
_SEGMENT = struct.Struct("<IIQQ8xQQ8x")
_SECTION = struct.Struct("<II8x8xQQI4x16x")
_SHT_NOBITS = 8


class Header(NamedTuple):
    magic: bytes
    word_class: int
    byte_order: int
    os_abi: int
    abi_version: int
    type: int
    machine: int
    segments_offset: int
    sections_offset: int
    flags: int
    segment_bytes: int
    segment_count: int
    section_bytes: int
    section_count: int
    names_section: int


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    size: int


class Section(NamedTuple):
    name_offset: int
    type: int
    offset: int
    size: int
    link: int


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


def string_at(table: bytes, offset: int) -> str:
    end = table.find(b"\0", offset)
    if end < 0:
        raise damaged("a name lies outside its string table")
    return table[offset:end].decode(errors="replace")


class ElfFile:
    def __init__(self, read: Reader) -> None:
        self._read = read
        if read(0, len(ELF_MAGIC)) != ELF_MAGIC:
            raise CodeObjectError("not a GPU code object: it does not start as an ELF file does")
        header = Header(*read_struct(read, 0, _HEADER.format, "the ELF header"))
        if (header.word_class, header.byte_order) != (2, 1):
            raise CodeObjectError("not a GPU code object: not a 64-bit little-endian ELF file")
        self.header = header
        segments = self._table(
            header.segments_offset, header.segment_count, header.segment_bytes, _SEGMENT
        )
        sections = self._table(
            header.sections_offset, header.section_count, header.section_bytes, _SECTION
        )
        self.segments = [Segment(*row) for row in segments]
        self.sections = [Section(*row) for row in sections]

    @property
    def size(self) -> int:
        """Where the last thing that the headers mention ends."""
        header = self.header
        end = max(
            _HEADER.size,
            header.segments_offset + header.segment_count * header.segment_bytes,
            header.sections_offset + header.section_count * header.section_bytes,
            *(segment.offset + segment.file_size for segment in self.segments),
            *(part.offset + part.size for part in self.sections if part.type != _SHT_NOBITS),
        )
        return check_size(end, "the ELF file")

    def section(self, index: int) -> Section:
        if index >= len(self.sections):
            raise damaged(f"section {index} does not exist")
        return self.sections[index]

    def named(self, name: str) -> Section | None:
        if not self.sections:
            return None
        names = self.contents(self.section(self.header.names_section))
        return next((s for s in self.sections if string_at(names, s.name_offset) == name), None)

    def of_type(self, section_type: int) -> list[Section]:
        return [section for section in self.sections if section.type == section_type]

    def contents(self, section: Section) -> bytes:
        return read_exactly(self._read, section.offset, section.size, "a section")

    def rows(self, section: Section, layout: struct.Struct) -> Iterator[tuple[Any, ...]]:
        if section.size % layout.size:
            raise damaged("a section ends in the middle of an entry")
        return layout.iter_unpack(self.contents(section))

    def _table(
        self, offset: int, count: int, row_bytes: int, layout: struct.Struct
    ) -> Iterator[tuple[Any, ...]]:
        if count and row_bytes != layout.size:
            raise damaged("the ELF header gives a wrong size for its tables' entries")
        return layout.iter_unpack(
            read_exactly(self._read, offset, count * row_bytes, "the ELF file")
        )
