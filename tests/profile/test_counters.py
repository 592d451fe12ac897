"""Counters against arithmetic done by hand, and against those of real cards."""

import pytest

from tests.profile import published
from tests.profile.runs import HERE, TARGETS, line_of

SOURCE = HERE / "counters.hip"
THREADS = 4 * 128
# Measured on an MI300X: the conflict cycles of one read by 64 lanes, as the stride doubles to 128.
MI300X_CONFLICTS = {1: [0, 2, 6, 14, 30, 62], 2: [0, 4, 12, 28, 60], 4: [0, 8, 24, 56]}


def on_line(profile, text, counter):
    (line,) = (each for each in profile["lines"] if each["line"] == line_of(SOURCE, text))
    return line["counters"].get(counter, 0)


def check_banks(run, wave):
    # On RDNA the 64 threads are two waves, whose lane groups these strides fill in the same way.
    for dwords, expected in MI300X_CONFLICTS.items():
        found = [
            d["counters"]["lds_conflict_cycles"] for d in run.dispatches(f"read_lds<{dwords}>")
        ]
        assert found[: len(expected)] == expected
    broadcast, *few = (each["counters"] for each in run.dispatches("read_lds<1>")[-3:])
    assert broadcast["lds_conflict_cycles"] == 0
    if wave == 64:  # measured on an MI250, with one lane and with two on one bank
        assert [(c["lds_cycles"], c["lds_conflict_cycles"]) for c in few] == [(2, 0), (3, 1)]


def check_coalescing(run, wave):
    sizes = {"gfx90a": (64, 64), "gfx1201": (128, 256)}
    line, fetched = sizes.get(run.record["gpus"][0]["target"], (128, 128))
    for dispatch, stride in zip(run.dispatches("strided"), (4, 8, 256), strict=False):
        profile, read = run.record["profiles"][dispatch["profile_id"]], THREADS * min(stride, line)
        assert on_line(profile, "the load", "transactions") == read / line
        assert on_line(profile, "the load", "bytes_used") == 4 * THREADS
        assert on_line(profile, "the store", "bytes_moved") == 4 * THREADS
        assert dispatch["counters"]["FETCH_SIZE"] == THREADS * min(stride, fetched) / 1024
        assert dispatch["counters"]["WRITE_SIZE"] == 4 * THREADS / 1024
        assert dispatch["counters"]["SQ_WAVES"] == THREADS / wave


def check_large_and_ragged_grids(run, wave):
    ragged, large = run.dispatches("strided")[3:]
    assert ragged["counters"]["SQ_WAVES"] == 6 * -(-70 // wave)
    assert not ragged["sampled"]
    assert large["sampled"]
    assert large["counters"]["SQ_WAVES"] == large["counters"]["vmem_loads"] == (1 << 22) / wave
    assert large["counters"]["FETCH_SIZE"] == pytest.approx(16384, rel=0.02)
    assert "sampled" in run.process.stderr


def check_arithmetic(run, wave):
    counters = run.counters("arithmetic")
    assert (counters["flops_f32"], counters["flops_f64"]) == (20 * THREADS, 10 * THREADS)
    assert counters["barriers"] == 10 * THREADS / wave
    assert (counters["VALUUtilization"], counters["divergent_branches"]) == (100, 0)


def check_divergence(run, wave):
    by_lane, by_wave = (run.record["profiles"][d["profile_id"]] for d in run.dispatches("branch"))
    assert on_line(by_lane, "the branch", "divergent_branches") == THREADS / wave
    assert by_wave["counters"]["divergent_branches"] == 0
    assert by_lane["counters"]["flops"] == by_wave["counters"]["flops"] == THREADS / 2
    for profile, share in ((by_lane, 0.5), (by_wave, 1)):
        active, slots = (on_line(profile, "the square", c) for c in ("active_lanes", "lane_slots"))
        assert active == slots * share > 0


def check_scratch_and_atomics(run, wave):
    assert run.counters("local_array")["scratch_bytes"] == THREADS * 4 * (8 + 2)
    assert run.counters("same_address")["atomic_conflicts"] == (wave - 4) * THREADS / wave


def check_caches(run, wave):
    first = run.record["gpus"][0]["caches"][0]
    name, line = first["name"].lower(), first["line_bytes"]
    small, large = (each["counters"] for each in run.dispatches("sweeps"))
    # 4 KiB stay in the first cache. 512 KiB go through it each time, and stay in L2.
    assert (small[f"{name}_misses"], small[f"{name}_hits"]) == (4096 / line, 3 * 4096 / line)
    assert (large[f"{name}_hits"], large["l2_read_bytes"]) == (0, 4 << 19)
    assert (small["FETCH_SIZE"], large["FETCH_SIZE"]) == (4, 512)
    # Only the start of each wave is traced, yet all of the matrix has to come from memory.
    assert run.counters("row_sums")["dram_read_bytes"] >= 0.99 * (1 << 24)


def check_totals(run, wave):
    for profile in run.record["profiles"]:
        for name in ("instructions", "flops", "transactions", "lds_cycles", "active_lanes"):
            by_line = sum(line["counters"].get(name, 0) for line in profile["lines"])
            assert (
                profile["counters"][name] == by_line == sum(profile["instructions"].get(name, []))
            )


CHECKS = [check for name, check in list(globals().items()) if name.startswith("check_")]


@pytest.mark.parametrize("target", TARGETS)
def test_counters(profile, target):
    """One test for each GPU, so that parallel workers do not each repeat its run."""
    run = profile(SOURCE, gpu=target)
    for check in CHECKS:
        check(run, 64 if target.startswith("gfx9") else 32)


def test_counters_do_not_depend_on_the_threads(profile):
    five = profile(SOURCE, options=("--threads=5",))
    assert five.record["profiles"] == profile(SOURCE).record["profiles"]


def test_exact_samples_nothing(profile):
    run = profile(SOURCE, options=("--exact",))
    assert not any(each["sampled"] for each in run.record["dispatches"])
    assert run.dispatches("strided")[-1]["counters"]["FETCH_SIZE"] == 16384
    assert run.counters("row_sums")["dram_read_bytes"] == 1 << 24


@pytest.mark.parametrize("case", published.STREAMING, ids=lambda case: case.gpu)
def test_streaming_kernels_count_as_on_the_cards(profile, case):
    folder = profile(published.SOURCE, case.program, gpu=case.gpu).folder
    for _, name, real, ours in published.comparisons(case, folder):
        assert ours == (real if name.startswith("SQ_") else pytest.approx(real, rel=0.15)), name
