"""With SOFTWAVE_TEST_THOROUGH=1, every construct runs in every build."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from softwave.errors import SetupError
from softwave.toolchain.openmp import offload
from tests.programs.variants import THOROUGH

PROGRAMS = Path(__file__).with_name("programs")
EXAMPLE = Path(__file__).parents[2] / "examples/openmp_saxpy.c"
PARTS = [
    *("levels_of_parallelism", "map_types", "data_regions", "device_pointers", "large_transfer"),
    *("reductions", "deferred_regions", "maths_and_printing"),
]
PRINTED = "on the device: 1,  0.75, 1099511627776%, z, [  ab]"
# Unoptimised kernels take seconds each to translate.
BUILDS = {
    ("gfx1151", "-O2"): PARTS,
    ("gfx90a", "-O2"): ["reductions"],
    ("gfx1201", "-O2"): ["reductions"],
    ("gfx1151", "-O0"): ["large_transfer"],
    ("gfx90a", "-O0"): ["map_types"],
}


def only(parts):
    return "-DPARTS=" + "".join(f"PART({part})" for part in parts)


@pytest.fixture
def llvm():
    try:
        offload.require_llvm()
    except SetupError as error:
        pytest.skip(str(error))


@pytest.fixture
def mistake(llvm, softwave_cli):
    def run(command, *arguments, **keywords):
        words = [*command.split(), "mistakes.c", *arguments]
        return softwave_cli(*words, cwd=PROGRAMS, check=False, **keywords)

    return run


@pytest.mark.parametrize(("target", "level"), BUILDS)
def test_constructs(llvm, run_hip, backend, target, level):
    parts = PARTS if THOROUGH else BUILDS[target, level]
    flags, options = f"{level} {only(parts)}", [f"--gpu={target}"]
    result = run_hip(PROGRAMS / "constructs.c", backend=backend, cflags=flags, options=options)
    expected = [*parts[:-1], PRINTED, parts[-1]] if parts == PARTS else parts
    assert (result.stdout.splitlines(), result.stderr) == (expected, "")


def test_the_trace_names_the_transfers_of_each_map(llvm, run_hip, backend):
    result = run_hip(EXAMPLE, backend=backend, options=["--trace"])
    assert "wrong results: 0 of" in result.stdout
    copies = re.findall(r"copy 4194304 B .*, (.+) the device for openmp_saxpy.c:11", result.stderr)
    assert sorted(copies) == ["x[0:n] to", "y[0:n] from", "y[0:n] to"]


def test_mappers_and_the_c_library(llvm, softwave_cli, tmp_path):
    flags = ("-O2", "-g", "-fopenmp", "-fopenmp-target-fast", "-lm", "-o", tmp_path / "a")
    softwave_cli("cc", "records.c", *flags, cwd=PROGRAMS)
    trace = softwave_cli("run", "--trace", tmp_path / "a").stderr
    assert re.search(r"copy 8 B .*, w.letters\[0:w.count] from the device for records.c:15", trace)
    refusal = softwave_cli("run", "--gpu=gfx942", tmp_path / "a", check=False).stderr
    assert "built for gfx1151: choose that with --gpu" in refusal


@pytest.mark.parametrize("flags", ["-Wall", "-x c++ -include stdio.h -include expect.h"])
def test_updates_with_gaps_and_last_values(llvm, softwave_cli, flags):
    result = softwave_cli("run", f"--cflags=-O1 {flags}", "clauses.c", cwd=PROGRAMS)
    assert (result.stdout, result.stderr) == ("", "")


@pytest.mark.parametrize(
    "directive",
    [
        "#pragma omp target teams distribute parallel for \\\n  lastprivate(last)",
        "#pragma omp target teams distribute parallel for simd LAST(i, last)",
        "OMP(target teams) OMP(distribute parallel for LAST(last))",
        '_Pragma("omp target parallel for lastprivate(conditional: last)")',
    ],
)
def test_a_lastprivate_that_would_be_wrong_is_refused(llvm, softwave_cli, tmp_path, directive):
    macros = "#define OMP(x) TEXT(omp x)\n#define TEXT(...) _Pragma(#__VA_ARGS__)\n"
    macros += "#define LAST(...) lastprivate(__VA_ARGS__)\n"
    loop = f"int main() {{\nint i, last;\n{directive}\nfor (i = 0; i < 9; i++) last = i;\n}}"
    (tmp_path / "lóop.h").write_text(loop)
    (tmp_path / "a.c").write_text(f'{macros}#include "lóop.h"')
    result = softwave_cli("run", "a.c", cwd=tmp_path, check=False)
    assert result.returncode == 1
    assert re.search(r"lóop.h:3: lastprivate\(.*last\) is not supported", result.stderr)


def test_a_reset_of_hip_leaves_what_openmp_has_mapped(llvm, run_hip):
    source = """
        #include <hip/hip_runtime_api.h>
        #include <stdio.h>
        int main() {
          int value = 40;
          #pragma omp target data map(value)
          for (int round = 0; round < 2; round++) {
            #pragma omp target map(value)
            printf("%d ", ++value);
            if (hipDeviceReset()) puts("failed");
          }
          printf("%d", value);
        }"""
    assert run_hip(source).stdout == "41 42 42"


def test_shared_memory_needs_xnack(llvm, run_hip):
    source = """
        #pragma omp requires unified_shared_memory
        int main() {
          int *p = new int(1);
          #pragma omp target
          *p = 0;
          return *p;
        }"""
    assert "set HSA_XNACK=1" in run_hip(source, check=False).stderr
    assert not run_hip(source, env={"HSA_XNACK": "1"}).stderr


def test_the_profile_names_the_transfers_that_happen(llvm, softwave_cli, tmp_path):
    """By the specification's rules: what is present already is not copied again."""
    flags = f"--cflags=-O2 {only(PARTS)}"
    result = softwave_cli("profile", "-o", tmp_path, flags, "constructs.c", cwd=PROGRAMS)
    assert "_add_to_l17" in result.stderr
    assert "host to device of values[0:MANY] (constructs.c:106)" in result.stderr
    copies = [
        (copy["map"]["line"], copy["map"]["item"], copy["bytes"], copy["to_device"] is not None)
        for copy in json.loads((tmp_path / "run.json").read_text())["transfers"]
        if "values" in copy.get("map", {}).get("item", "") and copy["map"]["line"] < 100
    ]
    assert copies == [
        *((53, "values", 4000, True), (53, "values", 4000, False), (61, "values", 4000, True)),
        *((66, "values[0:8]", 32, False), (68, "values", 4000, False), (71, "values", 4000, True)),
    ]


def test_check_finds_a_section_that_is_mapped_too_short(mistake):
    result = mistake("check", "short")
    assert "mistakes.c:12: error: write of" in result.stderr
    assert "the device's copy of p[0:mapped] (360 bytes)" in result.stderr
    assert "mapped at mistakes.c:9" in result.stderr
    assert mistake("check --leaks").returncode == 0


def test_check_does_not_blame_the_program_for_what_the_runtime_does(llvm, softwave_cli):
    flags, target = f"--cflags=-O2 {only(['reductions'])}", "--gpu=gfx90a"
    result = softwave_cli("check", target, flags, "constructs.c", cwd=PROGRAMS)
    assert (result.stdout, "constructs.c" in result.stderr) == ("reductions\n", False)


@pytest.mark.parametrize(
    ("argument", "message"), [("wild", "wrote address 0x40 at"), ("assert", "executed a trap")]
)
def test_a_fault_ends_the_program(mistake, argument, message):
    result = mistake("run", argument)
    assert result.returncode != 0
    assert message in result.stderr
    assert ("mistake != 'a'" in result.stdout) == (argument == "assert")


def test_separate_files_link_with_hip(llvm, softwave_cli, tmp_path):
    files = {
        "region.h": """
            #include <cmath>
            #pragma omp declare target
            int twice(int);
            #pragma omp end declare target
            inline int root_of_twice(int *p) {
              int result;
              #pragma omp target is_device_ptr(p) map(from : result)
              result = std::sqrt(double(twice(*p)));
              return result;
            }""",
        "main.cpp": """
            #include <cstdio>
            #include "region.h"
            int *filled();
            int main() { std::printf("%d", root_of_twice(filled())); }""",
        "twice.cpp": '#include "region.h"\nint twice(int x) { return 2 * x; }',
        "fill.hip": """
            #include <hip/hip_runtime.h>
            __global__ void fill(int *p) { *p = 32; }
            int *filled() {
              int *p;
              if (!hipMalloc(&p, 4)) fill<<<1, 1>>>(p);
              return hipDeviceSynchronize() ? nullptr : p;
            }""",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    for line in ("-fopenmp -c -MD twice.cpp", "-c fill.hip", "-fopenmp main.cpp twice.o fill.o"):
        softwave_cli("cc", *shlex.split(line), cwd=tmp_path)
    assert "region.h" in (tmp_path / "twice.d").read_text()
    assert subprocess.run(tmp_path / "a.out", capture_output=True, timeout=60).stdout == b"8"


def test_a_region_never_falls_back_to_the_host(mistake):
    result = mistake("run", env={"ROCR_VISIBLE_DEVICES": "5"})
    assert result.returncode != 0
    assert "offloading is mandatory" in result.stderr


def test_a_gpu_without_a_device_runtime_is_named(mistake):
    assert (
        "no OpenMP device runtime for gfx950" in mistake("cc -fopenmp --offload-arch=gfx950").stderr
    )


def test_kernels_and_regions_in_one_file_are_refused(run_hip):
    source = "__global__ void k() {}\nint main() {\n#pragma omp target\n{}\n}"
    assert "Put them in separate files" in run_hip(source, check=False).stderr


def test_missing_packages_are_named(monkeypatch, tmp_path):
    monkeypatch.setattr(offload, "_LLVM", tmp_path)
    with pytest.raises(SetupError, match="apt install clang-19 clang-tools-19 lld-19 libomp-19"):
        offload.require_llvm()
