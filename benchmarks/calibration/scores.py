"""How far predictions are from measurements. An error is a share of the measured time."""

from collections import Counter
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import accumulate
from typing import Any, NamedTuple

from benchmarks.calibration.measurements import HELD_OUT, Measurement
from benchmarks.calibration.predictions import Prediction

PREDICTORS = ("model", "roofline")
_WORST_CASES = 10
_TUTORIAL = "datawhalechina/hello-rocm"
_GROUPS: dict[str, Callable[[Measurement], bool]] = {
    "all": lambda each: True,
    "Radeon 8060S": lambda each: each.gpu == "8060s",
    "held out": lambda each: each.family in HELD_OUT,
}


class Result(NamedTuple):
    measurement: Measurement
    prediction: Prediction

    def nanoseconds(self, predictor: str) -> float:
        return getattr(self.prediction, f"{predictor}_ns")

    def error(self, predictor: str) -> float:
        """The relative error, which is positive if the prediction is too slow."""
        return self.nanoseconds(predictor) / self.measurement.nanoseconds - 1

    def describe(self) -> dict[str, Any]:
        measurement = self.measurement
        facts = ("name", "family", "gpu", "value", "unit", "scored")
        return {
            **{fact: getattr(measurement, fact) for fact in facts},
            "measured_ns": measurement.nanoseconds,
            **self.prediction._asdict(),
            **{f"{each}_error": self.error(each) for each in PREDICTORS},
        }


def quantile(errors: Sequence[tuple[float, str]], share: Fraction) -> float:
    """Returns a quantile of errors, whose families weigh the same. A tie takes the midpoint."""
    sizes, ranked = Counter(family for _, family in errors), sorted(errors)
    reached = accumulate(Fraction(1, sizes[family] * len(sizes)) for _, family in ranked)
    index, weight = next(each for each in enumerate(reached) if each[1] >= share)
    return (ranked[index][0] + ranked[index + (weight == share)][0]) / 2


def summarise(results: dict[str, Result], pairs: list[tuple[str, str]]) -> dict[str, Any]:
    scored = [each for each in results.values() if each.measurement.scored]
    groups = {
        name: [each for each in scored if belongs(each.measurement)]
        for name, belongs in _GROUPS.items()
    }
    families: dict[str, list[Result]] = {}
    for each in scored:
        families.setdefault(each.measurement.family, []).append(each)
    known = [pair for pair in pairs if set(pair) <= results.keys()]
    worst = sorted(scored, key=lambda each: -abs(each.error("model")))[:_WORST_CASES]
    return {
        "groups": {name: _spread(members) for name, members in groups.items() if members},
        "families": {name: _spread(members) for name, members in sorted(families.items())},
        "pairs": len(known),
        "misordered": {each: _misordered(results, known, each) for each in PREDICTORS},
        "worst": [each.measurement.name for each in worst],
        "tutorial": [
            name for name, each in results.items() if each.measurement.repository == _TUTORIAL
        ],
        "reduction_ratio": _ratio(results, "8060s-tree-sum", "8060s-shuffle-sum"),
    }


def _spread(results: list[Result]) -> dict[str, Any]:
    spread: dict[str, Any] = {"rows": len(results)}
    for predictor in PREDICTORS:
        errors = [(abs(each.error(predictor)), each.measurement.family) for each in results]
        median, high = (quantile(errors, Fraction(tenths, 10)) for tenths in (5, 9))
        spread[predictor] = {"median": median, "percentile_90": high}
    return spread


def _misordered(
    results: dict[str, Result], pairs: list[tuple[str, str]], predictor: str
) -> list[tuple[str, str]]:
    """Returns the pairs that are predicted in the wrong order, or as a tie."""
    return [
        (faster, slower)
        for faster, slower in pairs
        if results[faster].nanoseconds(predictor) >= results[slower].nanoseconds(predictor)
    ]


def _ratio(results: dict[str, Result], slower: str, faster: str) -> dict[str, float] | None:
    if not {slower, faster} <= results.keys():
        return None
    above, below = results[slower], results[faster]
    return {
        "measured": above.measurement.nanoseconds / below.measurement.nanoseconds,
        "model": above.nanoseconds("model") / below.nanoseconds("model"),
    }
