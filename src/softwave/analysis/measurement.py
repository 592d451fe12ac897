"""Turns the native result of a dispatch into counters for each instruction."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softwave.analysis.results import MEMORY, MOST_CHANNELS, PLACES, SCALAR_CACHE, TLB
from softwave.isa.properties import Operation, Unit
from softwave.record.counters import Counters
from softwave.record.profiles import AccessRecord
from softwave.timing.issue import issue_cycles, model_kernel
from softwave.timing.paths import Paths, read_paths
from softwave.timing.warmth import Warmth, kept_share

if TYPE_CHECKING:
    from softwave.record.kernels import ListingRow
    from softwave.record.probes import IssueTraits, Probes
    from softwave.targets import Gpu

Table = NDArray[np.float64]

# The layout of `struct result` in observers/profile/native/profile.h, in words.
_HEADER, _REGION_WORDS, _EXAMPLE_HEADER, _LANES = 14, 3, 4, 64
_SITE_WORDS = (
    *("memory_requests", "transactions", "ideal_transactions", None, "bytes_used"),
    *("scratch_requests", "scratch_bytes", "lds_requests", "lds_cycles", "lds_conflict_cycles"),
    *("lds_bytes", "atomic_conflicts", "host_calls"),
)
_TRAFFIC_WORDS = ("hits", "misses", "read_bytes", "write_bytes")
_HITS, _MISSES, _READ, _WRITTEN = range(4)
_SPACES = ("global", "lds", "scratch")

_UNITS = ("valu", "matrix", "salu", "smem", "vmem", "lds", "branch", "wait", "other")
_FROM_INSTRUCTIONS = (
    *("instructions", *(f"{unit}_instructions" for unit in _UNITS), "barriers"),
    *("vmem_loads", "vmem_stores", "vmem_atomics", "flat_instructions", "memory_waits"),
    *("dual_issued", "transcendentals", "flops", "flops_f16", "flops_f32", "flops_f64"),
    *("matrix_operations", "valu_cycles", "matrix_cycles", "idle_lane_cycles"),
    *("active_lanes", "lane_slots", "divergent_branches"),
)
_BY_OPERATION: dict[tuple[str, str], str] = {
    (Unit.VMEM, Operation.LOAD): "vmem_loads",
    (Unit.VMEM, Operation.STORE): "vmem_stores",
    (Unit.VMEM, Operation.ATOMIC): "vmem_atomics",
    (Unit.VALU, "dual"): "dual_issued",
    (Unit.VALU, Operation.TRANSCENDENTAL): "transcendentals",
}


class Measurement(NamedTuple):
    """What the probes and the cache model found of one dispatch."""

    table: Table  # a row for each instruction, a column for each counter
    complete: bool
    sampled: bool  # in its cache figures, at least
    counted_workgroups: int
    traced_workgroups: int
    footprint_bytes: int
    channels: list[int]
    channel_imbalance: float
    examples: NDArray[np.int64]
    executed_all: bool
    paths: Paths
    longest_wave: int  # in instructions
    busiest_address: tuple[int, int]  # its plain atomics, and its swaps
    distinct_bytes: int


class ResultReader:
    """Reads the results of one translation of a kernel into tables of counters.

    The probes count executions and active lanes for each region of code, and traffic for each
    access site. An instruction's counters are its region's two counts times fixed weights, plus
    the traffic of its sites.
    """

    def __init__(self, gpu: Gpu, probes: Probes) -> None:
        self._gpu, self._sites, self._regions = gpu, probes.sites, probes.regions
        self._wave_size = probes.kernel.wave_size
        self._levels = gpu.caches
        places = {level.name.lower(): place for place, level in enumerate(self._levels)}
        self._beyond_l2 = places.get("l3", MEMORY)
        self._traffic_columns = {
            f"{prefix}_{word}": len(_TRAFFIC_WORDS) * place + index
            for prefix, place in {**places, "dram": MEMORY, "scalar_cache": SCALAR_CACHE}.items()
            for index, word in enumerate(_TRAFFIC_WORDS)
            if not (
                (prefix == "dram" and index < _READ) or (prefix == "scalar_cache" and index > _READ)
            )
        }
        for index, name in enumerate(("fetch_bytes", "write_bytes"), _READ):
            self._traffic_columns[name] = len(_TRAFFIC_WORDS) * self._beyond_l2 + index
        self._traffic_columns["tlb_misses"] = len(_TRAFFIC_WORDS) * TLB + _MISSES
        self._site_columns = [index for index, name in enumerate(_SITE_WORDS) if name]
        self.columns = [
            *_FROM_INSTRUCTIONS,
            *filter(None, _SITE_WORDS),
            *self._traffic_columns,
            "bytes_moved",
        ]
        self._column = {name: index for index, name in enumerate(self.columns)}

        self._per_execution = np.zeros((len(probes.listing), len(self.columns)))
        self._per_lane = np.zeros_like(self._per_execution)
        for index, row in enumerate(probes.listing):
            weights = self._weights(row, probes.traits[index])
            for table, own in zip((self._per_execution, self._per_lane), weights, strict=True):
                table[index, [self._column[name] for name in own]] = list(own.values())
        self._region_pairs = _pairs([each.rows for each in self._regions])
        self._branch_pairs = _pairs(
            [[] if each.branch is None else [each.branch] for each in self._regions]
        )
        self._site_pairs = _pairs([each.rows for each in self._sites])
        self._is_vector = np.array([site.use != "scalar_load" for site in self._sites], bool)
        self._is_load = np.array([site.use.endswith("load") for site in self._sites], bool)
        self._region_rows = [np.array(each.rows, np.int32) for each in self._regions]
        self.model = model_kernel(gpu, probes)

    def by_column(self, table: Table) -> Counters[Table]:
        return Counters(zip(self.columns, table.T, strict=True))

    def totals(self, table: Table) -> Counters[float]:
        """Sums a table's rows, to whole numbers."""
        sums = np.rint(table.sum(0)).astype(np.int64).tolist()
        return Counters(zip(self.columns, sums, strict=True))

    def _weights(
        self, row: ListingRow, traits: IssueTraits
    ) -> tuple[dict[str, float], dict[str, float]]:
        """Returns what an execution adds to the counters, and what each active lane adds."""
        unit, operations = row.unit, row.operations
        of_unit = f"{unit if unit in _UNITS else Unit.OTHER}_instructions"
        counted = ["instructions", "barriers" if unit == Unit.BARRIER else of_unit]
        counted += filter(None, [_BY_OPERATION.get((unit, row.operation))])
        if row.awaited:
            counted.append("memory_waits")
        if traits.is_flat_encoded:
            counted.append("flat_instructions")
        each: dict[str, float] = dict.fromkeys(counted, 1)
        lane: dict[str, float] = {}
        if unit == Unit.MATRIX:
            each["matrix_cycles"] = issue_cycles(self._gpu, self._wave_size, row)
            each["matrix_operations"] = operations
            each["flops"] = 0 if row.type.startswith("i") else operations
        elif unit == Unit.VALU:
            cycles = issue_cycles(self._gpu, self._wave_size, row)
            each |= {"valu_cycles": cycles, "idle_lane_cycles": cycles}
            each["lane_slots"] = self._wave_size
            lane = {"active_lanes": 1, "idle_lane_cycles": -cycles / self._wave_size}
            if operations:
                lane |= {"flops": operations, f"flops_{row.type}": operations}
        elif row.operation == Operation.PERMUTE:
            each["lds_cycles"] = self._wave_size // self._gpu.generation.lds_banks
        return each, lane

    def read(self, result: bytes) -> Measurement:
        words, sites = np.frombuffer(result, np.int64), len(self._sites)
        sizes = (
            *(_HEADER, MOST_CHANNELS, len(self._regions) * _REGION_WORDS),
            *(sites * len(_SITE_WORDS), sites * PLACES * len(_TRAFFIC_WORDS), words[_HEADER - 1]),
        )
        parts = np.split(words, np.cumsum(sizes))
        header, channels, regions, counts, traffic, paths, examples = parts
        complete, counted_groups, traced_groups, traced_lines, *rest = header.tolist()
        footprint, peaks, lines_only_read, read, written, atomics, swaps, *rest = rest
        longest_wave, executed_all, _ = rest
        regions = regions.reshape(-1, _REGION_WORDS)
        counts = counts.reshape(-1, len(_SITE_WORDS))
        flows = traffic.reshape(-1, PLACES, len(_TRAFFIC_WORDS)).astype(float)
        sampled = traced_lines < int(counts[:, _SITE_WORDS.index("transactions")].sum())
        if sampled:
            self._allow_for_reuse(flows, read, written)
            self._fetch_at_least(flows, counts, lines_only_read * self._levels[0].line_bytes)

        table = self._of_instructions(regions)
        own = counts[:, self._site_columns] * self._is_vector[:, None]
        flat = flows.reshape(sites, PLACES * len(_TRAFFIC_WORDS))
        of_sites = np.hstack([own, flat[:, list(self._traffic_columns.values())]])
        owners, rows = self._site_pairs
        np.add.at(table[:, len(_FROM_INSTRUCTIONS) : -1], rows, of_sites[owners])
        table[:, -1] = table[:, self._column["transactions"]] * self._levels[0].line_bytes

        channels = channels[: self._gpu.l2_channels * self._gpu.dies]
        imbalance = round(peaks * len(channels) / max(int(channels.sum()), 1), 2)
        return Measurement(
            table=table,
            complete=bool(complete),
            sampled=sampled,
            counted_workgroups=counted_groups,
            traced_workgroups=traced_groups,
            footprint_bytes=footprint,
            channels=channels.tolist(),
            channel_imbalance=imbalance,
            examples=examples.reshape(-1, _EXAMPLE_HEADER + _LANES),
            executed_all=bool(executed_all),
            paths=read_paths(paths.view(np.int32), self._region_rows),
            longest_wave=longest_wave,
            busiest_address=(atomics, swaps),
            distinct_bytes=max(read, written),
        )

    def warmed(self, measurement: Measurement, warmth: Warmth) -> Table:
        """Returns the table without the traffic that earlier dispatches have made needless."""
        table, names = measurement.table.copy(), [level.name for level in self._levels]
        rows = table[:, self._column["scratch_requests"]] == 0
        for name, share in warmth:
            for beyond in (*names[names.index(name) + 1 :], "dram"):
                for word in _TRAFFIC_WORDS[_READ:]:
                    table[rows, self._column[f"{beyond.lower()}_{word}"]] *= 1 - share
        if measurement.distinct_bytes <= self._gpu.tlb.size_bytes:
            table[:, self._column["tlb_misses"]] = 0
        return table

    def _of_instructions(self, regions: NDArray[np.int64]) -> Table:
        counts = np.zeros((len(self._per_lane), 2))
        owners, rows = self._region_pairs
        np.add.at(counts, rows, regions[owners, :2])
        table: Table = self._per_execution * counts[:, :1] + self._per_lane * counts[:, 1:]
        owners, rows = self._branch_pairs
        np.add.at(table[:, self._column["divergent_branches"]], rows, regions[owners, 2])
        return table

    def _allow_for_reuse(self, flows: Table, read: int, written: int) -> None:
        """Turns misses into hits where the distinct bytes show reuse that a sample could not."""
        for place, level in enumerate(self._levels):
            following = place + 1 if place + 1 < len(self._levels) else MEMORY
            if not level.keeps_writes:
                continue
            distinct = np.array([read, written], float)
            moved = flows[:, following, _READ:].sum(0)
            passes = moved / np.maximum(distinct, 1)
            # Between two uses of a line come all that are used as often, and some of the rest.
            distance = distinct @ np.minimum(passes / max(passes.max(), 1), 1)
            again = np.maximum(moved - distinct * self._gpu.instances(level), 0) * (distinct > 0)
            left = 1 - kept_share(distance, level.size_bytes) * again / np.maximum(moved, 1)
            for rows, word, own in zip(
                (self._is_load, ~self._is_load), (_READ, _WRITTEN), left, strict=True
            ):
                flows[rows, place, _HITS] += flows[rows, place, _MISSES] * (1 - own)
                flows[rows, place, _MISSES] *= own
                flows[rows, following : MEMORY + 1, :_READ] *= own
                flows[:, following : MEMORY + 1, word] *= own

    def _fetch_at_least(self, flows: Table, counts: NDArray[np.int64], size: int) -> None:
        """Raises the fetches to `size`, as a sample may end before waves reach new lines."""
        lines, scratch = (_SITE_WORDS.index(name) for name in ("transactions", "scratch_requests"))
        shares = counts[:, lines] * (self._is_load & self._is_vector & (counts[:, scratch] == 0))
        for place, level in enumerate(self._levels):
            following = place + 1 if place + 1 < len(self._levels) else MEMORY
            lacking = max(size - flows[:, following, _READ].sum(), 0)
            added = lacking * shares / max(shares.sum(), 1)
            flows[:, following, _READ] += added
            flows[:, place, _MISSES] += added / level.fill_bytes
            # What the nearer level has just added were never hits here.
            asked = flows[:, place, _READ] / level.fill_bytes - flows[:, place, _MISSES]
            hits = np.maximum(flows[:, place, _HITS] - added / level.fill_bytes, asked)
            flows[:, place, _HITS] = np.where(added, hits.clip(0), flows[:, place, _HITS])

    def accesses(self, examples: NDArray[np.int64]) -> list[AccessRecord]:
        """Returns the worst access of each site."""
        accesses = []
        for site, (_, _, lanes, space, *addresses) in zip(
            self._sites, examples.tolist(), strict=False
        ):
            if not lanes or site.use == "scalar_load":
                continue
            access = AccessRecord(
                instructions=list(dict.fromkeys(site.rows)),
                space=_SPACES[space],
                operation=site.use,
                size=site.size,
                addresses=[
                    address if lanes >> lane & 1 else None
                    for lane, address in enumerate(addresses[: self._wave_size])
                ],
            )
            if access.space == "lds":
                writes = site.use != "load"
                access.lane_groups = [
                    [lane for lane in range(self._wave_size) if mask >> lane & 1]
                    for mask in self._gpu.lds_lane_groups(self._wave_size, site.size, writes=writes)
                ]
            accesses.append(access)
        return accesses


def _pairs(rows_of_each: Iterable[list[int]]) -> NDArray[np.intp]:
    """Returns two parallel arrays: for every row, the index of its list, and the row."""
    pairs = [(owner, row) for owner, rows in enumerate(rows_of_each) for row in rows]
    return np.array(pairs, np.intp).reshape(-1, 2).T
