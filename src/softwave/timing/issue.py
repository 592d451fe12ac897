"""The simulator's issue records of a kernel, as far as they are known before anything has run."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from softwave.isa.properties import Element, Operation, Unit
from softwave.timing.simulator import (
    ISSUE_RECORD,
    LDS_ACCESSES,
    LOADS,
    READS,
    REASONS,
    SCALAR_LOADS,
    SLOTS,
    STORES,
    UNITS,
    WRITES,
    Floats,
    Records,
)

if TYPE_CHECKING:
    from softwave.record.kernels import ListingRow
    from softwave.record.probes import Probes
    from softwave.targets import Gpu

_QUARTER_RATE = (Operation.TRANSCENDENTAL, Operation.WIDE_MULTIPLY)


class KernelModel(NamedTuple):
    """A kernel as the timing model sees it. Each array has an entry for each instruction."""

    records: Records  # `Workload` adds what depends on the counters
    lane_bytes: Floats  # that an access moves for each lane
    passes_by: NDArray[np.bool_]  # it goes straight to L2
    swaps: NDArray[np.bool_]
    has_generic_address: NDArray[np.bool_]


def model_kernel(gpu: Gpu, probes: Probes) -> KernelModel:
    count = len(probes.listing)
    lane_bytes, (passes_by, swaps) = np.zeros(count), np.zeros((2, count), bool)
    for site in probes.sites:
        lane_bytes[site.rows], swaps[site.rows] = max(site.size, 4), site.swaps
        passes_by[site.rows] = site.coherent or site.use != "load"
    is_generic = np.array([each.has_generic_address for each in probes.traits], bool)
    return KernelModel(_issue_records(gpu, probes), lane_bytes, passes_by, swaps, is_generic)


def issue_cycles(gpu: Gpu, wave_size: int, row: ListingRow) -> float:
    """Returns how long an instruction keeps a SIMD's vector or matrix unit busy."""
    if row.unit == Unit.MATRIX:
        macs = gpu.rates.matrix_macs_per_cycle
        return row.operations / 2 / macs.get(row.type, macs[Element.F16])
    slowdown = 4 if row.operation in _QUARTER_RATE else 1
    if row.type == Element.F64:
        slowdown *= gpu.rates.f64_slowdown
    return wave_size / gpu.generation.simd_lanes * slowdown


def _issue_records(gpu: Gpu, probes: Probes) -> Records:
    core, records = gpu.rates.core, np.zeros(len(probes.listing), ISSUE_RECORD)
    records["counter"], records["waits"], records["busy"] = -1, SLOTS, core.issue_interval
    for record, row, traits in zip(records, probes.listing, probes.traits, strict=True):
        record["hold"] = traits.issue_slots * core.issue_interval + traits.sleep_cycles
        record["is_barrier"] = row.unit == Unit.BARRIER
        for side, spans in (("reads", traits.reads[:READS]), ("writes", traits.writes[:WRITES])):
            if spans:
                record[side][: len(spans)] = spans
        if row.unit in (Unit.VMEM, Unit.LDS, Unit.SMEM):
            _describe_request(gpu, record, row, returns=bool(traits.writes))
        elif row.unit in UNITS:
            record["unit"] = UNITS.index(_pipeline_of(gpu, row))
            record["latency"] = core.salu_latency
        elif traits.waits:
            limits = msgspec.structs.astuple(traits.waits)
            record["has_waits"] = True
            record["waits"] = [SLOTS if limit is None else limit for limit in limits]
    return records


def _pipeline_of(gpu: Gpu, row: ListingRow) -> str:
    core = gpu.rates.core
    is_narrow = row.type != Element.F64
    if row.operation == Operation.TRANSCENDENTAL and is_narrow and core.has_transcendental_unit:
        return "transcendental"
    return "valu" if row.unit == Unit.MATRIX and not core.has_matrix_unit else row.unit


def _describe_request(gpu: Gpu, record: np.void, row: ListingRow, *, returns: bool) -> None:
    record["writes"] = 0  # the wait counters guard these
    record["unit"] = UNITS.index("salu" if row.unit == Unit.SMEM else row.unit)
    if row.unit == Unit.VMEM:
        record["is_fence"] = row.operation == Operation.CACHE_CONTROL
        record["counter"] = LOADS if returns or not gpu.features.vscnt else STORES
        record["reason"] = REASONS.index(
            "atomics" if row.operation == Operation.ATOMIC else "memory"
        )
    else:
        apart = row.unit == Unit.SMEM and gpu.features.extended_wait_counts
        record["counter"] = SCALAR_LOADS if apart else LDS_ACCESSES
        record["reason"] = REASONS.index("lds" if row.unit == Unit.LDS else "scalar_memory")
