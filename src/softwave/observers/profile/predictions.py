"""Turns the native results of one process's dispatches into outcomes, in order of submission.

The run record does so after the run, and the model clock while it goes on.
"""

from __future__ import annotations

import struct
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from softwave.observers.profile.measurement import Measurement, Reader
from softwave.observers.profile.profiles import Kernel, Outcome, Shape
from softwave.timing.timeline import Work
from softwave.timing.warmth import CacheHistory, Span, Warmth

if TYPE_CHECKING:
    from softwave.targets import Gpu
    from softwave.timing.transfers import Transfer

_RESULT_HEADER = struct.Struct("<QQQ")
_SPAN = struct.Struct("<QQQ")


class Result(NamedTuple):
    counts: bytes  # the same object as the code's last, if they are equal
    spans: bytes


class Results:
    """Reads a log of results, whole or a part at a time."""

    def __init__(self) -> None:
        self.by_dispatch: dict[int, Result] = {}
        self._latest: dict[int | None, bytes] = {}  # by code

    def read(self, data: bytes, code_of: Mapping[int, int]) -> None:
        end = 0
        while end < len(data):
            number, span_bytes, size = _RESULT_HEADER.unpack_from(data, end)
            spans = end + _RESULT_HEADER.size
            end = spans + span_bytes + size
            if size:
                self._latest[code_of.get(number)] = data[end - size : end]
            if counts := self._latest.get(code_of.get(number)):
                self.by_dispatch[number] = Result(counts, data[spans : end - size])


class Predictor:
    def __init__(self, kernels: dict[tuple[object, ...], Kernel]) -> None:
        """`kernels` may be shared with other processes of the run."""
        self._kernels = kernels
        self.codes: dict[int, tuple[Kernel, Reader]] = {}
        self._last: dict[int, tuple[bytes, Shape, Measurement, dict[Warmth, Outcome]]] = {}
        self._histories: dict[Hashable, CacheHistory] = {}

    def add_code(self, code: int, gpu: Gpu, digest: str, probes: dict[str, Any]) -> Kernel:
        kernels, description = self._kernels, probes["kernel"]
        key = gpu, digest, description["symbol"], len(description["instructions"])
        if key not in kernels:
            kernels[key] = Kernel(len(kernels), gpu, description)
        self.codes[code] = kernels[key], Reader(gpu, probes)
        return kernels[key]

    def _history(self, gpu: Gpu, device: int) -> CacheHistory:
        if (key := (gpu.selector, device)) not in self._histories:
            self._histories[key] = CacheHistory(gpu)
        return self._histories[key]

    def outcome(self, code: int, device: int, shape: Shape, result: Result) -> Outcome:
        """A dispatch that went just like its code's last gets the same object."""
        kernel, reader = self.codes[code]
        spans = [Span(*words) for words in _SPAN.iter_unpack(result.spans)]
        warmth, last = self._history(kernel.gpu, device).use(spans), self._last.get(code)
        if not last or last[0] is not result.counts or last[1] != shape:
            last = self._last[code] = result.counts, shape, reader.read(result.counts), {}
        *_, measurement, outcomes = last
        if warmth not in outcomes:
            outcomes[warmth] = kernel.outcome(reader, shape, measurement, warmth)
        return outcomes[warmth]

    def transfer(self, transfer: Transfer) -> Work:
        """Its bytes go through the caches of each device that it touches."""
        for side in (transfer.source, transfer.to):
            if side and side.device is not None:
                span = Span(side.address, side.address + transfer.size, transfer.size)
                self._history(transfer.gpu, side.device).use([span])
        return transfer.work()


def work_of(outcome: Outcome) -> Work:
    prediction = outcome.prediction
    return Work(
        prediction.predicted_ns, prediction.share * prediction.work_ns / prediction.predicted_ns
    )
