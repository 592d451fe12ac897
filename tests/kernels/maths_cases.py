"""Arguments for each maths function, and the results that they should have."""

import io
from pathlib import Path
from typing import NamedTuple

import numpy as np

from softwave.cache import cache_key, cached_bytes
from tests.kernels.harness import random_integers
from tests.kernels.maths_functions import Function, is_ordinary, mp
from tests.programs.variants import THOROUGH

_SAMPLES = 600 if THOROUGH else 40  # of each of three kinds
_SOURCES = [Path(__file__).with_name(f"maths_{name}.py") for name in ("cases", "functions")]


class Cases(NamedTuple):
    arguments: list[np.ndarray]
    exact: np.ndarray  # to 64 bits
    promised: np.ndarray  # where the library's guide gives a bound
    fixed: np.ndarray  # where C gives the very result, with the sign of a zero


def _arguments(function: Function, kind: type) -> list[np.ndarray]:
    """Special values in every combination, then random bits, moderate sizes and the busy range."""
    limits, random = np.finfo(kind), np.random.RandomState(0)
    edges = [0, 1, np.inf, limits.max, limits.smallest_subnormal]
    if len(function.parameters) < 3:
        edges += [0.5, 2, 3, limits.tiny]
    if len(function.parameters) < 2:
        edges += [1 - limits.epsneg, 1 + limits.eps, 1.5, 2.5, np.pi / 2, np.pi, 2.0**limits.nmant]
    special, columns = [], []
    for seed, name in enumerate(function.parameters):
        if name == "n":
            special.append(np.int32([0, 1, -1, 2, -2, 3, -3, 2**31 - 1, -(2**31)]))
            columns.append(random.randint(-40, 40, 3 * _SAMPLES, np.int32))
            continue
        special.append(np.array([*edges, *np.negative(edges), np.nan], kind))
        bits = random_integers(_SAMPLES * limits.bits // 8, np.uint8, seed=seed).view(kind)
        moderate = np.ldexp(random.uniform(-1, 1, _SAMPLES), random.randint(-12, 12, _SAMPLES))
        busy = random.uniform(*function.busy, _SAMPLES)
        # A signalling NaN may be treated either way.
        bits = np.where(np.isnan(bits), np.nan, bits)
        columns.append(np.concatenate([bits, moderate, busy], dtype=kind))
    pairs = zip(np.meshgrid(*special), columns, strict=True)
    return [np.concatenate([grid.ravel(), column]) for grid, column in pairs]


def _long_double(number) -> np.longdouble:
    if not mp.isfinite(number):
        return np.longdouble(float(number))
    fraction, exponent = mp.frexp(number)
    head = float(fraction)
    return np.ldexp(np.longdouble(head) + float(fraction - head), max(-9999, min(exponent, 9999)))


def _result(function: Function, values: tuple[float, ...]) -> tuple[np.longdouble, bool, bool]:
    special, ordinary = function.special(*values), all(map(is_ordinary, values))
    if special is not None and not (ordinary and is_ordinary(special) and function.exact):
        return np.longdouble(special), True, not (ordinary or is_ordinary(special))
    if not function.domain[0] < values[0] < function.domain[1]:
        return np.longdouble(0), False, False
    return _long_double(function.exact(*map(mp.mpf, values))), True, False


def cases(function: Function, kind: type) -> Cases:
    def compute() -> bytes:
        with np.errstate(all="ignore"):
            columns = _arguments(function, kind)
            rows = zip(*(column.tolist() for column in columns), strict=True)
            results = zip(*(_result(function, row) for row in rows), strict=True)
        np.savez(file := io.BytesIO(), *columns, *results)
        return file.getvalue()

    key = cache_key(*map(Path.read_bytes, _SOURCES), function.name, kind.__name__, str(_SAMPLES))
    saved = np.load(io.BytesIO(cached_bytes("test-references", key, compute)))
    *arguments, exact, promised, fixed = saved.values()
    return Cases(arguments, exact, promised, fixed)
