"""hipFFT. A plan only remembers its shape; its workspace holds what a transform needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import isfinite, prod
from typing import Any, NamedTuple

from softwave.abi.parameters import Out
from softwave.api.interfaces.catalog import library_version
from softwave.api.maths.arguments import (
    Failure,
    Handle,
    read_integers,
    require,
)
from softwave.api.maths.common import declare_lifetime
from softwave.api.maths.library import MathLibrary, Member
from softwave.kernels.fourier import Signal, SignalForm, transform, working_size
from softwave.kernels.operands import F32, F64
from softwave.kernels.tensors import MOST_ELEMENTS
from softwave.progress import say_once

library = MathLibrary(
    "hipfft",
    "hipfftResult",
    "HIPFFT_",
    """SUCCESS INVALID_PLAN ALLOC_FAILED INVALID_TYPE INVALID_VALUE INTERNAL_ERROR EXEC_FAILED
    SETUP_FAILED INVALID_SIZE UNALIGNED_DATA INCOMPLETE_PARAMETER_LIST INVALID_DEVICE PARSE_ERROR
    NO_WORKSPACE NOT_IMPLEMENTED NOT_SUPPORTED=16""",
    {
        Failure.HANDLE: "INVALID_PLAN",
        Failure.VALUE: "INVALID_VALUE",
        Failure.SIZE: "INVALID_SIZE",
        Failure.ENUMERATION: "NOT_IMPLEMENTED",
        Failure.UNSUPPORTED: "NOT_SUPPORTED",
        Failure.MEMORY: "ALLOC_FAILED",
        Failure.EXECUTION: "EXEC_FAILED",
    },
)
library.enumeration("hipfftType", "HIPFFT_", "C2C=0x29 R2C C2R=0x2c Z2Z=0x69 D2Z Z2D=0x6c")
library.enumeration(
    "hipfftLibraryPropertyType", "HIPFFT_", "MAJOR_VERSION MINOR_VERSION PATCH_LEVEL"
)
library.convert("hipfftLibraryPropertyType", int)
_plans = library.handles("hipfftHandle")
_ELEMENTS = {"C": "Complex", "R": "Real", "Z": "DoubleComplex", "D": "DoubleReal"}
_FORWARD, _BACKWARD = -1, 1


class Problem(NamedTuple):
    kind: str  # such as R2C
    shape: tuple[int, ...]  # the batch, then the axes
    strides: tuple[list[int], list[int]] | None = None  # of the input and output, if not packed
    scale: float = 1.0


@dataclass(eq=False)
class Plan(Handle):
    problem: Problem | None = None
    scale: float = 1.0  # of the next problem that is made


def _problem(kind: Member, *shape: int) -> Problem:
    require(min(shape) > 0, "a size is below one", Failure.SIZE)
    reason = f"more than {MOST_ELEMENTS:,} elements, with padding"
    require(working_size(shape) <= MOST_ELEMENTS, reason, Failure.UNSUPPORTED)
    return Problem(kind.name, shape)


def _strides(extents: Sequence[int], stride: int = 1, distance: int | None = None) -> list[int]:
    strides = [stride * prod(extents[axis:]) for axis in range(len(extents) + 1)]
    return [strides[0] if distance is None else distance, *strides[1:]]


def _many(code: str, rank: int, sizes: int, *rest: Any) -> Problem:
    *layouts, kind, batch = rest
    require(1 <= rank <= 3, "the rank is not 1, 2 or 3")
    require(bool(layouts[0]) == bool(layouts[3]), "only one side has a layout")
    require(min(*layouts[1:3], *layouts[4:]) >= 0, "a stride or a distance is negative")
    problem = _problem(kind, batch, *read_integers(sizes, rank, code))
    if not layouts[0]:
        return problem
    source, to = (
        _strides(read_integers(extents, rank, code), stride, distance)
        for extents, stride, distance in (layouts[:3], layouts[3:])
    )
    require(min(*source[1:], *to[1:]) > 0, "a stride or an extent is below one")
    return problem._replace(strides=(source, to))


def _declare_plans(form: str, parameters: str, read: Callable[..., Problem]) -> None:
    @library.function(f"hipfftMakePlan{form}(hipfftHandle plan, {parameters}, out? size_t* size)")
    def make(plan: Plan, *given: Any) -> None:
        plan.problem = estimate(*given)._replace(scale=plan.scale)

    @library.function(f"hipfftGetSize{form}(hipfftHandle plan, {parameters}, out size_t* size)")
    def get_size(plan: Plan, *given: Any) -> None:
        estimate(*given)

    def estimate(*given: Any) -> Problem:
        problem = read(*given[:-1])
        if given[-1]:
            given[-1].set(0)
        return problem

    if form.endswith("64"):
        return

    @library.function(f"hipfftPlan{form}(out hipfftHandle* made, {parameters})")
    def create(made: Out, *given: Any) -> None:
        made.set(_plans.of(Plan(problem=read(*given))))

    @library.function(f"hipfftEstimate{form}({parameters}, out size_t* size)")
    def estimate_size(*given: Any) -> None:
        estimate(*given)


_MANY = """int rank, {0}* n, {0}* inembed, {0} istride, {0} idist, {0}* onembed, {0} ostride,
    {0} odist, hipfftType type, {0} batch"""
_declare_plans("1d", "int nx, hipfftType type, int batch", lambda x, kind, n: _problem(kind, n, x))
_declare_plans("2d", "int nx, int ny, hipfftType type", lambda x, y, kind: _problem(kind, 1, x, y))
_declare_plans(
    "3d",
    "int nx, int ny, int nz, hipfftType type",
    lambda x, y, z, kind: _problem(kind, 1, x, y, z),
)
_declare_plans("Many", _MANY.format("int"), partial(_many, "i"))
_declare_plans("Many64", _MANY.format("long long"), partial(_many, "q"))


declare_lifetime(library, "hipfft{}", "hipfftHandle", _plans, Plan)


@library.function("hipfftSetStream(hipfftHandle plan, hipStream_t stream)")
def _set_stream(plan: Plan, stream: int) -> None:
    plan.set_stream(stream)


@library.function("hipfftExtPlanScaleFactor(hipfftHandle plan, double factor)")
def _set_scale(plan: Plan, factor: float) -> None:
    require(isfinite(factor), "the factor is not finite")
    if plan.problem and plan.problem.scale != factor:
        say_once(
            "hipfftExtPlanScaleFactor has no effect on a plan that is already made: "
            "call it between hipfftCreate and hipfftMakePlan1d or its kin"
        )
    plan.scale = factor


@library.function("hipfftGetSize(hipfftHandle plan, out size_t* size)")
def _get_size(plan: Plan, size: Out) -> None:
    size.set(0)


@library.function("hipfftSetAutoAllocation(hipfftHandle plan, int automatic)")
@library.function("hipfftSetWorkArea(hipfftHandle plan, void* area)")
def _set_work_area(plan: Plan, setting: int) -> None:
    """Does nothing, as no plan needs a work area of the program's."""


@library.function("hipfftGetVersion(out int* version)")
def _version(version: Out) -> None:
    """Reports rocFFT's version, as hipFFT does."""
    major, minor, patch = library_version("rocfft")
    version.set(major * 10_000 + minor * 100 + patch)


@library.function("hipfftGetProperty(hipfftLibraryPropertyType type, out int* value)")
def _property(part: int, value: Out) -> None:
    require(part in range(3), "there is no such property")
    value.set(library_version("rocfft")[part])


def _packed_strides(shape: Sequence[int], form: SignalForm, in_place: bool) -> list[int]:
    """Returns the default strides. In place, a real row is padded to the size of its spectrum."""
    last, half = shape[-1], shape[-1] // 2 + 1
    row = {
        SignalForm.COMPLEX: last,
        SignalForm.HALF_SPECTRUM: half,
        SignalForm.REAL: 2 * half if in_place else last,
    }
    return _strides((*shape[1:-1], row[form]))


def _resolved(
    shape: Sequence[int], form: SignalForm, in_place: bool, given: list[int]
) -> list[int]:
    """Returns the strides in use. A distance of zero means that transforms follow each other."""
    packed = _packed_strides(shape, form, in_place)
    if not given:
        return packed
    outermost = packed[0] if len(shape) == 2 else shape[1]
    return [given[0] or outermost * given[1], *given[1:]]


def _declare_execution(kind: str) -> None:
    first, last = kind[0], kind[2]
    forms, sign = (SignalForm.COMPLEX, SignalForm.COMPLEX), 0
    if first != last:
        to_spectrum = (SignalForm.REAL, SignalForm.HALF_SPECTRUM)
        forms, sign = (to_spectrum, _FORWARD) if first in "RD" else (to_spectrum[::-1], _BACKWARD)
    data = f"hipfft{_ELEMENTS[first]}* input, hipfft{_ELEMENTS[last]}* output"

    @library.function(
        f"hipfftExec{kind}(hipfftHandle plan, {data}{'' if sign else ', int direction'})"
    )
    def execute(plan: Plan, source: int, to: int, direction: int = sign) -> None:
        problem = plan.problem or Problem("", ())
        require(problem.kind == kind, "the plan is not for this transform", Failure.HANDLE)
        require(
            direction in (_FORWARD, _BACKWARD), "the direction is not -1 or 1", Failure.EXECUTION
        )
        require(source and to, "a pointer is null", Failure.EXECUTION)
        layouts = zip(forms, problem.strides or ([], []), strict=True)
        strides = [_resolved(problem.shape, form, source == to, given) for form, given in layouts]
        signals = Signal(source, forms[0], strides[0]), Signal(to, forms[1], strides[1])
        real = F32 if first in "RC" else F64
        transform(plan.stream, real, problem.shape, *signals, direction, problem.scale)


for _kind in ("C2C", "R2C", "C2R", "Z2Z", "D2Z", "Z2D"):
    _declare_execution(_kind)
