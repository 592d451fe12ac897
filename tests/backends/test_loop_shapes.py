"""The passes by which the CPU back end simplifies a divergent loop."""

import pytest

from softwave.backends.cpu.array_demotion import demote_arrays
from softwave.backends.cpu.host import find_host
from softwave.backends.cpu.kept_lanes import drop_needless_merges
from softwave.backends.cpu.lowering import (
    carry_floats_as_floats,
    compute_prefix_masks,
    scalarise,
)
from softwave.backends.cpu.mask_logic import hoist_invariant_masks, shorten_masks
from softwave.backends.cpu.register_pairs import split_register_pairs
from softwave.backends.cpu.skips import if_convert_skips
from softwave.ir.graph import Exit
from softwave.ir.ops import ACCESSES, Op
from softwave.ir.passes.thread_votes import isolate_votes
from softwave.ir.types import FLOAT, INT1, INT32, INT64
from softwave.ir.verifier import verify
from tests.backends.harness import evaluate, nodes_of
from tests.ir.marks import fires, spares
from tests.ir.text import assert_unchanged, parse

HOST = find_host("sse2")


def after(transform, text, *arguments):
    function = parse(text)
    isolate_votes(function)
    transform(function, *arguments)
    return function


def phi_types(function):
    return [phi.type for phi in function.phis()]


SECOND_EXIT = """
    entry:
    loop:
      active = phi.i1.varying(entry=p, latch=staying)
      count = phi.i32(entry=0, latch=following)
      going = active & {test}
      branch(any(going), body, latch)
    body:
      store(Y + zext.i64(count), going, {stored})
      goes_on = going & ult(count, y)
    latch:
      following = phi.i32(loop=count, body=count + 1)
      staying = phi.i1.varying(loop={skipping}, body=goes_on)
      branch(any(staying), loop, done)
    done:
      {after}
"""


def keeps_its_skip(test="ult(load.i32(X + zext.i64(count), active), x)", **changes):
    parts = {"test": test, "stored": "count", "skipping": "false", "after": ""} | changes
    function = after(if_convert_skips, SECOND_EXIT.format(**parts))
    return sum(block.exit is Exit.BRANCH for block in function.blocks) == 2


@fires(if_convert_skips)
def test_a_skip_that_ends_its_loop_is_not_taken():
    assert not keeps_its_skip()


@spares(if_convert_skips)
@pytest.mark.parametrize(
    "change",
    [
        {"skipping": "active"},  # it may be taken often
        {"after": "use(following)"},
        {"stored": "load.i32(N + zext.i64(count), true)"},  # which may fault
        {"stored": "read_lane(x + count, 0)"},
        {"test": "ult(x, y) & c"},
        {"test": "eq(load.i32.coherent(X, active), 0)"},
    ],
)
def test_one_that_matters_is(change):
    assert keeps_its_skip(**change)


COLLECTED = """
    entry:
    loop:
      active = phi.i1.varying(entry=p, loop=staying)
      left = phi.i1.varying(entry=false, loop=collected)
      count = phi.i32(entry=0, loop=count + 1)
      collected = left | active & eq(x, count)
      staying = {staying}
      store(X, active, count)
      branch(any(staying), loop, done)
    done:
"""


@fires(shorten_masks)
def test_the_lanes_that_have_left_are_not_collected():
    function = after(shorten_masks, COLLECTED.format(staying="active & ~collected"))
    assert phi_types(function).count(INT1) == 1


@spares(shorten_masks)
def test_they_are_if_they_may_come_back():
    assert_unchanged(shorten_masks, COLLECTED.format(staying="(q | ult(count, n)) & ~collected"))


FINISHED = """
    entry:
    loop:
      active = phi.i1.varying(entry=p, loop=staying)
      finished = phi.i1.varying(entry=q, loop=result)
      count = phi.i32(entry=0, loop=count + 1)
      passing = active & ~eq(x, count)
      result = finished & ~active | passing
      staying = passing & ult(count, {bound})
      branch(any(staying), loop, done)
    done:
      store(X, result, 1)
"""


@fires(hoist_invariant_masks)
def test_no_lane_finishes_before_a_uniform_bound():
    assert phi_types(after(hoist_invariant_masks, FINISHED.format(bound="n"))).count(INT1) == 1


@spares(hoist_invariant_masks)
def test_one_may_before_its_own():
    assert_unchanged(hoist_invariant_masks, FINISHED.format(bound="y"))


NESTED = """
    entry:
    outer:
      active = phi.i1.varying(entry=p, latch=active & ult(kept, z))
      old = phi.i32.varying(entry=x, latch=kept)
    inner:
      working = phi.i1.varying(outer={entering}, inner=goes_on)
      value = phi.i32.varying(outer={first}, inner=new)
      new = select(working, value * 3, value)
      goes_on = working & ult(new, y)
      branch(any(goes_on), inner, latch)
    latch:
      kept = select(active, new, old)
      branch(any(active), outer, done)
    done:
      use(kept)
"""


@fires(drop_needless_merges)
def test_an_outer_loop_need_not_keep_what_an_inner_one_has():
    function = after(drop_needless_merges, NESTED.format(entering="active & q", first="old"))
    assert len(nodes_of(function, Op.SELECT)) == 1


@spares(drop_needless_merges)
@pytest.mark.parametrize(("entering", "first"), [("active | q", "old"), ("active", "y")])
def test_it_must_if_that_changes_other_lanes(entering, first):
    assert_unchanged(drop_needless_merges, NESTED.format(entering=entering, first=first))


PAIR = """
    entry:
    loop:
      pair = phi.i64.varying(entry=X, loop=following)
      following = select(p, pack(trunc.i32(pair) * 3, high(pair) ^ x), pair)
      {}
      branch(c, loop, done)
    done:
      use(following)
"""


@fires(split_register_pairs)
def test_halves_that_are_computed_apart_are_carried_apart():
    assert phi_types(after(split_register_pairs, PAIR.format(""))) == [INT32, INT32]


@spares(split_register_pairs)
def test_an_address_is_not():
    assert phi_types(after(split_register_pairs, PAIR.format("store(pair, p, 1)"))) == [INT64]


SHORTS = """
    entry:
    loop:
      both = phi.i32.varying(entry=x, loop=following)
      loaded = load.i32(X + zext.i64(both & 0xFFFF), p)
      following = select(p, both & 0xFFFF | loaded << 16, both)
      store(Y, p, {})
      branch(c, loop, done)
    done:
"""


@fires(split_register_pairs)
def test_so_are_two_variables_in_one_register():
    function = after(split_register_pairs, SHORTS.format("following >> 16"))
    assert not nodes_of(function, Op.OR) and [x.bits for x in function.phis()] == [0xFFFF] * 2


@spares(split_register_pairs)
def test_unless_it_is_used_whole():
    assert_unchanged(split_register_pairs, SHORTS.format("following"))


def array_loop(index, elements=12, each_time=""):
    cases = range(elements)
    lines = ["entry:", "loop:", "count = phi.i32(entry=0, loop=count + 1)"]
    lines += [f"old{k} = phi.i32.varying(entry=x + {k}, loop=new{k})" for k in cases]
    lines += ["read = old0", *(f"read = select(eq({index}, {k}), old{k}, read)" for k in cases[1:])]
    lines += [
        f"new{k} = select(p, select(eq({index}, {k}), read * 3, old{k}), old{k})" for k in cases
    ]
    lines += [each_time, "branch(ult(count, n), loop, done)", "done:"]
    return "\n".join([*lines, *(f"use(new{k})" for k in cases)])


@fires(demote_arrays)
@pytest.mark.parametrize("index", ["count", "y ^ count"])
def test_an_array_that_a_loop_indexes_is_kept_in_memory(index):
    function = after(demote_arrays, array_loop(index), HOST)
    entry, loop, done = ([x.op for x in y.nodes if x.op in ACCESSES] for y in function.blocks)
    assert len(function.phis()) == 1 and function.array_bytes == 12 * 4 * function.wave_size
    assert entry == [Op.STORE] * 12 and done == [Op.LOAD] * 12
    assert loop.count(Op.STORE) == 1 and loop.count(Op.LOAD) <= 2


def test_a_choice_between_a_written_value_and_the_first_element_is_no_part_of_the_write():
    choice = "use(select(p, select(eq(count, 20), read * 3, new0), new0))"
    function = after(demote_arrays, array_loop("count", each_time=choice), HOST)
    verify(function)
    assert function.array_bytes == 12 * 4 * function.wave_size


@spares(demote_arrays)
def test_a_short_one_is_not():
    assert_unchanged(lambda function: demote_arrays(function, HOST), array_loop("count", 5))


@spares(demote_arrays)
def test_nor_one_whose_gathers_would_take_longer_than_its_selects():
    wide = find_host("sse2").__class__()
    wide.vector_bits = 512
    assert_unchanged(lambda function: demote_arrays(function, wide), array_loop("y ^ count", 6))


def prefix_of(test):
    function = parse(f"store(X, {test}, 1)")
    scalarise(function)
    compute_prefix_masks(function)
    [store] = nodes_of(function, Op.STORE)
    return function, store.active


@fires(compute_prefix_masks)
@pytest.mark.parametrize("is_signed", [False, True])
def test_the_mask_of_a_bounds_test_is_a_shift(is_signed):
    function, active = prefix_of(f"{'slt' if is_signed else 'ult'}(lane() + (m << 5), n)")
    assert active.op is Op.LANEBIT
    n, m = (node for node in nodes_of(function, Op.GET) if not node.varying)
    for bound in (0, 63, 64, 65, 95, 96, 97, 320, 2**31 - 1, 2**31, 2**32 - 1):
        limit = bound - (2**32 if is_signed and bound >> 31 else 0)
        expected = sum(1 << lane for lane in range(32) if 64 + lane < limit)
        assert evaluate(active.operand, {m: 2, n: bound}) == expected


@fires(scalarise)
def test_a_bound_between_two_waves_needs_no_mask():
    tests = (f"ult(lane() + (m << 5), {bound})" for bound in ("96", "n << 5", "n << 4"))
    assert [prefix_of(test)[1].varying for test in tests] == [False, False, True]


@pytest.mark.parametrize("bound", [0, 63, 70, 95, 200])
def test_a_lower_bound_is_the_opposite(bound):
    function, active = prefix_of(f"ult(i32({bound}), lane() + (m << 5))")
    [m] = (node for node in nodes_of(function, Op.GET) if not node.varying)
    assert active.varying == (bound % 32 != 31)
    if active.op is Op.XOR and active.varying:
        mask = ~evaluate(active.lhs.operand, {m: 2})
    else:
        mask = -evaluate(active, {m: 2})
    assert mask % 2**32 == sum(1 << lane for lane in range(32) if 64 + lane > bound)


@spares(compute_prefix_masks)
@pytest.mark.parametrize("index", ["lane() + m", "lane() * 2", "lane() ^ 1", "x"])
def test_not_if_the_index_may_wrap_or_is_out_of_order(index):
    assert prefix_of(f"ult({index}, n)")[1].op is Op.ULT


SUM = """
    entry:
    loop:
      sum = phi.i32(entry=n, loop={})
      use(sum)
      branch(c, loop, done)
    done:
"""


@fires(carry_floats_as_floats)
def test_a_scalar_sum_stays_a_float():
    following = "bitcast.i32(fadd(bitcast.f32(sum), bitcast.f32(m)))"
    assert phi_types(after(carry_floats_as_floats, SUM.format(following))) == [FLOAT]


@spares(carry_floats_as_floats)
def test_an_integer_does_not_become_one():
    assert_unchanged(carry_floats_as_floats, SUM.format("sum + m"))
