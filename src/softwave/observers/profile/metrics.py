"""rocprof's counters and metrics, in terms of softwave's own."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple


class Dispatch(NamedTuple):
    counters: Mapping[str, float]
    gpu: Mapping[str, Any]  # as a run record describes it
    nanoseconds: int

    def sum(self, names: str) -> float:
        return sum(self.counters[name] for name in names.split())

    @property
    def cycles(self) -> int:
        return round(self.nanoseconds * int(self.gpu["clock_mhz"]) / 1000)

    @property
    def cu_cycles(self) -> int:
        return self.cycles * int(self.gpu["compute_units"])


class Metric(NamedTuple):
    meaning: str
    value: Callable[[Dispatch], float]
    derived: bool = False


def _ratio(part: float, whole: float, scale: float = 100) -> float:
    return scale * part / whole if whole else 0.0


def _count(meaning: str, names: str, unit: int = 1) -> Metric:
    return Metric(meaning, lambda d: d.sum(names) / unit if unit > 1 else d.sum(names), unit > 1)


def _per_wave(meaning: str, names: str) -> Metric:
    return Metric(f"{meaning} of a wave", lambda d: _ratio(d.sum(names), d.sum("waves"), 1), True)


def _percent(meaning: str, part: str, whole: str) -> Metric:
    return Metric(meaning, lambda d: _ratio(d.sum(part), d.sum(whole)), True)


def _bank_conflict_share(d: Dispatch) -> float:
    is_cdna = d.gpu["architecture"].startswith("CDNA")
    return _ratio(d.sum("lds_conflict_cycles"), d.cu_cycles if is_cdna else d.sum("lds_cycles"))


def _l2_reads(d: Dispatch) -> float:
    l2 = next(cache for cache in d.gpu["caches"] if cache["name"] == "L2")
    return d.sum("fetch_bytes") // int(l2["fill_bytes"])


def _reads_of_l2(d: Dispatch) -> float:
    return d.sum("l2_read_bytes") // int(d.gpu["caches"][0]["fill_bytes"])


_VALU = "valu_instructions matrix_instructions"
METRICS = {
    "SQ_WAVES": _count("waves", "waves"),
    "SQ_INSTS": _count("instructions", "instructions"),
    "SQ_INSTS_VALU": _count("vector and matrix instructions", _VALU),
    "SQ_INSTS_MFMA": _count("matrix instructions", "matrix_instructions"),
    "SQ_INSTS_SALU": _count("scalar instructions", "salu_instructions"),
    "SQ_INSTS_SMEM": _count("scalar memory instructions", "smem_instructions"),
    "SQ_INSTS_BRANCH": _count("branch instructions", "branch_instructions"),
    "SQ_INSTS_LDS": _count("LDS instructions", "lds_instructions"),
    "SQ_INSTS_FLAT": _count("flat, global and scratch instructions", "flat_instructions"),
    "SQ_INSTS_VMEM": _count("vector memory instructions", "vmem_loads vmem_stores vmem_atomics"),
    "SQ_INSTS_VMEM_RD": _count("vector loads", "vmem_loads"),
    "SQ_INSTS_VMEM_WR": _count("vector stores and atomics", "vmem_stores vmem_atomics"),
    "SQ_LDS_BANK_CONFLICT": _count("cycles lost to bank conflicts", "lds_conflict_cycles"),
    "SQ_LDS_IDX_ACTIVE": _count("cycles of LDS", "lds_cycles"),
    "SQC_DCACHE_HITS": _count("scalar cache hits, without arguments", "scalar_cache_hits"),
    "SQC_DCACHE_MISSES": _count("scalar cache misses, without arguments", "scalar_cache_misses"),
    "SPI_CSN_NUM_THREADGROUPS": _count("workgroups", "workgroups"),
    "TCC_HIT": _count("L2 hits", "l2_hits"),
    "TCC_MISS": _count("L2 misses", "l2_misses"),
    "TCC_REQ": _count("L2 requests", "l2_hits l2_misses"),
    "TCP_TCC_READ_REQ": Metric("lines that are read from L2", _reads_of_l2),
    "TCC_EA_RDREQ": Metric("read requests that leave L2", _l2_reads),
    "TCC_EA_WRREQ": Metric("units of 64 bytes that L2 writes", lambda d: d.sum("write_bytes") / 64),
    "GRBM_GUI_ACTIVE": Metric("cycles of the dispatch (estimated)", lambda d: d.cycles),
    "FETCH_SIZE": _count("KiB that L2 reads", "fetch_bytes", 1024),
    "WRITE_SIZE": _count("KiB that L2 writes", "write_bytes", 1024),
    "MemWrites32B": _count("sectors of 32 bytes that L2 writes", "write_bytes", 32),
    "VALUInsts": _per_wave("vector instructions", _VALU),
    "SALUInsts": _per_wave("scalar instructions", "salu_instructions"),
    "SFetchInsts": _per_wave("scalar memory instructions", "smem_instructions"),
    "LDSInsts": _per_wave("LDS instructions", "lds_instructions"),
    "FlatVMemInsts": _per_wave("flat, global and scratch instructions", "flat_instructions"),
    "VALUUtilization": _percent(
        "percent of the lanes that are active", "active_lanes", "lane_slots"
    ),
    "L2CacheHit": _percent("percent of L2's requests that hit", "l2_hits", "l2_hits l2_misses"),
    "LDSBankConflict": Metric(
        "bank conflicts, in percent of LDS cycles (RDNA) or of the estimated time (CDNA)",
        _bank_conflict_share,
        True,
    ),
    "VALUBusy": Metric(
        "percent of the estimated time in which the vector units work",
        lambda d: _ratio(d.sum("valu_cycles"), d.cu_cycles * d.gpu["simds_per_cu"]),
        True,
    ),
    "SALUBusy": Metric(
        "scalar instructions, in percent of the CUs' estimated cycles",
        lambda d: _ratio(d.sum("salu_instructions"), d.cu_cycles),
        True,
    ),
    "GPUBusy": Metric("percent of the dispatch's time in which the GPU works", lambda d: 100, True),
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
