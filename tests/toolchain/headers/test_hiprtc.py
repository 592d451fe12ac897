"""hiprtc's preludes, options and statuses.

The references are the preludes inside libhiprtc-builtins.so of ROCm 6.4.3 and 7.2.4, and hiprtc.cpp
in AMD's clr.
"""

import ctypes
from ctypes import byref, c_char_p, c_size_t, c_void_p

import numpy as np
import pytest

import softwave
from softwave.errors import CompileError
from softwave.native import built_path
from softwave.toolchain import runtime_compile, runtime_link

pytestmark = pytest.mark.compiler

INVALID_INPUT, INVALID_PROGRAM, COMPILATION, NAME_EXPRESSION_NOT_VALID = 3, 4, 6, 10

ROCM_7 = b"""
    #if defined(hipThreadIdx_x) || defined(__AMDGCN_WAVEFRONT_SIZE) || defined(NULL)
    #error
    #endif
    static_assert(HIP_VERSION_MAJOR == 7 && HIP_VERSION_MINOR == 2 && __cplusplus == 201703);
    struct uint32_t;
    namespace std { struct is_same; }
    static_assert(__hip_internal::is_same<std::ptrdiff_t, long>() && sizeof(__hip_int64_t) == 8);
    static_assert(!__hip_internal::is_same<decltype(warpSize), const int>());
    extern "C" __global__ void k(float* out) {
      auto* heap = static_cast<__half*>(malloc(2));
      *heap = hipCrealf(make_hipComplex(HIP_ONE_F, 0)) + float(hip_bfloat16(2));
      *out = float4(5).y + float(__shfl_sync(__activemask(), *heap, 0));
      cooperative_groups::this_thread_block().sync();
    }
"""

ROCM_6 = b"""
    static_assert(HIP_VERSION_MAJOR == 6 && __cplusplus == 201402, "");
    static_assert(std::is_same<std::uint64_t, unsigned long long>::value, "");
    static_assert(warpSize == 32 && __AMDGCN_WAVEFRONT_SIZE == 32, "");
    __device__ void __syncwarp() {}
    extern "C" __global__ void k(float* out) { *out = float4(5).w + int32_t(int1(1).x); }
"""


@pytest.mark.parametrize(
    ("release", "source", "expected"), [(7, ROCM_7, 3), (6, ROCM_6, 6)], ids=["7", "6"]
)
def test_each_release_has_its_prelude(either_headers, gpu, release, source, expected):
    program = runtime_compile(source, gpu, release=release)
    assert program.log == ""
    device = softwave.Device(gpu.target)
    out = device.array(np.zeros(1, np.float32))
    device.load(program.code)["k"][1, 1](out)
    assert out.numpy()[0] == expected


def test_a_source_may_include_the_standard_library_and_more_of_hip(either_headers, gpu):
    source = b"""
        #include <cstdint>
        #include <type_traits>
        #include <hip/hip_runtime.h>
        #include <hip/hip_fp16.h>
        #include <hip/hip_fp8.h>
        __global__ void k(std::add_pointer_t<uint8_t> p) { *p = __hip_fp8_e4m3(1.f).__x; }
    """
    assert runtime_compile(source, gpu).log == ""


def test_the_prelude_is_also_valid_cxx11(gpu):
    assert runtime_compile(b"__global__ void k(__half*) {}", gpu, options=["-std=c++11"]).log == ""


def test_the_prelude_can_be_left_out(gpu):
    source = b"#ifndef __HIPCC_RTC__\nstruct __half;\n#error none\n#endif"
    with pytest.raises(CompileError, match=r"error: none\n[^:]*1 error"):
        runtime_compile(source, gpu, options=["--hiprtc-no-builtin-header", "-hip-pch", ""])


def test_the_environment_adds_options(gpu, monkeypatch):
    source = b"static_assert(FIRST == 1 && SECOND == 3); __global__ void k() {}"
    monkeypatch.setenv("HIPRTC_COMPILE_OPTIONS_APPEND", " -DFIRST=1  -DSECOND=2 -w")
    bitcode = runtime_compile(source, gpu, options=["-DSECOND=3", "-fgpu-rdc"]).code
    monkeypatch.setenv("HIPRTC_LINK_OPTIONS_APPEND", "-mllvm -no-such-option")
    with pytest.raises(CompileError, match="no-such-option"):
        runtime_link([bitcode], gpu)


class Program:
    """A hiprtcProgram, whose methods are the library's functions."""

    def __init__(self, source, release=7):
        self.library = ctypes.CDLL(str(built_path(f"lib/libhiprtc.so.{release}")))
        self.handle = c_void_p()
        self.status = self.library.hiprtcCreateProgram(byref(self.handle), source, None, 0, 0, 0)

    def __getattr__(self, name):
        return lambda *arguments: self.library[f"hiprtc{name}"](self.handle, *arguments)


def test_the_soname_chooses_the_prelude():
    source = b"__device__ uint32_t x;"
    statuses = [Program(source, release).CompileProgram(0, None) for release in (6, 7)]
    assert statuses == [0, COMPILATION]


def test_statuses():
    assert Program(b"").status == INVALID_INPUT
    program, name, size = Program(b"namespace n { __device__ int x; }"), c_char_p(), c_size_t(1)
    assert program.AddNameExpression(b"") == INVALID_INPUT
    assert program.AddNameExpression(b"n::x") == 0
    assert program.GetLoweredName(b"n::x", byref(name)) == NAME_EXPRESSION_NOT_VALID
    assert (program.GetCodeSize(byref(size)), size.value) == (0, 0)
    assert program.CompileProgram(0, None) == 0
    assert (program.GetLoweredName(b"&n::x", byref(name)), name.value) == (0, b"_ZN1n1xE")
    assert program.GetLoweredName(b"n :: x", byref(name)) == NAME_EXPRESSION_NOT_VALID
    assert program.GetBitcodeSize(byref(size)) == INVALID_PROGRAM
    assert program.GetProgramLog(None) == INVALID_INPUT
    assert program.library.hiprtcGetErrorString(99) == 0
