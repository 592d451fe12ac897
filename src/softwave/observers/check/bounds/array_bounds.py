"""Computes, while a kernel is lifted, the bounds of the array that each pointer derives from.

The notes give each access its *origins*: variables, or parameters of its function. A variable's
bounds are values of the IR, as they may depend on the frame pointer or on where the image lies. A
parameter's come from its caller, in registers of the lifter's own, as in SoftBound. So they fold to
constants where the call is inlined. Bounds are flat addresses, whatever the access's address space.

Which bytes of a load are used is known only after optimisation, so the bounds wait in a marker
before the access until site_bounds.py makes the test.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

from softwave.codeobject.notes import IndexNote, Origin, Variable
from softwave.ir.attributes import Space
from softwave.ir.inputs import IMAGE
from softwave.ir.launch import PRIVATE_BASE, SHARED_BASE
from softwave.ir.ops import Op
from softwave.isa.registers import File, Register, span
from softwave.lift.array_annotations import ArrayAnnotations, Call, index_operand
from softwave.lift.startup import workitems_of
from softwave.lift.values import I32, I64, U32, U64, Value, join, maximum, minimum
from softwave.observers.check.bounds.variables import source_name, space_of
from softwave.observers.check.probes.probing import add_probe, add_site
from softwave.observers.check.sites import UNBOUNDED, ArrayInfo, CheckSite

if TYPE_CHECKING:
    from softwave.codeobject.code_object import Kernel
    from softwave.isa.instruction import Instruction
    from softwave.lift.wave import Wave

MARKER = "bounds"  # a probe that never runs
_FIRST_REGISTER = 1 << 10  # beyond the lifter's other temporaries
_EXTENT_DWORDS = 5
_MOST_CHOICES = 4


class Extent(NamedTuple):
    low: Value
    high: Value
    site: Value  # the number of the one that describes the array


def hull(extents: Sequence[Extent], several: int) -> Extent:
    """Returns the extent that covers these. The site `several` describes more than one."""
    if len(extents) == 1:
        return extents[0]
    lows, highs, sites = zip(*extents, strict=True)
    return Extent(reduce(minimum, lows), reduce(maximum, highs), sites[0].like(several))


def probe_overrun(site: int, lanes: Value, offset: Value, array: Value) -> None:
    """Has these lanes reported, with their 64-bit offsets from the start of an array."""
    mask = U64 if lanes.builder.function.wave_size == 64 else U32
    culprits = lanes.apply(Op.BALLOT, to=mask).to(U64)
    if culprits.known != 0:
        operands = (each.node for each in (culprits, *offset.pieces(U32), array))
        add_probe(lanes.builder, "check_overrun", site, lanes.node, *operands, guarded=True)


class ArrayBounds:
    def __init__(self, kernel: Kernel, notes: ArrayAnnotations, sites: list[CheckSite]) -> None:
        self._kernel, self._notes, self._sites = kernel, notes, sites
        self._described: dict[ArrayInfo | None, int] = {}
        self._registers: dict[tuple[str, int], tuple[Register, ...]] = {}
        for call in notes.calls.values():
            for position in call.arguments if call.callee in notes.tracked else ():
                first = _FIRST_REGISTER + _EXTENT_DWORDS * len(self._registers)
                own = span(File.SCALAR_TEMPORARY, first, _EXTENT_DWORDS)
                self._registers.setdefault((call.callee, position), own)
        self._parameters: dict[str, list[int]] = {}
        for callee, position in self._registers:
            self._parameters.setdefault(callee, []).append(position)

    def site_of(self, array: ArrayInfo | None) -> int:
        """Returns the site that describes an array, or for None a choice of several."""
        if array not in self._described:
            self._described[array] = add_site(self._sites, CheckSite(0, "array", array=array))
        return self._described[array]

    def before(self, wave: Wave, inst: Instruction) -> None:
        notes, address = self._notes, inst.address
        if address in notes.accesses:
            function, note = notes.accesses[address]
            if extents := self._extents(wave, function, note.origins):
                if len(extents) > _MOST_CHOICES:
                    extents = [hull(extents, self.site_of(None))]
                operands = (value.node for extent in extents for value in extent)
                add_probe(wave.builder, MARKER, address, wave.active.node, *operands)
        elif address in notes.calls:
            self._pass_bounds(wave, notes.calls[address])
        elif address in notes.indices:
            self._check_index(wave, inst, notes.indices[address])

    def _check_index(self, wave: Wave, inst: Instruction, note: IndexNote) -> None:
        index = index_operand(wave, inst) + note.offset >> note.scale.bit_length() - 1
        array = self.site_of(ArrayInfo("register", "", note.length, (note.length,)))
        probe_overrun(
            add_site(self._sites, CheckSite(inst.address, "index")),
            wave.active & (index.view(U32) >= note.length),
            index.view(I32).to(I64),
            wave.const(U32, array),
        )

    def _pass_bounds(self, wave: Wave, call: Call) -> None:
        for position in self._parameters.get(call.callee, ()):
            extents = self._extents(wave, call.caller, call.arguments.get(position, ()))
            several = self.site_of(None)
            low, high, site = hull(extents, several) if extents else _anywhere(wave, several)
            values = [*low.pieces(U32), *high.pieces(U32), site]
            for register, value in zip(self._registers[call.callee, position], values, strict=True):
                wave.set(register, value)

    def _extents(self, wave: Wave, function: str, origins: Sequence[Origin]) -> list[Extent]:
        """Returns the bounds of each origin, or nothing unless all are known."""
        extents = [self._extent(wave, function, origin) for origin in origins]
        return [] if any(each is None for each in extents) else list(filter(None, extents))

    def _extent(self, wave: Wave, function: str, origin: Origin) -> Extent | None:
        if isinstance(origin, int):
            if not (registers := self._registers.get((function, origin))):
                return None
            dwords = [wave.get(register) for register in registers]
            return Extent(join(*dwords[:2]).view(U64), join(*dwords[2:4]).view(U64), dwords[4])
        arrays = self._notes.arrays.get(function if origin[0] == "%" else self._kernel.name)
        if arrays and (variable := arrays.variables.get(origin)):
            is_private = space_of(origin, variable) is Space.SCRATCH
            kind, base = "local" if origin[0] == "%" else "shared", wave.const(U64, SHARED_BASE)
            if is_private and wave.pc in self._notes.frameless:
                return None
            if is_private:
                base = _frame(wave, arrays.frame_register).to(U64) + PRIVATE_BASE
            elif variable.is_per_thread:
                base += (_copy_of_thread(wave) * (variable.size or 0)).to(U64)
        elif symbol := origin[0] == "@" and self._kernel.code_object.symbols.get(origin[1:]):
            variable = Variable(symbol.address, symbol.size)
            kind, base = "global", wave.input(IMAGE)
        else:
            return None
        if variable.size == 0:
            return None
        array = ArrayInfo(kind, source_name(origin), variable.size, tuple(variable.shape))
        end = variable.start + variable.size if variable.size else UNBOUNDED
        return Extent(base + variable.start, base + end, wave.const(U32, self.site_of(array)))


def _anywhere(wave: Wave, site: int) -> Extent:
    return Extent(wave.const(U64, 0), wave.const(U64, U64.highest), wave.const(U32, site))


def _frame(wave: Wave, register: int | None) -> Value:
    if register is None:
        return wave.const(U32, 0)
    pointer = wave.get(Register(File.SGPR, register))
    # Where a buffer descriptor addresses the stack, its pointers count the whole wave's bytes.
    is_scaled = "private_segment_buffer" in dict(wave.kernel.descriptor.user_sgprs)
    return pointer >> wave.size.bit_length() - 1 if is_scaled else pointer


def _copy_of_thread(wave: Wave) -> Value:
    """Returns which copy is this thread's, of a local array that LLVM has moved to LDS."""
    (x, y, z), (_, height, depth) = workitems_of(wave)
    return (x * height + y) * depth + z
