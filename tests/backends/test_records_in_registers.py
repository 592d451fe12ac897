"""Arrays of registers: which selects become a switch. tests/kernels/test_memory.py has results."""

import pytest

from softwave.backends.cpu.register_arrays import switch_on_register_indices
from softwave.ir.ops import Op
from tests.backends.harness import nodes_of
from tests.ir.marks import fires, spares
from tests.ir.text import assert_unchanged, parse


def read(index, count=8):
    lines = [f"r = select(eq({index}, {n}), x + {n + 1}, r)" for n in range(count)]
    return "\n".join(["r = y", *lines, "use(r)"])


def write(index, lanes="p", count=8):
    olds = [f"r{n} = x + {n + 1}" for n in range(count)]
    news = [f"select(eq({index}, {n}), y, r{n})" for n in range(count)]
    if lanes:
        news = [f"select({lanes}, {new}, r{n})" for n, new in enumerate(news)]
    return "\n".join([*olds, *(f"use({new})" for new in news)])


@fires(switch_on_register_indices)
@pytest.mark.parametrize("text", [read("n"), write("n"), write("n", lanes="")], ids=range(3))
def test_the_selects_of_one_access_become_one_call(text):
    function = parse(text)
    switch_on_register_indices(function)
    [call] = nodes_of(function, Op.CALL)
    assert sorted(call.routine.cases) == [*range(8)]
    assert not nodes_of(function, Op.SELECT)


@spares(switch_on_register_indices)
@pytest.mark.parametrize("text", [read("z"), write("z"), read("n", 3)], ids=range(3))
def test_a_varying_index_and_a_few_selects_stay(text):
    assert_unchanged(switch_on_register_indices, text)
