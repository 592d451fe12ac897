"""The timing model, against AMD's data sheets and times that others measured on cards."""

import pytest

from benchmarks.calibration import journals
from benchmarks.calibration.measurements import read_measurements
from benchmarks.calibration.predictions import predict
from tests.profile.runs import EXAMPLES, HERE, line_of

SOURCE = HERE / "timing.hip"
FMAS = 64 * 64  # of a thread
# Clock, WGPs or CUs, FLOPs of unpaired f32 FMAs and of f64 ones, and the cycles of a dependent FMA.
SHEETS = {
    "gfx1151": (2.9e9, 20, 14.85e12, 14.85e12 / 16, 5),
    "gfx90a": (1.7e9, 104, 22.6e12, 22.6e12, 4),
}
SOME = ("--representative",)


def work_seconds(run, dispatch):
    timing = run.record["profiles"][dispatch["profile_id"]]["timing"]
    return (dispatch["predicted_ns"] - timing["launch_ns"]) / 1e9


def seconds_of(run, kernel):
    return [work_seconds(run, each) for each in run.dispatches(kernel)]


@pytest.mark.parametrize("gpu", SHEETS)
def test_full_simds_reach_the_data_sheet(profile, gpu):
    run, (_, multiprocessors, singles, doubles, _) = profile(SOURCE, "rates", gpu=gpu), SHEETS[gpu]
    flops = 2 * FMAS * 4 * multiprocessors * 256
    for kernel, peak in (("singles", singles), ("doubles", doubles), ("roots", singles / 4)):
        assert seconds_of(run, kernel) == [pytest.approx(flops / peak, rel=0.05)]
        assert run.profile(kernel)["bound"] == "valu"


@pytest.mark.parametrize("gpu", SHEETS)
def test_a_lone_wave_waits_for_each_result(profile, gpu):
    run, (hertz, *_, latency) = profile(SOURCE, "rates", gpu=gpu), SHEETS[gpu]
    assert seconds_of(run, "chain") == [pytest.approx(FMAS * latency / hertz, rel=0.15)]
    # CDNA takes as long to issue an instruction as to finish it.
    assert run.profile("chain")["bound"] == ("valu" if gpu == "gfx90a" else "dependency")
    (seconds,) = seconds_of(run, "one_straggler")
    assert 1 <= seconds / (5000 * 16 * latency / hertz) < 1.6  # the loop costs the rest


@pytest.mark.parametrize("gpu", SHEETS)
def test_a_grid_takes_whole_rounds(profile, gpu):
    one, *others = seconds_of(profile(SOURCE, "rates", gpu=gpu), "one_for_each_cu")
    assert others == pytest.approx([2 * one, 40 * one], rel=0.03)


def test_data_stays_warm_until_other_data_displaces_it(profile):
    run = profile(SOURCE, "caches", options=SOME)
    cold, warm, large, again = seconds_of(run, "scale")
    assert [2 * 2**23 / cold, 2 * 2**27 / large] == pytest.approx([228e9] * 2, rel=0.05)
    assert warm < cold / 2.5
    assert again == cold


def test_stalls_are_on_the_line_that_loads(profile):
    described = profile(SOURCE, "caches", options=SOME).record["profiles"][1]
    timing, worst = described["timing"], max(described["lines"], key=lambda e: len(e["stalls"]))
    assert (described["bound"], worst["line"]) == ("dram", line_of(SOURCE, "the load"))
    assert worst["stalls"]["memory"] > 0.9 * sum(timing["stalls"].values())
    picture = timing["picture"]
    assert len(picture["slots"]) == 16
    waiting = str(picture["reasons"].index("memory"))
    assert all(slot.count(waiting) > len(slot) / 2 for slot in picture["slots"])


def test_atomics_take_turns_alike_on_any_number_of_threads(profile):
    one, many = (profile(SOURCE, "atomics", options=("--threads", n)) for n in ("1", "5"))
    for kernel in ("one_total", "own_totals"):
        assert one.profile(kernel) == many.profile(kernel)
    assert one.profile("one_total")["bound"] == "atomics"
    assert seconds_of(one, "one_total")[0] > 20 * seconds_of(one, "own_totals")[0]


def test_a_saving_is_near_what_the_fix_gains(profile):
    run = profile(EXAMPLES / "banks.hip")
    gain = run.profile("stride_32")["predicted_ns"] - run.profile("stride_33")["predicted_ns"]
    assert run.record["advice"][0]["saving_ns"] == pytest.approx(gain, rel=0.1)


def test_representative_workgroups_stand_for_the_grid(profile):
    run = profile(SOURCE, "marks", options=SOME)
    marked, last = map(int, run.process.stdout.split())
    (dispatch,) = run.dispatches("mark")
    assert marked == dispatch["counted_workgroups"] < 10_000
    assert last == 1
    assert (dispatch["executed_all"], dispatch["counters"]["vmem_stores"]) == (False, 800_000)
    assert "results will be incomplete" in run.process.stderr
    assert any("results are incomplete" in note for note in run.record["notes"])
    assert run.dispatches("relay")[0]["complete"]


@pytest.mark.parametrize("other", ["--exact", "--shuffle=1"])
def test_representative_refuses_what_needs_every_workgroup(softwave_cli, other, tmp_path):
    words = "profile", "-o", tmp_path, *SOME, other, "true"
    process = softwave_cli(*words, check=False)
    assert process.returncode
    assert f"--representative and {other.partition('=')[0]} exclude" in process.stderr


@pytest.mark.parametrize(
    ("name", "tolerance", "bound"),
    [
        ("8060s-light", 0.2, "dram"),
        ("8060s-heavy", 0.35, "scratch"),
        ("8060s-tree-sum", 0.2, None),
        ("8060s-shuffle-sum", 0.2, "dram"),
    ],
)
def test_the_tutorials_kernels_take_what_they_do_on_the_card(name, tolerance, bound, tmp_path):
    journals.record(journals.command_for(name), tmp_path / name)
    prediction = predict(tmp_path / name)
    measured = read_measurements()[name].nanoseconds
    assert prediction.model_ns == pytest.approx(measured, rel=tolerance)
    assert bound in (prediction.bound, None)
