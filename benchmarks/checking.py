"""What the sanitizer costs, in time and memory: `python -m benchmarks.checking`."""

import argparse
import json
import resource
import subprocess
import sys

import numpy as np

import softwave
from benchmarks import ours
from benchmarks.problem import Problem
from benchmarks.timing import CLOCKS, best_times, checked
from benchmarks.workloads import WORKLOADS

# For each kernel, a size and one with ten times the work.
SIZES = {
    "vector_add": (4_000_000, 40_000_000),
    "reduction": (4_000_000, 40_000_000),
    "sgemm": (512, 1104),
}


def _problem(name: str, size: int) -> Problem:
    return WORKLOADS[name].make(np.random.default_rng(1), size)


def _times(name: str, size: int, threads: int, clock: str, repeats: int) -> dict[str, float]:
    problem, runs = _problem(name, size), {}
    for label, check in (("plain", False), ("checked", True)):
        device = softwave.Device(backend="cpu", threads=threads, check=check)
        runs[label] = checked(ours.load(device, WORKLOADS[name], problem, clock), problem)
    times = best_times(runs, repeats)
    if findings := device.findings():
        sys.exit(str(findings[0]))
    return times


def _resident_bytes() -> int:
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * resource.getpagesize()


def _memory_ratio(name: str, size: int) -> float:
    """The growth of the process, the arrays on the device included, over those arrays."""
    problem, device = _problem(name, size), softwave.Device(backend="cpu", check=True)
    first = ours.load(device, WORKLOADS[name], problem, "wall")
    first.launch()  # loads the translator
    before = _resident_bytes()
    second = ours.load(device, WORKLOADS[name], problem, "wall")
    second.launch()
    second.output()
    allocated = sum(each.nbytes for each in problem.arguments if isinstance(each, np.ndarray))
    return (_resident_bytes() - before) / allocated


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=list(SIZES))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--clock", choices=CLOCKS, default="cpu")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--size", type=int, help="measure one kernel at this size, as JSON")
    options = parser.parse_args()
    if options.size:
        [name] = options.kernels
        memory = _memory_ratio(name, options.size)  # first, while there is no garbage to shrink by
        times = _times(name, options.size, options.threads, options.clock, options.repeats)
        return print(json.dumps({**times, "memory": memory}))

    print("| Kernel | Size | Plain, ms | Checked, ms | Ratio | Memory / allocations |")
    print("|---|---|---|---|---|---|")
    flags = [f"--{name}={getattr(options, name)}" for name in ("threads", "clock", "repeats")]
    for name in options.kernels:
        for size in SIZES[name]:
            command = [sys.executable, "-m", __spec__.name, name, f"--size={size}", *flags]
            plain, check, memory = json.loads(subprocess.check_output(command)).values()
            figures = (f"{x:.1f}" for x in (1e3 * plain, 1e3 * check, check / plain, memory))
            print(f"| {name} | {size:,} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
