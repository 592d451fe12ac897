"""The arrays that workloads are made of. Large random ones repeat, to be quick to make."""

from collections.abc import Callable
from math import prod

import numpy as np
from numpy.random import Generator

# A prime, so that no two rows of an array are the same.
_PERIOD = 4_000_037


def _repeating(draw: Callable[[int], np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    size = prod(map(int, shape))
    return draw(size).reshape(shape) if size <= _PERIOD else np.resize(draw(_PERIOD), shape)


def floats(random: Generator, *shape: int) -> np.ndarray:
    """From -1 to 1."""
    return _repeating(lambda n: random.random(n, np.float32) * 2 - 1, shape)


def doubles(random: Generator, *shape: int) -> np.ndarray:
    """From -1 to 1."""
    return _repeating(lambda n: random.uniform(-1, 1, n), shape)


def integers(
    random: Generator, low: int, high: int, *shape: int, dtype: type = np.int32
) -> np.ndarray:
    return _repeating(lambda n: random.integers(low, high, n, dtype), shape)


def letters(random: Generator, alphabet: bytes, length: int) -> np.ndarray:
    return _repeating(lambda n: random.choice(np.frombuffer(alphabet, np.int8), n), (length,))


def zeros(*shape: int, dtype: type = np.float32) -> np.ndarray:
    return np.zeros(shape, dtype)


def row_starts(random: Generator, low: int, high: int, rows: int) -> np.ndarray:
    """The offsets of rows with lengths from `low` up to `high`, and of their end."""
    return np.insert(integers(random, low, high, rows).cumsum(dtype=np.int32), 0, 0)


def row(values: np.ndarray, starts: np.ndarray, index: int) -> np.ndarray:
    return values[starts[index] : starts[index + 1]]


def sample(n: int, most: int = 1009) -> np.ndarray:
    """Evenly spread indices, to check where NumPy would take long over all `n`."""
    return np.linspace(0, n - 1, min(n, most)).round().astype(int)


def blocks(n: int, size: int) -> tuple[int]:
    """The grid that covers `n` items."""
    return ((n + size - 1) // size,)
