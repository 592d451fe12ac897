"""`softwave compare`, between waves of 32 and of 64. Expected values follow from the sources."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.compiler

HERE = Path(__file__).parent
GPUS = ("--gpu", "gfx1151", "--gpu", "gfx90a")
SHUFFLE_REPORT = """\
softwave compare: the first difference
  dispatch  2, broadcast
  buffer    argument 2 (out)
  element   32 (int32)
  gfx1151   32
  gfx90a    0
  in all    64 values of this buffer
  store     scenes.hip:31: out[threadIdx.x] = __shfl(in[threadIdx.x], 0);
A wave has 32 lanes on gfx1151 and 64 on gfx90a"""


@pytest.fixture
def compare(softwave_cli):
    def run(*words, code, **keywords):
        result = softwave_cli("compare", *GPUS, *words, cwd=HERE, check=False, **keywords)
        assert result.returncode == code, result.stderr
        assert "Traceback" not in result.stderr
        return result

    return run


def rows(result):
    lines = (line for line in result.stderr.splitlines() if line.startswith("  "))
    return {name: text.strip() for name, _, text in (line[2:].partition("  ") for line in lines)}


def test_an_assumed_wave_size_in_a_stream_that_waits_for_the_host(compare, backend):
    assert SHUFFLE_REPORT in compare("--backend", backend, "scenes.hip", "waiting", code=66).stderr


def test_a_correct_program_has_no_difference(compare, backend):
    """It has pointers, padding, unset memory, streams, stdin, and launches that fit the GPU."""
    scenes = ("pointers", "reduce", "streams", "input", "rounding", "reordered")
    result = compare("--backend", backend, "scenes.hip", *scenes, stdin="77\n", code=0)
    assert result.stdout == f"{sum(range(1000))}\nread 77\n" * 2
    assert "no difference in 9 dispatches and 1 result\n" in result.stderr
    assert "within the tolerance: 1 float." in result.stderr
    assert "by results alone: count_up; partial_sums" in result.stderr


def test_unlike_launches_are_judged_by_their_results(compare):
    result = compare("scenes.hip", "bad-reduce", code=66)
    found = rows(result)
    assert (found["dispatch"], found["buffer"]) == ("3, total", "argument 3 (out)")
    assert (found["gfx1151"], found["gfx90a"]) == ("499500", "499532")
    assert "from dispatch 2, partial_sums on gfx1151" in result.stderr


def test_memory_behind_a_pointer(compare):
    found = rows(compare("scenes.hip", "bad-pointers", code=66))
    assert found["buffer"] == "argument 1 (in), through the pointer at byte 24"
    assert found["element"].startswith("at byte 8 ")
    assert (found["gfx1151"], found["gfx90a"]) == ("32 (0x00000020)", "64 (0x00000040)")
    assert found["store"].endswith(": in->values[2] = leak ? warpSize : 7;")


def test_the_store_is_the_first_that_differs_and_not_the_last(compare):
    assert rows(compare("scenes.hip", "steps", code=66))["store"].endswith(": *out += warpSize;")


def test_a_managed_variable(compare):
    result = compare("scenes.hip", "variable", code=66)
    assert rows(result)["buffer"] == "the variable last_width"
    assert rows(result)["element"].startswith("at byte 12 ")
    assert "last_width[at] = warpSize;" in rows(result)["store"]


def test_a_fault_on_one_gpu(compare):
    found = rows(compare("scenes.hip", "fault", code=66))
    assert (found["dispatch"], found["gfx1151"]) == ("1, store_far", "no fault")
    assert "memory access fault" in found["gfx90a"]


def test_data_that_the_host_varies_is_blamed(compare):
    result = compare("scenes.hip", "seeded", code=66)
    assert "An input differed already: argument 1 (in), element 0" in result.stderr


def test_a_tolerance_of_zero(compare):
    found = rows(compare("--rtol", "0", "scenes.hip", "rounding", code=66))
    assert found["element"] == "1, component 2 (float32)"


def test_unequal_exit_codes(compare):
    result = compare("scenes.hip", "input", "exit", stdin="5", code=66)
    assert "exit code 0 on gfx1151 and exit code 1 on gfx90a" in result.stderr


def test_a_limit_makes_it_inconclusive(compare):
    result = compare("--limit", "1", "scenes.hip", "input", "large", stdin="5", code=2)
    assert "no difference in 1 dispatch, which is inconclusive" in result.stderr
    assert "raise --limit" in result.stderr


def test_child_processes(compare):
    run = f"'{sys.executable}' -m softwave.cli run --cflags=-fhip-kernel-arg-name scenes.hip"
    result = compare("sh", "-c", f"{run} input && {run} shuffle", stdin="9", code=66)
    assert rows(result)["process"] == "scenes shuffle"
    assert rows(result)["dispatch"] == "2, broadcast"


def test_a_python_script(compare, backend):
    found = rows(compare("--backend", backend, "widths.py", code=66))
    assert found["store"].endswith("((_Float16*)out)[5] = warpSize; }")
    assert (found["buffer"], found["element"]) == ("argument 1 (out)", "5 (float16)")
    assert (found["gfx1151"], found["gfx90a"]) == ("32.0", "64.0")


def test_a_script_that_chooses_its_own_gpu(compare):
    assert "chose Radeon 8060S itself" in compare("widths.py", "gfx1151", code=2).stderr


def test_a_triton_script(compare, backend):
    variables = {"TRITON_CACHE_DIR": os.path.join(os.environ["SOFTWAVE_CACHE_DIR"], "triton")}
    found = rows(compare("--backend", backend, "scaling.py", env=variables, code=66))
    assert (found["dispatch"], found["buffer"]) == ("1, scale", "argument 2 (out)")
    assert found["element"] == "1 (bfloat16)"
    assert (found["gfx1151"], found["gfx90a"]) == ("32.0", "64.0")


@pytest.mark.parametrize("kind", ["file", "endless pipe"])
def test_both_runs_get_the_same_input(kind, tmp_path):
    if kind == "file":
        (tmp_path / "in").write_text("one\ntwo\n")
        ends = [os.open(tmp_path / "in", os.O_RDONLY)]
    else:
        ends = os.pipe()
        os.write(ends[1], b"one\ntwo\n")
    command = [sys.executable, "-m", "softwave.cli", "compare", *GPUS, "head", "-n1"]
    result = subprocess.run(command, stdin=ends[0], capture_output=True, text=True)
    for end in ends:
        os.close(end)
    assert (result.stdout, result.returncode) == ("one\none\n", 2)
    assert "the target ran no kernel" in result.stderr


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (("--gpu", "gfx942", "true"), 2, "name two GPUs"),
        (("--rtol", "nan", "true"), 2, "expected 0 or more"),
        (("no-such-command",), 127, "command not found"),
        (("sh", "-c", "exit 7"), 7, "nothing was compared"),
    ],
)
def test_bad_input(compare, words, code, message):
    assert message in compare(*words, code=code).stderr
