"""What a rebuild does beside applying the rules: DCE, branch folding and address spaces."""

import pytest

from softwave.ir.ops import Op
from softwave.ir.passes.pipeline import optimise, simplify
from tests.ir.marks import fires, spares
from tests.ir.text import assert_becomes, assert_unchanged, parse


@fires(simplify)
@pytest.mark.parametrize("dead", ["load.i32(X, p)", "store(X, false, x)", "clock()"])
def test_an_effect_that_nothing_can_see_goes(dead):
    assert_becomes(simplify, f"{dead}; use(n)", "use(n)")


@fires(simplify)
def test_unused_values_go_even_where_they_use_each_other():
    function = parse(
        "entry:\nloop:\ni = phi.i32(entry=0, loop=i + n)\nbranch(c, loop, done)\ndone:"
    )
    simplify(function)
    assert list(function.nodes()) == [function.blocks[1].condition]


@spares(simplify)
@pytest.mark.parametrize(
    "effect",
    ["load.i32.coherent(X, p)", "store(X, p, x)", "atomic(X, p, x)", "fence(attr=Fence.RELEASE)"],
)
def test_an_effect_that_another_wave_could_notice_stays(effect):
    assert_unchanged(simplify, effect)


@fires(simplify)
def test_equal_nodes_become_one():
    function = parse("use(x * y)")
    *_, product, use = function.blocks[0].nodes
    twin = function.new_node(Op.MUL, product.type, product.args, varying=True)
    other_use = function.new_node(Op.SET, use.type, (twin,), use.attr, varying=True)
    function.blocks[0].nodes += [twin, other_use]
    simplify(function)
    assert other_use.operand is product


@fires(simplify)
@pytest.mark.parametrize(("condition", "value"), [("true", "n"), ("false", "m")])
def test_a_constant_branch_loses_its_other_arm(condition, value):
    before = f"""
          branch({condition}, left, right)
        left:
          use(n)
          jump(join)
        right:
          use(m)
        join:
          a = phi.i32(left=n, right=m)
          use(a)
    """
    after = f"entry:\narm:\nuse({value})\njoin:\na = phi.i32(arm={value})\nuse(a)"
    assert_becomes(simplify, before, after)


@spares(simplify)
def test_the_first_entry_of_an_irreducible_loop_stays_open():
    text = """
          branch(false, first, second)
        first:
          use(n)
        second:
          branch(c, first, done)
        done:
    """
    assert_unchanged(simplify, text)


@fires(simplify)
@pytest.mark.parametrize(
    ("address", "space", "local"),
    [
        ("pack(x, 0x1000_0000)", "lds", "x"),
        ("pack(x, 0x2000_0000) + 8", "scratch", "x + 8"),
        ("zext.i64(x) + SHARED_BASE", "lds", "x"),
    ],
)
def test_a_flat_access_through_an_aperture_becomes_local(address, space, local):
    assert_becomes(simplify, f"store.flat({address}, p, y)", f"store.{space}({local}, p, y)")


@spares(simplify)
@pytest.mark.parametrize("address", ["X", "pack(x, 0x3000_0000)", "X + SHARED_BASE"])
def test_a_flat_access_that_may_be_global_stays(address):
    assert_unchanged(simplify, f"store.flat({address}, p, y)")


def test_the_pipeline_recovers_a_uniform_loop_from_masked_code():
    before = """
        entry:
        loop:
          exec = phi.i32(entry=ballot(p), loop=exec)
          low = phi.i32.varying(entry=trunc.i32(X), loop=next_low)
          upper = phi.i32.varying(entry=high(X), loop=next_upper)
          i = phi.i32.varying(entry=0, loop=select(on, i ^ n, i))
          on = lanebit(exec)
          store(pack(low, upper), on, i)
          next = pack(low, upper) + 64
          next_low = select(on, trunc.i32(next), low)
          next_upper = select(on, high(next), upper)
          branch(c, loop, done)
        done:
    """
    after = """
        entry:
        loop:
          distance = phi.i64(entry=0, loop=distance + 64)
          i = phi.i32(entry=0, loop=i ^ n)
          store(X + distance, p, i)
          branch(c, loop, done)
        done:
    """
    assert_becomes(optimise, before, after)
