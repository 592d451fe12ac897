"""The sanitizer's notes, against the source, and what happens when LLVM's dumps change."""

import json
import re
import textwrap
from pathlib import Path

import pytest

from softwave.codeobject.code_object import CodeObject
from softwave.codeobject.notes import read_notes
from softwave.errors import SetupError
from softwave.isa.disassembler import Disassembler
from softwave.targets import find_gpu
from softwave.toolchain import compile_code_object, runtime_compile, runtime_link
from softwave.toolchain.clang import code_generation
from softwave.toolchain.notes.provenance import FunctionPointers

CHECKED = Path(__file__).parent.parent / "check"
# C lays out a Padded in 16 bytes, and the more strictly aligned array comes first.
# Dynamic LDS starts at the size that the kernel's descriptor gives, which is rounded up likewise.
ARRAYS = """
    struct Padded { char flag; double value; };
    extern __shared__ int rest[];
    extern "C" __global__ void größe(int* data) {
      __shared__ Padded records[3];
      __shared__ short halves[6];
      records[data[0]].value = 1;
      halves[data[1]] = 2;
      rest[data[2]] = 3;
      __syncthreads();
      data[3] = records[data[4]].value + halves[data[5]];
    }
    extern "C" __global__ void other(int* data) { data[0] = 1; }"""
UNBOUNDED = 2**32 - 1


def bounds_in(code, kernel):
    accesses = read_notes(CodeObject(code))[kernel].accesses.values()
    return {(low, high) for access in accesses for low, high, _ in access.parts}


def linked_at_run_time(source, gpu):
    return runtime_link([runtime_compile(source.encode(), gpu, options=["-fgpu-rdc"]).code], gpu)


@pytest.mark.parametrize("build", [compile_code_object, linked_at_run_time])
def test_each_shared_array_has_its_bounds(gpu, build):
    assert bounds_in(build(ARRAYS, gpu), "größe") == {(0, 48), (48, 60), (64, UNBOUNDED)}


def test_variables_have_their_names_and_places(gpu):
    source = (
        ARRAYS + "__global__ void k(int* p) { int a[9][11]; a[p[0]][p[1]] = 1; *p = a[1][*p]; }"
    )
    notes = read_notes(CodeObject(compile_code_object(source, gpu)))
    shared = {name[-6:]: tuple(each[:2]) for name, each in notes["größe"].arrays.variables.items()}
    assert shared == {"ecords": (0, 48), "halves": (48, 12), "@rest": (64, None)}
    [(name, local)] = notes["_Z1kPi"].arrays.variables.items()
    assert (name, local.size, list(local.shape)) == ("%a", 4 * 9 * 11, [9, 11])


@pytest.mark.parametrize(("level", "target"), [("-O3", "gfx1151"), ("-O0", "gfx942")])
def test_labels_change_no_code(project, level, target):
    """Assembly is generated from the module as the optimiser left it."""
    body = (CHECKED / "arrays.hip").read_text().replace('#include "cases.h"', "")
    kernels = re.sub(r"(?m)^CASE\((?:.*}$|(?s:.*?)^}$)", "", body)
    prelude = "#include <hip/hip_runtime.h>\n#define TID int(threadIdx.x)\n"
    prelude += "#define KERNEL __global__ void\n"
    project.write({"k.hip": prelude + kernels})
    project.succeeds(f"""
        set -- {level} --offload-arch={target} --offload-device-only --no-gpu-bundle-output k.hip
        hipcc -c "$@" -o labelled.hsaco
        hipcc -S "$@" -o plain.s
        amdclang --target=amdgcn-amd-amdhsa -mcpu={target} -c plain.s
        $ROCM_PATH/llvm/bin/ld.lld -shared plain.o -o plain.hsaco""")

    def instructions(name):
        code = CodeObject((project.folder / name).read_bytes())
        decoder = Disassembler(find_gpu(target), 32 if target == "gfx1151" else 64)
        # Addresses differ with the sections around the code.
        return [
            re.sub(r"0x[0-9a-f]{3,}", "", line.text)
            for start, size, _ in code.functions
            for line in decoder.lines(code.read(start, size), 0)
        ]

    assert len(expected := instructions("plain.hsaco")) > 500
    assert instructions("labelled.hsaco") == expected


def test_objects_keep_their_notes_through_a_separate_link(project):
    kernel = "define amdgpu_kernel void @{}(ptr %p) {{\nstore volatile i32 1, ptr %p\nret void\n}}"
    project.write({"a.ll": kernel.format("a"), "b.ll": kernel.format("b")})
    project.succeeds("""
        amdclang --target=amdgcn-amd-amdhsa -w -O2 -c a.ll b.ll
        $ROCM_PATH/llvm/bin/ld.lld -shared a.o b.o -o both.hsaco""")
    notes = read_notes(CodeObject((project.folder / "both.hsaco").read_bytes()))
    assert {name: note.accesses[0].is_volatile for name, note in notes.items()} == {
        "a": True,
        "b": True,
    }


def test_added_names_are_not_the_programs(project):
    """LLVM names a select `.1`, and a variable's value in an unrolled loop `guard.0.1`."""
    kernel = """
        @tile = addrspace(3) global [64 x i32] poison
        define amdgpu_kernel void @k(i32 %.1, i32 %guard.0.1) {
          %1 = getelementptr i32, ptr addrspace(3) @tile, i32 %.1
          %2 = sdiv i32 %.1, %guard.0.1
          store volatile i32 %2, ptr addrspace(3) %1
          ret void
        }"""
    project.write({"k.ll": textwrap.dedent(kernel)})
    project.succeeds("amdclang --target=amdgcn-amd-amdhsa -w -O0 -c k.ll")


def test_a_pointer_may_be_returned_through_hundreds_of_calls(gpu):
    source = """
        template <int N> __device__ int* same(int* p) {
          if constexpr (N) return same<N - 1>(p); else return p;
        }
        extern "C" __global__ void k(int* p) { int a[9]; same<300>(a)[*p] = 1; }"""
    assert "k" in read_notes(CodeObject(compile_code_object(source, gpu, ["-O0"])))


@pytest.mark.parametrize(
    ("level", "statement"), [("-O0", "*p++ = 1;"), ("-O3", "*p = 1; p = *in++ ? p + 3 : a + *in;")]
)
def test_tracing_pointers_takes_linear_time(gpu, monkeypatch, tmp_path, level, statement):
    steps, step = [], FunctionPointers._step
    monkeypatch.setattr(FunctionPointers, "_step", lambda *x: steps.append(x) or step(*x))
    body = f"__shared__ int a[999]; int* p = a; {statement * 100} *in = a[*in];"
    compile_code_object(f"__global__ void k(int* in) {{ {body} }} // {tmp_path}", gpu, [level])
    assert 100 < len(steps) < 2000


def test_a_large_module_gets_the_same_notes_from_fewer_dumps(gpu, monkeypatch, tmp_path):
    source = (
        ARRAYS.replace("größe", "arrays")
        + """
    #define KERNEL(name) extern "C" __global__ void name(int* p)
    KERNEL(maths) { p[0] = sqrtf(p[threadIdx.x]); }
    KERNEL(polls) { while (*(volatile int*)p) {} }
    KERNEL(counts) { atomicAdd(p, 1); }
    KERNEL(fences) { p[0] = 1; __threadfence(); p[1] = 1; }
    KERNEL(assembly) { asm volatile("s_nop 0" ::: "memory"); }
    KERNEL(locals) { int a[99]; a[p[0]] = 1; a[p[1]] = 2; *p = a[p[2]]; }"""
    )
    monkeypatch.setattr(code_generation, "_LARGE_MODULE_BYTES", 0)
    chosen = read_notes(CodeObject(compile_code_object(f"{source} // {tmp_path}", gpu)))
    monkeypatch.setattr(code_generation, "plain_functions", lambda _: set())
    whole = read_notes(CodeObject(compile_code_object(f"{source} // {tmp_path} whole", gpu)))
    spared = {name: whole[name]._replace(count=None) for name in ("other", "maths")}
    assert chosen == whole | spared


@pytest.mark.parametrize("source", ["bounds.hip", "races.hip"])
def test_check_finds_the_same_with_relocatable_code(softwave_cli, tmp_path, source):
    marks = dict.fromkeys(re.findall(r"// BUG (\w+)", (CHECKED / source).read_text()))
    cases = [name for name in marks if name not in ("lock_within_wave", "too_many_for_barrier")]

    def findings(flags):
        report = tmp_path / f"findings{flags}.json"
        options = [f"--cflags={flags}", "--json", report]
        softwave_cli("check", *options, source, "faulty", *cases, cwd=CHECKED, check=False)
        # Either of two kernels that race may come second, and so be the finding's own.
        return {
            (
                each["kind"],
                frozenset({each["kernel"], *(site["kernel"] for site in each["sites"])}),
                frozenset((site["kernel"], site["line"]) for site in each["sites"]),
            )
            for each in json.loads(report.read_text())["findings"]
        }

    plain = findings("")
    assert len(plain) >= len(cases) > 10
    assert findings("-fgpu-rdc") == plain


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("(amdgpu-lower-buffer-fat-pointers)", "(renamed)", "for -print-after=amdgpu-lower-buf"),
        ("(si-memory-legalizer)", "(renamed)", "for -print-before=si-memory-legalizer"),
        ("# Machine code for function other", "# Machine function other", "about other"),
        ("= type { ", "= type { novel, ", "cannot read the types"),
        ("(amdgpu-unify-divergent-exit-nodes)", "(renamed)", "from making wrong code"),
    ],
)
def test_a_dump_that_is_not_understood_is_an_error(gpu, monkeypatch, tmp_path, old, new, complaint):
    run = code_generation.run_tool
    monkeypatch.setattr(code_generation, "run_tool", lambda line: run(line).replace(old, new))
    with pytest.raises(SetupError, match=complaint):
        compile_code_object(f"{ARRAYS} // {tmp_path}", gpu)


def test_the_users_own_dumps_are_printed(project):
    project.write({"k.hip": f"#include <hip/hip_runtime.h>\n{ARRAYS}"})
    printed = project.succeeds("hipcc --genco -mllvm -print-after=si-fold-operands k.hip 2>&1")
    assert "(si-fold-operands)" in printed and "si-memory-legalizer" not in printed


def test_a_kernel_that_the_back_end_drops_needs_no_notes(gpu):
    unfit = '__attribute__((target("s-memrealtime"))) __global__ void unfit(int* p) { *p = 1; }'
    code = compile_code_object(ARRAYS + unfit, gpu)
    assert set(CodeObject(code).kernels) == {"größe", "other"}
