"""Typed buffer elements, converted as Vulkan's rules for these formats say."""

from fractions import Fraction
from itertools import accumulate
from typing import NamedTuple

from tests.instructions.reference.bits import ones
from tests.instructions.reference.expected import Expected
from tests.instructions.reference.formats import F16, F32, Float, signed

_FIXED = "UNORM SNORM USCALED SSCALED UINT SINT"
_GFX11 = {
    "8": _FIXED,
    "16": f"{_FIXED} FLOAT",
    "8_8": _FIXED,
    "32": "UINT SINT FLOAT",
    "16_16": f"{_FIXED} FLOAT",
    "10_11_11": "FLOAT",
    "11_11_10": "FLOAT",
    "10_10_10_2": "UNORM SNORM UINT SINT",
    "2_10_10_10": _FIXED,
    "8_8_8_8": _FIXED,
    "32_32": "UINT SINT FLOAT",
    "16_16_16_16": f"{_FIXED} FLOAT",
    "32_32_32": "UINT SINT FLOAT",
    "32_32_32_32": "UINT SINT FLOAT",
}


class BufferFormat(NamedTuple):
    code: int
    layout: str  # the widths, the highest component first
    kind: str

    @property
    def name(self) -> str:
        return f"BUF_FMT_{self.layout}_{self.kind}"

    @property
    def widths(self) -> list[int]:
        return [int(width) for width in reversed(self.layout.split("_"))]

    @property
    def size(self) -> int:
        return sum(self.widths) // 8

    @property
    def is_integer(self) -> bool:
        return self.kind.endswith("INT")

    def _components(self) -> list[tuple[int, int]]:
        return list(zip(accumulate(self.widths, initial=0), self.widths, strict=False))

    def _largest(self, width: int) -> int:
        return ones(width - (self.kind[0] == "S"))

    def _number(self, bits: int, width: int):
        if self.kind == "FLOAT":  # the short ones are an f16 without its sign and its last bits
            return F32.decode(bits) if width == 32 else F16.decode(bits << max(15 - width, 0))
        whole = signed(bits, width) if self.kind[0] == "S" else bits
        return max(Fraction(whole, self._largest(width)), -1) if "NORM" in self.kind else whole

    def load(self, bits: int, register: Float) -> list[Expected]:
        """x, y, z and w, then the constants 0 and 1."""
        numbers = [
            self._number(bits >> at & ones(width), width) for at, width in self._components()
        ]
        numbers += [0, 0, 0, 1, 0, 1][len(numbers) :]
        if self.is_integer:
            return [number & ones(register.bits) for number in numbers]
        values = [register.encode(x) if x == x else register.any_nan for x in numbers]
        if self.kind == "FLOAT" and self.widths[0] == register.bits:  # copied, even if NaN
            values[: len(self.widths)] = [bits >> at & ones(n) for at, n in self._components()]
        return values

    def store(self, components: list[int], register: Float) -> int:
        """Of components that the format can hold, or that are normalised and so are clamped."""
        bits = 0
        for component, (at, width) in zip(components, self._components(), strict=False):
            number = register.decode(component)
            if self.is_integer or (self.kind == "FLOAT" and width == register.bits):
                field = component
            elif self.kind == "FLOAT":
                field = F16.round(number) >> max(15 - width, 0)
            elif "NORM" in self.kind:
                field = round(min(max(number, -(self.kind[0] == "S")), 1) * self._largest(width))
            else:
                field = int(number)
            bits |= (field & ones(width)) << at
        return bits


def _numbered(table: dict[str, str]) -> list[BufferFormat]:
    pairs = [(layout, kind) for layout, kinds in table.items() for kind in kinds.split()]
    return [BufferFormat(code, *pair) for code, pair in enumerate(pairs, 1)]


def _in_two_fields(format: BufferFormat) -> BufferFormat:
    kind = 7 if format.kind == "FLOAT" else _FIXED.split().index(format.kind)
    return format._replace(code=list(_GFX11).index(format.layout) + 1 << 3 | kind)


_GFX10 = (
    _GFX11 | dict.fromkeys(("10_11_11", "11_11_10"), f"{_FIXED} FLOAT") | {"10_10_10_2": _FIXED}
)
_KEPT = {format.name for format in _numbered(_GFX11)}
# Each with its code in a descriptor. Those that RDNA 3 has dropped are left out.
BUFFER_FORMATS = {
    "gfx9": list(map(_in_two_fields, _numbered(_GFX11))),
    "gfx10": [format for format in _numbered(_GFX10) if format.name in _KEPT],
    "gfx11": _numbered(_GFX11),
}
