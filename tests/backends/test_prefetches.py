"""The CPU back end's prefetches."""

import pytest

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
