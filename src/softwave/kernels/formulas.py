"""Kernels generated from a line or two of C++, over arrays of any shape and strides.

A formula names its operands, and calls its working type T. hip/formulas.hip has the functions that
it may use. Sizes, strides and values are arguments, so they cause no compilation.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from softwave.kernels.launching import THREADS, groups_for, launch_generated
from softwave.kernels.operands import F32, F64, Number
from softwave.kernels.spaces import Axis, IndexSpace, merged
from softwave.kernels.workspaces import workspace

if TYPE_CHECKING:
    from softwave.runtime.stream import Stream

_SHORTEST_SHARED_FOLD = 32
_TERMS_FOR_A_THREAD, _ENOUGH_THREADS, _MOST_PARTS = 64, 1 << 17, 1024
_LARGEST_TOTAL_BYTES = 16


class Role(Enum):
    READ = auto()
    WRITE = auto()
    UPDATE = auto()
    POINTER = auto()  # to the element, for a formula that reaches others from there
    COUNTER = auto()  # the sum of each coordinate times its stride, with no memory behind it
    VALUE = auto()


class Operand(NamedTuple):
    name: str
    role: Role
    number: Number  # in memory; the formula knows it as NAME_type
    seen_as: Number
    strides: tuple[int, ...] = ()


class Fold(NamedTuple):
    """A reduction. Its formula runs once for each result, and has it in `total`."""

    type: str  # of the total, in at most 16 bytes
    start: str
    term: str
    join: str = "a + b"


class Plan:
    """A formula for one layout. `run` takes each operand's address or value."""

    def __init__(self, name: str, number: Number, operands: Sequence[Operand]) -> None:
        self._name, self._number, self._operands = name, number, operands
        self._arrays = [each for each in operands if each.role is not Role.VALUE]
        self._complex = [
            index
            for index, each in enumerate(operands)
            if each.role is Role.VALUE and each.number.is_complex
        ]
        self._packer = struct.Struct("".join(map(_code, operands)))
        self._kernel = self._definition = ""

    def run(self, stream: Stream, values: list[complex]) -> None:
        raise NotImplementedError

    def _axes(self, sizes: Sequence[int]) -> list[Axis]:
        return [
            Axis(size, tuple(each.strides[axis] for each in self._arrays))
            for axis, size in enumerate(sizes)
        ]

    def _pack(self, values: list[complex]) -> bytes:
        for index in reversed(self._complex):
            values[index : index + 1] = values[index].real, values[index].imag
        return self._packer.pack(*values)

    def _define(self, form: str, spaces: Sequence[str], body: Sequence[str]) -> None:
        parameters = [f"{_parameter_type(each)} {each.name}_" for each in self._operands]
        lines = [
            f"using T = {self._number};",
            *(f"using {each.name}_type = {each.number};" for each in self._arrays),
            *(
                f"auto {each.name} = convert<{each.seen_as}>({each.name}_);"
                for each in self._operands
                if each.role is Role.VALUE
            ),
            *body,
        ]
        head = (
            f"template <class...> KERNEL {self._name}_kernel({', '.join([*parameters, *spaces])})"
        )
        self._definition = "\n".join([f"namespace softwave {{ {head} {{", *lines, "} }"])
        self._kernel = f"{self._name}_kernel<{self._number}, {form}>"

    def _places(self, space: IndexSpace, point: str) -> dict[Operand, str]:
        return {
            each: space.move(point, index, _origin(each)) for index, each in enumerate(self._arrays)
        }


class Elementwise(Plan):
    """Runs the formula at each point, in the order of the first array's memory."""

    def __init__(
        self,
        name: str,
        formula: str,
        number: Number,
        sizes: Sequence[int],
        operands: Sequence[Operand],
    ) -> None:
        super().__init__(name, number, operands)
        space = IndexSpace(merged(self._axes(sizes), len(self._arrays)), across_lanes=True)
        places = self._places(space, "_point")
        body = [
            f"Point<{space.form}, {space.shape}> _point(_space, item());",
            "if (!_point.inside) return;",
            *_loads(places),
            f"{{ {formula} }}",
            *_stores(places),
        ]
        self._define(space.form, [f"Space<{space.shape}> _space"], body)
        self._space, self._groups = bytes(space), (groups_for(space.indices), 1, 1)

    def run(self, stream: Stream, values: list[complex]) -> None:
        arguments = self._pack(values) + self._space
        launch_generated(stream, self._kernel, self._definition, self._groups, arguments)


class Folding(Plan):
    """A reduction over some axes, ordered for the first array's memory. Results repeat exactly."""

    def __init__(
        self,
        name: str,
        formula: str,
        number: Number,
        sizes: Sequence[int],
        operands: Sequence[Operand],
        fold: Fold,
        folded_axes: Sequence[int],
    ) -> None:
        super().__init__(name, number, operands)
        axes, arrays = self._axes(sizes), len(self._arrays)
        inner = merged([axes[axis] for axis in folded_axes], arrays)
        outer = merged([each for i, each in enumerate(axes) if i not in folded_axes], arrays)
        together = _is_shared(inner, outer)
        kept, folded = IndexSpace(outer, not together), IndexSpace(inner, together)
        starts = self._places(kept, "_point")
        moving = {
            each: folded.move("_at", index, starts[each])
            for index, each in enumerate(self._arrays)
            if any(each.strides[axis] for axis in folded_axes)
        }
        fixed = {each: place for each, place in starts.items() if each not in moving}
        body = [
            f"unsigned _own = {'group_x()' if together else 'item()'};",
            f"Point<{kept.form}, {kept.shape}> _point(_kept, _own);",
            "if (!_point.inside) return;",
            *_loads(fixed),
            f"using A = {fold.type};",
            f"static_assert(sizeof(A) <= {_LARGEST_TOTAL_BYTES});",
            f"A total = {fold.start};",
            "auto _term = [&](auto &_at) -> A {",
            *_loads(moving),
            f"return {fold.term}; }};",
            f"auto _join = [&](A a, A b) -> A {{ return {fold.join}; }};",
            f"if (!_stages.fold<{int(together)}, {folded.form}>"
            "(total, _own, _folded, _term, _join)) return;",
            f"{{ {formula} }}",
            *_stores(fixed),
        ]
        spaces = [f"Space<{kept.shape}> _kept", f"Space<{folded.shape}> _folded", "Stages _stages"]
        self._define(f"{kept.form}, {folded.form}", spaces, body)
        self._spaces, self._totals = bytes(kept) + bytes(folded), kept.indices
        self._groups = kept.indices if together else groups_for(kept.indices)
        wanted = groups_for(folded.indices, _TERMS_FOR_A_THREAD * (THREADS if together else 1))
        room = _ENOUGH_THREADS // max(self._groups * THREADS, 1)
        self._parts = max(min(wanted, room, _MOST_PARTS), 1)

    def run(self, stream: Stream, values: list[complex]) -> None:
        parts, arguments = self._parts, self._pack(values) + self._spaces
        is_split = parts > 1
        partials = is_split and workspace(stream, parts * self._totals * _LARGEST_TOTAL_BYTES)
        for is_second in range(1 + is_split):
            stages = struct.pack("4Q", partials, parts, is_second, self._totals)
            groups = (self._groups, 1 if is_second else parts, 1)
            launch_generated(stream, self._kernel, self._definition, groups, arguments + stages)


def _is_shared(folded: Sequence[Axis], kept: Sequence[Axis]) -> bool:
    """Returns whether a workgroup computes each result, and not a thread."""
    terms, results = (IndexSpace(axes, across_lanes=False).points for axes in (folded, kept))
    is_along_memory = abs(folded[0].strides[0]) == 1 or abs(kept[0].strides[0]) > 1
    return terms >= _SHORTEST_SHARED_FOLD and (is_along_memory or results < _SHORTEST_SHARED_FOLD)


def _code(operand: Operand) -> str:
    return {"Complex<double>": "2d", "double": "d"}.get(_parameter_type(operand), "q")


def _parameter_type(operand: Operand) -> str:
    if operand.role is Role.COUNTER:
        return "long"
    if operand.role is not Role.VALUE:
        return "Address"
    if operand.number.is_complex:
        return "Complex<double>"
    return "double" if operand.number in (F32, F64) else "long"


def _origin(operand: Operand) -> str:
    name = f"{operand.name}_"
    return name if operand.role is Role.COUNTER else f"global<{operand.number}>({name})"


def _loads(places: dict[Operand, str]) -> list[str]:
    def load(operand: Operand, place: str) -> str:
        if operand.role is Role.WRITE:
            return f"{operand.seen_as} {operand.name};"
        if operand.role in (Role.READ, Role.UPDATE):
            return f"auto {operand.name} = convert<{operand.seen_as}>(*{place});"
        return f"auto {operand.name} = {place};"

    return [load(*pair) for pair in places.items()]


def _stores(places: dict[Operand, str]) -> list[str]:
    return [
        f"*{place} = convert<{operand.number}>({operand.name});"
        for operand, place in places.items()
        if operand.role in (Role.WRITE, Role.UPDATE)
    ]
