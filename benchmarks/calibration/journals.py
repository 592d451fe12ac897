"""The first stage: runs an experiment under the profiler, in a process of its own.

A journal holds an empty kernel, a repeat that warms the caches, and the repeat that counts.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.calibration.experiments import EXPERIMENTS, Repeat
from benchmarks.calibration.measurements import read_measurements
from softwave import Device


class RunFailed(Exception):
    pass


def command_for(name: str) -> list[str]:
    return [sys.executable, "-m", "benchmarks.calibration.journals", name]


def record(command: Sequence[str], folder: Path) -> None:
    """Records a journal into a folder, which appears once it is whole, unless it exists."""
    if folder.exists():
        return
    unfinished = folder.absolute().with_name(f".{folder.name}.{os.getpid()}")
    unfinished.mkdir(parents=True)
    variables = {"SOFTWAVE_OBSERVER": f"profile:{unfinished}", "SOFTWAVE_REPRESENTATIVE": "1"}
    try:
        child = subprocess.run(
            command,
            env=os.environ | variables,
            cwd=Path(__file__).parents[2],
            stderr=subprocess.PIPE,
            text=True,
        )
        if child.returncode:
            raise RunFailed(f"it ended with status {child.returncode}:\n{child.stderr}")
        unfinished.rename(folder)
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)


def open_device(gpu: str) -> Device:
    """Opens it with one thread, so that atomics fall in the same order in every run."""
    return Device(gpu, backend="cpu", threads=1)


def perform(gpu: Device, repeat: Repeat) -> None:
    gpu.compile("__global__ void empty() {}")["empty"][1, 1]()
    repeat()
    repeat()
    gpu.synchronize()


if __name__ == "__main__":
    measurement = read_measurements()[sys.argv[1]]
    device = open_device(measurement.gpu)
    perform(device, EXPERIMENTS[measurement.experiment](device, **measurement.parameters))
