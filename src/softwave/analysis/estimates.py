"""Asks the timing model about a kernel's dispatches, within a limit on its effort."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from math import log
from typing import TYPE_CHECKING, NamedTuple

from softwave.timing.prediction import predict

if TYPE_CHECKING:
    from softwave.timing.prediction import Prediction
    from softwave.timing.workload import DispatchTrace

# In simulated instructions, for one shape of launch.
_MOST_EFFORT, _LEAST_EFFORT = 1 << 22, 1 << 17
_REMEMBERED_SHAPES = 256
_ALIKE = 0.02  # the rooflines of two dispatches differ by less


class _Simulated(NamedTuple):
    warmth: Hashable
    roofline_ns: float
    prediction: Prediction


class Estimator:
    """Simulates a dispatch, or scales the nearest simulated one by the ratio of their rooflines."""

    def __init__(self) -> None:
        self._simulated: dict[Hashable, list[_Simulated]] = defaultdict(list)

    def predict(
        self, shape: Hashable, warmth: Hashable, roofline_ns: float, trace: DispatchTrace
    ) -> Prediction:
        if shape not in self._simulated and len(self._simulated) >= _REMEMBERED_SHAPES:
            del self._simulated[next(iter(self._simulated))]
        earlier, roofline_ns = self._simulated[shape], max(roofline_ns, 1)

        def distance(other: _Simulated) -> tuple[bool, float]:
            return other.warmth != warmth, abs(log(roofline_ns / other.roofline_ns))

        nearest = min(earlier, key=distance, default=None)
        effort = sum(max(each.prediction.effort, _LEAST_EFFORT) for each in earlier)
        if nearest and (effort >= _MOST_EFFORT or distance(nearest) < (False, _ALIKE)):
            return nearest.prediction.scaled(roofline_ns / nearest.roofline_ns)
        earlier.append(_Simulated(warmth, roofline_ns, predict(trace)))
        return earlier[-1].prediction
