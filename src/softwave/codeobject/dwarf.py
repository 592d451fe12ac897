"""Hands a code object's debug sections to pyelftools, which decodes DWARF."""

import inspect
import io
import struct
import zlib
from typing import Any

from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo

from softwave.codeobject.elf import SHF_COMPRESSED, ElfFile
from softwave.codeobject.reading import MAX_FILE_BYTES, reader_of

_COMPRESSION_HEADER = struct.Struct("<I20x")  # Elf64_Chdr, of which the method is enough
_ELFCOMPRESS_ZLIB = 1


def read_dwarf(code_object: bytes) -> Any:
    """Returns pyelftools' `DWARFInfo`. With damaged input, using it may raise any exception."""
    elf = ElfFile(reader_of(code_object))
    # It has a parameter NAME_sec for each section .NAME, and its releases add to them.
    _config, *parameters = inspect.signature(DWARFInfo).parameters
    sections = {each: _section(elf, f".{each.removesuffix('_sec')}") for each in parameters}
    config = DwarfConfig(little_endian=True, machine_arch="AMDGPU", default_address_size=8)
    return DWARFInfo(config, **sections)


def _section(elf: ElfFile, name: str) -> DebugSectionDescriptor | None:
    if (section := elf.named(name)) is None:
        return None
    content = elf.contents(section)
    if section.flags & SHF_COMPRESSED:
        if _COMPRESSION_HEADER.unpack_from(content) != (_ELFCOMPRESS_ZLIB,):
            return None
        compressed = content[_COMPRESSION_HEADER.size :]
        content = zlib.decompressobj().decompress(compressed, MAX_FILE_BYTES)
    stream = io.BytesIO(content)
    return DebugSectionDescriptor(stream, name, section.offset, len(content), section.address)
