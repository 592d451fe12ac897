"""The functions of AMD's maths library, each with its bounds and two outside references.

Bounds are in units in the last place, from the table in the OCML User Guide (ROCm's device-libs).
The host's C library says what C requires at zeros, infinities, poles and outside the domain, and
mpmath gives the exact value everywhere else.
"""

import ctypes
import functools
import math
from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np


@functools.cache
def _context():
    import mpmath

    context = mpmath.mp.clone()
    context.prec = 128
    return context


class _Mpmath:
    """Imported at the first call: a machine that is given a filled cache need not have it."""

    def __getattr__(self, name: str) -> Callable:
        return lambda *values, **options: getattr(_context(), name)(*values, **options)


mp = _Mpmath()

_LIBM = ctypes.CDLL("libm.so.6")
_ROUNDED = (0.5, 0.5, 0.5)


class Function(NamedTuple):
    name: str
    bounds: tuple[float, float, float]  # for halves, floats and doubles
    # Its result stands if it is a zero, an infinity or a NaN, or an argument is. None means none.
    special: Callable[..., float | None]
    exact: Callable | None  # None where `special` is always exact
    parameters: str = "x"  # x, y and z are of the type; n is an int
    busy: tuple[float, float] = (-10, 10)  # a third of the samples fall here
    domain: tuple[float, float] = (-math.inf, math.inf)  # where the bounds are promised
    call: str = ""  # in HIP, where F is the library's function and `second` is for it to fill
    second: str = ""  # the type of that


def _libm(name: str, parameters: str = "x") -> Callable[..., float]:
    function = _LIBM[name]
    function.restype = ctypes.c_double
    function.argtypes = [ctypes.c_int if each == "n" else ctypes.c_double for each in parameters]
    return function


def _standard(name, bounds, exact=None, parameters="x", **details) -> Function:
    exact = exact or getattr(mp, name)
    return Function(name, bounds, _libm(name, parameters), exact, parameters, **details)


def _exactly(name, parameters="x", **details) -> Function:
    return Function(name, _ROUNDED, _libm(name, parameters), None, parameters, **details)


def _over_pi(name, bounds, parameters="x", **details) -> Function:
    def special(*arguments):
        return _libm(name, parameters)(*arguments) / math.pi

    def exact(*arguments):
        return getattr(mp, name)(*arguments) / mp.pi()

    return Function(f"{name}pi", bounds, special, exact, parameters, **details)


def _reciprocal(name, bounds, exact, parameters="x") -> Function:
    def special(*arguments):
        if all(map(is_ordinary, arguments)) and not math.isnan(_libm(name, parameters)(*arguments)):
            return None
        return float(1 / np.float64(_libm(name, parameters)(*arguments)))

    return Function(f"r{name}", bounds, special, lambda *values: 1 / exact(*values), parameters)


def is_ordinary(x: float) -> bool:
    return math.isfinite(x) and x != 0


def _at_edges(name: str) -> Callable[[float], float | None]:
    return lambda x: None if is_ordinary(x) else _libm(name)(x)


def _tanpi_special(x):
    if is_ordinary(x) and abs(math.fmod(x, 1)) == 0.5:
        return -math.inf if math.floor(x) % 2 else math.inf
    return _at_edges("tan")(x)


def _inverse(low, high, at_low, at_high):
    """The special values of a function that maps an interval onto the whole line."""

    def special(x):
        if low < x < high:
            return x if x == 0 else None
        return {low: at_low, high: at_high}.get(x, math.nan)

    return special


def _ncdfinv(p):
    x = mp.mpf(NormalDist().inv_cdf(max(float(p), math.ulp(0))))
    for _ in range(3 if p > 1e-300 else 9):
        x -= (mp.ncdf(x) - p) / mp.npdf(x)
    return x


def _erfcx(x):
    return mp.exp(x * x) * mp.erfc(x) if x < 1e10 else 1 / (x * mp.sqrt(mp.pi()))


def _erfcx_special(x):
    return math.inf if x < -27 else None if is_ordinary(x) else math.erfc(x)


def _besseli(order: int) -> Function:
    def special(x):
        if abs(x) > 720:
            return math.copysign(math.inf, x if order else 1)
        return None if is_ordinary(x) else x if order else math.cosh(x)

    return Function(f"i{order}", (2, 6, 6), special, lambda x: mp.besseli(order, x))


def _length(*sides):
    return mp.sqrt(mp.fsum(sides, squared=True))


def _cbrt(x):
    return mp.sign(x) * mp.cbrt(abs(x))


def _clamped(function):
    """mpmath is slow, or gives up, long after these have reached their limits."""
    return lambda x: function(max(-50, min(x, 50)))


_UNIT, _POSITIVE = {"busy": (-1, 1)}, {"busy": (0, 4)}
_BESSEL = {"busy": (0, 12), "domain": (-12, 12)}
_INF = math.inf

FUNCTIONS = (
    _standard("acos", (2, 4, 4), **_UNIT),
    _standard("asin", (2, 4, 4), **_UNIT),
    _standard("atan", (2, 5, 5)),
    _standard("atan2", (2, 6, 6), parameters="xy"),
    _over_pi("acos", (2, 5, 5), **_UNIT),
    _over_pi("asin", (2, 5, 5), **_UNIT),
    _over_pi("atan", (2, 5, 5)),
    _over_pi("atan2", (2, 6, 6), "xy"),
    _standard("acosh", (2, 4, 4), busy=(1, 3)),
    _standard("asinh", (2, 4, 4)),
    _standard("atanh", (2, 5, 5), **_UNIT),
    _standard("cos", (2, 4, 4)),
    _standard("sin", (2, 4, 4)),
    _standard("tan", (2, 5, 5)),
    Function("sincos", (2, 4, 4), _libm("cos"), mp.cos, call="(F(x, &second), second)", second="T"),
    Function("cospi", (2, 4, 4), _at_edges("cos"), mp.cospi),
    Function("sinpi", (2, 4, 4), _at_edges("sin"), mp.sinpi),
    Function("tanpi", (2, 6, 6), _tanpi_special, lambda x: mp.sinpi(x) / mp.cospi(x)),
    _standard("cosh", (2, 4, 4)),
    _standard("sinh", (2, 4, 4)),
    _standard("tanh", (2, 5, 5), _clamped(mp.tanh)),
    _standard("exp", (2, 3, 3), busy=(-110, 90)),
    _standard("exp2", (2, 3, 3), lambda x: 2**x, busy=(-155, 130)),
    _standard("exp10", (2, 3, 3), lambda x: 10**x, busy=(-46, 39)),
    _standard("expm1", (2, 3, 3), lambda x: mp.expm1(max(x, -200))),
    _standard("log", (2, 3, 3), **_POSITIVE),
    _standard("log2", (2, 3, 3), lambda x: mp.log(x, 2), **_POSITIVE),
    _standard("log10", (2, 3, 3), **_POSITIVE),
    _standard("log1p", (2, 2, 2), **_UNIT),
    _standard("pow", (4, 16, 16), mp.power, "xy"),
    Function("pown", (4, 16, 16), _libm("pow", "xy"), mp.power, "xn"),
    _standard("sqrt", _ROUNDED, **_POSITIVE),
    _standard("cbrt", (2, 2, 2), _cbrt),
    _standard("hypot", (2, 4, 4), parameters="xy"),
    Function("len3", (2, 2, 2), math.hypot, _length, "xyz"),
    _reciprocal("sqrt", (1, 2, 2), mp.sqrt),
    _reciprocal("cbrt", (2, 2, 2), _cbrt),
    _reciprocal("hypot", (2, 2, 2), mp.hypot, "xy"),
    _standard("erf", (4, 16, 16), _clamped(mp.erf), busy=(-4, 4)),
    _standard("erfc", (4, 16, 16), _clamped(mp.erfc)),
    Function("erfcx", (2, 6, 6), _erfcx_special, _erfcx),
    Function("erfinv", (2, 3, 8), _inverse(-1, 1, -_INF, _INF), mp.erfinv, **_UNIT),
    Function(
        "erfcinv",
        (3, 7, 8),
        _inverse(0, 2, _INF, -_INF),
        lambda x: -_ncdfinv(x / 2) / mp.sqrt(2),
        busy=(0, 2),
    ),
    Function("ncdf", (4, 16, 16), lambda x: math.erfc(-x / 2**0.5) / 2, _clamped(mp.ncdf)),
    Function("ncdfinv", (4, 16, 16), _inverse(0, 1, -_INF, _INF), _ncdfinv, busy=(0, 1)),
    _standard("tgamma", (4, 16, 16), mp.gamma, busy=(-20, 36)),
    _standard("lgamma", (3, 6, 4), mp.loggamma, busy=(0, 10), domain=(0, _INF)),
    _standard("j0", (2, 6, 6), **_BESSEL),
    _standard("j1", (2, 6, 6), **_BESSEL),
    _standard("y0", (6, 2, 6), lambda x: mp.bessely(0, x), **_BESSEL),
    # The guide gives 2 for f32, which four roundings in its term 2 / (pi x) can just exceed.
    _standard("y1", (6, 2.25, 6), lambda x: mp.bessely(1, x), **_BESSEL),
    _besseli(0),
    _besseli(1),
    _standard("fma", _ROUNDED, lambda x, y, z: mp.fadd(x * y, z, exact=True), "xyz"),
    *map(_exactly, ("ceil", "floor", "rint", "round", "trunc", "logb")),
    *(_exactly(name, "xy") for name in ("fdim", "fmod", "remainder")),
    _exactly("ldexp", "xn"),
    Function(
        "frexp", _ROUNDED, lambda x: math.frexp(x)[0], None, call="F(x, &second)", second="int"
    ),
    Function("modf", _ROUNDED, lambda x: math.modf(x)[0], None, call="F(x, &second)", second="T"),
    # C leaves open which of two zeros these return.
    Function("fmax", _ROUNDED, lambda *xy: np.fmax(*xy) + 0, None, "xy", call="F(x, y) + 0"),
    Function("fmin", _ROUNDED, lambda *xy: np.fmin(*xy) + 0, None, "xy", call="F(x, y) + 0"),
)


def _negative_zero(x):
    return (x == 0) & np.signbit(x)


# The arguments at which the library's own source misses its guide, as it must on the card too.
LIBRARY_FAULTS = {
    # Their formulas give +0.
    **dict.fromkeys(("sinh_f16", "tanh_f16", "log1p_f64"), _negative_zero),
    **{f"{name}_f{bits}": _negative_zero for name in ("expm1", "j1") for bits in (16, 32, 64)},
    # It takes the root of x where it means that of |x|.
    "i1_f64": lambda x: x <= -8,
    # It adds 3 to |x|, which rounds where that passes a power of two.
    "tgamma_f32": lambda x: (x < 0) & (np.frexp(x)[1] != np.frexp(x - 3)[1]),
    # It sums the squares as halves.
    "len3_f16": lambda *xyz: abs(np.log2(sum(np.square(xyz)))) > 14,
}
