"""What the driver does between LLVM's optimiser and its back end."""

import json
from pathlib import Path

import pytest

from softwave.codeobject.code_object import CodeObject
from softwave.errors import CompileError
from softwave.toolchain import compile_code_object, runtime_compile, runtime_link
from softwave.toolchain.clang import code_generation
from softwave.toolchain.errata.division import guard_divisions

pytestmark = pytest.mark.compiler

DIVISION = Path(__file__).with_name("division.hip")
REMAINDER = 'extern "C" __global__ void k(unsigned* p) { *p = (*p >> 8) % blockDim.x; }'
TWO_ARRAYS = """
    #include <hip/hip_runtime.h>
    __global__ void add(int* out, int past) {
      __shared__ int a[64], b[64];
      a[threadIdx.x] = threadIdx.x, b[threadIdx.x] = 2 * threadIdx.x;
      __syncthreads();
      out[threadIdx.x] = a[threadIdx.x + past] + b[63 - threadIdx.x];
    }
    int main(int count, char**) {
      int* out;
      if (!hipMalloc(&out, 256)) add<<<1, 64>>>(out, count - 1);
      return hipDeviceSynchronize();
    }"""
SWITCH = """
    #include <hip/hip_runtime.h>
    __global__ void pick(long* wide, int* out) {
      __shared__ int a[6], b[6];
      long value = wide[threadIdx.x];
      int picked = 1, other = value >> 32;
      switch (threadIdx.x) {
        case 0: break;
        case 1: wide[1] = 0; break;
        case 4: other = 2; break;
        default: picked = value;
      }
      a[threadIdx.x] = picked, b[threadIdx.x] = other;
      __syncthreads();
      out[5 - threadIdx.x] = a[5 - threadIdx.x] + b[5 - threadIdx.x] / 3;
    }
    int main() {
      long* wide;
      if (hipMallocManaged(&wide, 72)) return 1;
      for (int i = 0; i < 6; i++) wide[i] = 7;
      pick<<<1, 6>>>(wide, (int*)(wide + 6));
      if (hipDeviceSynchronize()) return 1;
      for (int i = 0; i < 6; i++) printf("%d ", ((int*)(wide + 6))[i]);
    }"""


@pytest.mark.parametrize("flags", ["-O0", "-O3", "-Oz", "-fgpu-rdc"])
def test_narrow_division_matches_the_host(run_hip, backend, flags):
    result = run_hip(DIVISION, backend=backend, cflags=flags)
    assert (result.stdout, result.stderr) == ("0 wrong\n", "")


def test_hiprtc_divides_as_integers(gpu, tmp_path, softwave_cli):
    bitcode = runtime_compile(REMAINDER.encode(), gpu, options=["-fgpu-rdc"]).code
    for code in (runtime_compile(REMAINDER.encode(), gpu).code, runtime_link([bitcode], gpu)):
        (tmp_path / "k.hsaco").write_bytes(code)
        listing = softwave_cli("inspect", "--isa", tmp_path / "k.hsaco").stdout
        assert "mul_hi_u32" in listing and "trunc_f32" not in listing


def test_assembly_divides_as_integers_and_multiplies_for_a_constant(project):
    project.write({"k.hip": REMAINDER, "c.hip": REMAINDER.replace("blockDim.x", "7")})
    command = "hipcc -S --offload-device-only -include hip/hip_runtime.h -o -"
    assert "trunc_f32" not in project.succeeds(f"{command} k.hip")
    by_constant = project.succeeds(f"{command} c.hip")
    assert "0x24924925" in by_constant and "rcp" not in by_constant  # 2**32 / 7, rounded up


@pytest.mark.parametrize(
    "division",
    ["udiv i32 %a, 7", "srem <2 x i32> %a, splat (i32 7)", "sdiv i64 %a, 8", "urem i16 %a, %b"],
)
def test_a_division_that_llvm_gets_right_is_left_alone(division):
    assert guard_divisions(f"  %q = {division}\n") == f"  %q = {division}\n"


def test_the_back_end_quotes_the_source(project):
    source = 'void f() {}\n__attribute__((global)) void k() { asm("no_such_instruction"); }'
    project.write({"k.hip": source})
    assert "k.hip:2:40: error: invalid instruction" in project.fails("hipcc -c k.hip")


@pytest.mark.parametrize("flags", ["-fgpu-rdc", "-mllvm -print-after=no-such-pass"])
def test_the_bounds_of_shared_arrays_are_known(softwave_cli, tmp_path, flags):
    (tmp_path / "a.hip").write_text(TWO_ARRAYS)
    check = ("check", f"--cflags={flags}", "--json", "found.json", "a.hip")
    assert "IR Dump" not in softwave_cli(*check, cwd=tmp_path).stderr
    assert softwave_cli(*check, "overrun", cwd=tmp_path, check=False).returncode == 66
    findings = json.loads((tmp_path / "found.json").read_text())["findings"]
    assert [each["sites"][0]["line"] for each in findings] == [7]


@pytest.mark.parametrize("padding", [0, 1 << 20], ids=["small", "large"])
def test_a_value_keeps_to_its_case_of_a_switch(softwave_cli, tmp_path, padding):
    (tmp_path / "a.hip").write_text(f'{SWITCH} __device__ char padding[] = "{"x" * padding}";')
    assert softwave_cli("check", "a.hip", cwd=tmp_path).stdout == "1 1 7 7 1 7 "


def test_a_narrow_index_wraps(run_hip, backend):
    source = """
        #include <hip/hip_runtime.h>
        __global__ void gather(const int* table, int* out) {
          int t = threadIdx.x;
          out[t] = table[(signed char)(t * 2 + 101)];
        }
        int main() {
          int* table;
          if (hipMallocManaged(&table, 2048)) return 1;
          for (int i = 0; i < 512; i++) table[i] = i - 128;
          gather<<<1, 16>>>(table + 128, table + 400);
          if (hipDeviceSynchronize()) return 1;
          printf("%d %d", table[413], table[414]);
        }"""
    assert run_hip(source, backend=backend).stdout == "127 -127"


def test_one_pointer_indexed_as_two_types(run_hip, backend):
    source = """
        #include <hip/hip_runtime.h>
        struct Record { unsigned char a, b; int c[4]; };
        __global__ void mix(const unsigned char* in, int* out) {
          long i = int(threadIdx.x + out[9]);
          const Record& r = ((const Record*)in)[i];
          out[0] = r.a * 3 + r.b * 5 + r.c[1] + in[i];
        }
        int main() {
          int* out;
          if (hipMallocManaged(&out, 256)) return 1;
          auto in = (unsigned char*)(out + 16);
          for (int i = 0; i < 64; i++) out[i] = 0;
          out[9] = 2, in[2] = 100, in[40] = 1, in[41] = 2;
          mix<<<1, 1>>>(in, out);
          if (hipDeviceSynchronize()) return 1;
          printf("%d", out[0]);
        }"""
    assert run_hip(source, backend=backend).stdout == str(1 * 3 + 2 * 5 + 100)


def test_scalars_spill_to_memory_if_llvm_has_no_register_for_them(gpu, monkeypatch, tmp_path):
    run, spills = code_generation.run_tool, []

    def crashing_when_it_preallocates(command):
        spills.extend(word for word in map(str, command) if word.startswith("-mllvm=-amdgpu-"))
        if "prealloc" in spills[-1]:
            raise CompileError("clang was killed by signal 11")
        return run(command)

    monkeypatch.setattr(code_generation, "run_tool", crashing_when_it_preallocates)
    code = compile_code_object(f"{REMAINDER} // {tmp_path}", gpu, ["-O0"])
    assert list(CodeObject(code).kernels) == ["k"]
    assert "prealloc" in spills[0] and spills[-1].endswith("spill-sgpr-to-vgpr=false")


def test_a_product_and_its_conversion_to_half_are_still_fused(project):
    """If this fails, clang has been corrected, and docs/errata.md can drop the entry."""
    kernel = "__attribute__((global)) void k(float* f, _Float16* h) { *h = f[0] * f[1]; }"
    project.write({"k.hip": kernel})
    assembly = project.succeeds("hipcc -ffp-contract=off -S --offload-device-only -o - k.hip")
    assert "v_fma_mixlo_f16" in assembly
