"""hipSPARSE's products of a CSR or COO matrix with a vector or a dense matrix."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from softwave.abi.handles import Handles
from softwave.abi.parameters import Out
from softwave.api.maths.arguments import (
    HIP_DATA_TYPES,
    Handle,
    require,
    require_as_amd,
    require_pointers,
    require_support,
)
from softwave.api.maths.library import Member
from softwave.api.maths.sparse.handles import hipsparse as library
from softwave.kernels.operands import C64, C128, F32, F64, I32, I64, Matrix, Number
from softwave.kernels.sparse import Sparse, multiply_sparse

T = TypeVar("T", Sparse, Matrix)

library.enumeration(
    "hipsparseOperation_t", "HIPSPARSE_OPERATION_", "NON_TRANSPOSE TRANSPOSE CONJUGATE_TRANSPOSE"
)
library.enumeration("hipsparseOrder_t", "HIPSPARSE_ORDER_", "COL=1 ROW", in_rocm_5="ROW COL")
library.enumeration("hipsparseIndexType_t", "HIPSPARSE_INDEX_", "16U=1 32I 64I")
library.enumeration(
    "hipsparseSpMVAlg_t",
    "HIPSPARSE_",
    """MV_ALG_DEFAULT COOMV_ALG CSRMV_ALG1 CSRMV_ALG2 SPMV_ALG_DEFAULT=0 SPMV_COO_ALG1 SPMV_CSR_ALG1
    SPMV_CSR_ALG2 SPMV_COO_ALG2""",
    in_rocm_5="""MV_ALG_DEFAULT COOMV_ALG CSRMV_ALG1 CSRMV_ALG2 SPMV_ALG_DEFAULT SPMV_COO_ALG1
    SPMV_COO_ALG2 SPMV_CSR_ALG1 SPMV_CSR_ALG2""",
)
library.enumeration(
    "hipsparseSpMMAlg_t",
    "HIPSPARSE_",
    """MM_ALG_DEFAULT COOMM_ALG1 COOMM_ALG2 COOMM_ALG3 CSRMM_ALG1 SPMM_ALG_DEFAULT=0 SPMM_COO_ALG1
    SPMM_COO_ALG2 SPMM_COO_ALG3 SPMM_CSR_ALG1 SPMM_COO_ALG4 SPMM_CSR_ALG2 SPMM_CSR_ALG3=12""",
    in_rocm_5="""MM_ALG_DEFAULT COOMM_ALG1 COOMM_ALG2 COOMM_ALG3 CSRMM_ALG1 SPMM_ALG_DEFAULT
    SPMM_COO_ALG1 SPMM_COO_ALG2 SPMM_COO_ALG3 SPMM_COO_ALG4 SPMM_CSR_ALG1 SPMM_CSR_ALG2
    SPMM_CSR_ALG3=13""",
)
_descriptors: dict[str, Handles[Any]] = {
    kind: library.handles(f"hipsparse{kind}Descr_t", f"hipsparseConst{kind}Descr_t")
    for kind in ("SpMat", "DnVec", "DnMat")
}
_HANDLE = "hipsparseHandle_t handle"
_PLAIN, _CONJUGATED, _BY_COLUMNS = 0, 2, 1
_PRECISIONS = {"S": (F32, "float"), "D": (F64, "double")}
_PRECISIONS |= {"C": (C64, "hipComplex"), "Z": (C128, "hipDoubleComplex")}


@dataclass(eq=False)
class Descriptor(Generic[T]):
    value: T
    is_constant: bool = False


def _number(code: int) -> Number:
    require_support(HIP_DATA_TYPES.get(code) in (F32, F64, C64, C128), f"data type {code}")
    return HIP_DATA_TYPES[code]


def _index(kind: Member) -> Number:
    require_support(kind.name != "16U", "16-bit indices")
    return I32 if kind.name == "32I" else I64


def _dense(number: Number, address: int, rows: int, columns: int, ld: int, order: int) -> Matrix:
    if order != _BY_COLUMNS:
        return _dense(number, address, columns, rows, ld, _BY_COLUMNS).transposed
    require(0 <= rows <= ld and columns >= 0, "a size or leading dimension is too small")
    return Matrix(number, address, rows, columns, 1, ld)


def _checked(a: Sparse) -> Sparse:
    require(min(a.rows, a.columns, a.nonzeros) >= 0, "a size is negative")
    has_rows = a.row_address or not (a.rows if a.compressed else a.nonzeros)
    require(
        has_rows and not (a.nonzeros and 0 in (a.column_address, a.address)), "an array is null"
    )
    return a


def _declare_creation(const: str) -> None:
    data = f"{const.lower()} void*".strip()
    shape = f"""out hipsparse{const}SpMatDescr_t* made, int64_t rows, int64_t columns, int64_t nnz,
        {data} row_data, {data} column_data, {data} values, hipsparseIndexType_t row_type"""
    ending = "hipsparseIndexBase_t base, hipDataType type"

    @library.function(
        f"hipsparseCreate{const}Csr({shape}, hipsparseIndexType_t column_type, {ending})"
    )
    def create_csr(made: Out, *given: Any, compressed: bool = True) -> None:
        *stored, row_type, column_type, base, code = given
        types = (_index(row_type), _index(column_type), base, _number(code))
        a = _checked(Sparse._make((*stored, *types, compressed, False, False)))
        require(a.nonzeros <= a.rows * a.columns, "there are more nonzeros than elements")
        made.set(_descriptors["SpMat"].of(Descriptor(a)))

    @library.function(f"hipsparseCreate{const}Coo({shape}, {ending})")
    def create_coo(made: Out, *given: Any) -> None:
        create_csr(made, *given[:-2], *given[-3:], compressed=False)

    @library.function(f"""hipsparseCreate{const}DnVec(out hipsparse{const}DnVecDescr_t* made,
        int64_t size, {data} values, hipDataType type)""")
    def create_vector(made: Out, size: int, values: int, code: int) -> None:
        vector = _dense(_number(code), values, size, 1, size, _BY_COLUMNS)
        require(values or not size, "the values are null")
        made.set(_descriptors["DnVec"].of(Descriptor(vector, bool(const))))

    @library.function(f"""hipsparseCreate{const}DnMat(out hipsparse{const}DnMatDescr_t* made,
        int64_t rows, int64_t columns, int64_t ld, {data} values, hipDataType type,
        hipsparseOrder_t order)""")
    def create_matrix(
        made: Out, rows: int, columns: int, ld: int, values: int, code: int, order: int
    ) -> None:
        matrix = _dense(_number(code), values, rows, columns, ld, order)
        require(ld > 0 and (values or not rows * columns), "ld is zero, or the values are null")
        made.set(_descriptors["DnMat"].of(Descriptor(matrix, bool(const))))


def _declare_access(kind: str) -> None:
    @library.function(f"hipsparseDestroy{kind}(hipsparseConst{kind}Descr_t descriptor)")
    def destroy(descriptor: Descriptor[Any]) -> None:
        _descriptors[kind].discard(descriptor)

    @library.function(f"hipsparse{kind}GetValues(hipsparse{kind}Descr_t of, out void** values)")
    def get_values(descriptor: Descriptor[Any], values: Out) -> None:
        values.set(descriptor.value.address)

    @library.function(f"hipsparse{kind}SetValues(hipsparse{kind}Descr_t of, void* values)")
    def set_values(descriptor: Descriptor[Any], values: int) -> None:
        require_pointers(values)
        descriptor.value = descriptor.value._replace(address=values)


_declare_creation("")
_declare_creation("Const")
for _kind in _descriptors:
    _declare_access(_kind)


@library.function("""hipsparseCsrSetPointers(hipsparseSpMatDescr_t a, void* row_data,
    void* column_data, void* values)""")
def _set_pointers(a: Descriptor[Sparse], rows: int, columns: int, values: int) -> None:
    require_pointers(rows)
    a.value = _checked(a.value._replace(row_address=rows, column_address=columns, address=values))


@library.function("""hipsparseSpMatGetSize(hipsparseConstSpMatDescr_t a, out int64_t* rows,
    out int64_t* columns, out int64_t* nnz)""")
def _get_size(a: Descriptor[Sparse], *sizes: Out) -> None:
    for out, size in zip(sizes, a.value[:3], strict=True):
        out.set(size)


def _multiply(
    handle: Handle, op_a: int, op_b: int, alpha: int, a: Sparse, b: Matrix, beta: int, c: Matrix
) -> None:
    a = a._replace(transposed=op_a != _PLAIN, conjugate=op_a == _CONJUGATED)
    b = b if op_b == _PLAIN else b.transposed._replace(conjugate=op_b == _CONJUGATED)
    shape = (a.columns, a.rows) if a.transposed else (a.rows, a.columns)
    require(shape == (c.rows, b.rows) and b.columns == c.columns, "the sizes do not agree")
    if c.rows and c.columns:
        inputs = (a.row_address, a.column_address, a.address, b.address) if a.nonzeros else ()
        require_pointers(c.address, *inputs)
        first, second = handle.scalar(alpha, c.number), handle.scalar(beta, c.number)
        multiply_sparse(handle.stream, first, a, b, second, c)


def _declare_product(name: str, dense: str, operations: str) -> None:
    shared = f"""{_HANDLE}, {operations}, const void* alpha, hipsparseConstSpMatDescr_t a,
        hipsparseConst{dense}Descr_t b, const void* beta, hipsparse{dense}Descr_t c,
        hipDataType type, hipsparse{name}Alg_t algorithm"""

    def check(*given: Any) -> None:
        """Checks the arguments, as each of the three stages does."""
        alpha, a, b, beta, c, code, algorithm, _ = given[-8:]
        require_pointers(alpha, beta)
        same = a.value.number == b.value.number == c.value.number == _number(code)
        require_support(same, "a mixture of data types")
        reason = "64-bit column indices need 64-bit row offsets"
        fits = a.value.row_number.size >= a.value.column_number.size
        require_as_amd(fits, "NOT_SUPPORTED", reason)
        other = "COO" if a.value.compressed else "CSR"
        reason = f"the algorithm is for a {other} matrix: use the default, or one for this format"
        require_as_amd(other not in algorithm.name, "INVALID_VALUE", reason)

    @library.function(f"hipsparse{name}_bufferSize({shared}, out size_t* size)")
    def buffer_size(*given: Any) -> None:
        check(*given)
        given[-1].set(4)  # none is needed, but programs check that they were given one

    library.function(f"hipsparse{name}_preprocess({shared}, void* buffer)")(check)

    @library.function(f"hipsparse{name}({shared}, void* buffer)")
    def multiply(handle: Handle, op_a: int, *given: Any) -> None:
        check(*given)
        *op_b, alpha, a, b, beta, c, _, _, _ = given
        require(not c.is_constant, "the result's descriptor is a constant one")
        _multiply(handle, op_a, op_b[0] if op_b else _PLAIN, alpha, a.value, b.value, beta, c.value)


_declare_product("SpMV", "DnVec", "hipsparseOperation_t op_a")
_declare_product("SpMM", "DnMat", "hipsparseOperation_t op_a, hipsparseOperation_t op_b")


def _declare_older_products(letter: str, number: Number, c_type: str) -> None:
    start = f"{_HANDLE}, hipsparseOperation_t op_a"
    stored = f"""int nnz, const {c_type}* alpha, hipsparseMatDescr_t traits, const {c_type}* values,
        const int* row_data, const int* column_data, const {c_type}* b"""
    matrices = f"int m, int n, int k, {stored}, int ldb, const {c_type}* beta, {c_type}* c, int ldc"

    @library.function(f"hipsparse{letter}csrmm2({start}, hipsparseOperation_t op_b, {matrices})")
    def csrmm2(handle: Handle, op_a: int, op_b: int, m: int, n: int, k: int, *given: Any) -> None:
        nonzeros, alpha, traits, values, starts, columns, b, ldb, beta, c, ldc = given
        require_support(not traits.type, "a matrix type other than the general one")
        a = _checked(
            Sparse(m, k, nonzeros, starts, columns, values, I32, I32, traits.index_base, number)
        )
        m, k = (m, k) if op_a == _PLAIN else (k, m)
        rows, width = (k, n) if op_b == _PLAIN else (n, k)
        right = _dense(number, b, rows, width, ldb, _BY_COLUMNS)
        out = _dense(number, c, m, n, ldc, _BY_COLUMNS)
        _multiply(handle, op_a, op_b, alpha, a, right, beta, out)

    @library.function(f"hipsparse{letter}csrmm({start}, {matrices})")
    def csrmm(handle: Handle, op_a: int, *given: Any) -> None:
        csrmm2(handle, op_a, _PLAIN, *given)

    @library.function(f"""hipsparse{letter}csrmv({start}, int m, int n, {stored},
        const {c_type}* beta, {c_type}* c)""")
    def csrmv(handle: Handle, op_a: int, m: int, n: int, *given: Any) -> None:
        csrmm(handle, op_a, m, 1, n, *given[:-2], max(m, n), *given[-2:], max(m, n))


for _letter, _precision in _PRECISIONS.items():
    _declare_older_products(_letter, *_precision)
