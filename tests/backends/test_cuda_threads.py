"""Which votes a thread may decide alone, and how a wave is mapped to threads."""

import pytest

from softwave.backends.cuda.lane_sources import source_halves
from softwave.backends.cuda.mapping import map_to_threads
from softwave.backends.cuda.warps import MemoryLayout
from softwave.ir.analyses.thread_facts import vote_of
from softwave.ir.graph import Block
from softwave.ir.ops import Op
from softwave.ir.passes.thread_regions import add_preheaders, guard_loops, merge_tails
from softwave.ir.passes.thread_votes import fold_nonempty_masks, isolate_votes
from tests.backends.harness import nodes_of
from tests.ir.marks import fires, spares
from tests.ir.text import assert_becomes, assert_unchanged, parse

LAYOUT = MemoryLayout(64, 16, 1024, 0, exposes_launch=False, spare_shared_bytes=1 << 15)


def mapped(text, wave_size=32, waves=4):
    function = parse(text, wave_size=wave_size)
    return function, map_to_threads(function, LAYOUT, waves)


def votes(text):
    """Returns how many votes each thread decides alone, and how many the wave does."""
    function, mapping = mapped(text)
    return len(mapping.own), sum(bool(vote_of(x)) for x in function.blocks) - len(mapping.own)


def skip(body, phi="", after=""):
    return f"entry:\nbranch(any(p), then, join)\nthen:\n{body}\njoin:\n{phi}\n{after}"


def loop(body="", after="use(next)", phi=""):
    return f"""
        entry:
        loop:
          active = phi.i1.varying(entry=p, loop=staying)
          pointer = phi.i64.varying(entry=X, loop=next)
          {phi}
          next = select(active, load.i64(pointer, active), pointer)
          {body}
          staying = active & ~eq(next, 0)
          branch(any(staying), loop, done)
        done:
          {after}
    """


COUNTER = "i = phi.i32(entry=0, loop=i + 1)"
EXCHANGE = "store.lds(x, p, y); store(X, p, load.i32.lds(z, p))"
UNIFORM = "v = phi.i32(entry=m, then=n)"


@pytest.mark.parametrize(
    "text",
    [
        skip("store(X, p, x)"),
        skip("store.lds(y, p & q, load.i32(N, true) + x)"),
        skip("", "v = phi.i32.varying(entry=x, then=select(p, y, x))", "use(v)"),
        skip("", UNIFORM, "store(X, p, v)"),
        skip("", "b = phi.i1.varying(entry=q, then=p & r)", "use(select(p, zext.i32(b), x))"),
        loop(),
        loop("store.scratch(x, active, y)"),
        skip("", "b = phi.i1.varying(entry=q, then=p & r)", "store(X, p & b, x)"),
        loop(phi=COUNTER + "; j = phi.i32.varying(entry=x, loop=select(active, i, j))", after=""),
    ],
)
def test_a_thread_decides_a_vote_that_leaves_idle_lanes_alone(text):
    assert votes(text) == (1, 0)


@pytest.mark.parametrize(
    "text",
    [
        skip("store(X, q, x)"),
        skip("store(N, true, n)"),
        skip("store(X, p, permute(x, y))"),
        skip("store(X, p, ballot(q))"),
        skip("use(load.i32.coherent(N, true))"),
        skip("fence(attr=Fence.RELEASE)"),
        skip("barrier(more)\nmore:"),
        skip("", "v = phi.i32.varying(entry=x, then=y)", "use(v)"),
        skip("", UNIFORM, "use(v)"),
        skip("", UNIFORM, "store(X, p, read_lane(v + x, k))"),
        skip("", "b = phi.i1.varying(entry=q, then=p & r)", "store(X, b, x)"),
        skip(EXCHANGE, after="use(x)"),  # lockstep
        loop("store.lds(x, active, y)"),  # likewise, from one iteration to the next
        loop("store.scratch(x, p, y)"),
        loop(phi=COUNTER, after="store(X, p, i)"),
        loop(phi="j = phi.i32.varying(entry=x, loop=j + y)", after="store(X, p, j)"),
        # The thread's own way would load what the wave does not.
        "entry:\nbranch(any(p), join, other)\nother:\nv = load.i32(N, true)\nstore(X, p, v)\njoin:",
    ],
)
def test_the_wave_decides_any_other(text):
    assert votes(text) == (0, 1)


@pytest.mark.parametrize("text", [skip(EXCHANGE), loop("store.lds(x, active, y)", after="")])
def test_an_idle_thread_ends_after_a_last_meeting_and_the_others_keep_lockstep(text):
    function, mapping = mapped(text)
    [vote] = mapping.own
    assert {
        vote,
        nodes_of(function, Op.STORE)[0],
        *nodes_of(function, Op.LOAD),
    } & mapping.meetings > {vote}


def test_the_threads_that_stay_are_always_active():
    function, mapping = mapped(skip(EXCHANGE))
    [load] = nodes_of(function, Op.LOAD)
    assert mapping.constants[function.blocks[1]][load.active]


@pytest.mark.parametrize(
    ("more", "wave_size"),
    [
        ("store(Y, q, x)", 32),
        ("store(Y, p, permute(x, y))", 32),
        ("barrier(on)\non:", 32),
        ("", 64),
    ],
)
def test_an_idle_thread_stays_if_it_is_needed_or_a_warp_may_wait_for_it(more, wave_size):
    assert not mapped(skip(f"{EXCHANGE}\n{more}"), wave_size)[1].own


def test_a_vote_that_stays_keeps_those_around_it():
    inner = "branch(any(p & q), inner, join)\ninner:\nstore(X, {}, x)"
    assert votes(skip(inner.format("p & q"))) == (2, 0)
    assert votes(skip(inner.format("p"))) == (0, 2)


def test_a_thread_in_its_own_loop_is_always_active():
    function, mapping = mapped(
        skip("", after="")
        .replace("then:", "then:\n" + loop(after="").replace("entry:", "pre:"))
        .replace("entry=", "pre=")
    )
    [load] = nodes_of(function, Op.LOAD)
    assert [each[load.active] for each in mapping.constants.values() if load.active in each] == [
        True
    ]


def test_threads_meet_before_a_region_whose_access_conflicts_with_an_earlier_one():
    function, mapping = mapped(
        skip("store.lds(y, p, z)").replace("entry:", "entry:\nstore.lds(x, q, z)")
    )
    assert mapping.own == mapping.meetings == {function.blocks[0]}


FIRST = "read_lane(select(p, n, x), cttz(ballot(p)) & 31)"


@fires(fold_nonempty_masks)
def test_a_mask_that_has_a_lane_needs_no_vote():
    text = skip("use({})\nbranch({}, more, join)\nmore:\nuse(x)")
    assert_becomes(fold_nonempty_masks, text.format(FIRST, "any(p) & c"), text.format("n", "c"))


@spares(fold_nonempty_masks)
def test_a_mask_that_may_be_empty_keeps_it():
    after = f"use({FIRST})\nbranch(any(p), a, b)\na:\nuse(x)\nb:"
    assert_unchanged(fold_nonempty_masks, skip("use(y)", after=after))


TWO_WAYS = "entry:\nbranch({})\na:\nuse(x)\nb:"


@fires(isolate_votes)
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("~any(p), b, a", "any(p), a, b"),
        ("any(p) & c, a, b", "any(p & c), a, b"),
        ("~any(p) & ~any(q), b, a", "any(p | q), a, b"),
        ("~any(p) | c, b, a", "any(p & ~c), a, b"),
    ],
)
def test_a_branch_on_a_vote_gets_one_form(before, after):
    assert_becomes(isolate_votes, TWO_WAYS.format(before), TWO_WAYS.format(after))


@spares(isolate_votes)
def test_a_branch_on_two_votes_is_not_one():
    assert_unchanged(isolate_votes, TWO_WAYS.format("any(p) & any(q), a, b"))


DUPLICATED = """
    entry:
      branch(any(p), then, other)
    other:
      branch(any(q), second, done)
    then:
      store.scratch(x, p, y)
      branch(any({}), {})
    second:
      store(X, q, x)
    done:
"""


@fires(merge_tails)
def test_a_duplicated_branch_is_shared_again():
    assert votes(DUPLICATED.format("q", "second, done")) == (2, 0)


@spares(merge_tails)
def test_votes_with_opposite_targets_are_not():
    assert_unchanged(merge_tails, DUPLICATED.format("q", "done, second"))


@fires(add_preheaders)
def test_threads_can_meet_between_a_region_and_a_loop():
    text = skip("store(Y, p, x)").replace("join", "loop") + loop().split("loop:")[1]
    text = text.replace("entry=p", "entry=q, then=q").replace("entry=X", "entry=X, then=X")
    _, mapping = mapped(text)
    assert len(mapping.own) == 2 and [type(each) for each in mapping.meetings] == [Block]


@spares(add_preheaders)
def test_a_loop_that_has_a_preheader_gets_no_other():
    assert_unchanged(add_preheaders, loop())


SUM = """
    entry:
      branch(any(p), {}, end)
    before:
    loop:
      i = phi.i32(before=0, loop=i + 1)
      sum = phi.i32.varying(before=0, loop=next)
      next = sum + load.i32(X + zext.i64(i), {})
      branch(ult(i, n), loop, done)
    done:
      store(Y, p, next)
    end:
      use(x)
"""


@fires(guard_loops)
def test_an_idle_thread_branches_around_a_loop_where_the_wave_stays_together():
    assert votes(SUM.format("before", "p")) == (1, 1)


@spares(guard_loops)
def test_a_loop_whose_mask_may_be_empty_gets_no_guard():
    assert votes(SUM.format("before", "q")) == (0, 1)


@pytest.mark.parametrize(
    ("source", "halves"),
    [
        ("lane() ^ 16", [{0}, {1}]),
        ("lane() ^ 32", [{1}, {0}]),
        ("(lane() & 32) | (x & 31)", [{0}, {1}]),
        ("select(ult(lane(), 48), lane() + 16, lane())", [{0, 1}, {1}]),
        ("(lane() + (x & 1)) & 63", [{0, 1}, {0, 1}]),
    ],
)
def test_the_halves_of_a_wave_that_a_shuffle_reads(source, halves):
    [use] = nodes_of(parse(f"use({source})", wave_size=64), Op.SET)
    assert source_halves(use.operand, 64) == halves


WORK = f"""
    entry:
    work:
      w = phi.i32.varying(entry=z, work=x)
      x = load.i32(X + zext.i64(w), true); {"x = x * x + y; " * 10}
      branch(c, work, done)
    done:
"""


@pytest.mark.parametrize(
    ("text", "waves", "barriers"),
    [
        ("store(X, p, x)", 4, range(4)),
        ("store(X, p, permute(x, lane() ^ 1))", 16, range(16)),
        ("store.lds(y, p, x)\nbarrier(after)\nafter:\nstore(X, p, x)", 2, range(1, 3)),
        ("store(X, p, permute(x, y))", 4, None),  # too little else to do
        ("{}store(X, p, permute(x, y))", 4, range(4)),
        ("{}store(X, p, permute(x, y))\nbarrier(after)\nafter:", 16, None),  # too few barriers
        ("{}spin:\nbranch(eq(load.i32.coherent(N, true), 0), spin, end)\nend:", 4, None),
        ("{}store.scratch(x, p, permute(x, y))", 4, range(4)),
    ],
)
def test_wave64_is_two_warps_unless_they_meet_too_often(text, waves, barriers):
    _, mapping = mapped(text.format(WORK), 64, waves)
    assert (mapping.pair_barriers, mapping.width) == (barriers, 1 if barriers else 2)


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (skip("store.scratch(x, p, y)", after="use(permute(x, y)); use(permute(y, x))"), 1),
        (skip("store.scratch(x, p, y)", after="use(permute(x, lane() ^ 1))"), 0),
        (skip("store.scratch(x & 3, p, y)", after="use(permute(x, y))"), 0),
        ("store.scratch(x, p, permute(x, y))", 0),
    ],
)
def test_two_warps_call_the_roll_between_a_check_and_their_next_meeting(text, count):
    _, mapping = mapped(WORK + text.removeprefix("entry:"), 64)
    assert mapping.pair_barriers and len(mapping.roll_calls) == count


def test_a_vote_of_two_warps_is_their_meeting():
    text = f"{WORK}branch(any(p), a, b)\na:\nstore(X, p, permute(x, y))\nb:"
    assert mapped(text)[1].meetings and not mapped(text, 64)[1].meetings


def test_two_warps_that_meet_agree_on_a_load_that_decides_a_branch():
    text = f"""
        {WORK}
          branch(eq(load.i32(N, true), 0), then, end)
        then:
          store.lds(y, p, permute(x, y))
        end:
    """
    function, mapping = mapped(text, 64)
    assert mapping.broadcasts == {nodes_of(function, Op.LOAD)[-1]}


@pytest.mark.parametrize(
    ("text", "is_one_warp"),
    [
        ("store(X, ult(lane(), 32) & p, permute(x, lane() ^ 1))", True),
        ("store(X, ult(lane(), 33), x)", False),
        ("store(X, ult(lane(), 8) | p, x)", False),
        ("store(X, ult(lane(), 8), read_lane(x, n))", False),
    ],
)
def test_a_wave64_whose_upper_half_is_empty_is_one_warp(text, is_one_warp):
    _, mapping = mapped(text, 64, waves=1)
    assert (mapping.width == 1 and mapping.pair_barriers is None) == is_one_warp


def test_two_warps_exchange_nothing_where_lds_may_fill_the_shared_memory():
    function = parse(f"{WORK}store(X, p, permute(x, y))", wave_size=64)
    assert map_to_threads(function, LAYOUT._replace(spare_shared_bytes=0), 4).width == 2
