"""Dot and matrix products against what cards gave, in captures.txt."""

import math
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tests.instructions.cases.plan import Plan
from tests.instructions.harness.case import Case, Launch, span
from tests.instructions.harness.sources import Source, fixed
from tests.instructions.reference.expected import Expected, Loose, join, split
from tests.instructions.reference.formats import F32, format_named
from tests.instructions.reference.fp8 import float8


class Capture(NamedTuple):
    name: str
    targets: list[str]
    row: list[int]
    column: list[int]
    addend: int
    result: int

    @property
    def kinds(self) -> list[str]:
        """Of the result, of A and of B."""
        result, *factors = (w for w in self.name.split("_")[2:] if w[0] in "fb")
        return [result, *(factors * 2)[:2]]


@cache
def captures() -> list[Capture]:
    found = []
    for line in Path(__file__).parents[1].joinpath("captures.txt").read_text().splitlines():
        if line.startswith("["):
            *targets, name = line[1:-1].split()
        elif line and not line.startswith("#"):
            a, b, (c,), (d,) = ([int(x, 16) for x in part.split()] for part in line.split("|"))
            found.append(Capture(name, targets, a, b, c, d))
    return found


def _format(kind: str):
    return float8(kind, "ocp") if kind.endswith("8") else format_named(kind)


def _bound(capture: Capture) -> float:
    """The one that docs/instructions.md gives for an f32 result."""

    def sizes(kind: str, factors: list[int]) -> list[float]:
        format = _format(kind)
        least = format.decode(1 << format.fraction_bits)
        return [x and max(abs(x), least) for x in map(format.decode, factors)]

    a, b = map(sizes, capture.kinds[1:], (capture.row, capture.column))
    size = abs(F32.decode(capture.addend)) + sum(x * y for x, y in zip(a, b, strict=True))
    return len(a) * (3 * 2**-24 * size + 2**-126)


def _expected(capture: Capture) -> Expected:
    format = _format(capture.kinds[0])
    card = format.decode(capture.result)
    if math.isnan(card):
        return format.quiet_nan
    if format is not F32 or math.isinf(card):
        return capture.result
    bound = _bound(capture)
    return Loose(lambda bits: abs(F32.decode(bits) - card) <= bound, f"{card} within {bound}")


def _case(plan: Plan, group: list[Capture]) -> Case:
    """Each wave has one capture, in every row and column."""
    name, lanes = group[0].name, plan.target.wave_size
    form = next(each for each in plan.target.forms[name] if "dpp" not in each.mnemonic)
    total, *factors = (_format(kind).bits for kind in group[0].kinds)
    sums, dwords = (slot.dwords(lanes) for slot in form.slots[:2])
    side = 32 if "32x32" in name else 16
    copies = 32 // total if name.endswith("gfx12") else 1

    def matrix(field: str, bits: int) -> Source:
        def draw(_, wave: int, lanes: int) -> list[int]:
            elements = getattr(group[wave], field)
            runs = split(join(elements, bits), 32 * dwords, len(elements) * bits // 32 // dwords)
            return [runs[lane // side % len(runs)] for lane in range(lanes)]

        return Source(f"captured {field} {name}", draw)

    def everywhere(value: Expected) -> list[Expected]:
        return [join([join([value] * copies, total)] * sums, 32)] * lanes

    d, a, b = span("v", 8, sums), span("v", 40, dwords), span("v", 48, dwords)
    inputs = {
        d: Source(f"captured addend {name}", lambda _, wave, __: everywhere(group[wave].addend)),
        a: matrix("row", factors[0]),
        b: matrix("column", factors[1]),
    }
    half = ".l" if name == "v_dot2_f16_f16" and "half" in form.slots[0].traits else ""
    return Case(
        [f"{form.mnemonic} {d}{half}, {a}, {b}, {d}{half}"],
        inputs,
        [d],
        lambda wave: {d: everywhere(_expected(group[wave.index]))},
        [name],
        Launch(waves=len(group)),
        approximate=total == 32,
    )


# From gfx1100, in rocjitsu's gfx11_dot2_test.cpp: the product of (1, 2) and an inline constant.
_CONSTANTS = (
    ("v_dot2_f32_f16 v8, 1.0, v9, 0", 0x40003C00, 1.0),
    ("v_dot2_f32_bf16 v8, 1.0, v9, 0", 0x40003F80, 3.0),
    ("v_dot2acc_f32_f16 v8, 1.0, v9", 0x40003C00, 1.0),
    ("v_dual_dot2acc_f32_f16 v8, 1.0, v9 :: v_dual_mov_b32 v11, 0", 0x40003C00, 3.0),
)


def _with_constant(line: str, factor: int, result: float) -> Case:
    inputs = {"v8": fixed(0), "v9": fixed(factor)}
    return Case([line], inputs, ["v8"], lambda wave: {"v8": [F32.round(result)] * wave.size}, [])


def products(plan: Plan) -> Iterator[Case]:
    groups: dict[str, list[Capture]] = {}
    for capture in captures():
        if str(plan.target) in capture.targets:
            groups.setdefault(capture.name, []).append(capture)
    yield from (_case(plan, group) for group in groups.values())
    if str(plan.target) in ("gfx1100-wave32", "gfx1151-wave32"):
        yield from (_with_constant(*each) for each in _CONSTANTS)
