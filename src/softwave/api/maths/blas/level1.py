"""Vectors. As in rocBLAS, a count below one is no error: there is just nothing to do."""

from collections.abc import Callable

from softwave.api.hip.transfers import Directed, submit
from softwave.api.maths.arguments import current_thread, require_pointers, require_support
from softwave.api.maths.blas.flavours import BOTH, hipblas_2
from softwave.api.maths.blas.routines import (
    Call,
    F,
    Operand,
    data_type,
    require_inputs,
    require_types,
    routine,
)
from softwave.kernels.elements import combine, rotate, scale
from softwave.kernels.operands import (
    ABSENT,
    BF16,
    C64,
    C128,
    F16,
    F32,
    F64,
    I32,
    I64,
    ONE,
    Matrix,
    Number,
)
from softwave.kernels.reductions import Reduction, reduce
from softwave.kernels.workspaces import workspace
from softwave.runtime.commands import Copy

_PAIR = "int n, vector x, vector y"
_OUT_PAIR = "int n, out vector x, out vector y"
# The types that rocBLAS's `_ex` calls take: of the scalar, of the vectors, and of the arithmetic.
_ALIKE = {(each, each, each) for each in (F16, F32, F64, C64, C128)}
_WIDENED = {(F16, F16, F32), (BF16, BF16, F32)}
_AXPY_TYPES = _ALIKE | _WIDENED | {(F32, F16, F32), (F32, BF16, F32)}
_SCAL_TYPES = _AXPY_TYPES | {(F32, C64, C64), (F64, C128, C128)}
_DOT_TYPES = _ALIKE | _WIDENED | {(F64, F32, F64)}
_NORM_TYPES = _WIDENED | {(each.real, each, each.real) for each in (F32, F64, C64, C128)}


@routine("?scal", "s d c z cs zd", "int n, factor alpha, out vector x")
def scal(call: Call, n: int, alpha: int, x: Operand) -> None:
    if min(n, x.step, call.batches) > 0:
        require_pointers(x.address)
        scale(call.stream, call.batches, x.vector(n), call.factor(alpha))


@routine("?copy", "s d c z", "int n, vector x, out vector y")
def copy(call: Call, n: int, x: Operand, y: Operand) -> None:
    if min(n, call.batches) > 0:
        require_pointers(x.address, y.address)
        combine(call.stream, call.batches, y.vector(n), ONE, x.vector(n))


@routine("?axpy", "h s d c z", "int n, scalar alpha, vector x, out vector y")
def axpy(call: Call, n: int, alpha: int, x: Operand, y: Operand) -> None:
    if min(n, call.batches) > 0 and not (factor := call.scalar(alpha)).equals(0):
        require_pointers(x.address, y.address)
        combine(call.stream, call.batches, y.vector(n), factor, x.vector(n), ONE, y.vector(n))


@routine("?swap", "s d c z", _OUT_PAIR)
def swap(call: Call, n: int, x: Operand, y: Operand) -> None:
    if min(n, call.batches) > 0:
        require_pointers(x.address, y.address)
        rotate(call.stream, call.batches, x.vector(n), y.vector(n), None)


@routine("?rot", "s d c z cs zd", f"{_OUT_PAIR}, real c, factor s")
def rot(call: Call, n: int, x: Operand, y: Operand, c: int, s: int) -> None:
    if min(n, call.batches) > 0:
        require_pointers(x.address, y.address)
        turn = (call.scalar(c, call.number.real), call.factor(s))
        rotate(call.stream, call.batches, x.vector(n), y.vector(n), turn)


def _reduce(
    call: Call, kind: Reduction, number: Number, result: int, x: Matrix, y: Matrix = ABSENT
) -> None:
    if call.batches > 0 or kind is not Reduction.DOT:
        require_pointers(result)
    if call.batches <= 0:
        return
    require_inputs(ONE, x, y)
    stream, size = call.stream, call.batches * number.size
    on_device = result if call.handle.pointer_mode else workspace(stream, size, "results")
    reduce(stream, call.batches, kind, Matrix(number, on_device, call.batches), x, y)
    if on_device != result:
        submit(current_thread(), Directed(Copy.linear(result, on_device, size)), stream)
        stream.synchronize()


def _forwards(n: int, x: Operand) -> Matrix:
    """Returns a vector for the routines in which an increment below one makes it empty."""
    return x.vector(max(n, 0) if x.step > 0 else 0)


@routine("?dot", "h bf s d", f"{_PAIR}, batches, out scalar result")
@routine("?dotu", "c z", f"{_PAIR}, batches, out scalar result")
def dot(call: Call, n: int, x: Operand, y: Operand, result: int) -> None:
    _reduce(call, Reduction.DOT, x.number, result, x.vector(max(n, 0)), y.vector(max(n, 0)))


@routine("?dotc", "c z", f"{_PAIR}, batches, out scalar result")
def dotc(call: Call, n: int, x: Operand, y: Operand, result: int) -> None:
    n = max(n, 0)
    _reduce(call, Reduction.DOT, x.number, result, x.vector(n).conjugated, y.vector(n))


@routine("?nrm2", "s d sc dz", "int n, vector x, batches, out real result")
def nrm2(call: Call, n: int, x: Operand, result: int) -> None:
    _reduce(call, Reduction.NORM, x.number.real, result, _forwards(n, x))


@routine("?asum", "s d sc dz", "int n, vector x, batches, out real result")
def asum(call: Call, n: int, x: Operand, result: int) -> None:
    _reduce(call, Reduction.ABSOLUTE_SUM, x.number.real, result, _forwards(n, x))


@routine("i?amax", "s d c z", "int n, vector x, batches, position result")
def amax(call: Call, n: int, x: Operand, result: int) -> None:
    _reduce(call, Reduction.LARGEST, I64 if call.wide_integers else I32, result, _forwards(n, x))


@routine("i?amin", "s d c z", "int n, vector x, batches, position result")
def amin(call: Call, n: int, x: Operand, result: int) -> None:
    _reduce(call, Reduction.SMALLEST, I64 if call.wide_integers else I32, result, _forwards(n, x))


def _scalar_type(
    allowed: set[tuple[Number, Number, Number]], scalar: int, execution: int, *vectors: Operand
) -> Number:
    """Checks the types of an `_ex` call, and returns that of its factor or result."""
    (number, *others), own = {each.number for each in vectors}, data_type(scalar)
    require_types(not others and (own, number, data_type(execution)) in allowed)
    return own


def _with_factor(call: Call, factor: Number) -> Call:
    require_support(factor != BF16, "a bfloat16 alpha")
    return call._replace(number=factor)


def _typed(name: str, signature: str) -> Callable[[F], F]:
    return routine(name, "", signature, only=[*BOTH, hipblas_2])


_TYPED_ALPHA = "int n, scalar alpha, datatype alpha_type"
_TYPED_RESULT = "batches, out scalar result, datatype result_type, datatype execution"


@_typed("scal", f"{_TYPED_ALPHA}, out vector x, batches, datatype execution")
def scal_ex(call: Call, n: int, alpha: int, alpha_type: int, x: Operand, execution: int) -> None:
    if min(n, x.step, call.batches) > 0:
        scal(_with_factor(call, _scalar_type(_SCAL_TYPES, alpha_type, execution, x)), n, alpha, x)


@_typed("axpy", f"{_TYPED_ALPHA}, vector x, out vector y, batches, datatype execution")
def axpy_ex(
    call: Call, n: int, alpha: int, alpha_type: int, x: Operand, y: Operand, execution: int
) -> None:
    if min(n, call.batches) > 0:
        factor = _scalar_type(_AXPY_TYPES, alpha_type, execution, x, y)
        axpy(_with_factor(call, factor), n, alpha, x, y)


@_typed("dot", f"{_PAIR}, {_TYPED_RESULT}")
def dot_ex(
    call: Call, n: int, x: Operand, y: Operand, result: int, result_type: int, execution: int
) -> None:
    number = _scalar_type(_DOT_TYPES, result_type, execution, x, y)
    require_support(number == x.number, "a result that is wider than the vectors")
    dot(call, n, x, y, result)


@_typed("nrm2", f"int n, vector x, {_TYPED_RESULT}")
def nrm2_ex(call: Call, n: int, x: Operand, result: int, result_type: int, execution: int) -> None:
    _scalar_type(_NORM_TYPES, result_type, execution, x)
    nrm2(call, n, x, result)
