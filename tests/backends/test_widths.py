"""How many lanes the CPU back end runs at a time: in a small workgroup, a stretch and a loop."""

import pytest

from softwave.backends.cpu.counted_loops import find_counted_loops
from softwave.backends.cpu.host import find_host
from softwave.backends.cpu.pipeline import choose_widths, lower_with_regions, outline_regions
from softwave.backends.cpu.small_groups import narrow_waves
from softwave.ir.flow import loops
from softwave.ir.ops import Op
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
      following = fma(fma(fma(fma(b, a, b), a, b), a, b), a, b)
      {}
      branch(ult(i, n), loop, done)
    done:
      store(Y, p, bitcast.i64(following))
"""


@fires(outline_regions)
def test_long_arithmetic_runs_in_sub_waves_and_its_store_does_not():
    function = outlined(POLYNOMIAL.format(""))
    assert widths_in(function) == [8]
    assert not nodes_of(function, Op.FMA) and not nodes_of(function, Op.LOAD)
    assert len(nodes_of(function, Op.STORE)) == 1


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
@pytest.mark.parametrize("effect", ["store(Y, active, value)", "store.lds(x, active, value)"])
def test_only_the_very_last_does_if_the_loop_stores(effect):
    assert most_stragglers(rows(effect=effect)) == 1


@fires(outline_regions)
def test_rows_whose_starts_are_loaded_are_always_walked_by_scalar_code():
    function = rows(start="load.i64(X, p)")
    assert widths_in(function) == [1] and not loops(function.blocks)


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
    lower_with_regions(function, 64 << 10)
    [region] = nodes_of(function, Op.REGION)
    found = find_counted_loops(region.region.function)
    assert [loop.test for loop in found] == expected
    assert all([each.stride for each in loop.strided.values()] == [4] for loop in found)
