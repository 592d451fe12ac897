"""Reads the results of dispatches as they end, and predicts each one's time."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, NamedTuple

from softwave.analysis.outcomes import Predictor, Shape
from softwave.analysis.results import NativeResults
from softwave.observers.clock.counters import ClockCosts, DeviceTime
from softwave.observers.profile.journal import journal_in
from softwave.observers.profile.logs import Log
from softwave.progress import say_once
from softwave.record import built_in
from softwave.record.probes import Probes
from softwave.timing.timeline import Work
from softwave.timing.transfers import TimedTransfer

if TYPE_CHECKING:
    from pathlib import Path

    from softwave.targets import Gpu


_BUILT_IN_NOTICE = (
    "library calls and PyTorch operations run softwave's built-in kernels, so their times are not "
    "those of AMD's tuned ones, which can be many times faster: do not compare yours with them"
)


class Launched(NamedTuple):
    number: int
    code: int
    device: int
    shape: Shape
    time: DeviceTime | None


class Dispatches:
    """The dispatches of the whole process that have been launched and not yet predicted."""

    def __init__(self, folder: Path | None) -> None:
        self._log = Log()
        journal_in(folder).result_logs.append(self._log)
        self._predictor, self._results = Predictor({}), NativeResults()
        self._code_of: dict[int, int] = {}  # of those not yet predicted
        self._costs: dict[int, ClockCosts] = {}  # by code
        self._lock = threading.RLock()

    def expect(
        self, number: int, code: int, gpu: Gpu, digest: str, probes: Probes
    ) -> ClockCosts | None:
        """Announces a dispatch before it can run. Returns costs if its kernel reads a clock."""
        with self._lock:
            if code not in self._predictor.codes:
                self._predictor.add_code(code, gpu, digest, probes)
                if built_in.is_built_in(probes.kernel.name):
                    say_once(_BUILT_IN_NOTICE)
                if probes.reads_clock:
                    _, reader = self._predictor.codes[code]
                    self._costs[code] = ClockCosts(gpu, reader.model, probes)
            self._code_of[number] = code
        return self._costs.get(code)

    def predict(self, command: Launched | TimedTransfer) -> Work:
        """Predicts a command once, after it has run. A dispatch that was dropped takes no time."""
        if isinstance(command, TimedTransfer):
            return self._predictor.transfer(command)
        number, code, device, shape, _ = command
        with self._lock:
            if number not in self._results.by_dispatch:
                self._results.read(self._log.drain(), self._code_of)
            result = self._results.by_dispatch.pop(number, None)
            self._code_of.pop(number, None)
        if not result:
            return Work(0)
        outcome = self._predictor.outcome(code, device, shape, result)
        if code in self._costs and outcome.measurement.complete:
            self._costs[code].learn(outcome)
        return outcome.work
