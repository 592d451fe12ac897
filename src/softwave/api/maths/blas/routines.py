"""A routine is written once, for both libraries, each precision, each kind of batch, and `_64`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from itertools import islice, product
from typing import Any, NamedTuple, TypeVar

from softwave.api.maths.arguments import (
    Failure,
    require,
    require_as_amd,
    require_pointers,
)
from softwave.api.maths.blas import flavours
from softwave.api.maths.blas.flavours import BlasHandle, Flavour
from softwave.kernels.operands import BF16, C64, C128, F16, F32, F64, Matrix, Number, Part, Scalar
from softwave.runtime.stream import Stream

F = TypeVar("F", bound=Callable[..., None])


_PRECISIONS = {"": F32, "h": F16, "bf": BF16, "s": F32, "d": F64, "c": C64, "z": C128}
_PRECISIONS |= {"sc": C64, "dz": C128, "cs": C64, "zd": C128}
_REAL_FACTORS = ("cs", "zd")  # in these, a parameter of kind `factor` is real
_BATCHES = ("", "_batched", "_strided_batched")


def require_types(condition: object) -> None:
    require_as_amd(condition, Failure.UNSUPPORTED, "it has no such combination of data types")


def data_type(code: int) -> Number:
    require_types(code in flavours.ROCBLAS_DATA_TYPES)
    return flavours.ROCBLAS_DATA_TYPES[code]


class Operand(NamedTuple):
    """A vector or matrix as it was passed, before its size is known."""

    number: Number
    indirect: bool
    address: int
    step: int
    batch_stride: int = 0

    def vector(self, count: int) -> Matrix:
        """Returns it as a vector.

        With a negative increment, the first element lies last in memory.
        """
        offset = min(self.step, 0) * (1 - count)
        strides = (self.step, 0, self.batch_stride)
        return Matrix(self.number, self.address, count, 1, *strides, offset, self.indirect)

    def nonzero_vector(self, count: int) -> Matrix:
        require(self.step and count >= 0, "an increment is zero, or a size negative", Failure.SIZE)
        return self.vector(count)

    def matrix(self, rows: int, columns: int, operation: int = flavours.PLAIN) -> Matrix:
        """Returns it as a matrix, whose sizes are those after the operation."""
        if operation != flavours.PLAIN:
            stored = self.matrix(columns, rows).transposed
            return stored.conjugated if operation == flavours.CONJUGATED else stored
        require(min(rows, columns) >= 0, "a size is negative", Failure.SIZE)
        require(self.step >= rows, "a leading dimension is less than the rows", Failure.SIZE)
        strides = (1, self.step, self.batch_stride)
        return Matrix(self.number, self.address, rows, columns, *strides, 0, self.indirect)

    def spaced_matrix(self, rows: int, columns: int, operation: int = flavours.PLAIN) -> Matrix:
        """Returns it as a level-2 matrix, which needs a leading dimension even if it is empty."""
        require(self.step > 0, "a leading dimension is below one", Failure.SIZE)
        return self.matrix(rows, columns, operation)


class Call(NamedTuple):
    handle: BlasHandle
    stream: Stream
    number: Number
    real_factors: bool
    wide_integers: bool
    batches: int
    batch_form: str

    def scalar(self, address: int, number: Number | None = None) -> Scalar:
        return self.handle.scalar(address, number or self.number)

    def factor(self, address: int) -> Scalar:
        return self.scalar(address, self.number.real if self.real_factors else self.number)

    def is_empty(self, out: Matrix) -> bool:
        require(self.batches >= 0, "the batch count is negative", Failure.SIZE)
        return not (out.rows and out.columns and self.batches)

    def has_work(self, out: Matrix) -> bool:
        """Returns whether there is a result to compute, and if so requires a place for it."""
        if self.is_empty(out):
            return False
        require_pointers(out.address)
        return True


def require_inputs(factor: Scalar, *inputs: Matrix) -> None:
    """Refuses null inputs, unless they are multiplied by zero."""
    if not factor.equals(0):
        require_pointers(*(each.address for each in inputs if each.rows and each.columns))


def part_of(fill: int) -> Part:
    require(fill in (flavours.UPPER, flavours.LOWER), "the fill is neither upper nor lower")
    return Part.UPPER if fill == flavours.UPPER else Part.LOWER


def is_left(side: int) -> bool:
    require(side in (flavours.LEFT, flavours.RIGHT), "the side is neither left nor right")
    return side == flavours.LEFT


def routine(
    name: str,
    precisions: str,
    signature: str,
    only: Sequence[Flavour] = flavours.BOTH,
    batch_forms: Sequence[str] = _BATCHES,
    widths: Sequence[str] = ("", "_64"),
) -> Callable[[F], F]:
    """Declares a routine, whose function receives a `Call` first. `?` stands for the precision.

    The signature leaves out the handle and the batch count, which comes last or at `batches`. A
    `vector` or `matrix` is an address with its strides, received as an `Operand`; `out` marks one
    that is written. A routine with no precisions is an `_ex` one, whose operands carry their types.
    """
    words = [tuple(word.split()) for word in signature.split(",")]
    if ("batches",) not in words:
        words.append(("batches",))

    def declare(function: F) -> F:
        for flavour, letters, batch, width in product(
            only, precisions.split() or [""], batch_forms, widths
        ):
            form = _Form(flavour, letters, batch, bool(width))
            groups = [_declarations(form, word) for word in words]
            spelt = name.replace("?", letters) + batch + ("" if letters else "_ex") + width
            handle = f"{flavour.types['handle']} handle"
            flavour.library.declare(
                flavour.spell(spelt),
                [handle, *(each for group in groups for each in group)],
                _entry(function, form, words, groups),
                until=flavour.until,
            )
        return function

    return declare


class _Form(NamedTuple):
    flavour: Flavour
    letters: str
    batch: str
    wide_integers: bool


@functools.cache
def _declarations(form: _Form, word: tuple[str, ...]) -> list[str]:
    """Returns the C parameters that one word of a signature stands for."""
    types = form.flavour.types
    integer = "int64_t" if form.wide_integers else types["int"]
    if word == ("batches",):
        return [f"{integer} batch_count"] if form.batch else []
    *marks, kind, name = word
    number, constant = _PRECISIONS[form.letters], "" if "out" in marks else "const "
    if kind == "real" or (kind == "factor" and form.letters in _REAL_FACTORS):
        number = number.real
    element = types[number] if form.letters else "void"
    if kind in ("scalar", "real", "factor"):
        return [f"{constant}{element}* {name}"]
    if kind in ("int", "position"):
        return [f"{integer}{'*' if kind == 'position' else ''} {name}"]
    stride = [f"{types['stride']} stride_{name}"] if form.batch == "_strided_batched" else []
    if kind == "pivots":
        return [" ".join([*marks, "int*", name]), *stride]
    if kind not in ("vector", "matrix"):
        return [f"{types.get(kind, kind)} {name}"]
    pointer = f"{constant}{element}* {name}"
    if form.batch == "_batched" and form.letters:
        pointer = f"{constant}{element}* const {name}[]"
    elif form.batch == "_batched" and kind == "matrix" and form.flavour is not flavours.rocblas:
        pointer += "[]"
    return [
        pointer,
        *([] if form.letters else [f"{types['datatype']} {name}_type"]),
        f"{integer} {'inc' if kind == 'vector' else 'ld'}{name}",
        *stride,
    ]


def _entry(
    function: Callable[..., None],
    form: _Form,
    words: list[tuple[str, ...]],
    groups: list[list[str]],
) -> Callable[..., None]:
    number, real_factors = _PRECISIONS[form.letters], form.letters in _REAL_FACTORS

    def call(handle: BlasHandle, *raw: Any) -> None:
        values, batches = iter(raw), 1
        arguments: list[Any] = []
        for word, group in zip(words, groups, strict=True):
            given = list(islice(values, len(group)))
            if word == ("batches",):
                batches = given[0] if given else 1
            elif "pivots" in word:
                arguments.append(given)
            elif len(given) == 1:
                arguments += given
            else:
                own = number if form.letters else data_type(given.pop(1))
                arguments.append(Operand(own, form.batch == "_batched", *given))
        context = Call(
            handle, handle.stream, number, real_factors, form.wide_integers, batches, form.batch
        )
        function(context, *arguments)

    return call
