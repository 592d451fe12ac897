"""rocprof's counters and metrics, in terms of softwave's own."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from softwave.record.counters import Counters
    from softwave.record.run import GpuRecord

    Formula = Callable[[Counters[float]], float]


class MetricInputs(NamedTuple):
    """One dispatch, which may come from a stored record."""

    counters: Counters[float]
    gpu: GpuRecord
    nanoseconds: int

    @property
    def cycles(self) -> int:
        return round(self.nanoseconds * self.gpu.clock_mhz / 1000)

    @property
    def cu_cycles(self) -> int:
        return self.cycles * self.gpu.compute_units


class Metric(NamedTuple):
    meaning: str
    value: Callable[[MetricInputs], float]
    derived: bool = False


def _ratio(part: float, whole: float, scale: float = 100) -> float:
    return scale * part / whole if whole else 0.0


def _basic(meaning: str, formula: Formula) -> Metric:
    return Metric(meaning, lambda d: formula(d.counters))


def _derived(meaning: str, formula: Formula) -> Metric:
    return Metric(meaning, lambda d: formula(d.counters), derived=True)


def _per_wave(meaning: str, formula: Formula) -> Metric:
    return _derived(f"{meaning} of a wave", lambda c: _ratio(formula(c), c.waves, 1))


def _vector_instructions(counters: Counters[float]) -> float:
    return counters.valu_instructions + counters.matrix_instructions


def _bank_conflict_share(d: MetricInputs) -> float:
    of_total_time = d.gpu.chip.features.lds_conflicts_of_total_time
    whole = d.cu_cycles if of_total_time else d.counters.lds_cycles
    return _ratio(d.counters.lds_conflict_cycles, whole)


def _requests_from_l2(d: MetricInputs) -> float:
    l2 = next(cache for cache in d.gpu.caches if cache.name == "L2")
    return d.counters.fetch_bytes // l2.fill_bytes


def _requests_to_l2(d: MetricInputs) -> float:
    return d.counters.l2_read_bytes // d.gpu.caches[0].fill_bytes


METRICS = {
    "SQ_WAVES": _basic("waves", lambda c: c.waves),
    "SQ_INSTS": _basic("instructions", lambda c: c.instructions),
    "SQ_INSTS_VALU": _basic("vector and matrix instructions", _vector_instructions),
    "SQ_INSTS_MFMA": _basic("matrix instructions", lambda c: c.matrix_instructions),
    "SQ_INSTS_SALU": _basic("scalar instructions", lambda c: c.salu_instructions),
    "SQ_INSTS_SMEM": _basic("scalar memory instructions", lambda c: c.smem_instructions),
    "SQ_INSTS_BRANCH": _basic("branch instructions", lambda c: c.branch_instructions),
    "SQ_INSTS_LDS": _basic("LDS instructions", lambda c: c.lds_instructions),
    "SQ_INSTS_FLAT": _basic("flat, global and scratch instructions", lambda c: c.flat_instructions),
    "SQ_INSTS_VMEM": _basic(
        "vector memory instructions", lambda c: c.vmem_loads + c.vmem_stores + c.vmem_atomics
    ),
    "SQ_INSTS_VMEM_RD": _basic("vector loads", lambda c: c.vmem_loads),
    "SQ_INSTS_VMEM_WR": _basic(
        "vector stores and atomics", lambda c: c.vmem_stores + c.vmem_atomics
    ),
    "SQ_LDS_BANK_CONFLICT": _basic(
        "cycles lost to bank conflicts", lambda c: c.lds_conflict_cycles
    ),
    "SQ_LDS_IDX_ACTIVE": _basic("cycles of LDS", lambda c: c.lds_cycles),
    "SQC_DCACHE_HITS": _basic(
        "scalar cache hits, without arguments", lambda c: c.scalar_cache_hits
    ),
    "SQC_DCACHE_MISSES": _basic(
        "scalar cache misses, without arguments", lambda c: c.scalar_cache_misses
    ),
    "SPI_CSN_NUM_THREADGROUPS": _basic("workgroups", lambda c: c.workgroups),
    "TCC_HIT": _basic("L2 hits", lambda c: c.l2_hits),
    "TCC_MISS": _basic("L2 misses", lambda c: c.l2_misses),
    "TCC_REQ": _basic("L2 requests", lambda c: c.l2_hits + c.l2_misses),
    "TCP_TCC_READ_REQ": Metric("lines that are read from L2", _requests_to_l2),
    "TCC_EA_RDREQ": Metric("read requests that leave L2", _requests_from_l2),
    "TCC_EA_WRREQ": _basic("units of 64 bytes that L2 writes", lambda c: c.write_bytes / 64),
    "GRBM_GUI_ACTIVE": Metric("cycles of the dispatch (estimated)", lambda d: d.cycles),
    "FETCH_SIZE": _derived("KiB that L2 reads", lambda c: c.fetch_bytes / 1024),
    "WRITE_SIZE": _derived("KiB that L2 writes", lambda c: c.write_bytes / 1024),
    "MemWrites32B": _derived("sectors of 32 bytes that L2 writes", lambda c: c.write_bytes / 32),
    "VALUInsts": _per_wave("vector instructions", _vector_instructions),
    "SALUInsts": _per_wave("scalar instructions", lambda c: c.salu_instructions),
    "SFetchInsts": _per_wave("scalar memory instructions", lambda c: c.smem_instructions),
    "LDSInsts": _per_wave("LDS instructions", lambda c: c.lds_instructions),
    "FlatVMemInsts": _per_wave(
        "flat, global and scratch instructions", lambda c: c.flat_instructions
    ),
    "VALUUtilization": _derived(
        "percent of the lanes that are active", lambda c: _ratio(c.active_lanes, c.lane_slots)
    ),
    "L2CacheHit": _derived(
        "percent of L2's requests that hit", lambda c: _ratio(c.l2_hits, c.l2_hits + c.l2_misses)
    ),
    "LDSBankConflict": Metric(
        "bank conflicts, in percent of LDS cycles (RDNA) or of the estimated time (CDNA)",
        _bank_conflict_share,
        derived=True,
    ),
    "VALUBusy": Metric(
        "percent of the estimated time in which the vector units work",
        lambda d: _ratio(d.counters.valu_cycles, d.cu_cycles * d.gpu.simds_per_cu),
        derived=True,
    ),
    "SALUBusy": Metric(
        "scalar instructions, in percent of the CUs' estimated cycles",
        lambda d: _ratio(d.counters.salu_instructions, d.cu_cycles),
        derived=True,
    ),
    "GPUBusy": _derived("percent of the dispatch's time in which the GPU works", lambda c: 100),
}
_ALIASES = {
    "Wavefronts": "SQ_WAVES",
    "SPI_CSN_WAVE": "SQ_WAVES",
    "SQC_LDS_BANK_CONFLICT": "SQ_LDS_BANK_CONFLICT",
    "SQC_LDS_IDX_ACTIVE": "SQ_LDS_IDX_ACTIVE",
    "SQ_INSTS_TEX_LOAD": "SQ_INSTS_VMEM_RD",
    "SQ_INSTS_TEX_STORE": "SQ_INSTS_VMEM_WR",
    "GL2C_HIT": "TCC_HIT",
    "GL2C_MISS": "TCC_MISS",
    "TCC_EA0_RDREQ": "TCC_EA_RDREQ",
    "TCC_EA0_WRREQ": "TCC_EA_WRREQ",
    "GRBM_COUNT": "GRBM_GUI_ACTIVE",
    "FetchSize": "FETCH_SIZE",
    "WriteSize": "WRITE_SIZE",
    "GPU_UTIL": "GPUBusy",
}
METRICS |= {alias: METRICS[name] for alias, name in _ALIASES.items()}
METRICS |= {
    f"{name}_sum": METRICS[name]._replace(derived=True)
    for name in METRICS
    if name.startswith(("SQ_WAVES", "TCC_", "TCP_", "GL2C_"))
}

# A run record has these beside softwave's own counters.
RECORDED = (
    *("SQ_WAVES", "SQ_INSTS_VALU", "SQ_INSTS_SALU", "SQ_INSTS_SMEM", "SQ_INSTS_LDS"),
    *("SQ_INSTS_VMEM_RD", "SQ_INSTS_VMEM_WR", "FETCH_SIZE", "WRITE_SIZE"),
    *("L2CacheHit", "LDSBankConflict", "VALUInsts", "VALUUtilization"),
)
