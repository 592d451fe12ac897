"""A profile is the detail, by instruction and line, of dispatches of one kernel that went alike."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np

from softwave.analysis.occupancy import describe_occupancy, occupancy_curves
from softwave.record.counters import Counters
from softwave.record.profiles import AccessRecord, LineRecord, ProfileRecord, TimingRecord
from softwave.timing.roofline import Roofline, Spread
from softwave.timing.simulator import REASONS

if TYPE_CHECKING:
    from softwave.analysis.measurement import ResultReader, Table
    from softwave.analysis.outcomes import Outcome, ProfiledKernel
    from softwave.record.kernels import OccupancyRecord
    from softwave.timing.warmth import Warmth

# A kernel's further kinds of dispatch share one more profile, so that a record stays small.
_MOST_EXACT_PROFILES = 16


class SourceLine(NamedTuple):
    file: str | None
    line: int | None
    rows: list[int]  # its instructions
    counters: Counters[float]


class Profile:
    """Accumulates dispatches. Its figures are those of their mean, and its shape the longest's."""

    def __init__(
        self, number: int, kernel: ProfiledKernel, reader: ResultReader, first: Outcome, mixed: bool
    ) -> None:
        self.number, self.kernel, self.mixed = number, kernel, mixed
        self.longest = first
        self.dispatches = self.total_ns = 0
        self._reader, self._accesses = reader, reader.accesses(first.measurement.examples)
        self._sum = np.zeros_like(first.measurement.table)
        self._sizes = np.zeros(len(first.spread) + 1)
        self._sampled = False
        self._stalls = np.zeros_like(first.prediction.stalls)
        self._busy_ns: dict[str, float] = defaultdict(float)
        self._by_warmth: dict[Warmth, Outcome] = {}
        self._time_by_warmth: Counter[Warmth] = Counter()

    def add(self, outcome: Outcome) -> None:
        self.dispatches += 1
        prediction = outcome.prediction
        self.total_ns += prediction.predicted_ns
        self._stalls += prediction.stalls
        for name, time in prediction.busy_ns.items():
            self._busy_ns[name] += time
        self._time_by_warmth[outcome.warmth] += prediction.predicted_ns
        equally_warm = self._by_warmth.setdefault(outcome.warmth, outcome)
        if prediction.work_ns > equally_warm.prediction.work_ns:
            self._by_warmth[outcome.warmth] = outcome
        self._sum += outcome.measurement.table
        self._sizes += (*outcome.spread, outcome.shape.workgroups)
        self._sampled |= outcome.measurement.sampled
        if prediction.work_ns > self.longest.prediction.work_ns:
            self.longest = outcome

    @property
    def typical(self) -> Outcome:
        """The longest dispatch with the state of the caches that most of the time was spent in."""
        return self._by_warmth[self._time_by_warmth.most_common(1)[0][0]]

    @property
    def work_ns(self) -> float:
        return self.total_ns / self.dispatches - self.longest.prediction.launch_ns

    @cached_property
    def _table(self) -> Table:
        return self._sum / self.dispatches

    @cached_property
    def totals(self) -> Counters[float]:
        waves, *_, groups = np.rint(self._sizes / self.dispatches).astype(int).tolist()
        return Counters(waves=waves, workgroups=groups, **self._reader.totals(self._table))

    @cached_property
    def spread(self) -> Spread:
        return Spread(*(self._sizes[:-1] / self.dispatches).tolist())

    @cached_property
    def roofline(self) -> Roofline:
        return Roofline(self.kernel.gpu, self.spread, self.totals)

    @cached_property
    def occupancy(self) -> OccupancyRecord:
        return describe_occupancy(self.kernel.gpu, self.kernel.demand(self.longest.shape))

    @cached_property
    def columns(self) -> Counters[Table]:
        """Each counter's value for every instruction."""
        return self._reader.by_column(self._table)

    def counters_of(self, rows: list[int]) -> Counters[float]:
        return self._reader.totals(self._table[rows])

    def access_at(self, row: int) -> AccessRecord | None:
        return next((each for each in self._accesses if row in each.instructions), None)

    @cached_property
    def lines(self) -> list[SourceLine]:
        """The source lines that ran. Instructions with no line share one entry."""
        places: dict[tuple[str, int], list[int]] = defaultdict(list)
        for row in np.flatnonzero(self.columns.instructions).tolist():
            instruction = self.kernel.listing[row]
            places[instruction.file or "", instruction.line or 0].append(row)
        return [
            SourceLine(file or None, line or None, rows, self.counters_of(rows))
            for (file, line), rows in sorted(places.items())
        ]

    def _stalls_of(self, rows: list[int] | slice) -> dict[str, int]:
        cycles = np.rint(self._stalls[rows].sum(0) / self.dispatches).astype(np.int64).tolist()
        return {reason: own for reason, own in zip(REASONS, cycles, strict=True) if own}

    def _timing(self) -> TimingRecord:
        prediction = self.typical.prediction
        return TimingRecord(
            launch_ns=prediction.launch_ns,
            clock_mhz=round(prediction.clock_mhz),
            busy_ns={name: round(ns / self.dispatches, 1) for name, ns in self._busy_ns.items()},
            warm=dict(self.typical.warmth),
            stalls=self._stalls_of(slice(None)),
            picture=prediction.picture,
        )

    def describe(self) -> ProfileRecord:
        kernel, roofline = self.kernel, self.roofline
        shape, measurement = self.longest.shape, self.longest.measurement
        prices = {name: price for each in roofline.prices.values() for name, price in each.items()}
        busy = self._table @ [prices.get(name, 0.0) for name in self.columns]
        whole_numbers = np.rint(self._table).astype(np.int64).T.tolist()
        columns = zip(self.columns, whole_numbers, strict=True)
        curves = occupancy_curves(kernel.gpu, kernel.demand(shape))
        mean_ns = round(self.total_ns / self.dispatches)
        return ProfileRecord(
            kernel_id=kernel.number,
            dispatches=self.dispatches,
            mixed=self.mixed,
            grid=shape.grid,
            block=shape.block,
            lds_bytes=shape.lds_bytes,
            scratch_bytes=shape.scratch_bytes,
            total_ns=self.total_ns,
            predicted_ns=mean_ns,
            bound=self.typical.prediction.bound,
            timing=self._timing(),
            bounds_ns={unit: round(time, 1) for unit, time in roofline.bounds.items()},
            occupancy=msgspec.structs.replace(self.occupancy, curves=curves),
            counters=kernel.with_metrics(self.totals, mean_ns),
            sampled=self._sampled,
            counted_workgroups=measurement.counted_workgroups,
            traced_workgroups=measurement.traced_workgroups,
            footprint_bytes=measurement.footprint_bytes,
            channels=measurement.channels,
            channel_imbalance=measurement.channel_imbalance,
            lines=[
                LineRecord(
                    file=line.file,
                    line=line.line,
                    busy_ns=round(float(busy[line.rows].sum()), 2),
                    stalls=self._stalls_of(line.rows),
                    counters={name: value for name, value in line.counters.items() if value},
                )
                for line in self.lines
            ],
            instructions={
                "busy_ns": np.round(busy, 2).tolist(),
                **{name: values for name, values in columns if any(values)},
            },
            accesses=self._accesses,
        )


class Profiles:
    """Sorts the dispatches of a whole run into profiles."""

    def __init__(self) -> None:
        self.in_order: list[Profile] = []
        self._by_kernel: dict[ProfiledKernel, dict[Hashable, Profile]] = defaultdict(dict)

    def find(self, kernel: ProfiledKernel, reader: ResultReader, outcome: Outcome) -> Profile:
        """Returns the profile that a dispatch belongs to, which may be a new one."""
        own = self._by_kernel[kernel]
        key: Hashable = outcome.shape, *(outcome.counters[name] for name in reader.columns)
        if key not in own and len(own) >= _MOST_EXACT_PROFILES:
            key = None
        if key not in own:
            own[key] = Profile(len(self.in_order), kernel, reader, outcome, mixed=key is None)
            self.in_order.append(own[key])
        return own[key]
