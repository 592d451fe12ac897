"""Where a wave suspends, what its frame holds, and which waves may end early."""

import pytest

from softwave.backends.cpu.coroutines import Frame, Suspension, insert_suspension_points
from softwave.backends.cpu.idle_waves import idle_waves
from softwave.ir.analyses.schedule import schedule
from softwave.ir.graph import Exit, Node
from softwave.ir.ops import Op
from tests.ir.marks import fires, spares
from tests.ir.text import parse

LOOP = "entry:\nloop:\n{}\nbranch({}, loop, done)\ndone:"


@fires(insert_suspension_points)
def test_a_wave_resumes_in_an_empty_block_after_each_barrier():
    function = parse("barrier(second)\nsecond:\nbarrier(third)\nthird:\nuse(x)")
    points = insert_suspension_points(function)
    assert [(point.index, kind) for point, kind in points.items()] == [
        (1, Suspension.BARRIER),
        (3, Suspension.BARRIER),
    ]
    assert all(not point.nodes and point.predecessors[0].exit is Exit.BARRIER for point in points)


@fires(insert_suspension_points)
@pytest.mark.parametrize(
    ("body", "condition", "kind"),
    [
        ("", "eq(load.i32.coherent(N, true), 0)", Suspension.POLL),
        ("", "eq(load.i32.lds(n, true), 0)", Suspension.POLL),
        ("sleep(attr=64)", "c", Suspension.SLEEP),
    ],
)
def test_a_loop_that_may_wait_suspends_on_its_back_edge(body, condition, kind):
    function = parse(LOOP.format(body, condition))
    header = function.blocks[1]
    [(point, found)] = insert_suspension_points(function).items()
    assert (found, point.predecessors, point.successors) == (kind, [header], [header])


@spares(insert_suspension_points)
def test_a_counted_loop_never_suspends():
    function = parse(LOOP.format("i = phi.i32(entry=0, loop=i + 1)", "ult(i, n)"))
    assert insert_suspension_points(function) == {}


@pytest.mark.parametrize("wave_size", [32, 64])
def test_the_frame_holds_only_what_is_live_across_a_barrier(wave_size):
    text = """
        kept = load.i64(X, true)
        dead = load.i32(Y, true)
        store.lds(lane() << 2, true, dead)
        barrier(after)
        after:
        store(kept, true, lane())
    """
    function = parse(text, wave_size=wave_size)
    points = insert_suspension_points(function)
    frame = Frame(function, points, schedule(function), lambda node: node.args)
    [value] = (owner for owner in frame.slots if isinstance(owner, Node))
    assert (value.op, value.type.bits) == (Op.PART, 64)
    assert frame.size == 3 * 8 * wave_size  # with the registers X and Y


REDUCTION = """
    barrier(test)
    test:
      branch(ult({}, 2), work, last)
    work:
      store.lds(0, true, 1)
    last:
      barrier(done)
    done:
      {}
"""


@pytest.mark.parametrize(
    ("tested", "ending", "idle"),
    [
        ("input.i32(attr=WAVE)", "", range(2, 32)),
        ("input.i32(attr=WAVE) >> 1", "", range(4, 32)),
        ("n", "", ()),
        ("input.i32(attr=WAVE)", "store.lds(4, true, 1)", ()),
    ],
)
def test_waves_with_only_barriers_ahead_are_idle(tested, ending, idle):
    function = parse(REDUCTION.format(tested, ending))
    assert idle_waves(function)[function.blocks[1]] == sum(1 << wave for wave in idle)
