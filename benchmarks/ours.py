"""Runs a workload on softwave."""

import numpy as np

import softwave
from benchmarks.problem import Problem, Workload
from benchmarks.timing import CARD_BATCH, Loaded, on_host
from softwave.targets import find_gpu

_WITHOUT_MATRIX_CORES = ("gfx10",)


def supports(gpu: str, workload: Workload) -> bool:
    return not (workload.matrix_cores and find_gpu(gpu).target.startswith(_WITHOUT_MATRIX_CORES))


def compile_kernel(device: softwave.Device, workload: Workload) -> softwave.Kernel:
    # As text, so that the entry in the cache serves a checkout anywhere.
    source = f'#line 1 "{workload.path.name}"\n{workload.path.read_text()}'
    return device.compile(source)[workload.name]


def load(device: softwave.Device, workload: Workload, problem: Problem, clock: str) -> Loaded:
    configured = compile_kernel(device, workload)[problem.grid, problem.block]
    arguments = [device.array(a) if isinstance(a, np.ndarray) else a for a in problem.arguments]

    def launch() -> None:
        configured(*arguments)
        device.synchronize()

    def run_on_card() -> float:
        configured(*arguments)  # keeps the card busy while the rest is queued
        start = device.record()
        for _ in range(CARD_BATCH):
            configured(*arguments)
        return device.record().seconds_since(start) / CARD_BATCH

    def output() -> np.ndarray:
        return problem.output(lambda position: arguments[position].numpy())

    if device.backend == "cuda":
        return Loaded(run_on_card, output, launch)
    return on_host(launch, output, clock)
