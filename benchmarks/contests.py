"""Each contest times one kernel in several ways, and prints the ratios."""

import multiprocessing
import os
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import product
from statistics import geometric_mean
from typing import NamedTuple

import softwave
from benchmarks import ours
from benchmarks.peers import pocl, simd
from benchmarks.problem import Problem, Workload, WrongResult
from benchmarks.sets import EVERY_WORKLOAD, SETS
from benchmarks.timing import Run, best_times, checked
from softwave.targets import GPUS


class Entry(NamedTuple):
    """What a contest needs to set up its contestants."""

    options: Namespace
    workload: Workload
    problem: Problem
    cleanup: ExitStack
    pocl: pocl.Pocl | None

    def softwave(self, gpu: str, threads: int) -> Run:
        device = softwave.Device(gpu, backend=self.options.backend, threads=threads, shared=False)
        loaded = ours.load(device, self.workload, self.problem, self.options.clock)
        return checked(loaded, self.problem)


def _gpus(options: Namespace, workload: Workload) -> list[str]:
    others = [gpu.target for gpu in GPUS] if options.what == "targets" else []
    return [gpu for gpu in dict.fromkeys(options.gpus + others) if ours.supports(gpu, workload)]


def peers(entry: Entry) -> dict[str, Run]:
    """softwave on one thread against PoCL, hand-written vector code or nvcc."""
    options, workload, problem, cleanup, opencl = entry
    runs = {gpu: entry.softwave(gpu, 1) for gpu in _gpus(options, workload)}
    if workload.matrix_cores:
        return runs
    if options.backend == "cuda":
        from benchmarks.peers import nvcc

        runs["nvcc"] = checked(cleanup.enter_context(nvcc.load(workload, problem)), problem)
        return runs
    if opencl and workload.opencl:
        runs["PoCL"] = opencl.checked(workload, problem, options.clock)
    if workload.name in simd.KERNELS:
        runs["SIMD by hand"] = checked(simd.load(workload, problem, options.clock), problem)
    return runs


def threads(entry: Entry) -> dict[str, Run]:
    """One thread against several. As many separate devices show the machine's own limit."""
    gpu, count = entry.options.gpu, entry.options.threads
    copies = [entry.softwave(gpu, 1) for _ in range(count)]
    pool = entry.cleanup.enter_context(ThreadPoolExecutor(count))

    def run_copies() -> float:
        start = time.perf_counter()
        list(pool.map(lambda run: run(), copies))
        return (time.perf_counter() - start) / count

    shared = entry.softwave(gpu, count)
    return {"1 thread": copies[0], f"{count} threads": shared, f"{count} copies, each": run_copies}


def targets(entry: Entry) -> dict[str, Run]:
    """Every GPU against --gpu, on one thread."""
    return {gpu: entry.softwave(gpu, 1) for gpu in _gpus(entry.options, entry.workload)}


Contest = Callable[[Entry], dict[str, Run]]
CONTESTS: dict[str, Contest] = {each.__name__: each for each in (peers, threads, targets)}


def hold(options: Namespace) -> bool:
    """Prints a line for each kernel, and sums up each set. Whether all ran and were right."""
    all_right, results = True, {}
    with ExitStack() as lasting:
        opencl = lasting.enter_context(pocl.start(options.pocl)) if options.pocl else None
        for workload, problem in _problems(options):
            print(f"{workload.name:19}", end="", flush=True)
            if not any(ours.supports(gpu, workload) for gpu in options.gpus):
                print(f"{options.gpu} has no matrix cores")
                continue
            try:
                with ExitStack() as cleanup:
                    entry = Entry(options, workload, problem, cleanup, opencl)
                    times = best_times(CONTESTS[options.what](entry), options.repeats)
            except (WrongResult, softwave.SoftwaveError) as error:
                print(f"FAILED: {error}", flush=True)
                all_right = False
            else:
                print(_line(times, problem.flops, options), flush=True)
                results[workload.name] = times
    _sum_up(results, options.gpus)
    return all_right


def _problems(options: Namespace) -> Iterator[tuple[Workload, Problem]]:
    """To hold a card only briefly, all cores prepare for it, but never while it is timed."""
    kernels = options.kernels
    if options.backend != "cuda":
        yield from ((workload, workload.problem(options.size)) for workload in kernels)
        return
    from benchmarks.peers import nvcc

    def solved(workload: Workload) -> tuple[Workload, Problem]:
        if options.what == "peers" and not workload.matrix_cores:
            nvcc.compile_kernel(workload.path)
        problem = workload.problem(options.size)
        _ = problem.expected
        return workload, problem

    cores = len(os.sched_getaffinity(0))
    with (
        ProcessPoolExecutor(cores, multiprocessing.get_context("spawn")) as processes,
        ThreadPoolExecutor(cores) as pool,
    ):
        for workload in kernels:
            processes.submit(_translate, workload.name, _gpus(options, workload))
        for start in range(0, len(kernels), cores):
            batch = list(pool.map(solved, kernels[start : start + cores]))
            processes.shutdown()
            yield from batch


def _translate(name: str, gpus: list[str]) -> None:
    """Leaves a kernel's translations for the card in the cache."""
    workload = EVERY_WORKLOAD[name]
    for gpu in gpus:
        with suppress(softwave.SoftwaveError):  # the contest reports it
            device = softwave.Device(gpu, backend="cuda")
            ours.load(device, workload, workload.problem("tiny"), "wall").launch()


def _line(times: dict[str, float], flops: int, options: Namespace) -> str:
    first = next(iter(times))
    subjects = [name for name in times if name in options.gpus] or [first]
    parts = [f"{name} {times[name] * 1e3:8.3f} ms" for name in subjects]
    for name in (name for name in times if name not in subjects):
        ratios = (times[subject] / times[name] for subject in subjects)
        figures = " ".join(f"{1 / x if options.what == 'targets' else x:.2f}" for x in ratios)
        parts.append(f"{name} {times[name] * 1e3:7.3f} ms, ratio {figures}")
    if flops:
        parts.append(f"{flops / times[first] / 1e9:.1f} GFLOP/s")
    return " | ".join(parts)


def _sum_up(results: dict[str, dict[str, float]], gpus: list[str]) -> None:
    for (title, members), gpu, peer in product(SETS.items(), gpus, ("PoCL", "nvcc")):
        ratios = {
            name: times[gpu] / times[peer]
            for name, times in results.items()
            if name in members and peer in times
        }
        if len(ratios) > 1:
            worst = max(ratios, key=ratios.__getitem__)
            mean = f"geometric mean of {len(ratios)} is {geometric_mean(ratios.values()):.2f}"
            print(f"{title}, {gpu} over {peer}: {mean}, worst {ratios[worst]:.2f} ({worst})")


def compile_only(options: Namespace) -> None:
    for workload in options.kernels:
        for gpu in _gpus(options, workload):
            ours.compile_kernel(softwave.Device(gpu, backend="cpu"), workload)
