"""The statuses that the programs expect are the constants of AMD's headers."""

import re
from pathlib import Path

import pytest

from softwave.abi.entries import ENTRIES
from softwave.api.hsa.status import Status
from softwave.api.libraries import libraries, symbol_versions
from softwave.native import built_path
from softwave.toolchain import compile_code_object

PROGRAMS = Path(__file__).with_name("programs")


@pytest.fixture(scope="module")
def run_case(run_hip, gpu, tmp_path_factory):
    code_object = tmp_path_factory.mktemp("hsa") / "kernels.hsaco"
    code_object.write_bytes(compile_code_object((PROGRAMS / "kernels.hip").read_text(), gpu))

    def run(name, **keywords):
        return run_hip(PROGRAMS / "raw.c", code_object, name, cflags="-lhsa-runtime64", **keywords)

    return run


@pytest.mark.parametrize("name", ["dispatch", "signals", "stores", "memory"])
def test_case(run_case, backend, name):
    result = run_case(name, backend=backend)
    assert (result.stdout, result.stderr) == (f"{name}\n", "")


def test_questions_and_a_call_that_is_not_there(run_case):
    assert (
        run_case("questions").stderr == "softwave: hsa_amd_portable_close_dmabuf is not supported\n"
    )


def test_a_malformed_packet_is_an_error_of_its_queue(run_case):
    result = run_case("malformed")
    assert result.stdout == "malformed\n"
    assert "a GPU runs no packet of type 99" in result.stderr
    assert "inside softwave" not in result.stderr


def test_an_error_without_a_callback_ends_the_program(run_case):
    result = run_case("unheard", check=False)
    assert result.returncode == 1
    assert "HSA_STATUS_ERROR_INVALID_PACKET_FORMAT" in result.stderr


def test_a_code_object_for_another_gpu_is_refused(run_case):
    result = run_case("dispatch", options=["--gpu=gfx90a"], check=False)
    assert "hsa_executable_load_agent_code_object" in result.stdout
    assert "pass --gpu gfx1151" in result.stderr


@pytest.mark.compiler
def test_unset_hidden_arguments_and_a_bundle_are_explained(run_hip, softwave_cli, tmp_path):
    source, built = tmp_path / "add.hip", tmp_path / "add.co"
    kernel = 'extern "C" __global__ void add(int *p, int n) { *p = blockDim.x; }'
    source.write_text(f"#include <hip/hip_runtime.h>\n{kernel}")
    for flags, message in (
        ([], "build with --no-gpu-bundle-output"),
        (["--no-gpu-bundle-output"], "the hidden arguments of add are zero"),
    ):
        softwave_cli("cc", "--genco", *flags, source, "-o", built)
        options = {"cflags": "-lhsa-runtime64", "check": False}
        assert message in run_hip(PROGRAMS / "raw.c", built, "dispatch", **options).stderr


def test_statuses_and_parameters_are_those_of_the_headers():
    names = ("hsa.h", "hsa_ext_amd.h")
    text = "".join(built_path(f"include/hsa/{name}").read_text() for name in names)
    text = re.sub(r"/\*.*?\*/|//[^\n]*", "", text, flags=re.DOTALL)
    constants = {name: int(n, 0) for name, n in re.findall(r"(HSA_STATUS_\w+) = (\w+)", text)}
    assert {status.c_name: status.value for status in Status}.items() <= constants.items()

    libraries()
    declared = dict(re.findall(r"\b(hsa_\w+)\s*\(([^*;][^;]*|)\);", text))
    written = [name for name in ENTRIES if name.startswith("hsa_")]
    assert set(written) <= set(symbol_versions("hsa/exports.txt")["ROCR_1"])
    for name in set(written) - {"hsa_amd_memory_async_copy_on_engine"}:
        parameters = re.sub(r"\([^()]*\)", "", declared[name])
        expected = parameters.count(",") + bool(parameters.strip())
        assert len(ENTRIES[name].parameters()) == expected, name
