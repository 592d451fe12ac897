"""The operands of a vector instruction: how each is written, and what it then means."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tests.instructions.harness.case import Wave
from tests.instructions.reference.bits import ones
from tests.instructions.reference.expected import ANYTHING, Expected, join, split
from tests.instructions.reference.formats import F16, Float, Format, Mode, Packed, signed

# SDWA's parts of a register, each with its width and its place among its like.
PARTS = {
    f"{name}_{n}": (width, n)
    for name, width in (("BYTE", 8), ("WORD", 16))
    for n in range(32 // width)
}
PARTS["DWORD"] = (32, 0)


@dataclass
class Operand:
    format: Format
    text: str
    place: str | None = None  # None for a constant
    bits: int = 0  # of a constant
    suffix: str = ""  # .l or .h
    abs: bool = False
    neg: bool = False
    # The lists of VOP3 and VOP3P, for this operand: op_sel, op_sel_hi, neg_lo and neg_hi.
    listed: dict[str, bool] = field(default_factory=dict)
    part: str = "DWORD"
    sext: bool = False
    # What becomes of a result's other bits: SDWA's PAD, SEXT or PRESERVE, or UNKNOWN.
    rest: str = "PRESERVE"

    @property
    def written(self) -> str:
        text = self.text + self.suffix
        for modifier in ("sext", "abs", "neg"):
            text = f"{modifier}({text})" if getattr(self, modifier) else text
        return text

    def lanes(self, wave: Wave) -> list[int]:
        if self.format.bits == 1:
            return [wave[self.place] >> lane & 1 for lane in range(wave.size)]
        values = wave.lanes(self.place) if self.place else [self.bits] * wave.size
        if self.part == "DWORD":
            return values
        width, index = PARTS[self.part]
        parts = (split(bits, width, 4)[index] for bits in values)
        return [signed(part, width) & ones(32) if self.sext else part for part in parts]

    def reader(self, mode: Mode, in_halves: bool, mixed: bool) -> Callable[[int], object]:
        """From the bits of the register or constant to what the reference takes."""
        listed, format = self.listed, self.format
        if in_halves or is_float_pair(format):
            element = format if in_halves else format.element
            low = _reader(element, mode, listed.get("op_sel"), False, listed.get("neg_lo"))
            high = _reader(element, mode, listed.get("op_sel_hi", 1), False, listed.get("neg_hi"))
            return lambda bits: [low(bits), high(bits)]
        format = F16 if mixed and listed["op_sel_hi"] else format
        negated = self.neg or (listed.get("neg_lo") and isinstance(format, Float))
        return _reader(format, mode, listed.get("op_sel"), self.abs, negated)

    def placed(self, result: Expected, old: int) -> Expected:
        """The register, once a result is written to it."""
        width, index = PARTS[self.part]
        if self.part == "DWORD" and self.format.bits == 16:
            width, index = 16, int(bool(self.listed.get("op_sel")))
        if width == 32:
            return result
        result = result & ones(width) if isinstance(result, int) else result
        parts = {"PRESERVE": split(old, width, 4), "UNKNOWN": [ANYTHING] * 4}.get(
            self.rest, [0] * 4
        )
        if self.rest == "SEXT" and result >> width - 1:
            parts[index:] = [ones(width)] * 4
        parts[index] = result
        return join(parts[: 32 // width], width)


def is_float_pair(format: Format) -> bool:
    return (
        isinstance(format, Packed)
        and isinstance(format.element, Float)
        and format.element.bits == 16
    )


def _reader(format: Format, mode: Mode, high, absolute, negated) -> Callable[[int], object]:
    sign = 1 << format.bits - 1
    shift, keep, flip = format.bits * bool(high), ~(sign * bool(absolute)), sign * bool(negated)
    return lambda bits: format.decode(bits >> shift & keep ^ flip, mode)
