"""The calibration suite's data and arithmetic. Nothing here judges the timing model."""

import inspect
import json
import re
import subprocess
import sys
from fractions import Fraction

import pytest

from benchmarks.calibration.experiments import EXPERIMENTS
from benchmarks.calibration.measurements import ORIGINAL, read_measurements, read_pairs
from benchmarks.calibration.scores import quantile
from softwave.targets import find_gpu

MEASUREMENTS = read_measurements()


def test_every_measurement_names_a_gpu_and_its_source():
    for each in MEASUREMENTS.values():
        assert find_gpu(each.gpu) and each.value > 0
        assert re.fullmatch(r"[\w.-]+/[\w.-]+", each.repository)
        assert re.fullmatch(r"[0-9a-f]{7,40}", each.commit)


def test_every_measurement_is_a_call_of_an_experiment():
    used = [each for each in MEASUREMENTS.values() if each.experiment != ORIGINAL]
    assert {each.experiment for each in used} == set(EXPERIMENTS)
    for each in used:
        inspect.signature(EXPERIMENTS[each.experiment]).bind(None, **each.parameters)


def test_pairs_are_in_order_of_time():
    for faster, slower in read_pairs():
        assert MEASUREMENTS[faster].nanoseconds < MEASUREMENTS[slower].nanoseconds


@pytest.mark.parametrize(
    ("name", "published_ms"), [("6900xt-chase-8KiB", 28.5), ("mi210-sweep-2MiB", 22)]
)
def test_rates_give_the_times_published_beside_them(name, published_ms):
    assert MEASUREMENTS[name].nanoseconds == pytest.approx(published_ms * 1e6, rel=0.02)


def test_families_weigh_the_same():
    errors = [(1, "many"), (2, "many"), (3, "many"), (4, "many"), (10, "one")]
    assert [quantile(errors, Fraction(n, 10)) for n in (2, 5, 9)] == [2, 7, 10]


def test_kept_journal_gives_the_same_result(pytestconfig, tmp_path):
    command = [sys.executable, "-m", "benchmarks.calibration", "--match=mi210-launch"]
    command += ["--keep", tmp_path / "kept journals", "--json"]
    first, second = (
        json.loads(subprocess.check_output(command, cwd=pytestconfig.rootpath)) for _ in range(2)
    )
    assert first == second
    assert [each.name for each in (tmp_path / "kept journals").iterdir()] == ["mi210-launch"]
    assert first["rows"][0]["measured_ns"] == pytest.approx(2100, rel=0.01)
