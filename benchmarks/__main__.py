"""Measures softwave's speed, and checks every result. Each time is the best of several runs."""

import argparse
import os
import sys
from pathlib import Path

# NumPy's idle threads spin after a reference product, which would count against the next run.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import softwave
from benchmarks import contests, first_launch, overheads
from benchmarks.problem import SIZES, Workload, WrongResult
from benchmarks.sets import GROUPS, select
from benchmarks.timing import CLOCKS
from benchmarks.workloads import WORKLOADS

_HEADLINE = "vector_add,reduction,sgemm"
_KERNELS = ", ".join([*GROUPS, *WORKLOADS])
_WAITS = {"overheads": overheads, "first-launch": first_launch}


def _kernels(text: str) -> list[Workload]:
    try:
        return select(text.split(","))
    except KeyError as unknown:
        raise argparse.ArgumentTypeError(f"no {unknown} among {_KERNELS}") from None


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _pocl_environment(text: str) -> Path:
    if not Path(text, "bin/python").exists():
        raise argparse.ArgumentTypeError(f"{text} is not an environment: it has no bin/python")
    return Path(text)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("what", nargs="?", default="peers", choices=[*contests.CONTESTS, *_WAITS])
    add("-k", "--kernels", type=_kernels, default=_HEADLINE, help=f"some of {_KERNELS}")
    add("--gpu", default="gfx1151", help="peers: may be several, as in gfx1151,gfx942")
    add("--backend", choices=("cpu", "cuda"), default="cpu")
    add("--size", choices=SIZES, help="default: cpu, gpu on cuda, cores for threads")
    add("--repeats", type=_count, default=7)
    add("--clock", choices=CLOCKS, default="wall", help="cpu leaves out other programs' time")
    add("--pocl", type=_pocl_environment, metavar="ENV", help="conda environment with PoCL")
    add("--threads", type=_count, default=2, help="threads: how many to compare with one")
    add("--program", type=Path, help="overheads: the HIP program whose start-up is timed")
    add("--warm-only", action="store_true", help="overheads: never start from an empty cache")
    add("--compile-only", action="store_true", help="fill the cache for a machine with no compiler")
    options = parser.parse_args()
    if options.what == "threads" and (options.clock, options.backend) != ("wall", "cpu"):
        parser.error("threads needs --clock wall and --backend cpu")
    options.gpus = options.gpu.split(",")
    if options.what != "peers" and len(options.gpus) > 1:
        parser.error(f"{options.what} takes one GPU")
    usual = "gpu" if options.backend == "cuda" else "cores" if options.what == "threads" else "cpu"
    options.size = options.size or usual
    return options


def main() -> None:
    options = _options()
    if wait := _WAITS.get(options.what):
        (wait.compile_only if options.compile_only else wait.measure)(options)
    elif options.compile_only:
        contests.compile_only(options)
    else:
        # Otherwise the timed launches may run in the baseline tier, while LLVM is still at work.
        os.environ.setdefault("SOFTWAVE_HOST_TIER", "optimised")
        sys.exit(0 if contests.hold(options) else 1)


if __name__ == "__main__":
    try:
        main()
    except (WrongResult, softwave.SoftwaveError) as error:
        sys.exit(f"benchmarks: {error}")
