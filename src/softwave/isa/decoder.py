"""Decodes machine code into `Instruction`s, by the GPU's opcode table."""

from __future__ import annotations

from functools import cache, partial
from typing import TYPE_CHECKING, Any

from softwave.errors import UnsupportedError
from softwave.isa.dialect import Dialect
from softwave.isa.encoding import Encoding
from softwave.isa.forms import IMMEDIATE, Form, OpcodeTable, Slot, dialect_of, opcode_table
from softwave.isa.instruction import Instruction, Kind, Operand, Subtarget
from softwave.isa.operands import InvalidOperand, operand_mask, read_operand

if TYPE_CHECKING:
    from softwave.targets import Gpu

MAX_INSTRUCTION_BYTES = 20  # an RDNA 2 image instruction; no other has more than 12
_LITERAL = Kind.LITERAL
_PREFIX_SHIFT = 23  # the top nine bits of the first dword leave few encodings to try
_PREFIX_MASK = 0x1FF << _PREFIX_SHIFT


class UnknownInstruction(UnsupportedError):
    """The bytes are no instruction of this GPU."""

    def __init__(self, target: str, address: int, raw: bytes) -> None:
        shown = raw.hex(" ") or "the code ends there"
        super().__init__(f"unknown {target} instruction at offset {address:#x}: {shown}")
        self.raw = raw


class Decoder:
    def __init__(self, gpu: Gpu, wave_size: int) -> None:
        self.gpu = gpu
        self.wave_size = wave_size
        self.dialect = dialect_of(gpu)
        self.subtarget = _subtarget(self.dialect, wave_size)
        self._index = _shared_index(gpu, wave_size)
        self._seen: dict[bytes, Instruction] = {}  # by their bytes, of which none begins another

    def decode(self, code: bytes, offset: int, address: int) -> Instruction:
        """Decodes the instruction at `code[offset]`, which is loaded at `address`."""
        for size in (4, 8):
            if seen := self._seen.get(bytes(code[offset : offset + size])):
                return seen.moved_to(address)
        instruction = self.decode_native(code, offset, address)
        for step in self.dialect.to_canonical:
            instruction = step(instruction)
        self._seen[instruction.raw] = instruction
        return instruction

    def decode_native(self, code: bytes, offset: int, address: int) -> Instruction:
        """Decodes to the canonical name, but to the operands and fields of native assembly."""
        window = bytes(code[offset : offset + MAX_INSTRUCTION_BYTES])
        word = int.from_bytes(window, "little")
        encoding = self._index.encoding(word)
        try:
            if encoding is None:
                raise InvalidOperand
            instruction = self._index.reader(encoding, word).read(word, window, address)
            if encoding.second_half is None:
                return instruction
            if self.wave_size != 32:  # dual issue exists in wave32 only
                raise InvalidOperand
            second = self._index.reader(encoding.second_half, word).read(word, window, address)
        except InvalidOperand:
            raw = window[: encoding.size if encoding else 4]
            raise UnknownInstruction(self.gpu.target, address, raw) from None
        raw = max(instruction.raw, second.raw, key=len)
        halves = tuple(h if h.raw == raw else h._replace(raw=raw) for h in (instruction, second))
        return Instruction("v_dual", address, raw, self.subtarget, halves=halves)

    def forms(self, instruction: Instruction) -> tuple[Form, ...]:
        """Returns the row that an instruction was decoded by, or those of its two halves."""
        word = int.from_bytes(instruction.raw, "little")
        encoding = self._index.encoding(word)
        assert encoding is not None
        halves = filter(None, (encoding, encoding.second_half))
        return tuple(self._index.reader(half, word).form for half in halves)


def _subtarget(dialect: Dialect, wave_size: int) -> Subtarget:
    return Subtarget(
        wave_size, dialect.counters, dialect.hardware_registers, dialect.buffer_formats
    )


class _Index:
    """Finds a word's encoding and form, and remembers the way."""

    def __init__(self, table: OpcodeTable, dialect: Dialect, wave_size: int) -> None:
        self._table = table
        self._dialect = dialect
        self._wave_size = wave_size
        self._candidates: dict[int, list[tuple[int, int, Encoding]]] = {}
        self._readers: dict[tuple[str, int], _FormReader] = {}

    def encoding(self, word: int) -> Encoding | None:
        prefix = word & _PREFIX_MASK
        candidates = self._candidates.get(prefix)
        if candidates is None:
            candidates = self._candidates[prefix] = [
                (mask, value, encoding)
                for encoding in self._table.encodings
                for mask, value in encoding.patterns
                if prefix & mask == value & _PREFIX_MASK
            ]
        for mask, value, encoding in candidates:
            if word & mask == value:
                return encoding
        return None

    def reader(self, encoding: Encoding, word: int) -> _FormReader:
        key = encoding.name, encoding.opcode.read(word)
        reader = self._readers.get(key)
        if reader is None:
            form = self._table.form(encoding, key[1])
            if form is None:
                raise InvalidOperand
            reader = self._readers[key] = _FormReader(form, self._dialect, self._wave_size)
        return reader


@cache
def _shared_index(gpu: Gpu, wave_size: int) -> _Index:
    return _Index(opcode_table(gpu), dialect_of(gpu), wave_size)


class _SlotReader(dict[int, Operand | None]):
    """The operand for each value of a slot's bits, made on first sight."""

    def __init__(self, slot: Slot, encoding: Encoding, dialect: Dialect, wave_size: int) -> None:
        field = encoding.fields[slot.field]
        self._read = partial(read_operand, slot, field, dialect, wave_size)
        self.mask = operand_mask(slot, field)

    def __missing__(self, bits: int) -> Operand | None:
        operand = self[bits] = self._read(bits)
        return operand


class _FormReader:
    """Decodes the words of one form."""

    def __init__(self, form: Form, dialect: Dialect, wave_size: int) -> None:
        encoding = form.encoding
        self.form = form
        self._name = form.name
        self._size = encoding.size
        self._subtarget = _subtarget(dialect, wave_size)
        self._slots = [
            (slot.role, _SlotReader(slot, encoding, dialect, wave_size))
            for slot in form.slots
            if slot.role != IMMEDIATE
        ]
        names = [modifier.name for modifier in form.modifiers]
        fields = {name: encoding.modifiers[name] for name in names if name in encoding.modifiers}
        fields |= {s.field: encoding.immediates[s.field] for s in form.slots if s.role == IMMEDIATE}
        self._unsigned = [(name, b.mask, b.low) for name, b in fields.items() if not b.signed]
        self._signed = [(name, bits) for name, bits in fields.items() if bits.signed]
        self._limits = [(name, b.largest) for name, b in fields.items() if b.largest is not None]
        self._returns_mask = self._returned_dwords = 0
        for slot in form.slots:
            if "returns" in slot.traits:
                self._returns_mask = 1 << (encoding.fields[slot.field].returned_if or 0)
                self._returned_dwords = slot.dwords(wave_size) >> ("compares" in slot.traits)

    def read(self, word: int, window: bytes, address: int) -> Instruction:
        fixed_mask, fixed_value = self.form.fixed
        if word & fixed_mask != fixed_value:
            raise InvalidOperand
        size = self._size
        sources = []
        roles: dict[str, Any] = {}
        for role, slot in self._slots:
            operand = slot[word & slot.mask]
            if operand is None:
                continue
            if operand.kind is _LITERAL:
                operand = Operand(_LITERAL, word >> 8 * self._size & 0xFFFFFFFF, *operand[2:])
                size = self._size + 4
            if role == "src":
                sources.append(operand)
            else:
                roles[role] = operand
        if len(window) < size:
            raise InvalidOperand
        fields = {name: (word & mask) >> low for name, mask, low in self._unsigned}
        for name, bits in self._signed:
            fields[name] = bits.read(word)
        for name, largest in self._limits:
            if fields[name] > largest:
                raise InvalidOperand
        if word & self._returns_mask:
            roles["dst"] = sources[0]._replace(dwords=self._returned_dwords)
        raw = window[:size]
        return Instruction(
            self._name, address, raw, self._subtarget, src=tuple(sources), fields=fields, **roles
        )
