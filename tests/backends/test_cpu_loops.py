"""The CPU back end's prefetches and lane loops."""

import pytest

from softwave.backends.cpu.lane_loops import as_induction, extract_lane_loops, find_exit_test
from softwave.backends.cpu.lowering import find_affine_addresses
from softwave.backends.cpu.prefetches import prefetch_for_later_groups, prefetch_for_next_iterations
from softwave.ir.inputs import GROUP_ID
from softwave.ir.ops import Op
from tests.backends.harness import evaluate, nodes_of
from tests.ir.marks import fires, spares
from tests.ir.text import parse


def after(transform, text):
    function = parse(text)
    find_affine_addresses(function, 64 << 10)
    transform(function)
    return function


TILES = """
    entry:
    loop:
      tile = phi.i64(entry=N, latch=tile + {stride})
      store.lds(lane() << 2, true, load.i32(tile + zext.i64(lane() << 2), true))
      {exit}(latch)
    latch:
      step = load.i64(M, true)
      branch(c, loop, done)
    done:
"""


@fires(prefetch_for_next_iterations)
def test_a_loop_with_a_barrier_prefetches_its_next_tile():
    function = after(prefetch_for_next_iterations, TILES.format(stride=4096, exit="barrier"))
    [prefetch], [tile] = nodes_of(function, Op.PREFETCH), function.phis()
    assert evaluate(prefetch.address, {tile: 10_000}) == 10_000 + 4096
    assert list(prefetch.offsets) == [0, 64]  # 32 dwords are two cache lines


@spares(prefetch_for_next_iterations)
@pytest.mark.parametrize(("stride", "exit"), [("4096", "jump"), ("step", "barrier")])
def test_a_loop_without_a_barrier_or_with_an_unknown_stride_does_not(stride, exit):
    function = after(prefetch_for_next_iterations, TILES.format(stride=stride, exit=exit))
    assert not nodes_of(function, Op.PREFETCH)


BY_GROUP = "(zext.i64(input.i32(attr=GROUP_ID[0])) << 10)"


@fires(prefetch_for_later_groups)
def test_code_outside_loops_prefetches_for_a_later_workgroup():
    text = f"store({BY_GROUP} + zext.i64(lane() << 2), p, x)"
    function = after(prefetch_for_later_groups, text)
    [prefetch], [group] = nodes_of(function, Op.PREFETCH), nodes_of(function, Op.INPUT)
    assert group.input is GROUP_ID[0]
    ahead = evaluate(prefetch.address, {group: 7})
    assert ahead > 7 << 10 and ahead % 1024 == 0


@spares(prefetch_for_later_groups)
@pytest.mark.parametrize(
    "text",
    [
        "store(N + zext.i64(lane() << 2), p, x)",  # every workgroup has the same address
        f"store({BY_GROUP} + zext.i64(lane() << 8), p, x)",  # too many cache lines
        f"entry:\nloop:\nstore({BY_GROUP} + zext.i64(lane() << 2), p, x)\n"
        "branch(c, loop, done)\ndone:",
    ],
)
def test_other_accesses_do_not(text):
    assert not nodes_of(after(prefetch_for_later_groups, text), Op.PREFETCH)


# Each lane sums a row of its own, of its own length.
ROWS = """
    entry:
    loop:
      active = phi.i1.varying(entry=p, loop=staying)
      offset = phi.i64(entry=0, loop=offset + 4)
      count = phi.i32(entry=0, loop=count + 1)
      total = phi.i32.varying(entry=0, loop=sum)
      value = load.i32({address}, active)
      {effect}
      sum = select(active, total + value, total)
      staying = active & {test}
      branch(any(staying), loop, done)
    done:
      use(sum)
"""


def rows(address="X + offset", effect="", test="ult(count + 1, y)"):
    return after(extract_lane_loops, ROWS.format(address=address, effect=effect, test=test))


@fires(extract_lane_loops)
def test_a_divergent_loop_that_gathers_runs_lane_by_lane():
    function = rows()
    [loop], [use] = nodes_of(function, Op.LOOP), nodes_of(function, Op.SET)
    assert use.operand.whole is loop
    assert not function.phis() and not nodes_of(function, Op.LOAD)


@fires(extract_lane_loops)
@pytest.mark.parametrize(
    ("test", "predicate"),
    [
        ("ult(count + 1, y)", "ult"),
        ("~slt(y, count + 1)", "sle"),
        ("~eq(count + 1, y)", "ne"),
        ("ult(value, y)", None),
    ],
)
def test_its_trip_count_and_strides_are_found(test, predicate):
    loop = nodes_of(rows(test=test), Op.LOOP)[0].loop
    [load] = (node for node in loop.nodes if node.op is Op.LOAD)
    assert as_induction(loop, load.address).stride == 4
    found = find_exit_test(loop)
    assert (found and (found.predicate, found.counter.stride)) == (predicate and (predicate, 1))


@spares(extract_lane_loops)
@pytest.mark.parametrize(
    "change",
    [
        {"address": "N + offset + zext.i64(lane() << 2)"},  # vector loads are faster
        {"effect": "store(Y, active, value)"},
        {"effect": "value = value + read_lane(value, 0)"},
    ],
)
def test_other_divergent_loops_stay_vector_code(change):
    assert not nodes_of(rows(**change), Op.LOOP)
