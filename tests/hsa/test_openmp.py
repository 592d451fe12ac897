"""With SOFTWAVE_TEST_ALL_OPENMP=1, every construct runs for both GPUs at both levels."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

from softwave.errors import SetupError
from softwave.toolchain import offload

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
    ("gfx1151", "-O0"): [],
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
    parts = PARTS if os.environ.get("SOFTWAVE_TEST_ALL_OPENMP") else BUILDS[target, level]
    if not parts:
        pytest.skip("set SOFTWAVE_TEST_ALL_OPENMP=1")
    flags, options = f"{level} {only(parts)}", [f"--gpu={target}"]
    result = run_hip(PROGRAMS / "constructs.c", backend=backend, cflags=flags, options=options)
    expected = [*parts[:-1], PRINTED, parts[-1]] if parts == PARTS else parts
    assert (result.stdout.splitlines(), result.stderr) == (expected, "")


def test_the_trace_names_the_transfers_of_each_map(llvm, run_hip):
    result = run_hip(EXAMPLE, options=["--trace"])
    assert "wrong results: 0 of" in result.stdout
    transfers = [
        ("to device" in line, line.rpartition("Size=")[2])
        for line in result.stderr.splitlines()
        if "Copying data" in line
    ]
    x, y = "4194304, Name=x[0:n]", "4194304, Name=y[0:n]"
    assert sorted(transfers) == [(False, y), (True, x), (True, y)]


def test_the_profile_has_the_region_and_its_transfers(llvm, softwave_cli, tmp_path):
    result = softwave_cli("profile", "-o", tmp_path, EXAMPLE.name, cwd=EXAMPLE.parent)
    assert "_main_l11" in result.stderr
    assert (tmp_path / "trace.json").read_text().count("4194304") == 3


def test_check_finds_a_section_that_is_mapped_too_short(mistake):
    result = mistake("check", "short")
    assert "mistakes.c:12: error: write of" in result.stderr
    assert "an allocation of 360 bytes" in result.stderr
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
    assert "no OpenMP device runtime for gfx1201" in mistake("run --gpu=gfx1201").stderr


def test_kernels_and_regions_in_one_file_are_refused(run_hip):
    source = "__global__ void k() {}\nint main() {\n#pragma omp target\n{}\n}"
    assert "Put them in separate files" in run_hip(source, check=False).stderr


def test_missing_packages_are_named(monkeypatch, tmp_path):
    monkeypatch.setattr(offload, "_LLVM", tmp_path)
    with pytest.raises(SetupError, match="apt install clang-19 clang-tools-19 lld-19 libomp-19"):
        offload.require_llvm()
