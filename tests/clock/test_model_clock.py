"""`--clock model`. Times here are modelled, so only the program's own sleeps depend on the host."""

import json
import re
import sys
from pathlib import Path

import pytest

import softwave
from softwave.targets import find_gpu
from softwave.timing.transfers import Side, TimedTransfer

HERE = Path(__file__).parent
MODEL = ("--gpu", "mi300x", "--clock", "model")
LABEL = "softwave: times are modelled for the Instinct MI300X, not measured (--clock model)\n"


def figures(result):
    return {name: float(value) for name, value in map(str.split, result.stdout.splitlines())}


@pytest.fixture(scope="module")
def timed(run_hip):
    return lambda way, *options: run_hip(HERE / "timed.hip", way, options=(*MODEL, *options))


@pytest.fixture(scope="module")
def events(timed):
    result = timed("events")
    assert result.stderr == LABEL
    return figures(result)


def test_events_repeat_and_agree_with_the_profile(events, softwave_cli, tmp_path):
    words = "profile", *MODEL, "--threads=1", "-o", tmp_path, "timed.hip", "events"
    assert figures(softwave_cli(*words, cwd=HERE)) == events
    first = json.loads((tmp_path / "run.json").read_text())["dispatches"][0]
    assert events["kernel"] == pytest.approx(first["predicted_ns"] / 1e6, abs=1e-6)


def test_the_hosts_pauses_do_not_reach_events(events):
    assert events["paused"] == pytest.approx(events["chain"], rel=0.05)
    assert 0 < events["nothing"] < 0.01


def test_copies_share_an_engine_only_in_one_direction(events):
    assert 48 < (4 << 20) / events["up"] / 1e6 < 64  # PCIe 5.0
    assert events["up_up"] == pytest.approx(2 * events["up"], rel=0.02)
    assert events["up_down"] == pytest.approx(events["up"], rel=0.02)
    assert events["box"] == pytest.approx(events["up"], rel=0.02)
    assert events["pageable"] > 2 * events["up"]


def test_the_trace_shows_modelled_time(events, timed):
    first = re.search(r"ended after ([\d.]+) ms \(modelled\)", timed("events", "--trace").stderr)
    assert float(first[1]) == pytest.approx(events["kernel"], abs=0.001)


def test_host_clocks_show_the_card_and_the_programs_own_time(timed):
    times = figures(timed("clocks"))
    card = times.pop("events")
    assert times.pop("slept") >= 30
    # A busy machine can only lengthen the program's own time.
    assert min(times.values()) == pytest.approx(card, rel=0.02)
    assert all(time > 0.99 * card for time in times.values())


def test_a_child_may_choose_the_hosts_clock_again(softwave_cli):
    script = """if True:
        import softwave, time
        def lag():  # behind the real clock: at least, and at most
            real = time.CLOCK_BOOTTIME
            early, shown, late = map(time.clock_gettime, (real, time.CLOCK_MONOTONIC, real))
            return early - shown, late - shown
        before = lag()
        softwave.Device().zeros(1)
        print(lag()[0] - before[1])
    """
    child = "env", "SOFTWAVE_CLOCK=host", sys.executable, "-c", script
    result = softwave_cli("run", *MODEL, *child)
    assert (float(result.stdout) <= 0, result.stderr) == (True, "")


def test_timed_waits_last_as_long_as_they_ask(timed):
    times = figures(timed("deadlines"))
    del times["beside"]
    assert len(times) == 5
    assert all(29.9 <= time < 20_000 for time in times.values())


@pytest.mark.parametrize(("gpu", "latency"), [("gfx1151", 5), ("gfx942", 4)])
def test_the_clocks_within_a_kernel(run_hip, gpu, latency):
    """The latency of a vector instruction is LLVM's for RDNA, and a wave's four passes on CDNA."""
    seen = figures(run_hip(HERE / "counted.hip", options=("--gpu", gpu, "--clock=model")))
    for launch in ("first", "second"):
        assert seen[f"{launch}_chain"] == pytest.approx(200 * latency, rel=0.1)
        assert seen[f"{launch}_spin"] == pytest.approx(2, rel=0.2)
    assert seen["idle_wave"] == seen["busy_wave"] > 1000 * latency
    assert seen["between"] == pytest.approx(1, rel=0.2)
    assert seen["grid"] / 4 < seen["spread"] < seen["grid"] * 1.5


def test_hsa_timestamps(run_hip):
    result = run_hip(HERE / "stamped.c", cflags="-lhsa-runtime64", options=MODEL)
    _, start, end, _ = stamps = list(map(int, result.stdout.split()))
    assert stamps == sorted(stamps)
    host = Side(None, pageable=True)
    assert end - start == TimedTransfer(find_gpu("mi300x"), 1 << 20, host, host).work().nanoseconds


def test_python_and_triton(softwave_cli):
    pytest.importorskip("triton")
    times = json.loads(softwave_cli("run", "--clock=model", HERE / "scripted.py").stdout)
    assert times["stride"] == 1
    assert len(times["bench"]) < 20
    assert all(0.002 < time < 0.05 for time in times["bench"])  # 2 MiB at 256 GB/s is 0.008
    assert times["events"] > 200_000 * 4 / 2.9e6  # each step needs the last one's product
    assert times["events"] < times["time"] < times["perf_counter"] + 0.01  # each within the next
    assert times["waits"] >= 60


def test_a_fault_leaves_the_clock_usable(monkeypatch):
    monkeypatch.setenv("SOFTWAVE_CLOCK", "model")
    gpu = softwave.Device(backend="cpu")
    store = gpu.compile("__global__ void store(long x) { *(int *)x = 1; }")["store"]
    target = gpu.zeros(1)

    def seconds():
        start = gpu.record()
        for _ in range(1500):
            store[1, 1](target.address)
        return gpu.record().seconds_since(start)

    before = seconds()
    store[1, 1](8)
    store[1, 1](target.address)
    with pytest.raises(softwave.KernelFault):
        gpu.synchronize()
    assert 1500e-6 < before < 1500 * 20e-6
    assert seconds() == pytest.approx(before, rel=0.01)
    with pytest.raises(softwave.SetupError, match="not with `check`"):
        softwave.Device(backend="cpu", check=True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run --clock model --backend cuda", "needs --backend cpu, not cuda"),
        ("check --clock model", "not with `check`"),
        ("compare --gpu gfx942 --gpu gfx1151 --clock model", "not with `compare`"),
        ("run --clock card", "must be host or model, not 'card'"),
    ],
)
def test_refusals(softwave_cli, words, message):
    result = softwave_cli(*words.split(), "true", check=False)
    assert result.returncode == 2
    assert "--clock" in result.stderr
    assert message in result.stderr
