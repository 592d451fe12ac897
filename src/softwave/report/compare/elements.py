"""Element types, tolerances, and the comparison of two stretches of memory."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from softwave.observers.compare import store
from softwave.observers.compare.events import Snapshot
from softwave.python.parameter_types import BFLOAT16, QUALIFIERS, SCALARS

if TYPE_CHECKING:
    from pathlib import Path

    from numpy.typing import NDArray

    Array = NDArray[Any]

_RELATIVE_TOLERANCES = {"float64": 1e-9, "float32": 1e-4, "float16": 4e-3, "bfloat16": 3e-2}
_WINDOW_BYTES = 1 << 20
_VECTOR = re.compile(
    r"HIP_vector_type<(.+), (\d+)u?>|(.+) __vector\((\d+)\)"
    r"|\w+::complex<(.+)>|__(half|hip_bfloat16)2"
)
_BY_NUMPY_OR_TRITON = re.compile(r"(f|i|u|c)(?:p|loat|nt|int|omplex)?(8|16|32|64|128)")
_USUAL_MAGNITUDES = 1e-12, 1e12  # other bits are hardly ever a float
_STRAY = np.uint64(2**64 - 1)


class ElementType(NamedTuple):
    name: str = ""  # NumPy's, or bfloat16; empty where unknown
    components: int = 1

    @property
    def bytes(self) -> int:
        """The size of one component."""
        return 2 if self.name == "bfloat16" else np.dtype(self.name or "u4").itemsize

    @property
    def is_float(self) -> bool:
        return self.name in _RELATIVE_TOLERANCES

    def values(self, data: Array) -> Array:
        if self.name == "bfloat16":
            return np.asarray(data.view("u2").astype("u4") << 16).view("f4")
        return data.view(self.name or "i4")


@cache
def element_type(spelling: str, *, pointee: bool = False) -> ElementType:
    """Parses the way that C++, Triton or NumPy spells a type, or a pointer to it."""
    text = re.sub(r"\[\d*\]|\(\s*\*?\s*\)", "", QUALIFIERS.sub("", spelling))
    if text.count("*") > pointee:
        return ElementType()
    text, components = " ".join(text.replace("*", "").split()), 1
    if vector := _VECTOR.fullmatch(text):
        text, count = [*filter(None, vector.groups()), "2"][:2]
        text, components = text.replace("hip_bfloat16", "bf16"), int(count)
    if text in (*BFLOAT16, "bf16"):
        return ElementType("bfloat16", components)
    if text in SCALARS:
        return ElementType(SCALARS[text].name.replace("bool", "uint8"), components)
    if text.startswith(("fp8", "__hip_fp8")) or text in ("i1", "u1"):
        return ElementType("uint8")
    if sized := _BY_NUMPY_OR_TRITON.fullmatch(text):
        components = 2 if sized[1] == "c" else 1
        code = f"{sized[1].replace('c', 'f')}{int(sized[2]) // 8 // components}"
        if code in ("f2", "f4", "f8") or (code[0] != "f" and sized[2] != "128"):
            return ElementType(np.dtype(code).name, components)
    return ElementType()


@dataclass
class Tolerance:
    relative: float | None = None
    absolute: float | None = None
    forgiven: int = 0  # how many unequal values it has let pass


class PointerMap(NamedTuple):
    """Tells a dispatch's pointers from numbers, and names their targets alike in both runs."""

    high_halves: list[int]  # of the process's addresses
    # In order, each buffer's start and end, and what turns an address in it into such a name.
    buffers: list[tuple[int, int, int]]


class Stretch(NamedTuple):
    """A snapshot, with its bytes counted from a pointer."""

    folder: Path
    snapshot: Snapshot
    offset: int
    pointers: PointerMap | None

    def read(self, span: range) -> Array:
        start, stop = self.offset + span.start, self.offset + span.stop
        data = store.read(self.folder, self.snapshot, start, stop)
        return np.frombuffer(data + bytes(-len(data) % 8), np.uint8)


Pair = tuple[Stretch, Stretch]


class Mismatch(NamedTuple):
    offset: int  # in bytes, of the first
    type: ElementType  # as given, or else as guessed
    values: tuple[Any, Any]
    kept: tuple[bool, ...]  # whether each run left the element as it was
    allowed: float | None
    count_of_all: int


def mismatch(
    now: Pair,
    earlier: Pair | None,
    span: range,
    kind: ElementType,
    tolerance: Tolerance,
    padding: Array | None = None,
) -> Mismatch | None:
    """Compares two stretches, and describes the first element that differs beyond the tolerance.

    Elements that are in both runs as they were `earlier` do not count: they may be unset.
    Nor do those of an unknown type whose pair of values is in `padding`, from `unequal_dwords`.
    """
    first, count = None, 0
    for window, a, b in _unequal_windows(now, span):
        known = kind if kind.name else _guess(a, b)
        bits = f"u{known.bytes}"
        wrong = a.view(bits) != b.view(bits)
        changes = [
            data.view(bits) != old.read(window).view(bits)
            for data, old in zip((a, b), earlier or (), strict=False)
        ]
        if changes:
            wrong &= changes[0] | changes[1]
        if not wrong.any():
            continue
        wrong &= ~np.repeat(_same_pointers(now, a, b, known), 8 // known.bytes)
        if padding is not None and not known.name:
            wrong &= ~np.isin(_dword_pairs(a, b), padding)
        as_floats = known if known.name else ElementType("float32")
        are_floats = np.full(len(wrong), known.is_float)
        allowed = np.zeros(len(wrong))
        if as_floats.is_float:
            with np.errstate(all="ignore"):
                x, y = (as_floats.values(data).astype(float) for data in (a, b))
                if not known.name:
                    are_floats = _is_usual(x) & _is_usual(y)
                sample = are_floats & (changes[0] | changes[1] if changes else True)
                allowed = _allowed(x, y, sample, as_floats, tolerance)
                close = np.isfinite(x) & np.isfinite(y) & (abs(x - y) <= allowed)
                tolerance.forgiven += int((wrong & are_floats & close & (x != y)).sum())
                wrong &= ~(are_floats & (close | (np.isnan(x) & np.isnan(y))))
        count += int(wrong.sum())
        if first is None and wrong.any():
            at = int(wrong.argmax())
            shown = as_floats if are_floats[at] else known
            first = Mismatch(
                window.start + at * known.bytes,
                shown,
                (shown.values(a)[at], shown.values(b)[at]),
                tuple(not each[at] for each in changes),
                float(allowed[at]) if are_floats[at] else None,
                0,
            )
    return first and first._replace(count_of_all=count)


def unequal_dwords(pair: Pair, span: range) -> Iterator[Array]:
    """Yields the dwords that differ, each as one number made of its value in either run."""
    for _, a, b in _unequal_windows(pair, span):
        yield np.unique(_dword_pairs(a, b)[a.view("u4") != b.view("u4")])


def _dword_pairs(a: Array, b: Array) -> Array:
    return np.asarray(a.view("u4").astype("u8") << 32 | b.view("u4"))


def _unequal_windows(pair: Pair, span: range) -> Iterator[tuple[range, Array, Array]]:
    if (pair[0].snapshot, pair[0].offset) == (pair[1].snapshot, pair[1].offset):
        return
    for start in range(0, len(span), _WINDOW_BYTES):
        window = span[start : start + _WINDOW_BYTES]
        a, b = pair[0].read(window), pair[1].read(window)
        if not np.array_equal(a, b):
            yield window, a, b


def _allowed(x: Array, y: Array, sample: Array, kind: ElementType, given: Tolerance) -> Array:
    """Returns each element's tolerance.

    A sum that cancels keeps the error of its terms, whose size its neighbours suggest.
    """
    relative = _RELATIVE_TOLERANCES[kind.name] if given.relative is None else given.relative
    absolute = given.absolute
    if absolute is None:
        # Each size counts once, so that a marker such as FLT_MAX does not set the scale.
        sizes = np.unique(np.minimum(abs(x), abs(y))[sample])
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        absolute = relative * sizes[(len(sizes) - 1) // 2] if len(sizes) else 0
    return np.asarray(absolute + relative * np.maximum(abs(x), abs(y)))


def _is_usual(values: Array) -> Array:
    least, most = _USUAL_MAGNITUDES
    return np.asarray((values == 0) | ((abs(values) > least) & (abs(values) < most)))


def _guess(a: Array, b: Array) -> ElementType:
    """Recognises doubles by their low halves, which look like neither floats nor small integers."""
    words = np.concatenate([a, b]).view("u8")
    words = words[words != 0]
    low = words.astype("u4")
    with np.errstate(all="ignore"):
        is_noise = ~_is_usual(low.view("f4")) & (abs(low.view("i4").astype(int)) >= 1 << 24)
        doubles = is_noise.mean() >= 0.25 and _is_usual(words.view("f8")).mean() >= 0.9
    return ElementType("float64" if doubles else "")


def _same_pointers(pair: Pair, a: Array, b: Array, kind: ElementType) -> Array:
    """Says for each 8 bytes whether both point to one place, or both to memory not recorded."""
    x, y = _places(pair[0].pointers, a.view("u8")), _places(pair[1].pointers, b.view("u8"))
    may_be_stray = not kind.name or kind.bytes in (1, 8)
    return np.asarray((x == y) & (x != 0) & ((x != _STRAY) | may_be_stray))


def _places(pointers: PointerMap | None, words: Array) -> Array:
    """Returns a number for each pointer that is the same in both runs, and 0 for other words."""
    places = np.zeros_like(words)
    if pointers is None:
        return places
    if not len(at := np.flatnonzero(np.isin(words >> 32, pointers.high_halves))):
        return places
    places[at] = _STRAY
    if pointers.buffers:
        starts, ends, shifts = np.array(pointers.buffers, np.uint64).T
        owners = starts.searchsorted(words[at], "right") - 1
        inside = (owners >= 0) & (words[at] <= ends[owners])
        places[at[inside]] = words[at[inside]] + shifts[owners[inside]]
    return places
