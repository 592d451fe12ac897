"""What hipBLAS offers of LAPACK."""

from functools import partial

from softwave.api.maths.arguments import require, require_pointers, write_host
from softwave.api.maths.blas.flavours import CONJUGATED, PLAIN, TRANSPOSED, hipblas
from softwave.api.maths.blas.routines import Call, Operand, require_inputs, routine
from softwave.kernels.elements import MatrixStructure, expand
from softwave.kernels.factors import factor_lu, find_singular, solve_least_squares, solve_lu
from softwave.kernels.operands import I32, ONE, Matrix, Part

_solver = partial(routine, precisions="s d c z", only=[hipblas], widths=[""])


def _pivots(n: int, address: int, stride: int | None = None) -> Matrix:
    return Matrix(I32, address, n, batch_stride=n if stride is None else stride)


def _check_arguments(call: Call, info: int, *checks: tuple[object, int, int]) -> None:
    """Reports the first wrong argument as LAPACK does, by its plain or strided position."""
    is_strided = call.batch_form == "_strided_batched"
    wrong = next(
        ((strided if is_strided else plain) for fits, plain, strided in checks if not fits), 0
    )
    write_host(info, "i", -wrong)
    require(not wrong, f"argument {wrong} is wrong")


def _report_singular(call: Call, a: Matrix, info: int) -> None:
    if call.batches:
        require_pointers(info)
        find_singular(call.stream, call.batches, a, info)


@_solver("?getrf", signature="int n, out matrix a, pivots ipiv, position info")
def getrf(call: Call, n: int, a: Operand, pivots: list[int], info: int) -> None:
    require_inputs(ONE, matrix := a.matrix(n, n))
    if call.has_work(matrix):
        factor_lu(call.stream, call.batches, matrix, _pivots(n, *pivots))
    _report_singular(call, matrix, info)


@_solver(
    "?getrs",
    signature="""operation trans, int n, int nrhs, out matrix a, const pivots ipiv, out matrix b,
    position info""",
)
def getrs(
    call: Call, trans: int, n: int, count: int, a: Operand, pivots: list[int], b: Operand, info: int
) -> None:
    _check_arguments(
        call,
        info,
        (n >= 0, 2, 2),
        (count >= 0, 3, 3),
        (a.address or not n, 4, 4),
        (a.step >= max(n, 1), 5, 5),
        (pivots[0] or not n, 6, 7),
        (b.address or not n * count, 7, 9),
        (b.step >= max(n, 1), 8, 10),
        (call.batches >= 0, 10, 13),
    )
    lu, out = a.matrix(n, n, trans), b.matrix(n, count)
    if call.has_work(out):
        require_inputs(ONE, lu)
        solve_lu(call.stream, call.batches, lu, trans != PLAIN, _pivots(n, *pivots), out)


@_solver(
    "?getri",
    signature="int n, out matrix a, pivots ipiv, out matrix c, position info",
    batch_forms=["_batched"],
)
def getri(call: Call, n: int, a: Operand, pivots: list[int], c: Operand, info: int) -> None:
    lu, out = a.matrix(n, n), c.matrix(n, n)
    require_inputs(ONE, lu, out)
    if call.has_work(out):
        expand(call.stream, call.batches, out, lu, Part.ALL, MatrixStructure.IDENTITY)
        solve_lu(call.stream, call.batches, lu, False, _pivots(n, *pivots), out)
    _report_singular(call, lu, info)


@_solver(
    "?gels",
    signature="""operation trans, int m, int n, int nrhs, out matrix a, out matrix b, position info,
    position device_info""",
)
def gels(
    call: Call, trans: int, m: int, n: int, count: int, a: Operand, b: Operand, *infos: int
) -> None:
    wrong = TRANSPOSED if call.number.is_complex else CONJUGATED
    _check_arguments(
        call,
        infos[0],
        (trans != wrong, 1, 1),
        (m >= 0, 2, 2),
        (n >= 0, 3, 3),
        (count >= 0, 4, 4),
        (a.address or not m * n, 5, 5),
        (a.step >= m, 6, 6),
        (b.address or not max(m, n) * count, 7, 8),
        (b.step >= max(m, n), 8, 9),
        (infos[1] or not call.batches, 10, 12),
        (call.batches >= 0, 11, 13),
    )
    matrix, out = a.matrix(m, n), b.matrix(max(m, n), count)
    if call.has_work(out):
        require_inputs(ONE, matrix)
        solve_least_squares(call.stream, call.batches, matrix, trans != PLAIN, out)
    _report_singular(call, matrix, infos[1])
