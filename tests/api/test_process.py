"""The library within a program's life: start, threads, forks, signals, faults and the exit."""

import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from softwave.native import built_path
from tests.programs.variants import THOROUGH

PROGRAMS = Path(__file__).with_name("programs")
FROM_PYTHON = PROGRAMS / "from_python.py"


@pytest.fixture(scope="session")
def program(build):
    return build("programs/process.hip", "-lroctx64", "-ldl")


@pytest.fixture
def interrupt(environment):
    def interrupted(*command, **variables):
        with subprocess.Popen(
            command,
            env={**environment, **variables},
            stdout=subprocess.PIPE,
            text=True,
            # A shell starts background jobs with SIGINT ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            try:
                assert process.stdout.readline() == "running\n"
                process.send_signal(signal.SIGINT)
                return process.communicate(timeout=60)[0], process.returncode
            finally:
                process.kill()

    return interrupted


def test_signals_locale_rounding_and_environment_stay_as_they_were(program, run, tmp_path):
    # An empty cache makes it import the most.
    result = run(program, "state", LC_ALL="", LANG="C.UTF-8", SOFTWAVE_CACHE_DIR=str(tmp_path))
    assert (result.stdout, result.stderr) == ("49 same\n", "")


def test_a_warm_run_loads_neither_numpy_nor_llvm(program, run):
    run(program, "square")
    maps = run(program, "libraries").stdout
    assert "libamdhip64" in maps
    assert "numpy" not in maps and "llvmlite" not in maps


def test_forks(program, run, backend):
    result = run(program, "fork", SOFTWAVE_BACKEND=backend)
    assert result.stdout.split("child 0\n") == ["4\n", "9\n49\n", "-1\n", "25\n"]
    assert "hipMalloc was called in a child forked after" in result.stderr


def test_a_child_that_only_exits_draws_no_warning(program, run):
    result = run(program, "idle-child")
    assert (result.stdout, result.stderr) == ("9\nchild 0\n", "")


def test_calls_work_after_the_first_thread_has_gone_and_after_main(program, run, backend):
    assert run(program, "late", SOFTWAVE_BACKEND=backend).stdout == "9\n16\n"


def test_any_thread_may_exit(program, run, backend):
    assert run(program, "exit-in-thread", status=9, SOFTWAVE_BACKEND=backend).stderr == ""


def test_ctrl_c_stops_an_endless_kernel(program, interrupt, backend):
    assert interrupt(program, "endless", SOFTWAVE_BACKEND=backend) == ("", -signal.SIGINT)


def test_a_handler_may_exit_during_a_wait(program, interrupt):
    assert interrupt(program, "endless-with-handler") == ("", 5)


def test_eight_processes_share_one_empty_cache(program, run, tmp_path):
    cache = str(tmp_path / "cache")
    with ThreadPoolExecutor(8) as pool:
        runs = [pool.submit(run, program, "square", SOFTWAVE_CACHE_DIR=cache) for _ in range(8)]
    assert {(each.result().stdout, each.result().stderr) for each in runs} == {("49\n", "")}


@pytest.mark.skipif(not shutil.which("mpicc"), reason="Open MPI is not installed")
@pytest.mark.compiler
def test_two_mpi_ranks(build, run):
    includes, libraries = (run("mpicc", f"--showme:{part}").stdout for part in ("compile", "link"))
    ranks = build("programs/ranks.hip", "-DOMPI_SKIP_MPICXX", *includes.split(), *libraries.split())
    options = ("--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader", "-n", "2")
    lines = sorted(run("mpirun", *options, ranks).stdout.splitlines())
    assert lines == ["rank 0: 4950 of 19900", "rank 1: 14950 of 19900"]


@pytest.mark.compiler
def test_a_library_may_take_the_place_of_one_that_was_closed(program, run):
    for answer in "12":
        run(
            "hipcc", PROGRAMS / "plugin.hip", "-shared", "-fPIC", f"-DANSWER={answer}", "-o", answer
        )
    assert run(program, "plugins", "./1", "./2", "./1").stdout == "1\n2\n1\n"


@pytest.mark.compiler
@pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")
def test_a_leak_sanitizer_finds_nothing_of_ours(run, environment):
    run("hipcc", "-c", "-w", "-mprintf-kind=buffered", PROGRAMS / "printing.hip", "-o", "main.o")
    run("g++", "-fsanitize=leak", "main.o", f"-L{environment['ROCM_PATH']}/lib", "-lamdhip64")
    assert "Sanitizer" not in run("./a.out").stderr


def test_a_failed_assertion(program, run, backend):
    result = run(program, "assert", SOFTWAVE_BACKEND=backend)
    assert result.stdout == "hipSuccess\nhipErrorLaunchFailure\n"
    assert "Device-side assertion `value == 1' failed" in result.stderr


def test_a_fault_that_nothing_waits_for_is_told_at_exit(program, run):
    result = run(program, "unchecked-fault", status=70)
    assert (result.stdout, result.stderr.count("square(int*)")) == ("buffered", 1)
    assert "0x1000" in result.stderr and "process.hip:17" in result.stderr


@pytest.mark.parametrize(
    ("words", "status"),
    [("unchecked-fault 3", 3), ("fault-in-handler", 70)],
)
def test_a_fault_that_no_call_returned_replaces_only_success(program, run, words, status):
    assert "memory access fault" in run(program, *words.split(), status=status).stderr


@pytest.mark.parametrize("cause", ["variable", "core dumps", 5, 6])
def test_a_fault_aborts_where_rocm_does(program, run, as_release, cause):
    """By HIP's changelog for 7.0, and as ROCm 7.2.4's and 6.4.3's own runtimes do."""
    limit = ("prlimit", "--core=1:") if cause == "core dumps" else ()
    variables = as_release(cause) if cause in (5, 6) else {}
    variables["HIP_SKIP_ABORT_ON_GPU_ERROR"] = "0" if cause == "variable" else "1"
    result = run(*limit, program, "checked-fault", status=-signal.SIGABRT, **variables)
    assert result.stdout == "before\n"
    assert "process.hip:17" in result.stderr and "aborting as ROCm does" in result.stderr


def test_an_abort_does_not_wait_for_a_thread_that_reads_stdin(program, run):
    variables = {"HIP_SKIP_ABORT_ON_GPU_ERROR": "0"}
    result = run(program, "fault-beside-reader", status=-signal.SIGABRT, **variables)
    assert result.stdout == "before\n"


def test_an_older_release_aborts_at_exit_for_a_fault_that_nothing_waited_for(
    program, run, as_release
):
    run(program, "unchecked-fault", status=-signal.SIGABRT, **as_release(6))


@pytest.mark.parametrize("tool", ["check", "profile"])
def test_a_tool_reports_on_a_program_that_aborted(program, softwave_cli, tmp_path, tool):
    variables = {"HIP_SKIP_ABORT_ON_GPU_ERROR": "0"}
    result = softwave_cli(tool, program, "checked-fault", cwd=tmp_path, env=variables, check=False)
    expected = {"check": "softwave check: 1 error", "profile": "1 dispatch on"}[tool]
    assert result.returncode and expected in result.stderr.partition("aborting as")[2]


@pytest.mark.parametrize(
    ("variable", "value", "words", "printed"),
    [
        ("HIP_LAUNCH_BLOCKING", "1", "blocking", "9"),
        ("AMD_SERIALIZE_KERNEL", "3", "checked-fault unwaited", "before hipErrorIllegalAddress"),
        ("AMD_SERIALIZE_COPY", "2", "blocking fill", "9"),
    ],
)
def test_a_variable_makes_calls_wait(program, run, variable, value, words, printed):
    assert run(program, *words.split(), **{variable: value}).stdout.split() == printed.split()


def test_the_log_level_tells_of_failures_and_then_of_calls(program, run):
    said = run(program, "devices", HIP_VISIBLE_DEVICES="-1", AMD_LOG_LEVEL="1").stderr
    assert "hipGetDeviceCount returned hipErrorNoDevice" in said
    assert "hipGetDeviceCount(count=" in run(program, "devices", AMD_LOG_LEVEL="3").stderr


def test_device_destructors_run_once_at_exit(build, run, backend):
    program = build("programs/destructor.hip", "-fgpu-allow-device-init", "-mprintf-kind=buffered")
    result = run(program, SOFTWAVE_BACKEND=backend, CUDA_CACHE_DISABLE="1")
    assert result.stdout == "exit handler\ndestroyed 8\n"


@pytest.mark.parametrize(
    ("what", "printed"),
    [("launch-in-handler", "4\nhello 5\n"), ("only-late", "16\n"), ("small-stack", "49\n")],
)
def test_a_kernel_is_translated_wherever_it_is_first_launched(
    program, run, backend, tmp_path, what, printed
):
    cold = {"SOFTWAVE_CACHE_DIR": str(tmp_path), "CUDA_CACHE_DISABLE": "1"}
    result = run(program, what, SOFTWAVE_BACKEND=backend, **cold)
    assert (result.stdout, result.stderr) == (printed, "")


@pytest.mark.parametrize("owner", ["globals", "surviving-module", "atexit"])
def test_the_runtime_answers_until_python_has_gone(run, backend, owner):
    result = run(sys.executable, PROGRAMS / "teardown.py", owner, SOFTWAVE_BACKEND=backend)
    assert (result.stdout, result.stderr) == ("hello 7\nall succeeded\n", "")


@pytest.mark.parametrize(
    ("xnack", "expected"), [("0", "hipErrorIllegalAddress 6\n"), ("1", "hipSuccess 36\n")]
)
def test_kernels_reach_ordinary_memory_only_with_xnack(program, run, xnack, expected):
    assert run(program, "ordinary-memory", HSA_XNACK=xnack).stdout == expected


@pytest.mark.parametrize(
    ("visible", "expected"), [("2,0", "hipSuccess 5 3"), ("-1", "hipErrorNoDevice")]
)
def test_visible_devices(program, run, visible, expected):
    result = run(program, "devices", SOFTWAVE_DEVICES="3", HIP_VISIBLE_DEVICES=visible)
    assert result.stdout == expected


def test_a_wrong_setting_is_explained(program, run):
    result = run(program, "devices", SOFTWAVE_THREADS="many")
    assert result.stdout == "hipErrorNotInitialized"
    assert "SOFTWAVE_THREADS" in result.stderr and "Traceback" not in result.stderr


def test_a_python_without_a_library_is_explained(program, run):
    outside_the_sdk = str(built_path("lib"))
    result = run(program, "devices", LD_LIBRARY_PATH=outside_the_sdk, SOFTWAVE_LIBPYTHON="")
    assert result.stdout == "hipErrorNotInitialized"
    assert "--enable-shared" in result.stderr


def test_code_for_another_gpu_names_the_option_to_pass(program, run):
    result = run(program, "square", SOFTWAVE_GPU="gfx90a")
    assert result.stdout == "7\n"
    refused = run(program, "checked-fault", "unwaited", SOFTWAVE_GPU="gfx90a")
    assert refused.stdout == "before\nhipErrorInvalidDeviceFunction\n"
    assert "built for gfx1151; pass --gpu gfx1151" in result.stderr


def test_an_unsupported_call_names_itself_once(program, run):
    result = run(program, "unsupported")
    assert result.stdout == "hipErrorNotSupported\n" * 2
    assert result.stderr == "softwave: hipDestroyTextureObject is not supported\n"


def test_roctx_ranges_nest(program, run):
    result = run(program, "ranges", SOFTWAVE_TRACE="1")
    assert result.stdout == "0 1 1 0 -1 "
    assert "roctxRangePushA(message='outer and inner')" in result.stderr


def test_a_trace_follows_each_call_to_its_dispatch(program, run, backend):
    result = run(program, "square", SOFTWAVE_TRACE="1", SOFTWAVE_BACKEND=backend)
    assert result.stdout == "49\n"
    position = 0
    for text in (
        *("hipMalloc(pointer=0x", "size=4)", "= pointer=0x", "hipMemcpy(", "copy 4 B"),
        *("hipLaunchKernel(", "packet 2 on device 0 stream 0: kernel square(int*), grid 1x1x1"),
        *("dispatch of packet 2: square(int*), workgroups 1, waves 1", "hipFree("),
    ):
        position = result.stderr.index(text, position)


@pytest.mark.parametrize("kind", ["hostcall", "buffered"])
def test_kernels_print_as_the_host_does(build, run, backend, kind):
    # Both kinds share their formatting, and each hostcall adds seconds of translation.
    few = ["-DFEW_FORMATS"] * (kind == "hostcall" and not THOROUGH)
    printing = build("programs/printing.hip", f"-mprintf-kind={kind}", "-Wno-format", *few)
    host, device, ranks = run(printing, SOFTWAVE_BACKEND=backend).stdout.split("---\n")
    assert device == host
    expected = [f"thread {100 * b + t}" for b in range(5) for t in range(100) if t % 3]
    assert sorted(ranks.splitlines()) == sorted(expected)


def test_hip_python_compiles_and_runs_a_kernel(run, backend):
    pytest.importorskip("hip")
    assert run(sys.executable, FROM_PYTHON, SOFTWAVE_BACKEND=backend).stdout == "running\n9900\n"


def test_ctrl_c_reaches_a_python_program_as_an_exception(interrupt):
    pytest.importorskip("hip")
    assert interrupt(sys.executable, FROM_PYTHON, "forever") == ("interrupted\n", -signal.SIGINT)


ARENA = """
#include <hip/hip_runtime.h>
__global__ void ends(char *arena, size_t size) { arena[size - 1] = arena[0] + 7; }
int main() {
  hipDeviceProp_t card;
  char *arena, last = 0;
  if (hipGetDeviceProperties(&card, 0)) return 1;
  size_t size = card.totalGlobalMem / 4 * 3;
  if (hipMalloc(&arena, size) || hipMemset(arena, 1, 1)) return 2;
  ends<<<1, 1>>>(arena, size);
  return hipMemcpy(&last, arena + size - 1, 1, hipMemcpyDeviceToHost) || last != 8;
}
"""


def test_an_arena_may_be_larger_than_the_hosts_memory(run_hip):
    """AMReX takes three quarters of the card as it starts: 144 GiB of this one."""
    run_hip(ARENA, options=["--gpu", "mi300x"])


def test_a_library_of_another_version_is_named_and_not_called():
    call = "from softwave.native import bridge; bridge().softwave_call(bytes(256))"
    result = subprocess.run([sys.executable, "-c", call], capture_output=True, text=True)
    assert result.returncode == 127 and "another version of softwave" in result.stderr
