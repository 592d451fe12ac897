"""The 8-bit floats: OCP's, and the FNUZ kinds, which have one NaN and no infinity or -0."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property

from tests.instructions.reference.expected import Expected, Loose
from tests.instructions.reference.formats import is_negative


@dataclass(frozen=True)
class Float8:
    fraction_bits: int
    is_fnuz: bool
    bits = 8

    @cached_property
    def _sizes(self) -> list[float]:
        """The finite ones, by their bits, then the next if the exponent went on."""
        unit, bias = 1 << self.fraction_bits, (1 << 6 - self.fraction_bits) - (not self.is_fnuz)
        count = 128 if self.is_fnuz else {3: 127, 2: 124}[self.fraction_bits]
        return [
            math.ldexp(n % unit / unit + (n >= unit), max(n // unit, 1) - bias)
            for n in range(count + 1)
        ]

    @property
    def _infinity(self) -> int | None:
        return 124 if self.fraction_bits == 2 and not self.is_fnuz else None

    def decode(self, bits: int) -> float:
        size = bits & 127
        if size == self._infinity:
            return -math.inf if bits >> 7 else math.inf
        if size >= len(self._sizes) - 1 or (self.is_fnuz and bits == 128):
            return math.nan
        return -self._sizes[size] if bits >> 7 else self._sizes[size]

    def _signed(self, size: int, x: float) -> Expected:
        if x != x or (size >= len(self._sizes) - 1 and not self._infinity):
            return Loose(lambda bits: math.isnan(self.decode(bits)), "a NaN")
        sign = 128 * is_negative(x) * bool(size or not self.is_fnuz)
        return min(size, len(self._sizes) - 1) | sign

    def neighbours(self, x: float) -> tuple[Expected, Expected]:
        """Towards zero, and away from it."""
        above = bisect_left(self._sizes, abs(x))
        is_exact = self._sizes[above : above + 1] == [abs(x)]
        return self._signed(above - (not is_exact), x), self._signed(above, x)

    def round(self, x: float) -> Expected:
        above = bisect_left(self._sizes, abs(x))
        near = range(max(above - 1, 0), min(above + 1, len(self._sizes)))
        return self._signed(min(near, key=lambda n: (abs(self._sizes[n] - abs(x)), n % 2)), x)


def float8(name: str, family: str) -> Float8:
    """`name` is fp8 or bf8, and `family` is fnuz or ocp."""
    return _FORMATS[name, family]


_FORMATS = {
    (name, family): Float8(fraction_bits, family == "fnuz")
    for name, fraction_bits in (("fp8", 3), ("bf8", 2))
    for family in ("fnuz", "ocp")
}
