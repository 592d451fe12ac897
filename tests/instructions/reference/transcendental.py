"""The instructions that hardware only approximates, against the true functions.

The bounds are those of docs/instructions.md, and no wider than those that LLVM relies on. The f32
forms flush denormals whatever the mode.
"""

import math
from fractions import Fraction

from tests.instructions.reference.arithmetic import within
from tests.instructions.reference.formats import OneOf, format_named
from tests.instructions.reference.operations import OPERATIONS, define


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


def _sine(x: float, quarters_ahead: int = 0):
    """Of turns. They are first reduced exactly, so that results near 0 are accurate."""
    if not math.isfinite(x):
        return math.nan
    if x == 0:
        return math.cos(x) if quarters_ahead else x
    rest = math.remainder(x, 0.25)
    quarter = round((x - rest) * 4) + quarters_ahead
    value = (math.sin, math.cos)[quarter % 2](math.tau * rest) * (-1) ** (quarter // 2 % 2)
    return value or OneOf((0.0, -0.0))


# The bounds are for f16, f32 and f64, in units of the last place.
for name, function, bounds in (
    ("rcp", _reciprocal, (0.51, 1, 1)),
    ("rcp_iflag", _reciprocal, (0.51, 1)),
    ("sqrt", _root, (0.51, 1, 1)),
    ("rsq", lambda x: _reciprocal(_root(x)), (0.51, 1, 1)),
    ("exp", _power_of_two, (0.51, 1)),
    ("log", _logarithm, (0.51, 1)),
    ("sin", _sine, (2, 2)),
    ("cos", lambda x: _sine(x, 1), (2, 2)),
):
    for t, ulps in zip(("f16", "f32", "f64"), bounds, strict=False):
        format = format_named("f32.ftz" if t == "f32" else t)
        define(
            f"v_{name}_{t}",
            f"{format.name} = {format.name}",
            lambda x, function=function, format=format, ulps=ulps: within(
                function(x), format, ulps
            ),
            approximate=True,
        )

for name in ("exp", "log"):
    legacy = f"v_{name}_legacy_f32"
    OPERATIONS[legacy] = OPERATIONS[f"v_{name}_f32"]._replace(name=legacy)
for name in ("exp", "log", "rcp", "rsq", "sqrt"):
    for t in ("f16", "f32"):
        OPERATIONS[f"v_s_{name}_{t}"] = OPERATIONS[f"v_{name}_{t}"]._replace(name=f"v_s_{name}_{t}")
