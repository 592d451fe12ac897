"""Reads a 64-bit little-endian ELF file, for the GPU or for the host.

Every offset and count is checked, as the file may be anybody's. It runs at each program's start,
where importing a general ELF library would cost more than the launch.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from softwave.arithmetic import align_up
from softwave.codeobject.reading import Reader, check_size, damaged, read_exactly, read_struct
from softwave.errors import CodeObjectError

ELF_MAGIC = b"\x7fELF"
ET_DYN = 3
EM_X86_64, EM_AMDGPU = 62, 224
PT_LOAD, PT_GNU_RELRO = 1, 0x6474E552
PF_X, PF_W = 1, 2
SHT_PROGBITS, SHT_SYMTAB, SHT_RELA, SHT_NOTE, SHT_NOBITS, SHT_DYNSYM = 1, 2, 4, 7, 8, 11
SHF_ALLOC, SHF_COMPRESSED = 0x2, 0x800
SHN_UNDEF, SHN_ABS = 0, 0xFFF1
STT_NOTYPE, STT_OBJECT, STT_FUNC = 0, 1, 2
STB_LOCAL, STB_WEAK = 0, 2

_ELFCLASS64, _ELFDATA2LSB = 2, 1
_HEADER = struct.Struct("<4sBBBBB7xHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQ8xQQ8x")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBxHQQ")
_RELOCATION = struct.Struct("<QIIq")
_NOTE = struct.Struct("<III")  # the sizes of the owner's name and of the content, and the type


class Header(NamedTuple):
    magic: bytes
    word_class: int
    byte_order: int
    identity_version: int
    os_abi: int
    abi_version: int
    type: int
    machine: int
    version: int
    entry: int
    segments_offset: int
    sections_offset: int
    flags: int
    header_bytes: int
    segment_bytes: int
    segment_count: int
    section_bytes: int
    section_count: int
    names_section: int


class ProgramHeader(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    size: int


class Section(NamedTuple):
    name_offset: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class ElfSymbol(NamedTuple):
    name: str
    type: int
    binding: int
    section: int
    value: int
    size: int

    @property
    def is_in_section(self) -> bool:
        """Whether the symbol is neither undefined nor absolute."""
        return SHN_UNDEF < self.section < SHN_ABS


class Relocation(NamedTuple):
    offset: int
    type: int
    symbol: int  # an index in the table that the relocations' section links to
    addend: int


class ElfFile:
    def __init__(self, read: Reader) -> None:
        self._read = read
        if read(0, len(ELF_MAGIC)) != ELF_MAGIC:
            raise CodeObjectError("not a GPU code object: it does not start as an ELF file does")
        header = Header(*read_struct(read, 0, _HEADER.format, "the ELF header"))
        if (header.word_class, header.byte_order) != (_ELFCLASS64, _ELFDATA2LSB):
            raise CodeObjectError("not a GPU code object: not a 64-bit little-endian ELF file")
        self.header = header
        segments = self._table(
            header.segments_offset, header.segment_count, header.segment_bytes, _SEGMENT
        )
        sections = self._table(
            header.sections_offset, header.section_count, header.section_bytes, _SECTION
        )
        self.segments = [ProgramHeader(*row) for row in segments]
        self.sections = [Section(*row) for row in sections]

    @property
    def size(self) -> int:
        """The offset at which the last thing that the headers mention ends."""
        header = self.header
        end = max(
            _HEADER.size,
            header.segments_offset + header.segment_count * header.segment_bytes,
            header.sections_offset + header.section_count * header.section_bytes,
            *(segment.offset + segment.file_size for segment in self.segments),
            *(part.offset + part.size for part in self.sections if part.type != SHT_NOBITS),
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
        return next((s for s in self.sections if _string_at(names, s.name_offset) == name), None)

    def of_type(self, section_type: int) -> list[Section]:
        return [section for section in self.sections if section.type == section_type]

    def contents(self, section: Section) -> bytes:
        return read_exactly(self._read, section.offset, section.size, "a section")

    def symbols(self, table: Section, *, local_labels: bool = True) -> list[ElfSymbol]:
        names = self.contents(self.section(table.link))
        return [
            ElfSymbol(_string_at(names, name), info & 15, info >> 4, section, value, size)
            for name, info, section, value, size in self._rows(table, _SYMBOL)
            if info or local_labels  # STB_LOCAL and STT_NOTYPE are both 0
        ]

    def relocations(self, section: Section) -> Iterator[Relocation]:
        return map(Relocation._make, self._rows(section, _RELOCATION))

    def notes(self, owner: bytes, note_type: int) -> Iterator[bytes]:
        """Yields the content of each note that has this owner and type."""
        name = owner + b"\0"
        for section in self.of_type(SHT_NOTE):
            offset = section.offset
            while offset < section.offset + section.size:
                name_size, size, found = read_struct(self._read, offset, _NOTE.format, "a note")
                start = offset + _NOTE.size + align_up(name_size, 4)
                if found == note_type and self._read(offset + _NOTE.size, len(name)) == name:
                    yield read_exactly(self._read, start, size, "a note")
                offset = start + align_up(size, 4)

    def with_section(self, name: str, content: bytes) -> bytes:
        """Returns the file with one more section, which is not loaded. Nothing in it moves."""
        header, sections = self.header, self.sections.copy()
        old_names = self.contents(self.section(header.names_section))
        names, end = old_names + name.encode() + b"\0", self.size
        body = read_exactly(self._read, 0, end, "the ELF file") + names + content
        body = body.ljust(align_up(len(body), 8), b"\0")
        names_section = sections[header.names_section]
        sections[header.names_section] = names_section._replace(offset=end, size=len(names))
        place = end + len(names), len(content)
        sections.append(Section(len(old_names), SHT_PROGBITS, 0, 0, *place, 0, 0, 1, 0))
        header = header._replace(sections_offset=len(body), section_count=len(sections))
        table = b"".join(_SECTION.pack(*section) for section in sections)
        return _HEADER.pack(*header) + body[_HEADER.size :] + table

    def _rows(self, section: Section, layout: struct.Struct) -> Iterator[tuple[Any, ...]]:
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


def _string_at(table: bytes, offset: int) -> str:
    end = table.find(b"\0", offset)
    if end < 0:
        raise damaged("a name lies outside its string table")
    return table[offset:end].decode(errors="replace")
