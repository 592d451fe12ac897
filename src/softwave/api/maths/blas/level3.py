"""Two matrices."""

from dataclasses import replace
from typing import Any

from softwave.api.maths.arguments import (
    Failure,
    require,
    require_as_amd,
    require_pointers,
    require_support,
)
from softwave.api.maths.blas.flavours import (
    CONJUGATED,
    OF_ROCM_5,
    PLAIN,
    TRANSPOSED,
    UNIT,
    hipblas,
    hipblas_2,
    rocblas,
)
from softwave.api.maths.blas.level2 import product, triangle_of, whole
from softwave.api.maths.blas.routines import (
    Call,
    Operand,
    data_type,
    is_left,
    part_of,
    require_inputs,
    require_types,
    routine,
)
from softwave.kernels.elements import MatrixStructure, combine, expanded, temporary
from softwave.kernels.operands import (
    BF16,
    C64,
    C128,
    F16,
    F32,
    F64,
    I8,
    I32,
    ONE,
    ZERO,
    Matrix,
    Number,
    Part,
    Scalar,
)
from softwave.kernels.products import Precision, multiply, solve

_GEMM = """operation trans_a, operation trans_b, int m, int n, int k,
    scalar alpha, matrix a, matrix b, scalar beta"""
_TRIANGULAR = """side side, fill fill, operation trans, diagonal diagonal, int m, int n,
    scalar alpha, matrix a"""
# Inputs, outputs and scalars.
_GEMM_TYPES = {
    *((each, each, each) for each in (F16, F32, F64, C64, C128)),
    *((narrow, out, F32) for narrow in (F16, BF16) for out in (narrow, F32)),
    (I8, I32, I32),
}
_COMPUTE_TYPES = {"16F": F16, "32F": F32, "64F": F64, "32I": I32}
_PACKED_INT8, _CHECK_SOLUTION_INDEX = 1, 8


def _precision(call: Call, factors: Number) -> Precision:
    if call.number == F16:
        return Precision.HALF_SUMS
    return Precision.XF32 if factors == F32 and call.handle.math_mode else Precision.FULL


def _require_gemm_types(compute: Number, *operands: Operand) -> None:
    a, b, c, *d = (each.number for each in operands)
    require_types(a == b and d in ([], [c]) and (a, c, compute) in _GEMM_TYPES)


def _gemm(
    call: Call,
    trans_a: int,
    trans_b: int,
    m: int,
    n: int,
    k: int,
    alpha: int,
    a: Operand,
    b: Operand,
    beta: int,
    c: Operand,
    d: Operand | None = None,
    *,
    only_check: bool = False,
) -> None:
    left, right, old = a.matrix(m, k, trans_a), b.matrix(k, n, trans_b), c.matrix(m, n)
    d = d or c
    if call.is_empty(out := old if d == c else d.matrix(m, n)):
        return
    is_spaced_alike = (d.step, d.batch_stride) == (c.step, c.batch_stride)
    require(d.address != c.address or is_spaced_alike, "c is d, with other strides", Failure.SIZE)
    first, second = call.scalar(alpha) if k else ZERO, call.scalar(beta)
    _require_gemm_types(call.number, a, b, c, d)
    if first.equals(0) and second.equals(1) and d == c:
        return
    require_pointers(out.address)
    require_inputs(first, left, right)
    require_inputs(second, old)
    if not only_check:
        operands = first, left, right, second, old, out
        multiply(call.stream, call.batches, *operands, precision=_precision(call, a.number))


# Of hipBLAS's calls, only this one spells its strides so.
_LONG_STRIDES = replace(hipblas, types={**hipblas.types, "stride": "long long"})
routine("?gemm", "h s d c z", f"{_GEMM}, out matrix c", only=[rocblas, _LONG_STRIDES])(_gemm)


@routine(
    "gemm",
    "",
    f"""{_GEMM}, matrix c, out matrix d, batches, datatype compute_type, gemm_algo algo,
    int32_t solution_index, uint32_t flags""",
    only=[rocblas],
)
def rocblas_gemm_ex(call: Call, *given: Any) -> None:
    compute, algorithm, solution, flags = given[-4:]
    require_support(algorithm != 1 or solution <= 0, "a solution index: those are of AMD's kernels")
    if rocblas.library.release == 5:
        require_support(not flags & _PACKED_INT8, "rocblas_gemm_flags_pack_int8x4")
    require_types(data_type(compute) != BF16)
    only_check = bool(flags & _CHECK_SOLUTION_INDEX)
    _gemm(call._replace(number=data_type(compute)), *given[:-4], only_check=only_check)


@routine(
    "gemm",
    "",
    f"{_GEMM}, out matrix c, batches, compute compute_type, gemm_algo algo",
    only=[hipblas],
)
def hipblas_gemm_ex(call: Call, *given: Any) -> None:
    *_, a, b, _beta, c, compute, _algo = given
    reason = f"use HIPBLAS_COMPUTE_{compute.name[:3]}, not its fast or pedantic forms"
    require_as_amd(compute.name in _COMPUTE_TYPES, "NOT_SUPPORTED", reason)
    number = _COMPUTE_TYPES[compute.name]
    is_complex = c.number.is_complex and c.number.real == number
    call = call._replace(number=c.number if is_complex else number)
    _require_gemm_types(call.number, a, b, c)  # unlike rocBLAS, even for an empty product
    _gemm(call, *given[:-2])


@routine(
    "gemm",
    "",
    f"{_GEMM}, out matrix c, batches, datatype compute_type, gemm_algo algo",
    only=[hipblas_2],
)
def hipblas_2_gemm_ex(call: Call, *given: Any) -> None:
    _gemm(call._replace(number=data_type(given[-2])), *given[:-2])


@routine(
    "?geam",
    "s d c z",
    """operation trans_a, operation trans_b, int m, int n, scalar alpha, matrix a, scalar beta,
    matrix b, out matrix c""",
)
def geam(
    call: Call,
    trans_a: int,
    trans_b: int,
    m: int,
    n: int,
    alpha: int,
    a: Operand,
    beta: int,
    b: Operand,
    c: Operand,
) -> None:
    left, right = a.matrix(m, n, trans_a), b.matrix(m, n, trans_b)
    for given, trans in ((a, trans_a), (b, trans_b)):
        fits = given.address != c.address or (given.step == c.step and trans == PLAIN)
        require(fits, "an input is the output, in another layout", Failure.SIZE)
    if call.has_work(out := c.matrix(m, n)):
        first, second = call.scalar(alpha), call.scalar(beta)
        for factor, each in ((first, left), (second, right)):
            require_inputs(factor, each)
        combine(call.stream, call.batches, out, first, left, second, right)


@routine("?dgmm", "s d c z", "side side, int m, int n, matrix a, vector x, out matrix c")
def dgmm(call: Call, side: int, m: int, n: int, a: Operand, x: Operand, c: Operand) -> None:
    diagonal, matrix = x.vector(m) if is_left(side) else x.vector(n).transposed, a.matrix(m, n)
    if call.has_work(out := c.matrix(m, n)):
        require_inputs(ONE, matrix, diagonal)
        combine(call.stream, call.batches, out, ONE, matrix, times=diagonal)


def _declare_mirrored(prefix: str, precisions: str, structure: MatrixStructure) -> None:
    hermitian = structure is MatrixStructure.HERMITIAN
    factor = "real" if hermitian else "scalar"

    def checked_part(call: Call, fill: int, trans: int) -> Part:
        wrong = TRANSPOSED if hermitian else CONJUGATED
        require(trans != wrong or not call.number.is_complex, "the operation does not apply")
        return part_of(fill)

    def real_scalar(call: Call, address: int) -> Scalar:
        return call.scalar(address, call.number.real if hermitian else None)

    def add_product(
        call: Call, part: Part, alpha: Scalar, p: Matrix, q: Matrix, beta: Scalar, out: Matrix
    ) -> None:
        if beta.equals(1) and (alpha.equals(0) or not p.columns):
            return  # even the diagonal's imaginary parts stay
        right = q.transposed.conjugated if hermitian else q.transposed
        operands = (call.stream, call.batches, alpha, p, right, beta, out)
        multiply(*operands, part=part, real_diagonal=hermitian)

    @routine(
        f"{prefix}mm",
        precisions,
        """side side, fill fill, int m, int n, scalar alpha, matrix a, matrix b, scalar beta,
        out matrix c""",
    )
    def mirrored_product(
        call: Call,
        side: int,
        fill: int,
        m: int,
        n: int,
        alpha: int,
        a: Operand,
        b: Operand,
        beta: int,
        c: Operand,
    ) -> None:
        size = m if is_left(side) else n
        square, other = whole(call, part_of(fill), a.matrix(size, size), structure), b.matrix(m, n)
        left, right = (square, other) if is_left(side) else (other, square)
        product(call, alpha, left, right, beta, c.matrix(m, n))

    @routine(
        f"{prefix}rk",
        precisions,
        f"""fill fill, operation trans, int n, int k, {factor} alpha, matrix a, {factor} beta,
        out matrix c""",
    )
    def rank_k(
        call: Call,
        fill: int,
        trans: int,
        n: int,
        k: int,
        alpha: int,
        a: Operand,
        beta: int,
        c: Operand,
    ) -> None:
        part, left = checked_part(call, fill, trans), a.matrix(n, k, trans)
        if call.has_work(out := c.matrix(n, n)):
            first = real_scalar(call, alpha)
            require_inputs(first, left)
            add_product(call, part, first, left, left, real_scalar(call, beta), out)

    @routine(
        f"{prefix}r2k",
        precisions,
        f"""fill fill, operation trans, int n, int k, scalar alpha, matrix a, matrix b,
        {factor} beta, out matrix c""",
    )
    def rank_2k(call: Call, fill: int, trans: int, n: int, k: int, alpha: int, *rest: Any) -> None:
        a, b, beta, c = rest
        part, p, q = checked_part(call, fill, trans), a.matrix(n, k, trans), b.matrix(n, k, trans)
        if call.has_work(out := c.matrix(n, n)):
            first = call.scalar(alpha)
            require_inputs(first, p, q)
            add_product(call, part, first, p, q, real_scalar(call, beta), out)
            add_product(call, part, first._replace(conjugate=hermitian), q, p, ONE, out)


_declare_mirrored("?sy", "s d c z", MatrixStructure.SYMMETRIC)
_declare_mirrored("?he", "c z", MatrixStructure.HERMITIAN)


@routine("?trsm", "s d c z", f"{_TRIANGULAR}, out matrix b")
def trsm(
    call: Call,
    side: int,
    fill: int,
    trans: int,
    diagonal: int,
    m: int,
    n: int,
    alpha: int,
    a: Operand,
    b: Operand,
) -> None:
    size = m if is_left(side) else n
    part, matrix, out = triangle_of(fill, trans), a.matrix(size, size, trans), b.matrix(m, n)
    if not is_left(side):
        part, matrix, out = part.transposed, matrix.transposed, out.transposed
    if call.has_work(out):
        factor = call.scalar(alpha)
        require_inputs(factor, matrix)
        solve(call.stream, call.batches, matrix, part, diagonal == UNIT, factor, out)


@routine("?trmm", "s d c z", f"{_TRIANGULAR}, matrix b, out matrix c")
def trmm(call: Call, side: int, fill: int, trans: int, diagonal: int, *rest: Any) -> None:
    m, n, alpha, a, b, c = rest
    size = m if is_left(side) else n
    part, square, given = triangle_of(fill, trans), a.matrix(size, size, trans), b.matrix(m, n)
    if not call.has_work(out := c.matrix(m, n)):
        return
    factor, where = call.scalar(alpha), (call.stream, call.batches)
    require_inputs(factor, square, given)
    require(b.address != c.address or b.step == c.step, "b is c, with another leading dimension")
    if not factor.equals(0):
        structure = (
            MatrixStructure.UNIT_TRIANGULAR if diagonal == UNIT else MatrixStructure.TRIANGULAR
        )
        square = expanded(*where, square, part, structure)
        combine(*where, copy := temporary(*where, given, "copy"), ONE, given)  # b may be c
        given = copy
    left, right = (square, given) if is_left(side) else (given, square)
    multiply(*where, factor, left, right, ZERO, out)


@routine("?trmm", "s d c z", f"{_TRIANGULAR}, out matrix b", only=OF_ROCM_5, widths=[""])
def trmm_in_place(call: Call, *given: Any) -> None:
    trmm(call, *given, given[-1])
