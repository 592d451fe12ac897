"""The sonames of ROCm 5 and 6. Signatures and numbers are those of each release's headers."""

import ctypes

import numpy as np

from tests.cases import run
from tests.libraries.cases.harness import Library, OnDevice, close, ints, random

N, UPPER, NON_UNIT, LEFT, DEFAULT_ALGORITHM = 111, 121, 131, 141, 160
HIPBLAS_R_32F, HIP_R_32F, HIPBLAS_COMPUTE_32F, INVALID_ENUM = 151, 0, 2, 10
ONE, ZERO = np.float32([1]), np.float32([0])


def case_hipblas_2_has_both_kinds_of_data_type():
    a, b = random(np.float32, 2, 3, 3)

    def gemm_ex(soname, name, data, compute):
        library, c = Library(soname), OnDevice(0 * a)
        inputs = (OnDevice(a), data, 3, OnDevice(b), data, 3)
        start = (library.create("hipblasCreate"), N, N, 3, 3, 3, ONE)
        rest = (ZERO, c, data, 3, compute, DEFAULT_ALGORITHM)
        status = library.status(name, *start, *inputs, *rest)
        if not status:
            close(c, b @ a)
        return status

    older, newer = (HIPBLAS_R_32F, HIPBLAS_R_32F), (HIP_R_32F, HIPBLAS_COMPUTE_32F)
    assert gemm_ex("libhipblas.so.1", "hipblasGemmEx", *older) == 0
    assert gemm_ex("libhipblas.so.2", "hipblasGemmEx", *older) == 0
    assert gemm_ex("libhipblas.so.2", "hipblasGemmEx_v2", *newer) == 0
    assert gemm_ex("libhipblas.so.2", "hipblasGemmEx", *newer) == INVALID_ENUM
    assert gemm_ex("libhipblas.so.3", "hipblasGemmEx", *newer) == 0
    assert gemm_ex("libhipblas.so.3", "hipblasGemmEx", *older) != 0
    assert not hasattr(ctypes.CDLL("libhipblas.so.3"), "hipblasGemmEx_v2")


def case_trmm_of_rocm_5_works_in_place():
    roc, (a, b) = Library("librocblas.so.3"), random(np.float32, 2, 3, 3)
    start = (roc.create("rocblas_create_handle"), LEFT, UPPER, N, NON_UNIT, 3, 3, ONE)
    roc.rocblas_strmm_outofplace(*start, OnDevice(a), 3, OnDevice(b), 3, c := OnDevice(b), 3)
    roc.rocblas_strmm(*start, OnDevice(a), 3, in_place := OnDevice(b), 3)
    for result in (c, in_place):
        close(result, b @ np.tril(a))  # by rows, everything is transposed


def case_rocblas_has_its_releases_version_and_atomics_mode():
    for major, version, allows_atomics in ((4, b"4.4.", 1), (5, b"5.2.", 0)):
        roc, text, mode = Library(f"librocblas.so.{major}"), np.zeros(32, "B"), ints(9)
        roc.rocblas_get_version_string(text, len(text))
        roc.rocblas_get_atomics_mode(roc.create("rocblas_create_handle"), mode)
        assert text.tobytes().startswith(version) and mode == allows_atomics


def case_hipsparse_of_rocm_5_numbers_its_options_otherwise():
    values = OnDevice(np.zeros(6, "f"))
    for major, by_rows, unknown in ((0, 0, 2), (1, 2, 0), (4, 2, 0)):
        sparse, made = Library(f"libhipsparse.so.{major}"), np.zeros(1, "Q")
        tall = ("hipsparseCreateDnMat", made, 3, 2, 2, values, HIP_R_32F)
        assert sparse.status(*tall, by_rows) == 0
        assert sparse.status(*tall, unknown) != 0


run(globals())
