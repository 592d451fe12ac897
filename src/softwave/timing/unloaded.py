"""The cycles of each instruction before any has run: for a lone wave, whose loads hit in L2."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Sequence
from typing import TYPE_CHECKING

import numpy as np

from softwave.timing.rates import issue_cycles
from softwave.timing.simulator import Floats

if TYPE_CHECKING:
    from softwave.targets import Gpu
    from softwave.timing.steps import Code, Row


def unloaded_cycles(
    gpu: Gpu, code: Code, listing: Sequence[Row], wave_size: int, entries: Container[int]
) -> Floats:
    """The wave runs the listing from top to bottom, and a wait counts for its request.

    It may come to the `entries` from elsewhere, so no request stays open across one.
    """
    rates, core = gpu.rates, gpu.rates.core
    latencies = {"vmem": rates.latency_cycles["L2"], "lds": core.lds_latency}
    latencies["smem"] = core.scalar_latency
    cycles, now = np.zeros(len(listing)), 0.0
    ready: dict[int, float] = {}  # by register
    requests: dict[int, list[tuple[int, float]]] = defaultdict(list)  # rows and ends, by counter
    for index, (step, row) in enumerate(zip(code.steps, listing, strict=True)):
        for counter, limit in enumerate(step["waits"].tolist()):
            while len(requests[counter]) > (0 if index in entries else limit):
                request, end = requests[counter].pop(0)
                cycles[request] += max(end - now, 0)
                now = max(end, now)
        start = max([now, *(ready.get(register, 0) for register in _registers(step["reads"]))])
        hold, latency = step["hold"], step["latency"]
        if row["unit"] in ("valu", "matrix"):
            hold = issue_cycles(gpu, wave_size, row)
            latency = hold + core.valu_pipeline
        elif row["unit"] in latencies:
            requests[step["counter"]].append((index, start + latencies[row["unit"]]))
        hold += {"branch": core.branch_cycles, "barrier": core.barrier_cycles}.get(row["unit"], 0)
        ready |= dict.fromkeys(_registers(step["writes"]), start + latency)
        cycles[index], now = start + hold - now, start + hold
    return cycles


def _registers(spans: Floats) -> list[int]:
    return [each for first, count in spans.tolist() for each in range(first, first + count)]
