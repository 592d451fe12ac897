"""The types of the two libraries, and how each spells a name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from softwave.abi.handles import Handles
from softwave.api.interfaces.catalog import NEWEST_RELEASE
from softwave.api.maths.arguments import Failure, Handle, require
from softwave.api.maths.library import MathLibrary
from softwave.kernels.operands import BF16, C64, C128, F16, F32, F64, I8, I32, Number

PLAIN, TRANSPOSED, CONJUGATED = 111, 112, 113
UPPER, LOWER = 121, 122
UNIT = 132
LEFT, RIGHT = 141, 142
ROCBLAS_DATA_TYPES = {150: F16, 151: F32, 152: F64, 154: C64, 155: C128}
ROCBLAS_DATA_TYPES |= {160: I8, 162: I32, 168: BF16}
# By hipDataType's codes. hipBLAS 2's own hipblasDatatype_t has rocBLAS's.
_ROCBLAS_CODES = {0: 151, 1: 152, 2: 150, 3: 160, 4: 154, 5: 155, 6: 153, 7: 164, 8: 161, 9: 165}
_ROCBLAS_CODES |= {10: 162, 11: 166, 12: 163, 13: 167, 14: 168, 15: 169}


@dataclass(eq=False)
class BlasHandle(Handle):
    atomics_mode: int = 0
    math_mode: int = 0


@dataclass(eq=False)
class Flavour:
    library: MathLibrary
    handles: Handles[BlasHandle]
    spell: Callable[[str], str]  # from such as `sgemm_strided_batched`
    types: Mapping[str | Number, str]
    until: int = NEWEST_RELEASE  # the last release of ROCm whose names take these types


def _camel_case(name: str) -> str:
    plain = name.removesuffix("_64")
    return "hipblas" + "".join(map(str.capitalize, plain.split("_"))) + name[len(plain) :]


def _rocblas() -> Flavour:
    library = MathLibrary(
        "rocblas",
        "rocblas_status",
        "rocblas_status_",
        """success invalid_handle not_implemented invalid_pointer invalid_size memory_error
        internal_error perf_degraded size_query_mismatch size_increased size_unchanged
        invalid_value continue check_numerics_fail excluded_from_build arch_mismatch""",
        {
            Failure.HANDLE: "invalid_handle",
            Failure.POINTER: "invalid_pointer",
            Failure.SIZE: "invalid_size",
            Failure.VALUE: "invalid_value",
            Failure.UNSUPPORTED: "not_implemented",
            Failure.MEMORY: "memory_error",
            Failure.EXECUTION: "internal_error",
        },
    )
    enumerations = {
        "operation": "none=111 transpose conjugate_transpose",
        "fill": "upper=121 lower full",
        "diagonal": "non_unit=131 unit",
        "side": "left=141 right both",
        "pointer_mode": "host device",
        "gemm_algo": "standard solution_index",
        "gemm_flags": """none use_cu_efficiency=2 fp16_alt_impl=4 check_solution_index=8
            fp16_alt_impl_rnz=16 stochastic_rounding=32""",
        "datatype": """f16_r=150 f32_r f64_r f16_c f32_c f64_c i8_r=160 u8_r i32_r u32_r i8_c u8_c
            i32_c u32_c bf16_r bf16_c invalid=255""",
    }
    for name, members in enumerations.items():
        library.enumeration(f"rocblas_{name}", f"rocblas_{name}_", members)
    library.enumeration("rocblas_atomics_mode", "rocblas_atomics_", "not_allowed allowed")
    library.enumeration("rocblas_math_mode", "rocblas_", "default_math xf32_xdl_math_op")
    words = (*enumerations, "handle", "int", "stride", "atomics_mode", "math_mode")
    types: dict[str | Number, str] = {word: f"rocblas_{word}" for word in words}
    types |= {F16: "rocblas_half", BF16: "rocblas_bfloat16", F32: "float", F64: "double"}
    types |= {C64: "rocblas_float_complex", C128: "rocblas_double_complex"}
    for name in ("datatype", "gemm_algo"):  # rocBLAS does not check these for membership
        library.convert(f"rocblas_{name}", int)
    library.older_spelling = "_outofplace"
    return Flavour(library, library.handles("rocblas_handle"), "rocblas_{}".format, types)


def _rocblas_code(code: int) -> int:
    require(code in _ROCBLAS_CODES, f"hipBLAS has no data type {code}", Failure.ENUMERATION)
    return _ROCBLAS_CODES[code]


def _older_code(code: int) -> int:
    require(code in _ROCBLAS_CODES.values(), f"{code} is no data type", Failure.ENUMERATION)
    return code


def _hipblas(handles: Handles[BlasHandle]) -> Flavour:
    """Returns hipBLAS. Its handles are rocBLAS's, and programs cast the one to the other."""
    library = MathLibrary(
        "hipblas",
        "hipblasStatus_t",
        "HIPBLAS_STATUS_",
        """SUCCESS NOT_INITIALIZED ALLOC_FAILED INVALID_VALUE MAPPING_ERROR EXECUTION_FAILED
        INTERNAL_ERROR NOT_SUPPORTED ARCH_MISMATCH HANDLE_IS_NULLPTR INVALID_ENUM UNKNOWN""",
        {
            Failure.HANDLE: "NOT_INITIALIZED",
            Failure.VALUE: "INVALID_VALUE",
            Failure.ENUMERATION: "INVALID_ENUM",
            Failure.UNSUPPORTED: "NOT_SUPPORTED",
            Failure.MEMORY: "ALLOC_FAILED",
            Failure.EXECUTION: "INTERNAL_ERROR",
        },
    )
    enumerations = {
        "operation": ("Operation", "OP_", "N=111 T C"),
        "fill": ("FillMode", "FILL_MODE_", "UPPER=121 LOWER FULL"),
        "diagonal": ("DiagType", "DIAG_", "NON_UNIT=131 UNIT"),
        "side": ("SideMode", "SIDE_", "LEFT=141 RIGHT BOTH"),
        "pointer_mode": ("PointerMode", "POINTER_MODE_", "HOST DEVICE"),
        "atomics_mode": ("AtomicsMode", "ATOMICS_", "NOT_ALLOWED ALLOWED"),
        "gemm_algo": ("GemmAlgo", "GEMM_", "DEFAULT=160"),
        "math_mode": (
            "Math",
            "",
            """DEFAULT_MATH XF32_XDL_MATH PEDANTIC_MATH TF32_TENSOR_OP_MATH
            MATH_DISALLOW_REDUCED_PRECISION_REDUCTION TENSOR_OP_MATH""",
        ),
        "compute": (
            "ComputeType",
            "COMPUTE_",
            """16F 16F_PEDANTIC 32F 32F_PEDANTIC 32F_FAST_16F 32F_FAST_16BF 32F_FAST_TF32 64F
            64F_PEDANTIC 32I 32I_PEDANTIC 32F_FAST_8F_FNUZ=100 32F_FAST_8BF_FNUZ
            32F_FAST_8F8BF_FNUZ 32F_FAST_8BF8F_FNUZ""",
        ),
    }
    types: dict[str | Number, str] = {"handle": "hipblasHandle_t", "datatype": "hipDataType"}
    for word, (name, prefix, members) in enumerations.items():
        types[word] = f"hipblas{name}_t"
        library.enumeration(types[word], f"HIPBLAS_{prefix}", members)
    types |= {"int": "int", "stride": "hipblasStride", C64: "hipComplex", C128: "hipDoubleComplex"}
    types |= {F16: "hipblasHalf", BF16: "hipblasBfloat16", F32: "float", F64: "double"}
    library.accept(handles, "hipblasHandle_t")
    library.convert("hipDataType", _rocblas_code)
    library.convert("hipblasDatatype_t", _older_code)
    library.older_spelling = "_v2|Outofplace"
    return Flavour(library, handles, _camel_case, types)


rocblas = _rocblas()
hipblas = _hipblas(rocblas.handles)
# Before hipBLAS 3, the calls that take hipDataType ended in `_v2`.
hipblas_2 = replace(hipblas, types={**hipblas.types, "datatype": "hipblasDatatype_t"}, until=6)
BOTH = (rocblas, hipblas)
OF_ROCM_5 = tuple(replace(each, until=5) for each in BOTH)
