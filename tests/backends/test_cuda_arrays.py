"""Which selects a thread jumps through. tests/kernels/test_threads.py has results."""

import pytest

from softwave.backends.cuda.register_arrays import find_indexed
from softwave.ir.analyses.schedule import schedule
from tests.backends.test_records_in_registers import read, write
from tests.ir.text import parse


def accesses(text):
    found = find_indexed(schedule(parse(text)))
    return set(found.values())


@pytest.mark.parametrize(
    ("text", "results"),
    [(read("n", 20), 1), (write("n", count=20), 20), (write("n", "", 20), 20)],
    ids=["read", "masked write", "write"],
)
def test_the_selects_of_one_access_are_gathered(text, results):
    [access] = accesses(text)
    assert (sorted(access.cases), len(access.otherwise)) == ([*range(20)], results)


def test_a_register_that_is_computed_after_the_write_begins_keeps_its_select():
    [access] = accesses(
        write("n", count=20) + "\nuse(select(p, select(eq(n, 20), y, x * z), x * z))"
    )
    assert 20 not in access.cases


@pytest.mark.parametrize("text", [read("z", 20), write("z", count=20), read("n", 3)], ids=range(3))
def test_a_varying_index_and_a_few_selects_stay(text):
    assert not accesses(text)
