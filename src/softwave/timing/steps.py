"""What the simulator knows of each instruction before anything has run."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softwave.timing.simulator import (
    LDS_ACCESSES,
    LOADS,
    READS,
    REASONS,
    SCALAR_LOADS,
    SLOTS,
    STEP,
    STORES,
    UNITS,
    WRITES,
    Floats,
)

if TYPE_CHECKING:
    from softwave.targets import Gpu

Row = dict[str, Any]

_COUNTERS = {
    "vmcnt": LOADS,
    "vscnt": STORES,
    "lgkmcnt": LDS_ACCESSES,
    "loadcnt": LOADS,
    "storecnt": STORES,
    "dscnt": LDS_ACCESSES,
    "kmcnt": SCALAR_LOADS,
}
_FREE = ("s_delay_alu", "s_clause", "s_endpgm", "s_code_end", "s_set_inst", "s_wait_alu")
_SLEEP_CYCLES = 64


class Code(NamedTuple):
    """Of a kernel, with an entry for each instruction."""

    steps: NDArray[Any]  # `workload` adds what depends on the counters
    lane_bytes: Floats  # that an access moves for each lane
    passes_by: NDArray[np.bool_]  # it goes straight to L2
    swaps: NDArray[np.bool_]
    is_flat: NDArray[np.bool_]


def code_of(
    gpu: Gpu, listing: Sequence[Row], operands: Sequence[Row], sites: Sequence[Row]
) -> Code:
    """From what the profiler's instrumenter says of a kernel."""
    lane_bytes, (passes_by, swaps) = np.zeros(len(listing)), np.zeros((2, len(listing)), bool)
    for site in sites:
        rows = site["instructions"]
        lane_bytes[rows], swaps[rows] = max(site["size"], 4), site["swaps"]
        passes_by[rows] = site["coherent"] or site["use"] != "load"
    is_flat = np.array([row["text"].startswith("flat_") for row in listing], bool)
    return Code(_steps_of(gpu, listing, operands), lane_bytes, passes_by, swaps, is_flat)


def _steps_of(gpu: Gpu, listing: Sequence[Row], operands: Sequence[Row]) -> NDArray[Any]:
    core, steps = gpu.rates.core, np.zeros(len(listing), STEP)
    steps["counter"], steps["waits"] = -1, SLOTS
    steps["busy"] = steps["hold"] = core.issue_interval
    for step, row, own in zip(steps, listing, operands, strict=True):
        name, _, rest = row["text"].partition(" ")
        unit = row["unit"]
        for side in ("reads", "writes"):
            if spans := own[side][: READS if side == "reads" else WRITES]:
                step[side][: len(spans)] = spans
        if unit in ("vmem", "lds", "smem"):
            _describe_request(gpu, step, row, returns=bool(own["writes"]))
        elif unit in UNITS:
            apart = row.get("operation") == "transcendental" and row.get("type") != "f64"
            if apart and core.has_transcendental_unit:
                unit = "transcendental"
            elif unit == "matrix" and not core.has_matrix_unit:
                unit = "valu"
            step["unit"] = UNITS.index(unit)
            step["latency"] = core.salu_latency
        elif name.startswith(_FREE):
            step["hold"] = 0
        elif unit == "wait":
            _describe_wait(step, name, rest)
        elif name in ("s_nop", "s_sleep"):
            count = _number(rest)
            step["hold"] *= count + 1 if name == "s_nop" else 1
            step["hold"] += count * _SLEEP_CYCLES if name == "s_sleep" else 0
        step["is_barrier"] = unit == "barrier"
    return steps


def _describe_request(gpu: Gpu, step: Any, row: Row, *, returns: bool) -> None:
    unit = row["unit"]
    step["writes"] = 0  # the counters guard these
    step["unit"] = UNITS.index("salu" if unit == "smem" else unit)
    if unit == "vmem":
        step["is_fence"] = row["operation"] == "cache_control"
        step["counter"] = LOADS if returns or not gpu.features.vscnt else STORES
        step["reason"] = REASONS.index("atomics" if row["operation"] == "atomic" else "memory")
    else:
        apart = unit == "smem" and gpu.features.extended_wait_counts
        step["counter"] = SCALAR_LOADS if apart else LDS_ACCESSES
        step["reason"] = REASONS.index("lds" if unit == "lds" else "scalar_memory")


def _number(text: str) -> int:
    found = re.search(r"0x[0-9a-f]+|\d+", text)
    return int(found[0], 0) if found else 0


def _describe_wait(step: Any, name: str, rest: str) -> None:
    limits = [(kind, int(count)) for kind, count in re.findall(r"(\w+cnt)\((\d+)\)", rest)]
    if not limits:  # the name has the counters; of two, the first is in the upper byte
        kinds, count = name.split("_")[2:], _number(rest.rpartition(",")[2])
        limits = list(zip(kinds, divmod(count, 256) if len(kinds) > 1 else [count], strict=False))
    step["has_waits"] = True
    for kind, count in limits:
        if kind in _COUNTERS:
            step["waits"][_COUNTERS[kind]] = count
