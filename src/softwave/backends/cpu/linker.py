"""Links LLVM's object file into one block of code that can be loaded without LLVM.

The block is position-independent. The allocated sections come first. Each imported function then
has a PLT entry, which jumps through the GOT slot that follows it, and `load` fills those slots in.
"""

from __future__ import annotations

import ctypes
import mmap
import struct
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from softwave.arithmetic import align_up
from softwave.backends.cpu.native_library import native
from softwave.codeobject.elf import (
    EM_X86_64,
    SHF_ALLOC,
    SHN_UNDEF,
    SHT_RELA,
    SHT_SYMTAB,
    ElfFile,
)
from softwave.codeobject.reading import reader_of
from softwave.errors import OutOfMemoryError, SetupError
from softwave.native import function_in

_R_X86_64_PC32 = 2
_R_X86_64_PLT32 = 4
_R_X86_64_GOTPCREL = 9
_R_X86_64_GOTPCRELX = 41
_R_X86_64_REX_GOTPCRELX = 42
_GOT_SLOT = struct.Struct("<Q")
_MAP_FAILED = 2**64 - 1
# Hosts without FMA or F16C need functions for them.
_FALLBACK_LIBRARIES = ("libm.so.6", "libgcc_s.so.1")


class _Machine(NamedTuple):
    """An architecture's PLT entry, and its relocations, which are all 32-bit and PC-relative."""

    plt_entry: bytes
    to_symbol: tuple[int, ...]
    to_got_slot: tuple[int, ...]


_MACHINES = {
    EM_X86_64: _Machine(
        plt_entry=bytes.fromhex("ff25 02000000 cccc"),  # jmp *2(%rip), then padding
        to_symbol=(_R_X86_64_PC32, _R_X86_64_PLT32),
        to_got_slot=(_R_X86_64_GOTPCREL, _R_X86_64_GOTPCRELX, _R_X86_64_REX_GOTPCRELX),
    ),
}


class Linked(NamedTuple):
    code: bytes
    entry: int
    imports: dict[str, int]  # the offset of each function's GOT slot


def link(object_file: bytes, entry: str) -> Linked:
    elf, code = ElfFile(reader_of(object_file)), bytearray()
    machine = _MACHINES[elf.header.machine]

    def append(content: bytes, alignment: int) -> int:
        start = align_up(len(code), max(alignment, 1))
        code.extend(bytes(start - len(code)) + content)
        return start

    starts = {
        index: append(elf.contents(section), section.alignment)
        for index, section in enumerate(elf.sections)
        if section.flags & SHF_ALLOC
    }
    symbols = elf.symbols(elf.of_type(SHT_SYMTAB)[0])
    addresses, imports = [], {}
    for symbol in symbols:
        if symbol.name and symbol.section == SHN_UNDEF:
            addresses.append(append(machine.plt_entry, _GOT_SLOT.size))
            imports[symbol.name] = append(bytes(_GOT_SLOT.size), _GOT_SLOT.size)
        else:
            addresses.append(starts.get(symbol.section, 0) + symbol.value)

    for section in elf.of_type(SHT_RELA):
        if section.info not in starts:
            continue
        for offset, kind, index, addend in elf.relocations(section):
            if kind in machine.to_symbol:
                target = addresses[index]
            elif kind in machine.to_got_slot:
                target = imports[symbols[index].name]
            else:
                raise NotImplementedError(f"relocation {kind} in generated code")
            place = starts[section.info] + offset
            struct.pack_into("<i", code, place, target + addend - place)
    names = [symbol.name for symbol in symbols]
    return Linked(bytes(code), addresses[names.index(entry)], imports)


def _address_of(name: str, libraries: Sequence[ctypes.CDLL]) -> int:
    for library in chain([native()], libraries, map(ctypes.CDLL, _FALLBACK_LIBRARIES)):
        if function := function_in(library, name):
            return ctypes.cast(function, ctypes.c_void_p).value or 0
    raise SetupError(f"this kernel needs {name} on a CPU without AVX2: install libgcc 12 or later")


def load(linked: Linked, *libraries: ctypes.CDLL) -> int:
    """Maps the code for the life of the process, and returns the address of its entry.

    Imports are looked for in the back end's own library, then in `libraries`.
    """
    code = bytearray(linked.code)
    for name, place in linked.imports.items():
        _GOT_SLOT.pack_into(code, place, _address_of(name, libraries))
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    start: int = native().mmap(None, len(code), mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, 0)
    if start == _MAP_FAILED:
        raise OutOfMemoryError("no memory is left for a translated kernel")
    ctypes.memmove(start, bytes(code), len(code))
    if native().mprotect(start, len(code), mmap.PROT_READ | mmap.PROT_EXEC):
        raise SetupError("this system forbids executable memory, which translated kernels need")
    return start + linked.entry
