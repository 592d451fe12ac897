"""What the sanitizer costs, in time and memory: `python -m benchmarks.checking`."""

import argparse
import gc
import os
import resource
import sys
from statistics import geometric_mean
from typing import NamedTuple

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Otherwise the timed launches may run in the baseline tier, while LLVM is still at work.
os.environ.setdefault("SOFTWAVE_HOST_TIER", "optimised")

import numpy as np

import softwave
from benchmarks import ours
from benchmarks.problem import Problem, Workload
from benchmarks.sets import select
from benchmarks.timing import CLOCKS, best_times, checked

# For `--tenfold`: a size, and one with ten times the work.
_TENFOLD = {
    "vector_add": (4_000_000, 40_000_000),
    "reduction": (4_000_000, 40_000_000),
    "sgemm": (512, 1104),
    "spmv": (100_000, 1_000_000),
    "particle_push": (300_000, 3_000_000),
    "counting_sort": (2000, 20_000),
}
_LEAST_MEASURED_BYTES = 2_000_000  # below which the interpreter's own growth is most of it


class Cost(NamedTuple):
    plain: float  # seconds
    checked: float
    memory: float | None  # the growth of the process, the arrays included, over the arrays


def _resident_bytes() -> int:
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * resource.getpagesize()


def _measure(
    devices: dict[str, softwave.Device], workload: Workload, size: int, options: argparse.Namespace
) -> Cost:
    problem: Problem = workload.make(np.random.default_rng(1), size)
    runs = {
        name: checked(ours.load(device, workload, problem, options.clock), problem)
        for name, device in devices.items()
    }
    times = best_times(runs, options.repeats)
    gc.collect()
    before = _resident_bytes()
    again = ours.load(devices["checked"], workload, problem, options.clock)
    again.launch()
    again.launch()
    growth = _resident_bytes() - before
    if findings := devices["checked"].findings():
        sys.exit(str(findings[0]))
    allocated = sum(each.nbytes for each in problem.arguments if isinstance(each, np.ndarray))
    memory = growth / allocated if allocated >= _LEAST_MEASURED_BYTES else None
    return Cost(times["plain"], times["checked"], memory)


def _sum_up(what: str, ratios: dict[str, float]) -> None:
    if ratios:
        worst, mean = max(ratios, key=ratios.__getitem__), geometric_mean(ratios.values())
        print(f"{what}: mean of {len(ratios)} is {mean:.1f}, worst is {worst}, {ratios[worst]:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-k", "--kernels", default="tuned", help="kernels and sets, as for `python -m benchmarks`")
    add("--tenfold", action="store_true", help="some kernels at two sizes, in place of -k")
    add("--gpu", default="gfx1151")
    add("--threads", type=int, default=1)
    add("--clock", choices=CLOCKS, default="cpu")
    add("--repeats", type=int, default=3)
    options = parser.parse_args()
    devices = {
        name: softwave.Device(options.gpu, backend="cpu", threads=options.threads, check=check)
        for name, check in (("plain", False), ("checked", True))
    }
    print("| Kernel | Size | Plain, ms | Checked, ms | Time | Memory |\n|---|---|---|---|---|---|")
    costs = {}
    for workload in select(list(_TENFOLD) if options.tenfold else options.kernels.split(",")):
        if not ours.supports(options.gpu, workload):
            continue
        for size in _TENFOLD[workload.name] if options.tenfold else [workload.sizes["cpu"]]:
            cost = costs[workload.name] = _measure(devices, workload, size, options)
            figures = 1e3 * cost.plain, 1e3 * cost.checked, cost.checked / cost.plain, cost.memory
            cells = " | ".join("" if each is None else f"{each:.1f}" for each in figures)
            print(f"| {workload.name} | {size:,} | {cells} |", flush=True)
    print()
    _sum_up("Time", {name: cost.checked / cost.plain for name, cost in costs.items()})
    _sum_up("Memory", {name: cost.memory for name, cost in costs.items() if cost.memory})


if __name__ == "__main__":
    main()
