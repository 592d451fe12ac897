"""Known bits against arithmetic, code motion, and spin loops."""

import operator
from itertools import product

import pytest

from softwave.ir.analyses.polling import polling_loops
from softwave.ir.analyses.schedule import schedule
from softwave.ir.known_bits import highest_where
from softwave.ir.ops import Op
from tests.ir.text import parse

MASKS = (0b1, 0b110, 0b1011, 0b1_1000)


def used(expression: str):
    return parse(f"use({expression})").blocks[0].nodes[-1].operand


@pytest.mark.parametrize(
    ("form", "operation"),
    [
        ("{} + {}", operator.add),
        ("{} - {}", operator.sub),
        ("{} * {}", operator.mul),
        ("{} ^ {}", operator.xor),
        ("{} << {}", operator.lshift),
        ("{} >> {}", operator.rshift),
        ("umin({}, {})", min),
        ("umax({}, {})", max),
    ],
)
def test_no_result_has_a_bit_that_is_known_to_be_zero(form, operation):
    for first, second in product(MASKS, repeat=2):
        bits = used(form.format(f"(x & {first})", f"(y & {second})")).bits
        assert bits != 0xFFFF_FFFF or operation in (operator.sub, operator.lshift)
        for a, b in product(range(32), repeat=2):
            assert operation(a & first, b & second) & 0xFFFF_FFFF & ~bits == 0


def test_a_predicate_bounds_an_address():
    store = parse("store.lds((x << 2) + 16, p & ult(x, 10), y)").blocks[0].nodes[-1]
    assert highest_where(store.address, store.active) == 9 * 4 + 16


def block_of(op: Op, text: str, **options) -> int:
    placed = schedule(parse(text), **options)
    [index] = (block.index for block in placed for node in placed[block] if node.op is op)
    return index


@pytest.mark.parametrize(("factor", "block"), [("n", 0), ("i", 1)])
def test_only_what_is_invariant_leaves_a_loop(factor, block):
    text = f"""
        entry:
        loop:
          i = phi.i32(entry=0, loop=i + 1)
          use(x * {factor})
          branch(c, loop, done)
        done:
    """
    assert block_of(Op.MUL, text) == block


def test_a_value_sinks_to_the_arm_that_uses_it():
    assert block_of(Op.MUL, "a = x * y\nbranch(c, arm, done)\narm:\nuse(a)\ndone:") == 1


@pytest.mark.parametrize(("spills", "block"), [(False, 1), (True, 0)])
def test_two_values_are_combined_before_a_barrier_that_would_spill_both(spills, block):
    text = "a = (x + 1) * (y + 1)\nbarrier(after)\nafter:\nuse(a)"
    assert block_of(Op.MUL, text, barriers_spill=spills) == block


@pytest.mark.parametrize(
    ("effect", "tested", "spins"),
    [
        ("", "load.i32.coherent(N + zext.i64(i), true)", True),
        ("", "load.i32(N, true)", True),
        ("", "load.i32.lds(4, true)", True),
        ("", "trunc.i32(clock())", True),
        ("sleep(attr=64)", "i", True),
        ("fence(attr=Fence.DEVICE_ACQUIRE)", "load.i32(N + zext.i64(i), true)", True),
        ("", "load.i32(N + zext.i64(i), true)", False),  # a search
        ("atomic(X, p, x)", "i", False),
    ],
)
def test_a_loop_spins_if_its_exit_may_depend_on_another_wave(effect, tested, spins):
    text = f"""
        entry:
        loop:
          i = phi.i32(entry=0, loop=i + 4)
          {effect}
          branch(eq({tested}, n), done, loop)
        done:
    """
    assert bool(polling_loops(parse(text))) == spins
