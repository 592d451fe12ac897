"""Copies, and work that competes for a device."""

import random

import pytest

from softwave.targets import PRODUCTS, find_gpu
from softwave.timing.timeline import Timeline, Work
from softwave.timing.transfers import Side, TimedTransfer

GIB = 1 << 30
PINNED, PAGEABLE, FIRST, SECOND = Side(None), Side(None, pageable=True), Side(0), Side(1)


def spans(*works, ready=0):
    timeline = Timeline()
    return [timeline.place(0, ready, work) for work in works]


def copy(gpu, source, to, size=GIB):
    return TimedTransfer(find_gpu(gpu), size, source, to).work()


@pytest.mark.parametrize(
    ("source", "to", "size", "milliseconds"),
    [
        (PINNED, FIRST, 100 << 20, 1.22),
        (PINNED, FIRST, 2 * GIB, 24.79),
        (FIRST, FIRST, 100 << 20, 0.97),
        (FIRST, FIRST, GIB, 10.19),
        (PAGEABLE, FIRST, 40_000_000, 7.77 / 2),
    ],
)
def test_copies_take_what_was_published_for_the_8060s(source, to, size, milliseconds):
    predicted = copy("gfx1151", source, to, size).nanoseconds / 1e6
    assert predicted == pytest.approx(milliseconds, rel=0.15)


@pytest.mark.parametrize(("gpu", "peak"), [("gfx1100", 32), ("mi210", 32), ("mi300x", 64)])
def test_a_pinned_copy_nearly_fills_pcie(gpu, peak):
    assert 0.75 * peak < GIB / copy(gpu, PINNED, FIRST).nanoseconds < peak


@pytest.mark.parametrize("gpu", PRODUCTS, ids=lambda gpu: gpu.target)
def test_nearer_memory_is_faster(gpu):
    works = [TimedTransfer(gpu, GIB, None, FIRST).work()]
    works += [TimedTransfer(gpu, GIB, source, FIRST).work() for source in (FIRST, PINNED, PAGEABLE)]
    times = [work.nanoseconds for work in works]
    assert times == sorted(set(times))


def test_each_direction_has_one_engine():
    up, down = copy("mi300x", PINNED, FIRST), copy("mi300x", FIRST, PINNED)
    others = down, copy("mi300x", PINNED, SECOND), copy("mi300x", FIRST, SECOND), Work(10)
    starts = [start for start, _ in spans(up, up, *others)]
    assert starts == [0, up.nanoseconds, 0, 0, 0, 0]


def test_shared_memory_has_one_engine_for_both_directions():
    first, second = spans(copy("gfx1151", PINNED, FIRST), copy("gfx1151", FIRST, PINNED))
    assert second[0] == first[1]


def test_kernels_overlap_as_far_as_there_is_room():
    assert spans(Work(100), Work(100, 0.25)) == [(0, 100), (100, 200)]
    assert spans(Work(100, 0.5), Work(100, 0.5)) == [(0, 100), (0, 100)]
    assert spans(Work(300, 0.75), Work(300, 0.75)) == [(0, 300), (0, 500)]


def test_four_kernels_run_at_once():
    assert [start for start, _ in spans(*[Work(100, 0.01)] * 6)] == [0, 0, 0, 0, 100, 100]


def test_a_later_submission_may_run_first():
    timeline = Timeline()
    assert timeline.place(0, 1000, Work(100)) == (1000, 1100)
    assert timeline.place(0, 0, Work(100)) == (0, 100)
    assert timeline.place(1, 1000, Work(100)) == (1000, 1100)


def test_no_work_is_lost_or_hurried():
    rng = random.Random(8)
    works = [Work(rng.randrange(1000, 9000), rng.randrange(2, 9) / 8) for _ in range(300)]
    placed = spans(*works)
    assert all(b - a >= work.nanoseconds for (a, b), work in zip(placed, works, strict=True))
    total = sum(work.nanoseconds * work.share for work in works)
    assert total <= max(end for _, end in placed) < 1.02 * total
