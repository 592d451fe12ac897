"""A matrix and a vector."""

from softwave.api.maths.blas.flavours import PLAIN, UNIT
from softwave.api.maths.blas.routines import Call, Operand, part_of, require_inputs, routine
from softwave.kernels.elements import MatrixStructure, combine, expanded, temporary
from softwave.kernels.operands import ONE, ZERO, Matrix, Part, Scalar
from softwave.kernels.products import multiply, solve

_PRODUCT = "scalar alpha, matrix a, vector x, scalar beta, out vector y"
_UPDATE = "scalar alpha, vector x, vector y, out matrix a"
_TRIANGLE = "fill fill, operation trans, diagonal diagonal, int n, matrix a, out vector x"


def product(call: Call, alpha: int, a: Matrix, b: Matrix, beta: int, c: Matrix) -> None:
    if call.has_work(c):
        factor = call.scalar(alpha)
        require_inputs(factor, a, b)
        multiply(call.stream, call.batches, factor, a, b, call.scalar(beta), c)


def whole(call: Call, part: Part, a: Matrix, structure: MatrixStructure) -> Matrix:
    if call.batches <= 0 or not a.address:
        return a  # which nothing will read
    return expanded(call.stream, call.batches, a, part, structure)


def triangle_of(fill: int, trans: int) -> Part:
    return part_of(fill) if trans == PLAIN else part_of(fill).transposed


@routine("?gemv", "s d c z", f"operation trans, int m, int n, {_PRODUCT}")
def gemv(
    call: Call,
    trans: int,
    m: int,
    n: int,
    alpha: int,
    a: Operand,
    x: Operand,
    beta: int,
    y: Operand,
) -> None:
    m, n = (m, n) if trans == PLAIN else (n, m)
    operands = a.spaced_matrix(m, n, trans), x.nonzero_vector(n), y.nonzero_vector(m)
    if not call.is_empty(operands[0]):
        product(call, alpha, operands[0], operands[1], beta, operands[2])


def _declare_mirrored_product(name: str, precisions: str, structure: MatrixStructure) -> None:
    @routine(name, precisions, f"fill fill, int n, {_PRODUCT}")
    def _(
        call: Call, fill: int, n: int, alpha: int, a: Operand, x: Operand, beta: int, y: Operand
    ) -> None:
        matrix = whole(call, part_of(fill), a.spaced_matrix(n, n), structure)
        product(call, alpha, matrix, x.nonzero_vector(n), beta, y.nonzero_vector(n))


_declare_mirrored_product("?symv", "s d c z", MatrixStructure.SYMMETRIC)
_declare_mirrored_product("?hemv", "c z", MatrixStructure.HERMITIAN)


def _add_outer_product(
    call: Call, alpha: Scalar, x: Matrix, y: Matrix, a: Matrix, part: Part = Part.ALL
) -> None:
    """Adds alpha * x * transposed y to a. With y conjugated, a triangle is Hermitian."""
    if not alpha.equals(0):
        require_inputs(alpha, x, y, a)
        combine(
            *(call.stream, call.batches, a, alpha, x, ONE, a),
            times=y.transposed,
            part=part,
            real_diagonal=y.conjugate and part is not Part.ALL,
        )


def _declare_general_update(name: str, precisions: str, conjugate: bool) -> None:
    @routine(name, precisions, f"int m, int n, {_UPDATE}")
    def _(call: Call, m: int, n: int, alpha: int, x: Operand, y: Operand, a: Operand) -> None:
        column, row = x.nonzero_vector(m), y.nonzero_vector(n)._replace(conjugate=conjugate)
        if not call.is_empty(out := a.spaced_matrix(m, n)):
            _add_outer_product(call, call.scalar(alpha), column, row, out)


_declare_general_update("?ger", "s d", conjugate=False)
_declare_general_update("?geru", "c z", conjugate=False)
_declare_general_update("?gerc", "c z", conjugate=True)


def _declare_mirrored_updates(name: str, precisions: str, hermitian: bool) -> None:
    alpha_kind = "real" if hermitian else "scalar"

    @routine(name, precisions, f"fill fill, int n, {alpha_kind} alpha, vector x, out matrix a")
    def rank_one(call: Call, fill: int, n: int, alpha: int, x: Operand, a: Operand) -> None:
        part, p = part_of(fill), x.nonzero_vector(n)
        if not call.is_empty(out := a.spaced_matrix(n, n)):
            factor = call.scalar(alpha, call.number.real if hermitian else None)
            _add_outer_product(call, factor, p, p._replace(conjugate=hermitian), out, part)

    @routine(f"{name}2", precisions, f"fill fill, int n, {_UPDATE}")
    def rank_two(
        call: Call, fill: int, n: int, alpha: int, x: Operand, y: Operand, a: Operand
    ) -> None:
        part, p, q = part_of(fill), x.nonzero_vector(n), y.nonzero_vector(n)
        if not call.is_empty(out := a.spaced_matrix(n, n)):
            factor = call.scalar(alpha)
            _add_outer_product(call, factor, p, q._replace(conjugate=hermitian), out, part)
            factor = factor._replace(conjugate=hermitian)
            _add_outer_product(call, factor, q, p._replace(conjugate=hermitian), out, part)


_declare_mirrored_updates("?syr", "s d c z", hermitian=False)
_declare_mirrored_updates("?her", "c z", hermitian=True)


@routine("?trmv", "s d c z", _TRIANGLE)
def trmv(call: Call, fill: int, trans: int, diagonal: int, n: int, a: Operand, x: Operand) -> None:
    part, matrix = triangle_of(fill, trans), a.spaced_matrix(n, n, trans)
    if call.has_work(out := x.nonzero_vector(n)):
        require_inputs(ONE, matrix)
        structure = (
            MatrixStructure.UNIT_TRIANGULAR if diagonal == UNIT else MatrixStructure.TRIANGULAR
        )
        matrix = expanded(call.stream, call.batches, matrix, part, structure)
        given = temporary(call.stream, call.batches, out, "copy")
        combine(call.stream, call.batches, given, ONE, out)
        multiply(call.stream, call.batches, ONE, matrix, given, ZERO, out)


@routine("?trsv", "s d c z", _TRIANGLE)
def trsv(call: Call, fill: int, trans: int, diagonal: int, n: int, a: Operand, x: Operand) -> None:
    part, matrix = triangle_of(fill, trans), a.spaced_matrix(n, n, trans)
    if call.has_work(out := x.nonzero_vector(n)):
        require_inputs(ONE, matrix)
        solve(call.stream, call.batches, matrix, part, diagonal == UNIT, ONE, out)
