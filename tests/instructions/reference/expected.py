"""What a register may hold: an `int` is its exact bits, and a `Loose` allows several."""

from collections.abc import Callable
from typing import NamedTuple


class Loose(NamedTuple):
    accepts: Callable[[int], bool]
    text: str


Expected = int | Loose

ANYTHING = Loose(lambda bits: True, "anything")


def accepts(expected: Expected, bits: int) -> bool:
    return expected.accepts(bits) if isinstance(expected, Loose) else expected == bits


def describe(expected: Expected) -> str:
    return expected.text if isinstance(expected, Loose) else f"{expected:#x}"


def either(*choices: Expected) -> Expected:
    if len(set(choices)) == 1:
        return choices[0]
    return Loose(
        lambda bits: any(accepts(choice, bits) for choice in choices),
        " or ".join(map(describe, choices)),
    )


def split(bits: int, width: int, count: int) -> list[int]:
    """The lowest part comes first."""
    return [bits >> width * index & (1 << width) - 1 for index in range(count)]


def join(parts: list[Expected], width: int) -> Expected:
    """The inverse of `split`."""
    if not any(isinstance(part, Loose) for part in parts):
        return sum(part << width * index for index, part in enumerate(parts))
    return Loose(
        lambda bits: all(map(accepts, parts, split(bits, width, len(parts)))),
        f"[{' | '.join(map(describe, reversed(parts)))}]",
    )


def with_half(register: int, half: Expected, high: bool) -> Expected:
    return join([register & 0xFFFF, half] if high else [half, register >> 16], 16)
