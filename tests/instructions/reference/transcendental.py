"""The instructions that hardware only approximates, against the true functions.

The bounds are those that LLVM's AMDGPU guide and its instruction selection rely on. The f32 forms
flush denormals whatever the mode.
"""

import math
from fractions import Fraction

from tests.instructions.reference.arithmetic import within
from tests.instructions.reference.formats import Around, format_named
from tests.instructions.reference.operations import define

_ULPS = {"f16": 0.51, "f32": 1, "f64": 1}
_TRIGONOMETRIC_ERROR = 2**-22  # absolute


def _reciprocal(x: float | Fraction):
    if x == 0:
        return math.copysign(math.inf, x)
    return 1 / x if isinstance(x, float) and not math.isfinite(x) else 1 / Fraction(x)


def _root(x: float):
    if not 0 < x < math.inf:
        return math.nan if x < 0 else x
    return Fraction(math.isqrt(int(Fraction(x) * 2**1400)), 2**700)


def _power_of_two(x: float):
    return x if x != x else math.inf if x > 1000 else 0.0 if x < -1000 else 2.0**x


def _logarithm(x: float):
    return math.nan if x < 0 else -math.inf if x == 0 else math.log2(x)


def _of_turns(function):
    def compute(x: float):
        if not math.isfinite(x):
            return math.nan
        if x == 0:
            return function(x)
        value = function(math.tau * math.remainder(x, 1))
        return Around(value - _TRIGONOMETRIC_ERROR, value + _TRIGONOMETRIC_ERROR)

    return compute


for name, function, types in (
    ("rcp", _reciprocal, "f16 f32 f64"),
    ("rcp_iflag", _reciprocal, "f32"),
    ("sqrt", _root, "f16 f32 f64"),
    ("rsq", lambda x: _reciprocal(_root(x)), "f16 f32 f64"),
    ("exp", _power_of_two, "f16 f32"),
    ("log", _logarithm, "f16 f32"),
):
    for t in types.split():
        format = "f32.ftz" if t == "f32" else t
        define(
            f"v_{name}_{t}",
            f"{format} = {format}",
            lambda x, function=function, t=t: within(function(x), format_named(t), _ULPS[t]),
            approximate=True,
        )
define("v_sin_{t}", "{t} = {t}", _of_turns(math.sin), "f16 f32", approximate=True)
define("v_cos_{t}", "{t} = {t}", _of_turns(math.cos), "f16 f32", approximate=True)
