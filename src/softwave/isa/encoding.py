"""The terms in which a generation's instruction formats are described.

An instruction is one little-endian integer, its `word`, so bit 32 is bit 0 of the second dword.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

# Every operand is first turned into a code, numbered as 9-bit source fields number theirs.
LITERAL_CODE = 255
FIRST_VGPR_CODE = 256


class Bits(NamedTuple):
    """A bit field, with both ends included."""

    high: int
    low: int
    signed: bool = False
    largest: int | None = None  # where greater values are reserved

    @property
    def width(self) -> int:
        return self.high - self.low + 1

    @property
    def mask(self) -> int:
        return (2 << self.high) - (1 << self.low)

    def read(self, word: int) -> int:
        value = (word & self.mask) >> self.low
        if self.signed and word >> self.high & 1:
            value -= 2 << self.high - self.low
        return value

    def write(self, word: int, value: int) -> int:
        return word & ~self.mask | value << self.low & self.mask

    def equals(self, value: int) -> Pattern:
        return Pattern(self.mask, value << self.low)


def bit(position: int) -> Bits:
    return Bits(position, position)


class Pattern(NamedTuple):
    """A word matches if its bits under the mask have the value."""

    mask: int
    value: int

    def __and__(self, other: Pattern) -> Pattern:
        return Pattern(self.mask | other.mask, self.value | other.value)


class Field(NamedTuple):
    """A place for an operand. Its code is `first + scale * bits`."""

    role: str  # the attribute of `Instruction` that it usually fills
    bits: Bits | None  # None for an operand that the opcode implies
    first: int = 0
    scale: int = 1
    # Where this operand's modifiers lie, by their names in `Operand`.
    modifiers: Mapping[str, int] = {}
    # Conditions that can change how many registers it spans; the opcode's row gives the sizes.
    sized_by: tuple[Pattern, ...] = ()
    can_be_off: bool = False  # at size 0 it is written `off`, rather than left out
    odd_unless: int | None = None  # a bit whose inverse is the code's lowest bit
    agpr_if: int | None = None  # a bit that turns its VGPR into an AGPR
    returned_if: int | None = None  # a bit that makes an atomic's data its destination too
    instead: tuple[Pattern, Field] | None = None  # where this matches, that field gives the code

    @property
    def mask(self) -> int:
        """The bits that its code depends on."""
        mask = self.bits.mask if self.bits else 0
        if self.instead:
            mask |= self.instead[0].mask | self.instead[1].mask
        return mask if self.odd_unless is None else mask | 1 << self.odd_unless

    def code(self, word: int) -> int:
        if self.instead and word & self.instead[0].mask == self.instead[0].value:
            return self.instead[1].code(word)
        code = self.first + (self.scale * self.bits.read(word) if self.bits else 0)
        return code if self.odd_unless is None else code | ~word >> self.odd_unless & 1

    def with_code(self, word: int, code: int) -> int | None:
        """Returns the word with that operand in this field, or None if the field cannot hold it."""
        attempts = [(self, word)]
        if self.instead:
            (mask, value), other = self.instead
            attempts = [(self, word & ~mask | value ^ mask), (other, word & ~mask | value)]
        for field, attempt in attempts:
            if field.bits:
                attempt = field.bits.write(attempt, (code - field.first) // field.scale)
            if self.code(attempt) == code:
                return attempt
        return None

    def size_index(self, word: int) -> int:
        conditions = enumerate(self.sized_by)
        return sum(1 << index for index, (mask, value) in conditions if word & mask == value)


class Encoding(NamedTuple):
    """An instruction format, such as VOP2: where its opcode, operands and modifiers lie."""

    name: str
    size: int  # in bytes, without a literal
    patterns: tuple[Pattern, ...]  # a word has this encoding if any matches its first 64 bits
    opcode: Bits
    fields: Mapping[str, Field] = {}
    immediates: Mapping[str, Bits] = {}  # numbers that are written among the operands
    modifiers: Mapping[str, Bits] = {}  # written after the operands, in this order
    second_half: Encoding | None = None  # of a dual-issue word
