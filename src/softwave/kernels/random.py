"""Pseudo-random numbers."""

from __future__ import annotations

import functools
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

from softwave.kernels.launching import groups_for, instance, launch
from softwave.kernels.operands import Number
from softwave.kernels.workspaces import workspace
from softwave.runtime.commands import Write

if TYPE_CHECKING:
    from softwave.runtime.stream import Stream

_ENGINES = 512 * 256
XORWOW_BYTES = 6 * 4 * _ENGINES
_WORD, _STATE_BITS = 0xFFFF_FFFF, 160
_ENGINE_DISTANCE_BITS = 67


class Distribution(IntEnum):
    BITS = 0
    UNIFORM = 1
    NORMAL = 2
    LOG_NORMAL = 3


class Request(NamedTuple):
    distribution: Distribution
    number: Number
    address: int
    size: int
    mean: float = 0.0
    deviation: float = 1.0
    skew: int = 0  # how many values lie between a multiple of four values and the caller's array

    @property
    def width(self) -> int:
        """The values that one draw gives."""
        return 2 if self.distribution >= Distribution.NORMAL else 1

    @property
    def draws(self) -> int:
        return groups_for(self.size, self.width)

    def head(self, together: int) -> int:
        """Returns how many values precede the first aligned vector. rocRAND draws those apart."""
        return min(-self.skew % together, self.size)

    def arguments(self, draws: int, head: int) -> tuple[float, ...]:
        return self.address, self.size, head, draws, self.mean, self.deviation


def philox(stream: Stream, request: Request, seed: int, position: int) -> int:
    """Returns the next position, in words."""
    words = request.width * request.number.size // 4
    kernel = instance("philox", request.number, request.distribution)
    head = request.head(16 // request.number.size)
    draws = groups_for(head, request.width) + groups_for(request.size - head, request.width)
    arguments = request.arguments(draws, head)
    launch(stream, "random", kernel, (groups_for(draws), 1, 1), *arguments, seed, position, words)
    return (position + words * request.draws) % 2**64


def xorwow(stream: Stream, request: Request, states: int, position: int) -> int:
    """Returns the next position, in draws."""
    kernel = instance("xorwow", request.number, request.distribution, _ENGINES)
    groups = (groups_for(min(request.draws, _ENGINES)), 1, 1)
    arguments = request.arguments(request.draws, request.head(request.width))
    launch(stream, "random", kernel, groups, *arguments, states, position)
    return (position + request.draws) % 2**64


def seed_xorwow(stream: Stream, states: int, seed: int, position: int) -> None:
    """Sets up `XORWOW_BYTES`. The first engine starts as rocRAND's, and the others far after it."""
    low = 1228688033 * (seed & _WORD ^ 0x2C7F_967F)
    high = 2073658381 * (seed >> 32 ^ 0xA036_97CB)
    words = (123456789 + low, 362436069 ^ low, 521288629 + high, 88675123 ^ high, 5783321 + low)
    state = sum((word & _WORD) << 32 * index for index, word in enumerate(words))
    steps, ahead = divmod(position, _ENGINES)
    for power in range(steps.bit_length()):
        state = _apply(_jump(power), state) if steps >> power & 1 else state
    state |= (6615241 + low + high + 362437 * steps & _WORD) << _STATE_BITS
    for index in range(6):
        word = state >> 32 * index & _WORD
        stream.submit(Write(states + 4 * _ENGINES * index, word.to_bytes(4, "little")))

    powers, size = range(_ENGINES.bit_length() - 1), _STATE_BITS // 8
    rows = (row for power in powers for row in _jump(_ENGINE_DISTANCE_BITS + power))
    table = b"".join(row.to_bytes(size, "little") for row in rows)
    stream.submit(Write(jumps := workspace(stream, len(table)), table))
    for power in powers:
        known, jump = 1 << power, jumps + power * _STATE_BITS * size
        kernel = instance("spread_xorwow", _ENGINES)
        launch(stream, "random", kernel, (groups_for(known), 1, 1), states, known, jump)
    kernel = instance("step_xorwow", _ENGINES)
    launch(stream, "random", kernel, (groups_for(ahead), 1, 1), states, ahead)


def jump_polynomials() -> list[int]:
    """Returns x ** 2**k modulo a step's characteristic polynomial, for each k that jumps need.

    That polynomial is the first linear dependence among successive states.
    """
    known: dict[int, tuple[int, int]] = {}  # by its highest bit: a sum of states, and its terms
    state = 1
    for power in range(_STATE_BITS + 1):
        rest, modulus = state, 1 << power
        while earlier := known.get(rest.bit_length()):
            rest, modulus = rest ^ earlier[0], modulus ^ earlier[1]
        known[rest.bit_length()], state = (rest, modulus), _step(state)
    jumps = [0b10]
    while len(jumps) < _ENGINE_DISTANCE_BITS + 64:
        square = int("0".join(f"{jumps[-1]:b}"), 2)
        while (excess := square.bit_length() - modulus.bit_length()) >= 0:
            square ^= modulus << excess
        jumps.append(square)
    return jumps


@functools.cache
def _jump(power: int) -> list[int]:
    """Returns what each bit of a state becomes in 2**power steps, which are linear over GF(2)."""
    if power:
        return [_apply(_jump(power - 1), row) for row in _jump(power - 1)]
    return [_step(1 << bit) for bit in range(_STATE_BITS)]


def _step(state: int) -> int:
    oldest, newest = state & _WORD, state >> 128
    mixed = oldest ^ oldest >> 2
    return state >> 32 | ((newest ^ newest << 4 ^ mixed ^ mixed << 1) & _WORD) << 128


def _apply(matrix: list[int], state: int) -> int:
    result = 0
    for row, bit in zip(matrix, reversed(f"{state:b}"), strict=False):
        if bit == "1":
            result ^= row
    return result
