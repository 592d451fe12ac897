"""Writes decoded instructions as LLVM 22 does."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from softwave.isa.decoder import Decoder, UnknownInstruction
from softwave.isa.dialect import Dialect
from softwave.isa.forms import IMMEDIATE, Form, Modifier, Slot
from softwave.isa.instruction import NULL_OPERAND, Instruction, Kind, Operand
from softwave.isa.spelling import implied_literal_text, operand_text

if TYPE_CHECKING:
    from softwave.targets import Gpu

_CONSTANTS = (Kind.INTEGER, Kind.FLOAT, Kind.LITERAL)


class Line(NamedTuple):
    address: int
    raw: bytes
    text: str


class Disassembler:
    def __init__(self, gpu: Gpu, wave_size: int) -> None:
        self._decoder = Decoder(gpu, wave_size)
        self._dialect = self._decoder.dialect

    def text(self, instruction: Instruction) -> str:
        return self._text(self._decoder.decode_native(instruction.raw, 0, instruction.address))

    def _text(self, instruction: Instruction) -> str:
        forms = self._decoder.forms(instruction)
        halves = zip(forms, instruction.halves or (instruction,), strict=True)
        return " :: ".join(self._half_text(form, half) for form, half in halves)

    def lines(self, code: bytes, address: int = 0) -> Iterator[Line]:
        """Lists `code`, which is loaded at `address`. What is no instruction is shown as data."""
        offset = 0
        while offset < len(code):
            try:
                instruction = self._decoder.decode_native(code, offset, address + offset)
                raw, text = instruction.raw, self._text(instruction)
            except UnknownInstruction as error:
                raw = error.raw[:4]
                text = _data_text(raw)
            yield Line(address + offset, raw, text)
            offset += len(raw)

    def _half_text(self, form: Form, instruction: Instruction) -> str:
        operands = self._operand_texts(form, instruction)
        modifiers = {m.name: _modifier_text(m, instruction, self._dialect) for m in form.modifiers}
        head = [form.mnemonic]
        if "target" in operands:  # no comma follows it
            head.append(operands.pop("target"))
        listed = [name for name in operands if name.startswith("nsa")]
        if len(listed) > 1:
            operands[listed[0]] = "[" + operands[listed[0]]
            operands[listed[-1]] += "]"
        if "sbase" in operands and modifiers.get("offset") and instruction.soffset == NULL_OPERAND:
            operands["soffset"] = modifiers.pop("offset").removeprefix("offset:")
        return " ".join(filter(None, (*head, ", ".join(operands.values()), *modifiers.values())))

    def _operand_texts(self, form: Form, instruction: Instruction) -> dict[str, str]:
        """Returns each operand's text by its field, in assembly order."""
        word = int.from_bytes(instruction.raw, "little")
        sources = iter(instruction.src)
        texts = {}
        for slot in form.slots:
            if slot.role == IMMEDIATE:
                text = self._dialect.immediate_styles[slot.type](instruction.fields[slot.field])
            elif _is_absent(slot, form, word):
                text = "off" if form.encoding.fields[slot.field].can_be_off else ""
            else:
                operand = next(sources) if slot.role == "src" else getattr(instruction, slot.role)
                text = "" if "unwritten" in slot.traits else self._operand_text(form, slot, operand)
            if text:
                texts[slot.field if slot.field not in texts else slot.role] = text
        return texts

    def _operand_text(self, form: Form, slot: Slot, operand: Operand) -> str:
        if slot.field == "literal":
            return implied_literal_text(operand.value, slot.type)
        type = slot.type_in(self._decoder.wave_size)
        text = operand_text(operand, type, self._dialect.register_names)
        if operand.signed:
            return f"sext({text})"
        if "half" in slot.traits and operand.kind is Kind.VECTOR:
            text += ".h" if operand.high else ".l"
        if operand.abs:
            text = f"|{text}|"
        if not operand.neg or any(modifier.name == "neg_lo" for modifier in form.modifiers):
            return text
        if "sext" in slot.traits:
            return f"sext({text})"
        # A minus sign before a constant would be read as part of it.
        is_number = operand.kind in _CONSTANTS and not operand.abs and not text.startswith("lit")
        return f"neg({text})" if is_number else f"-{text}"


def _is_absent(slot: Slot, form: Form, word: int) -> bool:
    return bool(slot.sizes) and slot.sizes[form.encoding.fields[slot.field].size_index(word)] == "0"


def _modifier_text(modifier: Modifier, instruction: Instruction, dialect: Dialect) -> str:
    if not modifier.bits:
        value = instruction.fields[modifier.name]
        return dialect.modifier_text(modifier.style or modifier.name, value)
    word = int.from_bytes(instruction.raw, "little")
    values = [0 if position is None else word >> position & 1 for position in modifier.bits]
    if all(value == (modifier.style == "ones") for value in values):
        return ""
    return f"{modifier.name}:[{','.join(map(str, values))}]"


def _data_text(raw: bytes) -> str:
    if len(raw) == 4:
        return f".long {int.from_bytes(raw, 'little'):#010x}"
    return ".byte " + ", ".join(f"{byte:#04x}" for byte in raw)
