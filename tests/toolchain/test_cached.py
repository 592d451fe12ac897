"""What makes a cached compilation stale, and what must not."""

import shutil
from pathlib import Path

import pytest

from softwave.codeobject.bundle import find_code_objects
from softwave.errors import CompileError
from softwave.toolchain import (
    compile_code_object,
    compile_program,
    precompiled_header,
    runtime_compile,
    runtime_link,
)
from softwave.toolchain.driver import builds

pytestmark = pytest.mark.compiler


@pytest.fixture
def built(tmp_path, monkeypatch):
    """Works in an empty folder with an empty cache, and lists each program that is built."""
    monkeypatch.setenv("SOFTWAVE_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "first").mkdir()
    monkeypatch.chdir(tmp_path / "first")
    Path("main.c").write_text('#include "my value.h"\nint main() { return VALUE; }\n')
    Path("my value.h").write_text("#define VALUE 1\n")
    calls, build = [], builds.program
    monkeypatch.setattr(builds, "program", lambda *given: calls.append(given) or build(*given))
    return calls


def kernels(code, gpu):
    return [name for each in find_code_objects(code, gpu) for name in each.kernels]


def test_a_header_or_a_flag_makes_a_new_program(built, gpu):
    first = compile_program(Path("main.c"), gpu)
    Path("my value.h").write_text("#define VALUE 2\n")
    second = compile_program(Path("main.c"), gpu)
    third = compile_program(Path("main.c"), gpu, ["-O0"])
    assert len({each.read_bytes() for each in (first, second, third)}) == 3
    Path("my value.h").write_text("#define VALUE 1\n")
    assert compile_program(Path("main.c"), gpu) == first
    assert len(built) == 3


def test_editing_a_kernel_or_its_header_makes_a_new_code_object(built, gpu):
    def names():
        from_hiprtc = runtime_compile(b'#include "k.hip"', gpu, options=["-I."]).code
        return kernels(compile_code_object(Path("k.hip"), gpu), gpu) + kernels(from_hiprtc, gpu)

    Path("k.hip").write_text('#include "name.h"\nextern "C" __global__ void NAME() {}')
    for name in ("first", "second"):
        Path("name.h").write_text(f"#define NAME {name}")
        assert names() == [name, name]
    Path("k.hip").write_text('extern "C" __global__ void third() {}')
    assert names() == ["third", "third"]


def test_a_moved_checkout_hits(built, gpu, monkeypatch):
    first = compile_program(Path("main.c").absolute(), gpu)
    monkeypatch.chdir(shutil.move(Path.cwd(), Path.cwd().with_name("second")))
    assert compile_program(Path("main.c").absolute(), gpu) == first
    assert len(built) == 1


def test_an_error_is_not_cached(built, gpu):
    Path("my value.h").unlink()
    with pytest.raises(CompileError, match=r"'my value\.h' file not found"):
        compile_program(Path("main.c"), gpu)
    Path("my value.h").write_text("#define VALUE 1\n")
    assert compile_program(Path("main.c"), gpu).exists()


def test_errors_in_text_have_its_own_line_numbers(gpu):
    with pytest.raises(CompileError, match="<source>:2:23: error: use of undeclared"):
        compile_code_object("\ufeff\r\n__global__ void k() { missing; }\r\n", gpu)


def test_hiprtc_takes_headers_and_lowers_names(gpu):
    source = b'#include "dir/h.h"\ntemplate <int N> __global__ void k(T* p) { *p = N; }'
    headers = {"dir/h.h": b"typedef __half T;"}
    program = runtime_compile(source, gpu, "k.cu", headers, name_expressions=["k<3>"])
    assert program.lowered_names == {"k<3>": "_Z1kILi3EEvP6__half"}
    assert kernels(program.code, gpu) == ["_Z1kILi3EEvP6__half"]


def test_hiprtc_leaves_the_standard_librarys_names_free(gpu):
    source = b"""#include <hip/hip_fp8.h>
        #include <hip/hip_cooperative_groups.h>
        namespace std { template <class T> struct pair { T only; }; }
        #ifdef __HIPCC_RTC__
        extern "C" __global__ void k(std::pair<float>* p) {
          __syncwarp();
          cooperative_groups::this_thread_block().sync();
          p->only = __shfl_xor(sinf(__hip_fp8_e4m3(p->only)), 1);
        }
        #endif"""
    assert kernels(runtime_compile(source, gpu).code, gpu) == ["k"]


def test_hiprtc_takes_the_standard_library(gpu):
    source = b"""#include <type_traits>
        #include <hip/hip_fp8.h>
        extern "C" __global__ void k(std::add_pointer_t<float> p) { *p = __hip_fp8_e4m3(*p); }"""
    assert kernels(runtime_compile(source, gpu).code, gpu) == ["k"]


def test_the_precompiled_header_is_clangs(gpu):
    header = precompiled_header(gpu)
    assert header.startswith(b"CPCH")
    assert b"__syncthreads" in header


def test_hiprtc_links_bitcode(gpu):
    sources = (
        b'__device__ int f(); extern "C" __global__ void k(int* p) { *p = f(); }',
        b"__device__ int f() { return 1; }",
    )
    modules = [runtime_compile(each, gpu, options=["-fgpu-rdc"]).code for each in sources]
    assert kernels(runtime_link(modules, gpu), gpu) == ["k"]
    with pytest.raises(CompileError, match="undefined"):
        runtime_link(modules[:1], gpu)
