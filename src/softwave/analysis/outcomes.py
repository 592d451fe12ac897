"""Turns the native results of one process's dispatches into outcomes, in order of submission.

The run record does so after the run, and the model clock while it goes on.
"""

from __future__ import annotations

import struct
from collections.abc import Hashable
from math import prod
from typing import TYPE_CHECKING, NamedTuple

from softwave.analysis import metrics
from softwave.analysis.estimates import Estimator
from softwave.analysis.gpus import describe_gpu
from softwave.analysis.measurement import Measurement, ResultReader
from softwave.analysis.occupancy import Demand
from softwave.arithmetic import ceil_div
from softwave.record.counters import Counters
from softwave.timing.roofline import Roofline, Spread
from softwave.timing.timeline import Work
from softwave.timing.warmth import CacheHistory, TouchedSpan, Warmth
from softwave.timing.workload import DispatchTrace

if TYPE_CHECKING:
    from softwave.analysis.results import NativeResult
    from softwave.record.probes import Probes
    from softwave.targets import Gpu
    from softwave.timing.prediction import Prediction
    from softwave.timing.transfers import TimedTransfer

_SPAN = struct.Struct("<QQQ")


class Shape(NamedTuple):
    """The sizes of a launch."""

    grid: tuple[int, ...]  # in work-items
    block: tuple[int, ...]
    lds_bytes: int
    scratch_bytes: int

    @property
    def workgroups(self) -> int:
        return prod(map(ceil_div, self.grid, self.block))

    def waves(self, wave_size: int) -> int:
        """Counts the grid's waves. The last workgroup of each dimension may be partial."""
        kinds = [(1, 1)]  # how many workgroups there are of each size
        for items, size in zip(self.grid, self.block, strict=True):
            own = (items // size, size), (1, items % size)
            kinds = [(n * m, a * b) for n, a in kinds for m, b in own]
        return sum(count * ceil_div(threads, wave_size) for count, threads in kinds)


class Outcome(NamedTuple):
    """What one dispatch counted, and the time that the model predicts for it."""

    shape: Shape
    measurement: Measurement
    counters: Counters[float]
    spread: Spread
    warmth: Warmth
    trace: DispatchTrace
    prediction: Prediction

    @property
    def work(self) -> Work:
        """What it asks of the device's timeline."""
        prediction = self.prediction
        whole_ns = prediction.predicted_ns
        return Work(whole_ns, prediction.share * prediction.work_ns / whole_ns)


class ProfiledKernel:
    """A kernel on one GPU. Its translations, in any process of the run, share this."""

    def __init__(self, number: int, gpu: Gpu, probes: Probes) -> None:
        self.number, self.gpu = number, gpu
        self.resources, self.listing, self.traits = probes.kernel, probes.listing, probes.traits
        self._gpu_record = describe_gpu(gpu)
        self._estimator = Estimator()

    def demand(self, shape: Shape) -> Demand:
        return Demand.of(self.resources, prod(shape.block), shape.lds_bytes)

    def outcome(
        self, reader: ResultReader, shape: Shape, measurement: Measurement, warmth: Warmth
    ) -> Outcome:
        demand, groups = self.demand(shape), shape.workgroups
        sampled = measurement.sampled or measurement.counted_workgroups < groups
        measurement = measurement._replace(sampled=sampled and measurement.complete)
        waves = shape.waves(demand.wave_size)
        cus = min(self.gpu.compute_units, groups * (2 if demand.wgp_mode else 1), waves)
        occupancy = demand.on(self.gpu)
        resident = min(groups, max(occupancy.workgroups_per_device, 1))
        spread = Spread(waves, cus, waves * resident / groups)
        table = reader.warmed(measurement, warmth)
        trace = DispatchTrace(
            gpu=self.gpu,
            kernel=reader.model,
            paths=measurement.paths,
            counters=reader.by_column(table),
            workgroups=groups,
            wave_size=demand.wave_size,
            wgp_mode=demand.wgp_mode,
            occupancy=occupancy,
            longest_wave=measurement.longest_wave,
            busiest_address=measurement.busiest_address,
        )
        roofline_ns = Roofline(self.gpu, spread, reader.totals(table)).work_ns
        prediction = self._estimator.predict((shape, reader), warmth, roofline_ns, trace)
        totals = Counters(waves=waves, workgroups=groups, **reader.totals(measurement.table))
        counters = self.with_metrics(totals, prediction.predicted_ns)
        return Outcome(shape, measurement, counters, spread, warmth, trace, prediction)

    def with_metrics(self, totals: Counters[float], nanoseconds: int) -> Counters[float]:
        """Adds those of rocprof's counters that a run record has."""
        inputs = metrics.MetricInputs(totals, self._gpu_record, nanoseconds)
        values = {name: round(metrics.METRICS[name].value(inputs), 6) for name in metrics.RECORDED}
        return Counters(values | totals)


class _Latest(NamedTuple):
    """A code's last dispatch."""

    counts: bytes
    shape: Shape
    measurement: Measurement
    outcomes: dict[Warmth, Outcome]


class Predictor:
    """Follows one process, since a dispatch's time depends on what is left in the caches."""

    def __init__(self, kernels: dict[Hashable, ProfiledKernel]) -> None:
        """`kernels` may be shared with other processes of the run."""
        self._kernels = kernels
        self.codes: dict[int, tuple[ProfiledKernel, ResultReader]] = {}
        self._latest: dict[int, _Latest] = {}
        self._histories: dict[Hashable, CacheHistory] = {}

    def add_code(self, code: int, gpu: Gpu, digest: str, probes: Probes) -> None:
        kernels, key = self._kernels, (gpu, digest, probes.kernel.symbol, len(probes.listing))
        if key not in kernels:
            kernels[key] = ProfiledKernel(len(kernels), gpu, probes)
        self.codes[code] = kernels[key], ResultReader(gpu, probes)

    def _history(self, gpu: Gpu, device: int) -> CacheHistory:
        if (key := (gpu.selector, device)) not in self._histories:
            self._histories[key] = CacheHistory(gpu)
        return self._histories[key]

    def outcome(self, code: int, device: int, shape: Shape, result: NativeResult) -> Outcome:
        """Predicts a dispatch. One that went just like its code's last gets the same object."""
        kernel, reader = self.codes[code]
        spans = [TouchedSpan(*words) for words in _SPAN.iter_unpack(result.spans)]
        warmth, last = self._history(kernel.gpu, device).use(spans), self._latest.get(code)
        if not last or last.counts is not result.counts or last.shape != shape:
            last = _Latest(result.counts, shape, reader.read(result.counts), {})
            self._latest[code] = last
        if warmth not in last.outcomes:
            last.outcomes[warmth] = kernel.outcome(reader, shape, last.measurement, warmth)
        return last.outcomes[warmth]

    def transfer(self, transfer: TimedTransfer) -> Work:
        """Predicts a copy or fill, whose bytes go through the caches of each device it touches."""
        for side in (transfer.source, transfer.to):
            if side and side.device is not None:
                span = TouchedSpan(side.address, side.address + transfer.size, transfer.size)
                self._history(transfer.gpu, side.device).use([span])
        return transfer.work()
