"""What a HIP program pays besides its kernels: start-up, launches and memory."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from pathlib import Path
from typing import NamedTuple

import softwave
from benchmarks.problem import WrongResult

PROGRAMS = Path(__file__).with_name("programs")
_COLD_STARTS = 2
_LAUNCHES = 200


class Usage(NamedTuple):
    seconds: float
    peak_bytes: int  # of the largest process, the compiler included
    output: str


def measure(options: Namespace) -> None:
    hello = options.program or PROGRAMS / "hello.hip"
    if not options.warm_only:
        cold = []
        for _ in range(_COLD_STARTS):
            with tempfile.TemporaryDirectory() as empty:
                cold.append(_run(hello, options, SOFTWAVE_CACHE_DIR=empty))
        _report(f"{hello.name}, empty cache", *_start_up(min(cold)))
    warm = min(_run(hello, options) for _ in range(options.repeats + 1))
    _report(f"{hello.name}, warm cache", *_start_up(warm))

    usage = _run(PROGRAMS / "memory.hip", options)
    own = int(usage.output) // (2 if options.backend == "cuda" else 1)  # half is on the card
    _report("peak memory", f"{own / 1e6:.0f} MB + {(usage.peak_bytes - own) / 1e6:.0f} MB")

    ours = _launch_times(_run(PROGRAMS / "launches.hip", options).output)
    has_twin = options.backend == "cuda" and shutil.which("nvcc")
    theirs = _launch_times(_run_with_nvcc(PROGRAMS / "launches.hip")) if has_twin else {}
    for loop, time_taken in ours.items():
        peer = theirs.get(loop)
        beside = [f"CUDA {peer:.2f} us", f"ratio {time_taken / peer:.2f}"] if peer else []
        _report(f"launch, {loop}", f"{time_taken:.2f} us", *beside)
    _report("launch, queued from Python", f"{_python_launch(options) * 1e6:.2f} us")


def compile_only(options: Namespace) -> None:
    on_cpu = Namespace(**{**vars(options), "backend": "cpu"})
    for program in (*PROGRAMS.glob("*.hip"), *filter(None, [options.program])):
        _run(program, on_cpu)
    _python_launch(on_cpu)


def _start_up(usage: Usage) -> tuple[str, str]:
    return f"{usage.seconds:.2f} s", f"peak {usage.peak_bytes / 1e6:.0f} MB"


def _report(what: str, *figures: str) -> None:
    print(f"{what:40}{' | '.join(figures)}", flush=True)


def _run(program: Path, options: Namespace, **variables: str) -> Usage:
    settings = [f"--gpu={options.gpu}", f"--backend={options.backend}"]
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "softwave.cli", "run", *settings, program.name],
        cwd=program.parent,  # so that the entry in the cache serves a checkout anywhere
        env={**os.environ, **variables},
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise WrongResult(f"{program.name} ended with {os.waitstatus_to_exitcode(status)}")
    wall = time.perf_counter() - start
    seconds = wall if options.clock == "wall" else usage.ru_utime + usage.ru_stime
    return Usage(seconds, usage.ru_maxrss * 1024, output)


def _run_with_nvcc(program: Path) -> str:
    with tempfile.TemporaryDirectory() as folder:
        twin = Path(folder, "twin")
        subprocess.run(["nvcc", "-O3", "-arch=native", "-x", "cu", program, "-o", twin], check=True)
        return subprocess.run([twin], check=True, stdout=subprocess.PIPE, text=True).stdout


def _launch_times(output: str) -> dict[str, float]:
    return {loop: float(us) for loop, us in (line.split(": ") for line in output.splitlines())}


def _python_launch(options: Namespace) -> float:
    device = softwave.Device(options.gpu, backend=options.backend)
    kernel = device.compile("__global__ void empty() {}")["empty"]

    def batch() -> float:
        start = time.perf_counter()
        for _ in range(_LAUNCHES):
            kernel[1, 64]()
        device.synchronize()
        return (time.perf_counter() - start) / _LAUNCHES

    return min(batch() for _ in range(options.repeats + 1))
