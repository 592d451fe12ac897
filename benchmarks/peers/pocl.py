"""The same source as OpenCL, on one thread of PoCL, which runs in a process of its own."""

import os
import pickle
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.problem import Problem, Workload, WrongResult
from benchmarks.timing import Loaded, Run, best_times, checked

_INDICES = {
    "threadIdx": "get_local_id",
    "blockIdx": "get_group_id",
    "blockDim": "get_local_size",
    "gridDim": "get_num_groups",
}
# For each limit in SOFTWAVE_HOST_ISA, PoCL's library and the CPU that it compiles for.
_LIMITS = {"avx2": ("avx2", "haswell"), "sse4": ("sse41", "penryn"), "sse2": ("sse2", "x86-64")}


def as_opencl(source: str) -> str:
    def signature(match: re.Match[str]) -> str:
        parameters = (f"__global {p}" if "*" in p else p for p in match[2].split(","))
        waves = "__attribute__((intel_reqd_sub_group_size(warpSize)))" if "__shfl" in source else ""
        return f"{waves} __kernel void {match[1]}({','.join(parameters)})"

    def index(match: re.Match[str]) -> str:
        return f"(int){_INDICES[match[1]]}({'xyz'.index(match[2])})"

    text = re.sub(r'extern "C" __global__ void (\w+)\(([^)]*)\)', signature, source)
    text = re.sub("#include.*", "", text)
    text = re.sub(r"struct (\w+) {", r"typedef struct \1 \1;\n\g<0>", text)
    text = re.sub(rf"({'|'.join(_INDICES)})\.([xyz])", index, text)
    return Path(__file__).with_name("hip_in_opencl.h").read_text() + text


class Pocl:
    """Calls the methods of pocl_worker.Worker."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process

    def _call(self, *request: Any) -> Any:
        try:
            pickle.dump(request, self._process.stdin, protocol=5)
            self._process.stdin.flush()
            result = pickle.load(self._process.stdout)
        except (EOFError, BrokenPipeError):
            raise WrongResult("PoCL's process ended early; its error is above") from None
        if isinstance(result, RuntimeError):
            raise WrongResult(f"PoCL: {result}")
        return result

    def _load(self, source: str, problem: Problem, clock: str) -> Loaded:
        def run() -> float:
            return self._call("run", source, clock)

        self._call("clear", problem.outputs)
        return Loaded(run, lambda: problem.output(lambda at: self._call("read", at)), run)

    def checked(self, workload: Workload, problem: Problem, clock: str) -> Run:
        """Keeps the faster of two builds: with the source's `#pragma unroll`, and without."""
        self._call("set_up", *problem.shape, problem.arguments)
        source = as_opencl(workload.path.read_text())
        sources = dict.fromkeys([source, re.sub("#pragma unroll.*", "", source)])
        runs = {each: checked(self._load(each, problem, clock), problem) for each in sources}
        times = best_times(runs, 2)
        return runs[min(times, key=times.__getitem__)]


@contextmanager
def start(prefix: Path) -> Iterator[Pocl]:
    """`prefix` is a conda environment with pocl and pyopencl."""
    tools = prefix.absolute() / "bin"
    variables = {"PATH": f"{tools}:{os.environ['PATH']}", "POCL_CPU_MAX_CU_COUNT": "1"}
    if limit := _LIMITS.get(os.environ.get("SOFTWAVE_HOST_ISA", "")):
        variables["POCL_KERNELLIB_NAME"], variables["POCL_LLVM_CPU_NAME"] = limit
    with subprocess.Popen(
        [tools / "python", "-m", "benchmarks.peers.pocl_worker"],
        cwd=Path(__file__).parents[2],
        env=os.environ | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as process:
        yield Pocl(process)
