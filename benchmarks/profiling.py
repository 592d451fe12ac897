"""What profiling costs: each benchmark kernel's launch with the profiler's probes, and without."""

import argparse
import os
import tempfile
from unittest import mock

import softwave
from benchmarks import ours
from benchmarks.problem import SIZES
from benchmarks.timing import CLOCKS, best_times, checked
from benchmarks.workloads import TEXTBOOK, WORKLOADS


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.profiling", description=__doc__)
    parser.add_argument("kernels", nargs="*", metavar="KERNEL", help="default: the textbook set")
    parser.add_argument("--gpu", default="gfx1151")
    parser.add_argument("--size", choices=SIZES, default="cpu")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--clock", choices=CLOCKS, default="wall")
    options = parser.parse_args()
    if unknown := set(options.kernels) - set(WORKLOADS):
        parser.error(f"no {min(unknown)!r} among {', '.join(WORKLOADS)}")

    with tempfile.TemporaryDirectory() as journals:
        devices = {"plain": softwave.Device(options.gpu, threads=options.threads)}
        with mock.patch.dict(os.environ, SOFTWAVE_OBSERVER=f"profile:{journals}"):
            devices["profiled"] = softwave.Device(options.gpu, threads=options.threads)
        print(f"{'Kernel':18}{'Plain, ms':>12}{'Profiled, ms':>14}{'Ratio':>8}")
        for workload in map(WORKLOADS.__getitem__, options.kernels or TEXTBOOK):
            if not ours.supports(options.gpu, workload):
                continue
            problem = workload.problem(options.size)
            runs = {
                name: checked(ours.load(device, workload, problem, options.clock), problem)
                for name, device in devices.items()
            }
            plain, profiled = (1000 * time for time in best_times(runs, options.repeats).values())
            print(f"{workload.name:18}{plain:12.1f}{profiled:14.1f}{profiled / plain:8.1f}")


if __name__ == "__main__":
    main()
