"""The cycles of each instruction before any has run: for a lone wave, whose loads hit in L2."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container
from typing import TYPE_CHECKING

import numpy as np

from softwave.isa.properties import Unit
from softwave.timing.issue import issue_cycles
from softwave.timing.simulator import Floats

if TYPE_CHECKING:
    from softwave.record.probes import Probes
    from softwave.targets import Gpu
    from softwave.timing.issue import KernelModel


def unloaded_cycles(
    gpu: Gpu, model: KernelModel, probes: Probes, entries: Container[int]
) -> Floats:
    """Times one pass through the listing, from top to bottom. A wait counts for its request.

    The wave may come to the `entries` from elsewhere, so no request stays open across one.
    """
    listing, wave_size = probes.listing, probes.kernel.wave_size
    rates, core = gpu.rates, gpu.rates.core
    latencies: dict[str, int] = {
        Unit.VMEM: rates.latency_cycles["L2"],
        Unit.LDS: core.lds_latency,
        Unit.SMEM: core.scalar_latency,
    }
    delays: dict[str, int] = {Unit.BRANCH: core.branch_cycles, Unit.BARRIER: core.barrier_cycles}
    cycles, now = np.zeros(len(listing)), 0.0
    ready: dict[int, float] = {}  # by register
    requests: dict[int, list[tuple[int, float]]] = defaultdict(list)  # rows and ends, by counter
    for index, (record, row) in enumerate(zip(model.records, listing, strict=True)):
        for counter, limit in enumerate(record["waits"].tolist()):
            while len(requests[counter]) > (0 if index in entries else limit):
                request, end = requests[counter].pop(0)
                cycles[request] += max(end - now, 0)
                now = max(end, now)
        start = max([now, *(ready.get(register, 0) for register in _registers(record["reads"]))])
        hold, latency = record["hold"], record["latency"]
        if row.unit in (Unit.VALU, Unit.MATRIX):
            hold = issue_cycles(gpu, wave_size, row)
            latency = hold + core.valu_pipeline
        elif row.unit in latencies:
            requests[record["counter"]].append((index, start + latencies[row.unit]))
        hold += delays.get(row.unit, 0)
        ready |= dict.fromkeys(_registers(record["writes"]), start + latency)
        cycles[index], now = start + hold - now, start + hold
    return cycles


def _registers(spans: Floats) -> list[int]:
    return [each for first, count in spans.tolist() for each in range(first, first + count)]
