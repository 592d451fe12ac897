"""Seeded inputs: edge values crossed with each other, then random ones."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from random import Random

from tests.instructions.reference.expected import join
from tests.instructions.reference.formats import Float, Format, Integer, Packed

EDGE_COUNT = 25
CROSSED = EDGE_COUNT**2  # the first trials, which hold every pair of edges
FULL_EXEC_LANES = 640
TRIAL_LANES = 1024


@dataclass(frozen=True)
class Source:
    """Sources of one name give the same values, and a kernel loads them once."""

    name: str
    # The values of one wave, from its number and size. For a scalar register the size is 1.
    draw: Callable[[Random, int, int], list[int]] = field(compare=False)


def each(name: str, pick: Callable[[Random, int], int]) -> Source:
    """`pick` gets the number of the trial, so both wave sizes see the same series."""
    return Source(name, lambda rng, wave, n: [pick(rng, wave * n + lane) for lane in range(n)])


def noise(dwords: int = 1, tag: object = "") -> Source:
    return each(f"noise {dwords} {tag}", lambda rng, _: rng.getrandbits(32 * dwords))


def among(values, tag: object = "") -> Source:
    values = list(values)
    return each(f"among {values} {tag}", lambda rng, _: rng.choice(values))


def fixed(value: int) -> Source:
    return among([value])


def lane_masks(wave_size: int, full_lanes: int = 0, tag: object = "") -> Source:
    """All ones for the first `full_lanes` trials, then masks of every shape."""
    ones, half = (1 << wave_size) - 1, (1 << wave_size // 2) - 1

    def pick(rng: Random, wave: int) -> int:
        turn = wave - full_lanes // wave_size
        some, one = rng.getrandbits(wave_size), 1 << rng.randrange(wave_size)
        shapes = (some, 0, some & ~half, one, some | rng.getrandbits(wave_size), half, ones, some)
        return ones if turn < 0 else shapes[turn % len(shapes)]

    return each(f"masks {wave_size} {full_lanes} {tag}", pick)


def operand(format: Format, kind: str | None = None, index: int = 0, arity: int = 0) -> Source:
    """Source `index` of `arity`. With no arity, edges and random values are mixed."""
    element = format.element if isinstance(format, Packed) else format
    count = max(format.bits, 32) // element.bits
    # Formats that differ only in how they are read share their values.
    family = element.name.split(".")[0] if isinstance(element, Float) else element.bits
    arity = min(arity, 2)

    def pick(rng: Random, trial: int) -> int:
        trials = (trial + 7 * part if trial < CROSSED else trial for part in range(count))
        crossed = (t % CROSSED if trial < CROSSED else t for t in trials)
        return join([value(rng, element, kind, t, index, arity) for t in crossed], element.bits)

    return each(f"{count} of {family} {kind} {index}/{arity}", pick)


def value(
    rng: Random, format: Integer | Float, kind: str | None, trial: int, index: int, arity: int
) -> int:
    if kind in _SPECIAL_KINDS:
        return _SPECIAL_KINDS[kind](rng, format) & (1 << format.bits) - 1
    edges = _float_edges(format) if isinstance(format, Float) else _integer_edges(format.bits)
    if index < arity and trial < EDGE_COUNT**arity:
        bits = edges[trial // EDGE_COUNT**index % EDGE_COUNT]
    else:
        bits = rng.choice(edges) if rng.random() < 0.2 else _random(rng, format)
    while kind and not _FILTERS[kind](bits & format.sign - 1, format):
        bits = _random(rng, format)
    return bits


@cache
def _integer_edges(bits: int) -> list[int]:
    top, half = 1 << bits - 1, 1 << bits // 2
    edges = [0, 1, 2, 3, 15, 16, 31, 32, 33, 63, 64, 255, 256, -1, -2, -16, top, top - 1, top + 1]
    edges += [half, half - 1, half >> 1, -half, 1 << 23, (1 << 24) + 1]
    return [edge & 2 * top - 1 for edge in edges]


@cache
def _float_edges(format: Float) -> list[int]:
    one, infinity = format.round(1), format.infinity
    both_signs = [0, 1, format.normal, one, format.round(0.5), infinity - 1, infinity]
    both_signs += [infinity | format.quiet, format.round(2 ** min(31, format.bias))]
    positive = [format.normal - 1, one - 1, one + 1, infinity + 1, format.round(2.5)]
    positive += [format.round(2 ** (-format.fraction_bits - 1)), format.round(255.5)]
    return [*both_signs, *(bits | format.sign for bits in both_signs), *positive]


def _random(rng: Random, format: Integer | Float) -> int:
    bits, style = rng.getrandbits(format.bits), rng.randrange(6)
    if isinstance(format, Integer):
        short = bits >> rng.randrange(format.bits)
        return (bits, bits, bits, short, -short, bits & -short)[style] & (1 << format.bits) - 1
    if style == 0:
        return bits
    if style == 1:  # whole numbers, and ties between them
        return format.round(rng.randint(-600, 600) / 2)
    exponent = {
        2: rng.randrange(3),  # denormal, or nearly
        3: rng.choice((format.bias // 2, rng.randint(-26, 34) + format.bias, 2 * format.bias)),
    }.get(style, format.bias + rng.randint(-3, 3))
    exponent = min(max(exponent, 0), 2 * format.bias)
    # Few significant bits make results that are exact, or exactly halfway.
    cut = rng.choice((0, 0, rng.randrange(format.fraction_bits)))
    return (bits & ~format.infinity) >> cut << cut | exponent << format.fraction_bits


def _modest(rng: Random, format: Float) -> int:
    return format.round(rng.choice((rng.randint(1, 8), rng.uniform(0.1, 9))) * rng.choice((1, -1)))


def _special(rng: Random, format: Float) -> int:
    specials = (0, format.infinity, format.infinity | format.quiet, format.infinity + 1)
    return rng.choice((rng.choice(specials) | rng.choice((0, format.sign)), _modest(rng, format)))


def _few(rng: Random, format: Integer | Float) -> int:
    if isinstance(format, Float):
        return format.round(rng.choice((0.0, -0.0, 1.0, -2.5, math.inf)))
    return rng.choice((0, 1, 2, -1, 1 << format.bits - 1, rng.getrandbits(format.bits)))


def _tiny(rng: Random, format: Float) -> int:
    sizes = (0, 1, format.normal - 1, format.normal, rng.randrange(4 * format.normal))
    return rng.choice(sizes) | rng.choice((0, format.sign))


_SPECIAL_KINDS = {
    "tiny": _tiny,  # zeros, denormals and the least normal numbers
    "modest": _modest,
    "special": _special,
    "few": _few,  # so that two operands are often equal
    "field": lambda rng, _: rng.getrandbits(32) & rng.choice((0x1F001F, 0x3F003F, -1)),
    "selectors": lambda rng, _: rng.choice((rng.randrange(16), rng.randrange(8), 255)),
    "segment": lambda rng, _: rng.randrange(3),
    "exponent": lambda rng, format: rng.choice(
        (*(rng.randint(-n, n) for n in (4, 45, 300, 2200)), _random(rng, format))
    ),
}
_FILTERS = {
    "number": lambda size, format: size <= format.infinity,
    "finite": lambda size, format: size < format.infinity,
    "quiet": lambda size, format: size <= format.infinity or size & format.quiet,
}
