"""The operands of a vector instruction: how each is written, and what it then means."""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from softwave.isa.forms import Form
from tests.instructions.harness.case import Wave
from tests.instructions.harness.target import Target
from tests.instructions.reference.formats import F16, Float, Format, Mode, Packed
from tests.instructions.reference.lanes import DPP_CONTROLS, Route, selected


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

    @property
    def written(self) -> str:
        text = self.text + self.suffix
        text = f"abs({text})" if self.abs else text
        return f"neg({text})" if self.neg else text

    def lanes(self, wave: Wave) -> list[int]:
        if self.format.bits == 1:
            return [wave[self.place] >> lane & 1 for lane in range(wave.size)]
        return wave.lanes(self.place) if self.place else [self.bits] * wave.size

    def reader(self, mode: Mode, in_halves: bool, mixed: bool) -> Callable[[int], object]:
        """From the bits of the register or constant to what the reference takes."""
        listed, format = self.listed, self.format
        if in_halves or (isinstance(format, Packed) and isinstance(format.element, Float)):
            element = format if in_halves else format.element
            low = _reader(element, mode, listed.get("op_sel"), False, listed.get("neg_lo"))
            high = _reader(element, mode, listed.get("op_sel_hi", 1), False, listed.get("neg_hi"))
            return lambda bits: [low(bits), high(bits)]
        format = F16 if mixed and listed["op_sel_hi"] else format
        negated = self.neg or (listed.get("neg_lo") and isinstance(format, Float))
        return _reader(format, mode, listed.get("op_sel"), self.abs, negated)


def _reader(format: Format, mode: Mode, high, absolute, negated) -> Callable[[int], object]:
    sign = 1 << format.bits - 1
    shift, keep, flip = 16 * bool(high), ~(sign * bool(absolute)), sign * bool(negated)
    return lambda bits: format.decode(bits >> shift & keep ^ flip, mode)


class Dpp(NamedTuple):
    control: str
    route: Route
    row_mask: int = 15
    bank_mask: int = 15
    zero_fill: bool = True
    reads_inactive: bool = False

    @property
    def written(self) -> str:
        masks = f" row_mask:{self.row_mask} bank_mask:{self.bank_mask}"
        masks += " bound_ctrl:1" * self.zero_fill
        return self.control + masks * ("dpp8" not in self.control) + " fi:1" * self.reads_inactive

    def fetch(self, wave: Wave, values: list[int]) -> list[int | None]:
        """None for a lane that does not write."""

        def fetch(lane: int) -> int | None:
            if not self.row_mask >> lane // 16 & self.bank_mask >> lane // 4 % 4 & 1:
                return None
            other = self.route(lane)
            if other is not None and (self.reads_inactive or wave.is_active(other)):
                return values[other]
            return 0 if self.zero_fill else None

        return list(map(fetch, range(wave.size)))


def random_dpp(rng: Random, target: Target, form: Form, every_lane_writes: bool) -> Dpp | None:
    modifiers = {modifier.name for modifier in form.modifiers}
    reads_inactive = "fi" in modifiers and rng.random() < 0.4
    if "dpp8" in modifiers:
        choices = tuple(rng.randrange(8) for _ in range(8))
        return Dpp(f"dpp8:{list(choices)}", selected(choices), reads_inactive=reads_inactive)
    if "dpp_ctrl" not in modifiers:
        return None
    controls = DPP_CONTROLS[rng.choice(target.dialect.dpp_controls)]
    dpp = Dpp(*rng.choice(list(controls.items())), reads_inactive=reads_inactive)
    return dpp if every_lane_writes else masked_at_random(rng, dpp)


def masked_at_random(rng: Random, dpp: Dpp) -> Dpp:
    rows, banks = (rng.choice((15, rng.randrange(1, 16))) for _ in range(2))
    return dpp._replace(row_mask=rows, bank_mask=banks, zero_fill=rng.random() < 0.5)
