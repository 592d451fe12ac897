"""Links LLVM's object files into one block of code that can be loaded without LLVM.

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
    STB_LOCAL,
    ElfFile,
    ElfSymbol,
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


class _Linker:
    def __init__(self) -> None:
        self.code = bytearray()
        self.addresses: dict[str, int] = {}  # of global symbols, and of imports' PLT entries
        self.imports: dict[str, int] = {}

    def _append(self, content: bytes, alignment: int) -> int:
        start = align_up(len(self.code), max(alignment, 1))
        self.code.extend(bytes(start - len(self.code)) + content)
        return start

    def place(self, elf: ElfFile) -> dict[int, int]:
        """Appends an object's allocated sections, and returns where each starts."""
        starts = {
            index: self._append(elf.contents(section), section.alignment)
            for index, section in enumerate(elf.sections)
            if section.flags & SHF_ALLOC
        }
        for symbol in elf.symbols(elf.of_type(SHT_SYMTAB)[0]):
            if symbol.binding != STB_LOCAL and symbol.section != SHN_UNDEF:
                self.addresses[symbol.name] = starts[symbol.section] + symbol.value
        return starts

    def _address_of(self, symbol: ElfSymbol, starts: dict[int, int], machine: _Machine) -> int:
        if symbol.section != SHN_UNDEF:
            return starts[symbol.section] + symbol.value
        if symbol.name not in self.addresses:
            self.addresses[symbol.name] = self._append(machine.plt_entry, _GOT_SLOT.size)
            self.imports[symbol.name] = self._append(bytes(_GOT_SLOT.size), _GOT_SLOT.size)
        return self.addresses[symbol.name]

    def relocate(self, elf: ElfFile, starts: dict[int, int]) -> None:
        machine, symbols = _MACHINES[elf.header.machine], elf.symbols(elf.of_type(SHT_SYMTAB)[0])
        for section in elf.of_type(SHT_RELA):
            for offset, kind, index, addend in (
                elf.relocations(section) if section.info in starts else ()
            ):
                target = self._address_of(symbols[index], starts, machine)
                if kind in machine.to_got_slot:
                    target = self.imports[symbols[index].name]
                elif kind not in machine.to_symbol:
                    raise NotImplementedError(f"relocation {kind} in generated code")
                place = starts[section.info] + offset
                struct.pack_into("<i", self.code, place, target + addend - place)


def link(object_files: Sequence[bytes], entry: str) -> Linked:
    linker, objects = _Linker(), [ElfFile(reader_of(each)) for each in object_files]
    for elf, starts in [(each, linker.place(each)) for each in objects]:
        linker.relocate(elf, starts)
    return Linked(bytes(linker.code), linker.addresses[entry], linker.imports)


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
