"""Buffer accesses that convert a format, which the descriptor or the instruction names.

What is said of RDNA 3 and 4 here is as AMD's rocjitsu records it.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from softwave.ir.attributes import Space
from softwave.ir.graph import Access
from softwave.ir.ops import Op
from softwave.isa.buffer_formats import BUFFER_FORMATS
from softwave.isa.instruction import Instruction
from softwave.lift import floats
from softwave.lift.semantics import bits
from softwave.lift.semantics.buffers import BufferResource
from softwave.lift.semantics.registry import instruction
from softwave.lift.values import (
    F16,
    F32,
    F64,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    Number,
    Outlined,
    Value,
    constant,
    first_of,
    join,
    lookup,
    maximum,
    minimum,
    select,
)
from softwave.lift.wave import Wave

_KINDS = ("UNORM", "SNORM", "USCALED", "SSCALED", "UINT", "SINT", "FLOAT")
_NARROWING = "an f32 narrowed to a shorter float may differ from the card's in the last place"


def _code_of(name: str) -> int:
    """Encodes a format: its components' widths in six bits each from bit 0, then its kind."""
    *widths, kind = name.split("_")
    if kind not in _KINDS:
        return 0
    fields = (int(width) << 6 * index for index, width in enumerate(reversed(widths)))
    return sum(fields) | _KINDS.index(kind) << 24


class _FormatFields:
    """The fields of a format's code, which may be known only at run time."""

    def __init__(self, code: Value) -> None:
        self.widths = [code.field(6 * index, 6) for index in range(4)]
        self.starts = [sum(self.widths[:index], code.like(0)) for index in range(5)]
        self.size = self.starts[4] >> 3
        kind = code >> 24
        self.is_signed = kind.bit(0)
        self.is_normalised, self.is_integer, self.is_float = (kind >> 1 == n for n in (0, 2, 3))

    def largest(self, width: Value) -> Value:
        return width.like(-1) >> 32 - width + self.is_signed.to(U32)

    def is_copied(self, width: Value, register: Number) -> Value:
        return self.is_integer | self.is_float & (width == register.bits)

    def one(self, register: Number) -> Value:
        return select(self.is_integer, 1, constant(self.size.builder, register, 1).raw.to(U32))


def _dropped_bits(width: Value) -> Value:
    """The floats of 10 and 11 bits are an f16 less its sign and its last bits."""
    return maximum(width, 15) - width


@cache
def _unpacker(register: Number) -> Outlined:
    def unpack(code: Value, *words: Value) -> list[Value]:
        layout, components = _FormatFields(code), []
        for index, (start, width) in enumerate(zip(layout.starts, layout.widths, strict=False)):
            word = lookup(start >> 5, words)
            whole = select(
                layout.is_signed,
                bits.extract(word.view(I32), start, width),
                bits.extract(word, start, width),
            )
            half = (whole << _dropped_bits(width)).to(U16).view(F16)
            fraction = maximum(whole.to(F32) / layout.largest(width).to(F32), -1)
            real = first_of(
                (layout.is_float, select(width == 32, whole.view(F32), half.to(F32))),
                (layout.is_normalised, fraction),
                otherwise=whole.to(F32),
            )
            value = select(layout.is_copied(width, register), whole, real.to(register).raw.to(U32))
            components.append(select(width == 0, layout.one(register) if index == 3 else 0, value))
        return components

    return Outlined(f"unpack_{register.name}", [U32] * 5, [U32] * 4, unpack)


@cache
def _packer(register: Number) -> Outlined:
    def pack(code: Value, *components: Value) -> list[Value]:
        layout, words = _FormatFields(code), [code.like(0)] * 4
        for component, start, width in zip(components, layout.starts, layout.widths, strict=False):
            real, largest = component.piece(register, 0).to(F64), layout.largest(width).to(I64)
            rounded = select(layout.is_normalised, (real * largest.to(F64)).apply(Op.RINT), real)
            given = component.piece(I32 if register is F32 else I16, 0)
            integer = select(layout.is_signed, given.to(I64), given.raw.to(I64))
            whole = select(layout.is_integer, integer, rounded.to(I32).to(I64))
            lowest = select(layout.is_signed, (~layout.is_normalised).to(I64) * -1 - largest, 0)
            half = select((width < 16) & floats.is_negative(real), 0, real.to(F32).to(F16))
            field = first_of(
                (layout.is_float & (width == register.bits), component),
                (layout.is_float & (width == 32), real.to(F32).raw),
                (layout.is_float, half.raw.to(U32) >> _dropped_bits(width)),
                otherwise=minimum(maximum(whole, lowest), largest).to(U32),
            )
            placed = bits.extract(field, field.like(0), width) << start
            words = [word | select(start >> 5 == n, placed, 0) for n, word in enumerate(words)]
        return words

    return Outlined(f"pack_{register.name}", [U32] * 5, [U32] * 4, pack)


class _Element:
    """The formatted element that an instruction accesses. It is in range whole, or not at all."""

    def __init__(self, wave: Wave, inst: Instruction) -> None:
        self.wave, self.inst, self.buffer = wave, inst, BufferResource(wave, inst)
        self.register = F16 if inst.properties.width and inst.properties.width.d16 else F32
        self.count = len(inst.name.rpartition("_")[2])
        self.first_half = 1 if "_hi_" in inst.name else 0
        formats = inst.subtarget.buffer_formats
        number = self.buffer.control.field(12, (len(formats) - 1).bit_length())
        if "format" in inst.fields:
            formats, number = BUFFER_FORMATS, number.like(inst.fields["format"])
        self.code = lookup(number, [number.like(_code_of(name)) for name in (*formats, "")])
        self.layout = _FormatFields(self.code)

    def loaded(self, channels: list[Value]) -> list[Value]:
        """Returns the channels of a load.

        On RDNA 3 and 4, a format's channels repeat, or are 0 past its end in a typed load.
        """
        if not self.wave.gpu.features.buffer_format_quirks:
            return channels
        pairs = list(zip(channels, self.layout.widths, strict=True))
        if "format" in self.inst.fields:
            return [select(width == 0, 0, channel) for channel, width in pairs]
        last = sum(((width != 0).to(U32) for _, width in pairs[1:]), self.code.like(0))
        return [lookup(last, [channels[n % count] for count in range(1, 5)]) for n in range(4)]

    def stored(self, given: list[Value]) -> list[Value]:
        """Returns the four channels. RDNA 4 repeats x for the components that are not given.

        RDNA 3 and 4 undo the descriptor's selectors, and store 1 in a w that selects it.
        """
        features, zero = self.wave.gpu.features, self.code.like(0)
        given = given + [given[0] if features.buffer_store_repeats_x else zero] * (4 - len(given))
        if not features.buffer_format_quirks or "format" in self.inst.fields:
            return given
        selectors = [self.buffer.control.field(3 * n, 3) for n in range(4)]
        pairs = list(zip(selectors, given, strict=True))
        channels = [
            first_of(*((selector == 4 + n, value) for selector, value in pairs), otherwise=zero)
            for n in range(4)
        ]
        channels[3] = select(selectors[3] == 1, self.layout.one(self.register), channels[3])
        return channels

    @property
    def storing_code(self) -> Value:
        """RDNA 3 and 4 store a SCALED format as if it were NORM."""
        if not self.wave.gpu.features.buffer_format_quirks:
            return self.code
        return select(self.code >> 25 == 1, self.code - (2 << 24), self.code)

    def pieces(self) -> Iterator[tuple[int, Access, Value, Value]]:
        """Yields each access that the format may need, with its dword, address and lanes."""
        size = self.layout.size
        inside = self.wave.active & self.buffer.holds(size, typed=True)
        needs = [
            (0, 1, size == 1),
            (0, 2, size == 2),
            *((n, 4, size >= 4 * n + 4) for n in range(4)),
        ]
        for dword, width, is_needed in needs:
            if is_needed.known != 0:
                rare = is_needed.known is None
                access = self.wave.access(self.inst, Space.GLOBAL, width, rare=rare)
                yield dword, access, self.buffer.address(4 * dword), inside & is_needed


def _names(verb: str) -> list[str]:
    kinds = [f"{d16}format_{'xyzw'[:n]}" for d16 in ("", "d16_") for n in range(1, 5)]
    names = [f"{prefix}_{verb}_{kind}" for prefix in ("buffer", "tbuffer") for kind in kinds]
    return [*names, f"buffer_{verb}_d16_hi_format_x"]


@instruction(*_names("load"))
def _load(wave: Wave, inst: Instruction) -> None:
    element = _Element(wave, inst)
    words = [wave.const(U32, 0)] * 4
    for dword, access, address, lanes in element.pieces():
        words[dword] = select(lanes, wave.load(access, address, lanes)[0].to(U32), words[dword])
    values = element.loaded(_unpacker(element.register).all(element.code, *words))
    if "format" not in inst.fields:
        zero = wave.const(U32, 0)
        choices = [zero, element.layout.one(element.register), zero, zero, *values]
        values = [lookup(element.buffer.control.field(3 * n, 3), choices) for n in range(4)]
    is_bound = element.buffer.is_bound(typed=True)
    values = [select(is_bound, value, 0) for value in values[: element.count]]
    if element.register is F16:
        halves = [half for word in wave.preserved(inst.dst) for half in word.pieces(U16)]
        if wave.gpu.has_sram_ecc:
            halves = [wave.const(U16, 0)] * len(halves)
        first = element.first_half
        halves[first : first + element.count] = [value.to(U16) for value in values]
        values = list(map(join, halves[::2], halves[1::2]))
    wave.write_dwords(inst.dst, values)


@instruction(*_names("store"), approximate=_NARROWING)
def _store(wave: Wave, inst: Instruction) -> None:
    element = _Element(wave, inst)
    values = wave.dwords(inst.src[0])
    if element.register is F16:
        values = [half.to(U32) for word in values for half in word.pieces(U16)]
    values = values[element.first_half :][: element.count]
    words = _packer(element.register).all(element.storing_code, *element.stored(values))
    for dword, access, address, lanes in element.pieces():
        wave.store(access, address, lanes, [words[dword].to({1: U8, 2: U16, 4: U32}[access.size])])
