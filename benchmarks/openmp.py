"""An OpenMP saxpy's time over the HIP one's, on 16 Mi floats."""

import argparse
import subprocess
import sys
from pathlib import Path

PROGRAMS = Path(__file__).with_name("programs") / "saxpy"
CLOCKS = {"wall": "CLOCK_MONOTONIC", "cpu": "CLOCK_PROCESS_CPUTIME_ID"}


def milliseconds(program: str, options: argparse.Namespace) -> list[float]:
    flags = f"--cflags=-DROUNDS={options.repeats + 1} -DCLOCK={CLOCKS[options.clock]}"
    settings = [f"--gpu={options.gpu}", f"--backend={options.backend}", flags]
    command = [sys.executable, "-P", "-m", "softwave.cli", "run", *settings, program]
    return [float(word) for word in subprocess.check_output(command, cwd=PROGRAMS).split()]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.openmp", description=__doc__)
    parser.add_argument("--gpu", default="gfx1151")
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--clock", choices=CLOCKS, default="wall")
    options = parser.parse_args()
    times = [milliseconds(program, options) for program in ("hip.hip", "openmp.cpp")]
    print(f"{'':18}{'HIP, ms':>10}{'OpenMP, ms':>12}{'Ratio':>8}")
    for what, hip, openmp in zip(("Kernel alone", "With transfers"), *times, strict=True):
        print(f"{what:18}{hip:10.1f}{openmp:12.1f}{openmp / hip:8.2f}")


if __name__ == "__main__":
    main()
