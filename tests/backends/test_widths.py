"""How many lanes the CPU back end runs at a time: in a small workgroup, a stretch and a loop."""

import pytest

from softwave.backends.cpu.counted_loops import find_counted_loops
from softwave.backends.cpu.host import find_host
from softwave.backends.cpu.packing import pack_groups
from softwave.backends.cpu.pipeline import choose_widths, lower_with_regions, outline_regions
from softwave.backends.cpu.small_groups import drop_barriers, narrow_waves
from softwave.ir.flow import loops
from softwave.ir.graph import Exit
from softwave.ir.inputs import PACKED
from softwave.ir.launch import LaunchFacts
from softwave.ir.ops import Op
from softwave.lift.variant import BLOCK_OFFSET
from tests.backends.harness import nodes_of
from tests.ir.marks import fires, spares
from tests.ir.text import parse

HOST = find_host("sse2")  # which every machine has
OWN = "zext.i64(lane() << 2)"


def width_of(text, may_be_scalar=True):
    function = parse(text, wave_size=64)
    narrow_waves(function, may_be_scalar)
    return function.wave_size


@fires(narrow_waves)
@pytest.mark.parametrize(("threads", "width"), [(1, 1), (2, 8), (8, 8), (9, 16), (32, 32)])
def test_a_wave_is_as_wide_as_its_workgroup(threads, width):
    text = f"""
        exists = ult(lane(), {threads})
        store({OWN}, exists, trunc.i32(ballot(exists & eq(load.i32({OWN}, exists), 0))))
    """
    assert width_of(text) == width


@fires(narrow_waves)
def test_a_lone_lane_that_must_suspend_stays_a_vector():
    assert width_of(f"store({OWN}, eq(lane(), 0), 1)", may_be_scalar=False) == 8


@spares(narrow_waves)
@pytest.mark.parametrize(
    "effect",
    [
        f"store({OWN}, ~exists, 1)",
        f"store({OWN}, eq(lane(), 40), 1)",
        f"store({OWN}, ult(lane() + 60, 8), 1)",
        f"store({OWN}, exists, trunc.i32(ballot(true)))",
        f"store({OWN}, exists, read_lane(lane(), 63))",
        f"store({OWN}, exists, permute(lane(), lane() ^ 32))",
    ],
)
def test_lanes_that_act_or_are_read_stay(effect):
    assert width_of(f"exists = ult(lane(), 8)\n{effect}") == 64


def in_group_of(threads, text):
    facts = LaunchFacts(64, ((BLOCK_OFFSET, threads | 1 << 16), (BLOCK_OFFSET + 4, 1)))
    start = f"entry:\nexists = ult(lane(), {threads})\ngroup = input.i32(attr=GROUP_ID[0])"
    return parse(f"{start}\nown = zext.i64(group * {threads} + lane() << 2)\n{text}", facts=facts)


def has_barrier(threads, text="barrier(after)\nafter:"):
    function = in_group_of(threads, text)
    drop_barriers(function)
    return any(block.exit is Exit.BARRIER for block in function.blocks)


@fires(drop_barriers)
def test_a_lone_wave_waits_at_no_barrier():
    assert not has_barrier(32)


@spares(drop_barriers)
def test_two_waves_do_and_so_does_one_that_polls():
    assert has_barrier(33)
    polls = "branch(eq(load.i32.coherent(64, true), 0), loop, done)"
    assert has_barrier(32, f"loop:\nbarrier(latch)\nlatch:\n{polls}\ndone:")


def is_packed(text, threads=4):
    function = in_group_of(threads, text)
    pack_groups(function)
    return any(node.attr is PACKED for node in function.nodes())


STORE = "store(own, exists, 1)"
BY_GROUP = "load.i32(zext.i64(group << 2), true)"


@fires(pack_groups)
@pytest.mark.parametrize("threads", [1, 4, 12])
@pytest.mark.parametrize(
    "text",
    [
        f"store(own, exists, {BY_GROUP})",
        f"branch(ult(group, 100), work, done)\nwork:\n{STORE}\ndone:",
        "odd = exists & eq(load.i32(own, exists), 1)\nbranch(any(odd), work, done)\n"
        f"work:\nstore(own, odd, 2)\ndone:\n{STORE}",
    ],
)
def test_small_workgroups_share_a_wave(text, threads):
    assert is_packed(text, threads)


@spares(pack_groups)
@pytest.mark.parametrize(
    "text",
    [
        f"store.lds(0, exists, group)\n{STORE}",
        "atomic(own, exists, 1)",
        "store(own, exists, ballot(exists))",
        f"branch(ult(group, 100), work, done)\nwork:\n{STORE}\ndone:\n{STORE}",
        f"loop:\n{STORE}\nbranch(ult(group, 100), loop, done)\ndone:",
        # One workgroup's vote would drag the others into a store, or a load that they would skip.
        "odd = exists & eq(load.i32(own, exists), 1)\nbranch(any(odd), work, done)\n"
        f"work:\n{STORE}\ndone:",
        "odd = exists & eq(load.i32(own, exists), 1)\nbranch(any(odd), work, done)\n"
        f"work:\nstore(own, odd, {BY_GROUP})\ndone:",
    ],
)
def test_those_that_could_tell_do_not(text):
    assert not is_packed(text)


def outlined(text):
    function = parse(text, wave_size=64)
    choose_widths(function, HOST)
    return function


def widths_in(function):
    return [node.region.function.wave_size for node in nodes_of(function, Op.REGION)]


POLYNOMIAL = """
    entry:
      a = bitcast.f64(load.i64(X, p))
    loop:
      i = phi.i32(entry=0, loop=i + 1)
      b = phi.f64.varying(entry=a, loop=following)
      following = fma(fma(b, a, b), fma(a, a, b), fma(fma(b, b, a), a, fma(b, b, b)))
      {}
      branch(ult(i, n), loop, done)
    done:
      store(Y, p, bitcast.i64(following))
"""


@fires(outline_regions)
def test_long_arithmetic_runs_in_sub_waves_and_its_store_does_not():
    function = outlined(POLYNOMIAL.format(""))
    assert widths_in(function) == [16]
    assert not nodes_of(function, Op.FMA) and not nodes_of(function, Op.LOAD)
    assert len(nodes_of(function, Op.STORE)) == 1


@spares(outline_regions)
def test_a_loop_that_reads_memory_in_order_is_not_split():
    in_order = f"load.i64(N + {OWN} + zext.i64(i << 8), p)"
    assert not widths_in(
        outlined(POLYNOMIAL.format(f"following = fadd(following, bitcast.f64({in_order}))"))
    )


@spares(outline_regions)
@pytest.mark.parametrize(
    "effect",
    [
        "store.lds(x, p, trunc.i32(bitcast.i64(following)))",
        "following = bitcast.f64(read_lane(bitcast.i64(following), 0))",
        "atomic(Y, p, 1)",
    ],
)
def test_a_loop_that_needs_its_whole_wave_is_not_split(effect):
    assert not widths_in(outlined(POLYNOMIAL.format(effect)))


ROWS = """
    entry:
      start = {start}
      branch(any(p), loop, done)
    loop:
      active = phi.i1.varying(entry=p, loop=staying)
      offset = phi.i64(entry=0, loop=offset + 4)
      count = phi.i32(entry=0, loop=count + 1)
      total = phi.i32.varying(entry=0, loop=sum)
      value = load.i32(start + offset, active)
      {effect}
      sum = select(active, total + value, total)
      staying = active & {test}
      branch(any(staying), loop, done)
    done:
      result = phi.i32.varying(entry=0, loop={result})
      use(result)
"""


def rows(start="X", effect="", test="ult(count + 1, y)", result="sum"):
    return outlined(ROWS.format(start=start, effect=effect, test=test, result=result))


def most_stragglers(function):
    [count] = nodes_of(function, Op.CTPOP)
    [test] = (node for node in function.nodes() if count in node.args)
    return test.lhs.value


@fires(outline_regions)
def test_the_last_lanes_of_a_loop_run_as_scalar_code():
    function = rows()
    assert widths_in(function) == [1] and loops(function.blocks)
    assert 1 < most_stragglers(function) < 32


@fires(outline_regions)
def test_only_the_very_last_does_if_the_loop_stores():
    assert most_stragglers(rows(effect="store.lds(x, active, value)")) == 1


@fires(outline_regions)
@pytest.mark.parametrize("effect", ["store(Y, active, value)", "atomic(Y, active, value)"])
def test_before_that_they_are_compacted_if_it_scatters(effect):
    function = rows(effect=effect)
    [region] = nodes_of(function, Op.REGION)
    assert region.region.is_compacted and widths_in(function) == [most_stragglers(function)] == [16]
    assert widths_in(region.region.function) == [1] == [most_stragglers(region.region.function)]


@fires(outline_regions)
def test_each_lane_keeps_its_own_value_of_a_uniform_counter():
    function = outlined(
        """
        entry:
        loop:
          active = phi.i1.varying(entry=p, loop=staying)
          count = phi.i32(entry=0, loop=count + 1)
          last = phi.i32.varying(entry=0, loop=select(active, count, last))
          staying = active & ult(load.i32(X + zext.i64(count), active), y)
          branch(any(staying), loop, done)
        done:
          use(select(active, count + n, last + n))
        """
    )
    assert widths_in(function) == [1]


@fires(outline_regions)
def test_rows_whose_starts_are_loaded_are_always_walked_by_scalar_code():
    function = rows(start="load.i64(X, p)")
    assert widths_in(function) == [1] and not loops(function.blocks)


WORDS = """
    entry:
      branch(any(p), outer, done)
    outer:
      active = phi.i1.varying(entry=p, latch=staying)
      start = phi.i64.varying(entry=X, latch=end)
    inner:
      scanning = phi.i1.varying(outer=active, inner=goes_on)
      at = phi.i64.varying(outer=start, inner=end)
      total = phi.i32.varying(outer=0, inner=sum)
      value = load.i32(at, scanning)
      end = select(scanning, at + 4, at)
      sum = select(scanning, total + value, total)
      goes_on = scanning & {}
      branch(any(goes_on), inner, latch)
    latch:
      staying = active & ult(sum, y)
      branch(any(staying), outer, done)
    done:
      last = phi.i64.varying(entry=X, latch=end)
      use(last)
"""


@fires(outline_regions)
def test_a_loop_around_a_scan_is_always_scalar_code():
    assert not loops(outlined(WORDS.format("ult(value, z)")).blocks)
    assert loops(outlined(WORDS.format("ult(at, Y)")).blocks)
    of_floats = "ult(bitcast.i32(fadd(bitcast.f32(value), f)), z)"
    assert loops(outlined(WORDS.format(of_floats)).blocks)


@fires(outline_regions)
def test_a_search_from_each_position_in_turn_is_not():
    function = outlined(
        """
        entry:
          text = load.i64(X, p)
        outer:
          active = phi.i1.varying(entry=p, latch=staying)
          start = phi.i64(entry=0, latch=start + 4)
          before = phi.i32.varying(entry=0, latch=sum)
        inner:
          scanning = phi.i1.varying(outer=active, inner=goes_on)
          at = phi.i64(outer=start, inner=at + 4)
          total = phi.i32.varying(outer=before, inner=sum)
          value = load.i32(text + at, scanning)
          sum = select(scanning, total + value, total)
          goes_on = scanning & ult(value, z)
          branch(any(goes_on), inner, latch)
        latch:
          staying = active & ult(sum, y)
          branch(any(staying), outer, done)
        done:
          use(sum)
        """
    )
    assert widths_in(function) == [1, 1] and len(loops(function.blocks)) == 2


@spares(outline_regions)
@pytest.mark.parametrize(
    "change",
    [
        {"effect": "value = value + read_lane(value, 0)"},
        {"effect": "store(Y, true, value)"},  # lanes that have left go on storing
        {"result": "count"},  # and here they see how long the others took
        {"result": "total + value"},
        {"test": "eq(load.i32.coherent(X, active), 0)"},  # it must be able to suspend
    ],
)
def test_a_loop_whose_lanes_depend_on_each_other_stays_vector_code(change):
    assert not widths_in(rows(**change))


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        ("ult(count + 1, y)", [Op.ULT]),
        ("slt(count + z, y) & ult(value, y)", [Op.SLT]),
        ("~eq(count + 1, y)", [Op.EQ]),
        ("ult(value, y)", []),
        ("ult(y, count)", []),
        ("(ult(count + 1, y) | ult(value, y))", []),
    ],
)
def test_a_scalar_loop_with_a_counter_has_its_checks_hoisted(test, expected):
    function = rows(test=test)
    lower_with_regions(function, 64 << 10, HOST)
    [region] = nodes_of(function, Op.REGION)
    found = find_counted_loops(region.region.function)
    assert [loop.test.op for loop in found] == expected
    assert all([each.stride for each in loop.strided.values()] == [4] for loop in found)


def dense_rows(effect="", active="p", test="~eq(count + 1, n)"):
    return outlined(
        f"""
        entry:
        loop:
          offset = phi.i64(entry=0, loop=offset + 4)
          count = phi.i32(entry=0, loop=count + 1)
          value = load.i32(X + offset, p)
          {effect}
          store(Y + offset, {active}, value)
          branch({test}, loop, done)
        done:
        """
    )


@fires(outline_regions)
def test_a_loop_that_stores_along_rows_gets_a_scalar_copy_without_checks():
    function = dense_rows()
    assert widths_in(function) == [1] and loops(function.blocks)
    [region] = nodes_of(function, Op.REGION)
    [loop] = find_counted_loops(region.region.function)
    assert [node.op for node in loop.strided] == [Op.LOAD, Op.STORE]


@spares(outline_regions)
@pytest.mark.parametrize(
    "change",
    [
        {"effect": "value = load.i32(X + zext.i64(value), p)"},
        {"effect": "value = load.i32.coherent(X + offset, p)"},
        {"effect": "value = read_lane(value, 0)"},
        {"effect": "store.lds(x, p, value)"},
        {"effect": "atomic(X + offset, p, 1)"},
        {"active": "ult(value, y)"},
        {"test": "~eq(load.i32(N + offset, true), n)"},
    ],
)
def test_one_whose_accesses_cannot_be_foreseen_does_not(change):
    assert not widths_in(dense_rows(**change))
