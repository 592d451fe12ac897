"""A GPU's opcode table. A form is one opcode in one encoding, and one row of the table:

    ENCODING OPCODE | MNEMONIC[=NAME] | SLOT ... | MODIFIER ... | MASK VALUE

NAME is the canonical name, where that is not the mnemonic's.
A slot is `role:field:type:accepts:traits:sizes`, less any empty parts at its end. A modifier is
`name`, `name:style`, or `name:style:bits` for a list of bits. MASK and VALUE give the other bits
that the opcode fixes. `scripts/generate_opcodes.py` writes the rows.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from softwave.isa.dialect import Dialect
from softwave.isa.encoding import Encoding, Pattern

if TYPE_CHECKING:
    from softwave.targets import Gpu

IMMEDIATE = "imm"
SIZE_DIGITS = "0123456789abcdefghijklmnopqrstuvw"
NO_SIZE = "-"  # the conditions cannot be combined
_LETTERS = "_abcdefghijklmnopqrstuvwxyz"


class Slot(NamedTuple):
    """One operand of a form."""

    role: str  # an attribute of `Instruction`, or IMMEDIATE
    field: str  # a key of the encoding's `fields`, or of its `immediates`
    # How constants are written, ending in the width: b32, f16, i16, pk_f16, f64, pk_b64 (two of 32
    # bits), k32 (an FMA's literal), b128, f256 (doubles)... `b32/b64` is one in wave32 and the
    # other in wave64. For an immediate, its style.
    type: str
    accepts: str = ""  # v: VGPRs, a: AGPRs, s: scalar registers, c: inline constants, l: literal
    # The modifiers that apply, by their names in `Operand`, and: `half` (a true16 register),
    # `sext` (the spelling of neg), `unwritten` (not shown in assembly), `returns` (see
    # `Field.returned_if`), `compares` (only the first half of it is returned).
    traits: tuple[str, ...] = ()
    sizes: str = ""  # dwords for each `Field.size_index`, where they vary

    def type_in(self, wave_size: int) -> str:
        return self.type.split("/")[0 if wave_size == 32 else -1]

    def dwords(self, wave_size: int) -> int:
        return max(int(self.type_in(wave_size).lstrip(_LETTERS)) // 32, 1)


class Modifier(NamedTuple):
    """Something that assembly writes after the operands."""

    name: str
    style: str = ""  # how it is written, where that is not implied by its name
    bits: tuple[int | None, ...] = ()  # for a list such as op_sel:[0,1]; None is always 0


class Form(NamedTuple):
    """One opcode in one encoding."""

    encoding: Encoding
    opcode: int
    mnemonic: str  # as LLVM writes it
    slots: tuple[Slot, ...]  # in assembly order
    modifiers: tuple[Modifier, ...]
    fixed: Pattern
    name: str  # the `Instruction.name` of this form

    def to_row(self) -> str:
        slots = (
            ":".join((*slot[:4], ",".join(slot.traits), slot.sizes)).rstrip(":")
            for slot in self.slots
        )
        modifiers = (
            ":".join((name, style, ",".join(map(str, bits)).replace("None", "-"))).rstrip(":")
            for name, style, bits in self.modifiers
        )
        columns = (
            f"{self.encoding.name} {self.opcode}",
            self.mnemonic + ("" if self.name == plain_name(self.mnemonic) else f"={self.name}"),
            " ".join(slots),
            " ".join(modifiers),
            f"{self.fixed.mask:x} {self.fixed.value:x}",
        )
        return " | ".join(columns)


class OpcodeTable:
    """The forms of one GPU. A row is parsed when first needed, as a kernel uses few of them."""

    def __init__(self, encodings: tuple[Encoding, ...], text: str) -> None:
        self.encodings = encodings
        self._rows = dict(line.split(" | ", 1) for line in text.splitlines() if line[0] != "#")

    def form(self, encoding: Encoding, opcode: int) -> Form | None:
        row = self._rows.get(f"{encoding.name} {opcode}")
        if row is None:
            return None
        names, slots, modifiers, fixed = row.split(" | ")
        mnemonic, _, name = names.partition("=")
        return Form(
            encoding,
            opcode,
            mnemonic,
            tuple(_parse_slot(*text.split(":")) for text in slots.split()),
            tuple(_parse_modifier(*text.split(":")) for text in modifiers.split()),
            Pattern(*(int(number, 16) for number in fixed.split())),
            name or plain_name(mnemonic),
        )

    def __iter__(self) -> Iterator[Form]:
        by_name = {encoding.name: encoding for encoding in with_halves(self.encodings)}
        for name, opcode in map(str.split, self._rows):
            if form := self.form(by_name[name], int(opcode)):
                yield form

    def by_name(self) -> dict[str, list[Form]]:
        """Returns every `Instruction.name`, with the forms that decode to it."""
        forms: dict[str, list[Form]] = {}
        for form in self:
            forms.setdefault(form.name, []).append(form)
        return forms


def dialect_of(gpu: Gpu) -> Dialect:
    """Imports only the one generation's formats, as building them takes time."""
    dialect: Dialect = import_module(f"softwave.isa.tables.{gpu.generation.name}").DIALECT
    return dialect


@cache
def opcode_table(gpu: Gpu) -> OpcodeTable:
    with open(table_path(gpu), encoding="ascii") as file:
        return OpcodeTable(dialect_of(gpu).encodings, file.read())


def table_path(gpu: Gpu) -> str:
    return os.path.join(os.path.dirname(__file__), "tables", f"{gpu.target}.txt")


def plain_name(mnemonic: str) -> str:
    """Removes the parts of a mnemonic that only tell the encoding."""
    for suffix in ("_dpp", "_sdwa", "_e32", "_e64"):
        mnemonic = mnemonic.removesuffix(suffix)
    return mnemonic.replace("v_dual_", "v_")


def with_halves(encodings: tuple[Encoding, ...]) -> list[Encoding]:
    return [half for encoding in encodings for half in (encoding, encoding.second_half) if half]


def _parse_slot(
    role: str, field: str, type: str, accepts: str = "", traits: str = "", sizes: str = ""
) -> Slot:
    return Slot(role, field, type, accepts, tuple(filter(None, traits.split(","))), sizes)


def _parse_modifier(name: str, style: str = "", bits: str = "") -> Modifier:
    positions = tuple(None if bit == "-" else int(bit) for bit in bits.split(",") if bit)
    return Modifier(name, style, positions)
