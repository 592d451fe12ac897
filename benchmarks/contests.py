"""Each contest times one kernel in several ways, and prints the ratios."""

import time
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import geometric_mean
from typing import NamedTuple

import softwave
from benchmarks import ours
from benchmarks.peers import pocl, simd
from benchmarks.timing import Run, best_times, checked
from benchmarks.workloads import WORKLOADS, Problem, Workload, WrongResult
from softwave.targets import GPUS


class Entry(NamedTuple):
    """What a contest needs to set up its contestants."""

    options: Namespace
    workload: Workload
    problem: Problem
    cleanup: ExitStack

    def softwave(self, gpu: str, threads: int) -> Run:
        device = softwave.Device(gpu, backend=self.options.backend, threads=threads, shared=False)
        loaded = ours.load(device, self.workload, self.problem, self.options.clock)
        return checked(loaded, self.problem)


def peers(entry: Entry) -> dict[str, Run]:
    """softwave on one thread against PoCL, hand-written vector code or nvcc."""
    options, workload, problem, cleanup = entry
    runs = {"softwave": entry.softwave(options.gpu, 1)}
    if workload.matrix_cores:
        return runs
    if options.backend == "cuda":
        from benchmarks.peers import nvcc

        runs["nvcc"] = checked(cleanup.enter_context(nvcc.load(workload, problem)), problem)
        return runs
    if options.pocl:
        variants = {"PoCL": "unrolled"}
        if "#pragma unroll" in workload.path.read_text():
            variants["PoCL not unrolled"] = "rolled"
        for name, loops in variants.items():
            worker = pocl.start(options.pocl, workload, options.size, options.clock, loops)
            runs[name] = cleanup.enter_context(worker)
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
    names = dict.fromkeys([entry.options.gpu, *(gpu.target for gpu in GPUS)])
    return {name: entry.softwave(name, 1) for name in names if ours.supports(name, entry.workload)}


Contest = Callable[[Entry], dict[str, Run]]
CONTESTS: dict[str, Contest] = {each.__name__: each for each in (peers, threads, targets)}


def hold(contest: Contest, options: Namespace) -> bool:
    """Prints a line for each kernel. Whether all of them ran and were right."""
    all_right, ratios = True, []
    for workload in (WORKLOADS[name] for name in options.kernels):
        print(f"{workload.name:16}", end="", flush=True)
        if not ours.supports(options.gpu, workload):
            print(f"{options.gpu} has no matrix cores")
            continue
        problem = workload.problem(options.size)
        try:
            with ExitStack() as cleanup:
                runs = contest(Entry(options, workload, problem, cleanup))
                times = best_times(runs, options.repeats)
        except (WrongResult, softwave.SoftwaveError) as error:
            print(f"FAILED: {error}", flush=True)
            all_right = False
        else:
            print(_line(times, problem.flops, others_over_first=contest is targets), flush=True)
            if peer := times.get("PoCL") or times.get("nvcc"):
                ratios.append(times["softwave"] / peer)
    if len(ratios) > 1:
        print(f"geometric mean of {len(ratios)} ratios: {geometric_mean(ratios):.2f}")
    return all_right


def _line(times: dict[str, float], flops: int, others_over_first: bool) -> str:
    (first, reference), *others = times.items()
    parts = [f"{first} {reference * 1e3:8.3f} ms"]
    for name, seconds in others:
        ratio = seconds / reference if others_over_first else reference / seconds
        parts.append(f"{name} {seconds * 1e3:.3f} ms, ratio {ratio:.2f}")
    if flops:
        parts.append(f"{flops / reference / 1e9:.1f} GFLOP/s")
    return " | ".join(parts)


def compile_only(options: Namespace, every_gpu: bool) -> None:
    for name in [gpu.target for gpu in GPUS] if every_gpu else [options.gpu]:
        device = softwave.Device(name, backend="cpu")
        for workload in (WORKLOADS[kernel] for kernel in options.kernels):
            if ours.supports(name, workload):
                ours.compile_kernel(device, workload)
