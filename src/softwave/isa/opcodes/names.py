"""Takes an opcode's name apart, and builds tables by stem."""

from __future__ import annotations

from typing import NamedTuple

from softwave.isa.properties import Element, Properties

# RDNA 4's WMMA has RDNA 3's mnemonics but other register layouts. As in clang's builtins, this ends
# its canonical names.
WMMA_128B_SUFFIX = "_gfx12"

_TYPE_BITS = {
    **{f"{kind}{bits}": bits for kind in "iu" for bits in (4, 8, 16, 24, 32, 64)},
    **{f"b{bits}": bits for bits in (8, 16, 32, 64, 96, 128, 256, 512)},
    "f16": 16,
    "f32": 32,
    "f64": 64,
    "bf16": 16,
    "xf32": 32,
    "fp8": 8,
    "bf8": 8,
    "iu8": 8,
    "iu4": 4,
}
_PRECISIONS = {"f64": Element.F64, "f32": Element.F32, "f16": Element.F16, "bf16": Element.F16}


class Name(NamedTuple):
    whole: str
    stem: str  # the words that are no types
    types: tuple[str, ...]  # the result's comes first

    @property
    def bits(self) -> int:
        """The width of the last type."""
        return _TYPE_BITS[self.types[-1]]

    @property
    def is_narrow(self) -> bool:
        return any(_TYPE_BITS[type] <= 16 for type in self.types)

    @property
    def precision(self) -> Element | None:
        return next((element for type, element in _PRECISIONS.items() if type in self.types), None)


def split_name(name: str) -> Name:
    words = name.split("_")
    stem = "_".join(word for word in words if word not in _TYPE_BITS)
    return Name(name, stem, tuple(word for word in words if word in _TYPE_BITS))


def table(prefix: str, *rows: tuple[Properties, str]) -> dict[str, Properties]:
    """Each row gives properties to stems or whole names, listed without the prefix."""
    entries = [(prefix + key, properties) for properties, keys in rows for key in keys.split()]
    by_key = dict(entries)
    assert len(by_key) == len(entries), f"an opcode that begins with {prefix} is listed twice"
    return by_key


def each(pattern: str, words: str) -> str:
    """Returns the pattern once for each word, in the form that `table` takes."""
    return " ".join(map(pattern.format, words.split())) + " "


INTEGER_PREDICATES = "f lt eq le gt ne lg ge t"
PREDICATES = f"{INTEGER_PREDICATES} o u nge nlg ngt nle neq nlt"
