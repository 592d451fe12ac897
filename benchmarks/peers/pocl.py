"""PoCL on one thread, in a process of its own, because it lives in another environment."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.timing import Run
from benchmarks.workloads import Workload, WrongResult


@contextmanager
def start(prefix: Path, workload: Workload, size: str, clock: str, loops: str) -> Iterator[Run]:
    """`prefix` is a conda environment with pocl and pyopencl. `loops` is unrolled or rolled."""
    tools = prefix.absolute() / "bin"
    with subprocess.Popen(
        [tools / "python", "-m", "benchmarks.peers.pocl_worker", workload.name, size, clock, loops],
        cwd=Path(__file__).parents[2],
        env={
            **os.environ,
            "PATH": f"{tools}:{os.environ['PATH']}",
            "POCL_CPU_MAX_CU_COUNT": "1",
            "POCL_MAX_PTHREAD_COUNT": "1",  # its name before PoCL 4
        },
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as worker:

        def answer() -> str:
            if not (line := worker.stdout.readline()):
                raise WrongResult("PoCL's process ended early; its error is above")
            return line

        def run() -> float:
            print(file=worker.stdin, flush=True)
            return float(answer())

        answer()
        yield run
