"""A DPP modifier, and what each lane then reads."""

from random import Random
from typing import NamedTuple

from softwave.isa.forms import Form
from tests.instructions.harness.case import Wave
from tests.instructions.harness.target import Target
from tests.instructions.reference.lanes import DPP_CONTROLS, Route, selected

_EVERYWHERE = ("quad_perm", "row_shl", "row_shr", "row_ror", "row_mirror", "row_half_mirror")
_RECEIVING_ROWS = {"row_bcast:15": 14, "row_bcast:31": 12}  # nothing says what the others read


class Dpp(NamedTuple):
    control: str
    route: Route
    row_mask: int = 15
    bank_mask: int = 15
    zero_fill: bool = True
    reads_inactive: bool = False

    @property
    def rows(self) -> int:
        return self.row_mask & _RECEIVING_ROWS.get(self.control, 15)

    @property
    def written(self) -> str:
        masks = f" row_mask:{self.rows} bank_mask:{self.bank_mask}"
        masks += " bound_ctrl:1" if self.zero_fill else ""
        text = self.control if "dpp8" in self.control else self.control + masks
        return f"{text} fi:1" if self.reads_inactive else text

    def fetch(self, wave: Wave, values: list[int]) -> list[int | None]:
        """None for a lane that does not write."""

        def fetch(lane: int) -> int | None:
            if not self.rows >> lane // 16 & self.bank_mask >> lane // 4 % 4 & 1:
                return None
            other = self.route(lane)
            if other is not None and (self.reads_inactive or wave.is_active(other)):
                return values[other]
            return 0 if self.zero_fill else None

        return list(map(fetch, range(wave.size)))

    def masked_at_random(self, rng: Random) -> "Dpp":
        rows, banks = (rng.choice((15, rng.randrange(1, 16))) for _ in range(2))
        return self._replace(row_mask=rows, bank_mask=banks, zero_fill=rng.random() < 0.5)


def families(target: Target) -> list[str]:
    return [*_EVERYWHERE, *target.dialect.dpp_controls]


def random_dpp(rng: Random, target: Target, form: Form, every_lane_writes: bool) -> Dpp | None:
    modifiers = {modifier.name for modifier in form.modifiers}
    reads_inactive = "fi" in modifiers and rng.random() < 0.4
    if "dpp8" in modifiers:
        choices = tuple(rng.randrange(8) for _ in range(8))
        return Dpp(f"dpp8:{list(choices)}", selected(choices), reads_inactive=reads_inactive)
    if "dpp_ctrl" not in modifiers:
        return None
    usable = [name for name in families(target) if name != "row_bcast" or not every_lane_writes]
    if any(slot.type in ("b64", "f64") and "v" in slot.accepts for slot in form.slots):
        usable = ["row_newbcast"]
    dpp = Dpp(*rng.choice(list(DPP_CONTROLS[rng.choice(usable)].items())))
    dpp = dpp._replace(reads_inactive=reads_inactive)
    return dpp if every_lane_writes else dpp.masked_at_random(rng)
