"""What programs call before they compute. The numbers are those that AMD's 7.2.4 returned."""

import ctypes

import numpy as np

from tests.cases import run
from tests.libraries.cases.harness import Library, OnDevice, hip, ints

PHILOX_IN_ROCRAND = 404


def case_handles_of_libraries_that_are_only_an_interface():
    stream = hip.create("hipStreamCreate")
    for file, create, set_stream, destroy in (
        (
            "rocsparse",
            "rocsparse_create_handle",
            "rocsparse_set_stream",
            "rocsparse_destroy_handle",
        ),
        ("hipsolver", "hipsolverDnCreate", "hipsolverSetStream", "hipsolverDnDestroy"),
        ("hipblaslt", "hipblasLtCreate", None, "hipblasLtDestroy"),
    ):
        library = Library(f"lib{file}.so")
        handle = library.create(create)
        if set_stream:
            library.call(set_stream, handle, stream)
        library.call(destroy, handle)
    fft = Library("librocfft.so")
    fft.rocfft_setup(), fft.rocfft_cleanup()


def case_a_matrix_descriptor_keeps_its_settings():
    roc, wrapper = Library("librocsparse.so"), Library("libhipsparse.so")
    matrix, copy = (
        roc.create("rocsparse_create_mat_descr"),
        wrapper.create("hipsparseCreateMatDescr"),
    )
    roc.rocsparse_set_mat_fill_mode(matrix, 1)
    wrapper.hipsparseCopyMatDescr(copy, matrix)
    assert wrapper.status("hipsparseGetMatFillMode", copy) == 1
    assert wrapper.status("hipsparseGetMatDiagType", copy) == 0
    roc.rocsparse_destroy_mat_info(roc.create("rocsparse_create_mat_info"))


def case_versions():
    number, text = ints(0), np.zeros(32, "B")
    for file, name, expected in (
        ("hipfft", "hipfftGetVersion", 10036),
        ("hiprand", "hiprandGetVersion", 400200),
        ("rocrand", "rocrand_get_version", 400200),
        ("rccl", "ncclGetVersion", 22707),
    ):
        Library(f"lib{file}.so").call(name, number)
        assert number == expected, name
    for file, create, name, expected in (
        ("hipsparse", "hipsparseCreate", "hipsparseGetVersion", 400200),
        ("hipblaslt", "hipblasLtCreate", "hipblasLtGetVersion", 100202),
    ):
        library = Library(f"lib{file}.so")
        library.call(name, library.create(create), number)
        assert number == expected, name
    for file, expected in (("rocsolver", b"3.32.0."), ("rocfft", b"1.0.36.")):
        Library(f"lib{file}.so").call(f"{file}_get_version_string", text, len(text))
        assert text.tobytes().startswith(expected)


def case_a_wrappers_handle_is_its_librarys():
    handle, mode = Library("libhipblas.so").create("hipblasCreate"), ints(9)
    Library("librocblas.so").rocblas_get_pointer_mode(handle, mode)
    assert mode == 0


def case_rocrand_generates():
    rand, numbers = Library("librocrand.so"), OnDevice(np.zeros(4, "I"))
    generator = rand.create("rocrand_create_generator", PHILOX_IN_ROCRAND)
    rand.rocrand_set_seed(generator, 0)
    rand.rocrand_generate(generator, numbers, 4)
    # The known answer for a zero key and counter, from the Random123 library.
    assert numbers.get().tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


def case_error_handlers_get_strings():
    for file, name in (
        ("rccl", "ncclGetErrorString"),
        ("rccl", "ncclGetLastError"),
        ("rocsparse", "rocsparse_get_status_name"),
        ("rocsparse", "rocsparse_error_get_message"),
        ("roctracer64", "roctracer_error_string"),
    ):
        function = ctypes.CDLL(f"lib{file}.so")[name]
        function.restype = ctypes.c_char_p
        assert function(2).isascii() and function(-7), name


run(globals())
