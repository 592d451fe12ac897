"""Where matrix instructions keep each element, as AMD's matrix instruction calculator reports.

A position is a lane, and an item among that lane's elements.
"""

import re
from typing import NamedTuple

_NAME = re.compile(
    r"v_(?P<unit>wmma|mfma)_(?P<total>[a-z]+\d+)_(?P<side>\d+)x\d+x(?P<depth>\d+)"
    r"(?:_(?P<blocks>\d+)b)?_(?P<left>[a-z]+\d+)(?:_(?P<right>[bfp]+8))?(?P<gfx12>_gfx12)?"
)


class Shape(NamedTuple):
    """`blocks` separate products of two matrices, `side` by `depth` and `depth` by `side`."""

    unit: str  # wmma, wmma_gfx12 or mfma
    total: str
    factors: tuple[str, str]
    side: int
    depth: int
    blocks: int
    lanes: int

    @classmethod
    def named(cls, name: str, lanes: int) -> "Shape | None":
        if not (match := _NAME.fullmatch(name)):
            return None
        unit, left = match["unit"] + (match["gfx12"] or ""), match["left"]
        sizes = (int(match[each] or 1) for each in ("side", "depth", "blocks"))
        return cls(unit, match["total"], (left, match["right"] or left), *sizes, lanes)

    def factor_position(self, block: int, line: int, k: int, items: int) -> tuple[int, int]:
        """Of a row of A or a column of B. RDNA 4 numbers k otherwise: see `steps`."""
        return line + self.side * (block + self.blocks * (k // items)), k % items

    def steps(self) -> list[list[int]]:
        """Each k in the order in which it is added, in the groups that WMMA rounds or clamps."""
        bits, ks = int(self.factors[0].lstrip("xbfiup")), list(range(self.depth))
        if self.unit == "mfma":
            return [ks]
        size = max(16 // bits, 2)
        if self.unit == "wmma_gfx12":
            size = 4 if bits == 16 else self.depth // 2
            is_swapped = self.lanes == 32 if bits == 16 else self.lanes == 64
            if is_swapped and self.depth * bits > 64:  # the two middle quarters change places
                ks.sort(key=lambda k: (0, 2, 1, 3)[4 * k // self.depth])
        return [ks[first : first + size] for first in range(0, self.depth, size)]

    def total_position(self, block: int, row: int, column: int) -> tuple[int, int]:
        groups = self.lanes // self.side
        if self.unit == "wmma":
            group, item = row % groups, row // groups
        elif self.unit == "wmma_gfx12":
            items = self.side // groups
            group, item = row // 8 + 2 * (row % 8 // items), row % items
        else:
            strip, item = divmod(row, 1 if self.total == "f64" else 4)
            if self.side == 4:
                group = block + self.blocks * strip
            else:
                height = 1 if self.total == "f64" else 4
                turn, group = divmod(block * self.side // height + strip, groups)
                item += turn * height
        return column + self.side * group, item


def lane_of_b(blgp: int, lane: int) -> int:
    """MFMA's patterns: none, either half to both, a rotation, or one quarter to all."""
    patterns = (lane, lane % 32, lane % 32 + 32, (lane + 16) % 64)
    return patterns[blgp] if blgp < 4 else 16 * (blgp - 4) + lane % 16
