"""Tells the checker of the blocks that `malloc` and `new` hand out in a kernel.

The probes are at the entries and returns of ockl's allocator. It packs blocks with no gaps, so each
is made twice as large, which keeps its alignment and leaves room in which an overrun shows.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.codeobject.notes import ALLOCATOR, read_notes
from softwave.ir.inputs import IMAGE
from softwave.isa.properties import Flow
from softwave.isa.registers import File, span
from softwave.lift.blocks import RETURN_ADDRESS
from softwave.lift.values import U32, U64, Value, join, maximum, select
from softwave.observers.check.probes.probing import add_probe, add_site
from softwave.observers.check.sites import CheckSite

if TYPE_CHECKING:
    from softwave.codeobject.code_object import Kernel
    from softwave.isa.instruction import Instruction
    from softwave.lift.wave import Wave

_ARGUMENT = span(File.VGPR, 0, 2)  # and the result, by the calling convention
_SIZES = span(File.VECTOR_TEMPORARY, 1 << 10, 4)  # as asked for, and with the room
_SMALLEST_BLOCK, _LARGEST_WITH_ROOM = 32, 1 << 20


class HeapProbes:
    def __init__(self, kernel: Kernel, sites: list[CheckSite]) -> None:
        symbols, self._sites = kernel.code_object.symbols, sites
        allocate, free = symbols.get(ALLOCATOR), symbols.get("__ockl_dm_dealloc")
        note = read_notes(kernel.code_object).get(ALLOCATOR)
        self._is_known = bool(note and note.takes_any_size)
        start, size = allocate[:2] if allocate else (0, 0)
        self._allocate = range(start, start + size)
        self._free = free and free.address

    def before(self, wave: Wave, inst: Instruction) -> None:
        if inst.address == self._free:
            caller = wave.get(RETURN_ADDRESS[0]) - wave.input(IMAGE).to(U32)
            self._probe(wave, inst, "check_free", *map(wave.get, _ARGUMENT), caller)
        elif inst.address not in self._allocate:
            return
        elif inst.address == self._allocate[0]:
            if self._is_known:
                _add_room(wave)
            else:
                self._probe(wave, inst, "check_unknown_malloc")
        elif (
            self._is_known and inst.flow is Flow.SET_PC and inst.src[0].registers == RETURN_ADDRESS
        ):
            self._probe(wave, inst, "check_malloc", *map(wave.get, _ARGUMENT + _SIZES))

    def _probe(self, wave: Wave, inst: Instruction, name: str, *operands: Value) -> None:
        site = add_site(self._sites, CheckSite(inst.address, "heap"))
        add_probe(wave.builder, name, site, wave.active.node, *(each.node for each in operands))


def _add_room(wave: Wave) -> None:
    size = join(*map(wave.get, _ARGUMENT)).view(U64)
    padded = select(size - 1 < _LARGEST_WITH_ROOM, maximum(size * 2, _SMALLEST_BLOCK), size)
    for register, value in zip(_SIZES, size.pieces(U32) + padded.pieces(U32), strict=True):
        wave.set(register, value)
    for register, value in zip(_ARGUMENT, padded.pieces(U32), strict=True):
        wave.set_dword(register, value)
