"""Code that hardly ever runs, as that of `printf` and `assert`, must not slow the rest."""

import pytest

from softwave.ir.analyses.polling import polling_loops
from softwave.ir.graph import Exit
from softwave.ir.ops import ACCESSES
from softwave.ir.passes.call_coldness import mark_cold_blocks
from tests.ir.marks import fires, spares
from tests.ir.text import parse

AROUND_A_WAIT = """
    entry:
    loop:
      i = phi.i32(entry=0, latch={step})
      branch(eq(load.i32.lds(4, true), n), wait, latch)
    wait:
      sleep(attr=64)
      branch(eq(load.i32.coherent(N, true), 0), wait, latch)
    latch:
      j = phi.i32(loop=i, wait=i + 1)
      branch(eq({tested}, m), done, loop)
    done:
"""


@pytest.mark.parametrize(
    ("step", "tested", "is_observed", "headers"),
    [
        ("i + 1", "i", False, [2]),
        ("i + 1", "i", True, [1, 2]),
        ("j", "i", False, [1, 2]),
        ("i + 1", "load.i32(M + zext.i64(i), true)", False, [1, 2]),
    ],
)
def test_a_counted_loop_does_not_poll_because_one_in_it_does(step, tested, is_observed, headers):
    function = parse(AROUND_A_WAIT.format(step=step, tested=tested))
    function.is_observed = is_observed
    assert [header.index for header in polling_loops(function)] == headers


def test_a_loop_polls_if_a_load_decides_whether_its_count_is_tested():
    text = """
        entry:
        loop:
          i = phi.i32(entry=0, latch=i + 1)
          branch(eq(load.i32.coherent(N, true), 0), latch, test)
        test:
          branch(ult(i, n), latch, done)
        latch:
          jump(loop)
        done:
    """
    assert polling_loops(parse(text))


@pytest.mark.parametrize("is_atomic", [False, True])
def test_only_the_notes_tell_a_search_in_lds_from_a_wait(is_atomic):
    function = parse("""
        entry:
        loop:
          i = phi.i32(entry=0, loop=i + 4)
          branch(eq(load.i32.lds(i, true), n), done, loop)
        done:
    """)
    function.may_synchronise = lambda pc: is_atomic
    assert bool(polling_loops(function)) == is_atomic


HOSTCALL = "store(launch_word.i64(attr=8) + 24, p, x)"


def cold_blocks(text):
    function = parse(text)
    function.hostcall_position = 8
    if "fails:" in text:
        function.blocks[-2].exit = Exit.TRAP
    mark_cold_blocks(function)
    for block in function.blocks:
        assert all(x.access.rare == block.is_cold for x in block.nodes if x.op in ACCESSES)
    return [block.index for block in function.blocks if block.is_cold]


@fires(mark_cold_blocks)
@pytest.mark.parametrize(
    ("text", "cold"),
    [
        (f"branch(c, a, done)\na:\nuse(x)\nb:\n{HOSTCALL}\ne:\nstore(X, p, x)\ndone:", [1, 2, 3]),
        (
            "branch(c, a, done)\na:\nbranch(d, a, fails)\nfails:\nstore(X, p, x)\nend()\ndone:",
            [1, 2],
        ),
    ],
)
def test_a_call_to_the_host_is_cold_and_so_is_the_way_to_a_trap(text, cold):
    assert cold_blocks(text) == cold


@spares(mark_cold_blocks)
def test_a_loop_between_two_calls_to_the_host_is_not_cold():
    text = f"{HOSTCALL}\nloop:\nstore(X, p, x)\nbranch(c, loop, done)\ndone:\n{HOSTCALL}"
    assert cold_blocks(text) == [0, 2]


@pytest.mark.parametrize(("kind", "polls"), [("", False), (".coherent", True)])
def test_a_counted_loop_may_reload_its_bound(kind, polls):
    text = f"""
        entry:
        loop:
          i = phi.i32(entry=0, loop=i + 1)
          branch(slt(i, load.i32{kind}(N, true)), loop, done)
        done:
    """
    assert bool(polling_loops(parse(text))) == polls
