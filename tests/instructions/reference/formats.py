"""Integer and floating-point formats, in exact arithmetic.

A reference takes and returns Python numbers. It returns the unrounded, unbounded result, and the
result's format applies rounding, denormal flushing, output modifiers and saturation.
"""

import math
from dataclasses import dataclass
from enum import IntEnum
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from tests.instructions.reference.expected import Expected, Loose, either, join, split


class Rounding(IntEnum):
    NEAREST = 0
    UP = 1
    DOWN = 2
    ZERO = 3


KEEP_INPUTS, KEEP_OUTPUTS = 1, 2  # the bits of a denormal mode


class Mode(NamedTuple):
    """The float mode, under the names of the kernel descriptor's directives."""

    float_round_mode_32: int = Rounding.NEAREST
    float_round_mode_16_64: int = Rounding.NEAREST
    float_denorm_mode_32: int = 3
    float_denorm_mode_16_64: int = 3
    # None where the GPU lacks the bit: then it clamps NaN to 0, and a NaN loses to any number.
    dx10_clamp: int | None = 1
    ieee_mode: int | None = 1
    fp16_overflow: int = 0

    def __str__(self) -> str:
        return f"mode {self.register:#x}"

    @property
    def register(self) -> int:
        """As the MODE register holds it."""
        fields = zip(self, (0, 2, 4, 6, 8, 9, 23), strict=True)
        return sum((value or 0) << at for value, at in fields)


class Output(NamedTuple):
    """An instruction's output modifiers."""

    clamp: bool = False
    factor: float = 1


DEFAULT_MODE, UNMODIFIED = Mode(), Output()


class Signalling(float):
    """A signalling NaN. Arithmetic on it gives a plain float."""


class Untouched(float):
    """A NaN that is passed on, whether it is quiet or not."""


class Cancelled(float):
    """The zero of x - x, which is negative only when rounding down."""


class Around(NamedTuple):
    """Any number from `low` to `high`, each rounded to nearest."""

    low: float | Fraction
    high: float | Fraction


class OneOf(tuple):
    """Results between which the open sources do not decide."""


CANCELLED = Cancelled(0)


def signed(bits: int, width: int) -> int:
    bits &= (1 << width) - 1
    return bits - (bits >> width - 1 << width)


def is_negative(value: float | Fraction) -> bool:
    return math.copysign(1, value) < 0 if isinstance(value, float) else value < 0


def is_finite(value: float | Fraction) -> bool:
    return not isinstance(value, float) or math.isfinite(value)


@dataclass(frozen=True, eq=False)
class Integer:
    name: str
    bits: int  # of the operand
    used: int  # those of them that count
    is_signed: bool

    def decode(self, bits: int, mode: Mode | None = None) -> int:
        return signed(bits, self.used) if self.is_signed else bits & (1 << self.used) - 1

    def saturate(self, value: int | float) -> int:
        lowest = -(1 << self.used - 1) if self.is_signed else 0
        return min(max(value, lowest), lowest + (1 << self.used) - 1)

    def encode(self, value, mode: Mode | None = None, output: Output = UNMODIFIED) -> Expected:
        if isinstance(value, Loose):
            return value
        if isinstance(value, OneOf):
            return either(*(self.encode(each, mode, output) for each in value))
        return (self.saturate(value) if output.clamp else value) & (1 << self.bits) - 1


@dataclass(frozen=True, eq=False)
class Float:
    name: str
    bits: int
    fraction_bits: int
    # For instructions that ignore the mode.
    fixed_rounding: Rounding | None = None
    fixed_denormals: int | None = None

    def __post_init__(self) -> None:
        exponent_bits = self.bits - 1 - self.fraction_bits
        vars(self).update(
            sign=1 << self.bits - 1,
            normal=1 << self.fraction_bits,  # the bits of the smallest
            infinity=(1 << exponent_bits) - 1 << self.fraction_bits,
            quiet=1 << self.fraction_bits - 1,
            bias=(1 << exponent_bits - 1) - 1,
        )
        nan = self.infinity | self.quiet
        vars(self).update(
            quiet_nan=Loose(lambda bits: bits & nan == nan, "a quiet NaN"),
            any_nan=Loose(lambda bits: bits & self.sign - 1 > self.infinity, "a NaN"),
        )

    def denormals(self, mode: Mode) -> int:
        return self._set_denormals(mode) if self.fixed_denormals is None else self.fixed_denormals

    def _set_denormals(self, mode: Mode) -> int:
        return mode.float_denorm_mode_32 if self.bits == 32 else mode.float_denorm_mode_16_64

    def rounding(self, mode: Mode) -> int:
        if self.fixed_rounding is not None:
            return self.fixed_rounding
        return mode.float_round_mode_32 if self.bits == 32 else mode.float_round_mode_16_64

    def decode(self, bits: int, mode: Mode = DEFAULT_MODE) -> float:
        magnitude = bits & self.sign - 1
        if magnitude > self.infinity:
            nan = -math.nan if bits & self.sign else math.nan
            return nan if bits & self.quiet else Signalling(nan)
        if magnitude == self.infinity:
            value = math.inf
        elif magnitude < self.normal and not self.denormals(mode) & KEEP_INPUTS:
            value = 0.0
        else:
            exponent = max(magnitude >> self.fraction_bits, 1)
            significand = magnitude - (exponent - 1 << self.fraction_bits)
            value = math.ldexp(significand, exponent - self.bias - self.fraction_bits)
        return -value if bits & self.sign else value

    def round(self, value: float | Fraction, rounding: int = Rounding.NEAREST) -> int:
        """IEEE 754's rounding of anything but a NaN."""
        sign = self.sign * is_negative(value)
        if not is_finite(value):
            return sign | self.infinity
        if not value:
            return sign
        top, bottom = abs(value).as_integer_ratio()
        exponent = top.bit_length() - bottom.bit_length()
        exponent -= top << max(-exponent, 0) < bottom << max(exponent, 0)
        exponent = max(exponent, 1 - self.bias)
        shift = self.fraction_bits - exponent
        bottom <<= max(-shift, 0)
        units, rest = divmod(top << max(shift, 0), bottom)
        outward = rounding == (Rounding.DOWN if sign else Rounding.UP)
        if rounding == Rounding.NEAREST:
            units += 2 * rest + (units & 1) > bottom
        elif outward:
            units += rest > 0
        limit = self.infinity - (rounding != Rounding.NEAREST and not outward)
        return sign | min((exponent + self.bias - 1 << self.fraction_bits) + units, limit)

    def ulp(self, value: float | Fraction) -> Fraction:
        exponent = max((self.round(value) & self.sign - 1) >> self.fraction_bits, 1)
        return Fraction(2) ** (exponent - self.bias - self.fraction_bits)

    def encode(self, value, mode: Mode = DEFAULT_MODE, output: Output = UNMODIFIED) -> Expected:
        if isinstance(value, Loose):
            return value
        if isinstance(value, OneOf):
            return either(*(self.encode(each, mode, output) for each in value))
        if isinstance(value, Around):
            return self._between(*(self._finish(end, 0, mode, output) for end in value))
        if value != value:
            nan = self.any_nan if isinstance(value, Untouched) else self.quiet_nan
            return 0 if output.clamp and mode.dx10_clamp != 0 else nan
        rounding = self.rounding(mode)
        if isinstance(value, Cancelled):
            value = -0.0 if rounding == Rounding.DOWN else 0.0
        bits = self._finish(value, rounding, mode, output)
        if output.clamp and is_negative(value) and not self.round(value) & self.sign - 1:
            return either(0, self.sign)
        if bits & self.sign - 1 == self.normal and not self.denormals(mode) & KEEP_OUTPUTS:
            # Whether a result is tiny may be judged before rounding or after.
            return either(bits, self._finish(value, Rounding.ZERO, mode, output))
        return bits

    def _finish(self, value, rounding: int, mode: Mode, output: Output) -> int:
        flushes = not self.denormals(mode) & KEEP_OUTPUTS
        bits = self.round(value, rounding)
        if flushes and not bits & self.infinity:
            bits &= self.sign
        # LLVM folds a multiplication into omod only in this mode. The GPUs without an IEEE bit
        # scale in any (rocjitsu's captures on gfx1201, which also give the signs of zeros).
        scales = not (self._set_denormals(mode) & KEEP_OUTPUTS or mode.ieee_mode)
        if output.factor != 1 and (scales or mode.ieee_mode is None):
            bits = self._scale(bits, output.factor, rounding)
        if self.bits == 16 and mode.fp16_overflow and is_finite(value):
            bits -= bits & self.sign - 1 == self.infinity
        if output.clamp:
            bits = 0 if bits & self.sign else min(bits, self.round(1))
        return bits

    def _scale(self, bits: int, factor: float, rounding: int) -> int:
        if not bits & self.infinity:
            return 0
        if not is_finite(value := self.decode(bits)):
            return bits
        exact = Fraction(value) * Fraction(factor)
        underflows = abs(exact) < self.decode(self.normal)
        return bits & self.sign if underflows else self.round(exact, rounding)

    def _between(self, low: int, high: int) -> Loose:
        def rank(bits: int) -> int:
            return self.sign - bits if bits & self.sign else bits

        return Loose(lambda bits: rank(low) <= rank(bits) <= rank(high), f"{low:#x} to {high:#x}")


@dataclass(frozen=True, eq=False)
class Packed:
    """Several elements in one operand, which a reference sees as a list."""

    name: str
    element: Integer | Float
    count: int

    @property
    def bits(self) -> int:
        return self.element.bits * self.count

    def decode(self, bits: int, mode: Mode) -> list:
        return [self.element.decode(x, mode) for x in split(bits, self.element.bits, self.count)]

    def encode(self, values, mode: Mode, output: Output) -> Expected:
        return join([self.element.encode(x, mode, output) for x in values], self.element.bits)


Format = Integer | Float | Packed

_FRACTION_BITS = {"f16": 10, "bf16": 7, "f32": 23, "f64": 52}


@cache
def format_named(name: str) -> Format:
    """`u32`, `i24`, `f16`, `4xu8`...

    A float may end in `.rtz` or `.rne` (its rounding) and in `.ftz` or `.keep` (its denormals).
    """
    if "x" in name:
        count, element = name.split("x")
        return Packed(name, format_named(element), int(count))
    base, *options = name.split(".")
    bits = int(base.lstrip("biuf"))
    if base not in _FRACTION_BITS:
        return Integer(name, 32 if bits == 24 else bits, bits, base[0] == "i")
    fixed = {"rtz": Rounding.ZERO, "rne": Rounding.NEAREST}, {"ftz": 0, "keep": 3}
    rounding, denormals = (next((t[o] for o in options if o in t), None) for t in fixed)
    return Float(name, bits, _FRACTION_BITS[base], rounding, denormals)


def element_of(format: Format) -> Integer | Float:
    return format.element if isinstance(format, Packed) else format


F16, BF16, F32, F64 = map(format_named, _FRACTION_BITS)
