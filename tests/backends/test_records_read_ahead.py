"""Which loads read ahead. tests/kernels/test_irregular_memory.py has the results."""

import pytest

from softwave.backends.cpu.read_ahead import read_ahead
from softwave.ir.ops import Op
from tests.backends.harness import nodes_of
from tests.ir.marks import fires, spares
from tests.ir.text import assert_unchanged, parse

ROW = "(sext.i64(x + k) << 2) + N"


def loop(body):
    return f"""
        entry:
        loop:
          k = phi.i32(entry=0, latch=k + 1)
          total = phi.i32.varying(entry=0, latch=total + value)
          {body}
        latch:
          branch(ult(k, n), loop, done)
        done:
          use(total)
    """


@fires(read_ahead)
@pytest.mark.parametrize("address", [ROW, "X + (zext.i64(k) << 2)", "zext.i64(x + (k << 2)) + N"])
def test_a_lane_that_walks_forwards_reads_ahead(address):
    function = parse(loop(f"value = load.i32({address}, p)"))
    read_ahead(function)
    [load] = nodes_of(function, Op.LOAD)
    assert len(load.data) == 2


@fires(read_ahead)
def test_a_store_to_scratch_does_not_hinder_it():
    function = parse(loop(f"value = load.i32({ROW}, p); store.scratch(k, p, value)"))
    read_ahead(function)
    assert nodes_of(function, Op.LOAD)[0].data


@spares(read_ahead)
@pytest.mark.parametrize(
    "body",
    [
        f"value = load.i32({ROW}, p); store(Y, p, value)",
        f"value = load.i32.flat({ROW}, p); store.scratch(k, p, value)",
        f"value = load.i32.coherent({ROW}, p)",
        f"value = load.i32({ROW}, p); barrier(latch)",
        f"value = load.i32(({ROW}) + zext.i64(k * m), p)",  # more than the index moves
        "value = load.i32((sext.i64(x + k * m) << 2) + N, p)",
        "value = load.i32((sext.i64(x + k) << 4) + N, p)",  # too few would be used
    ],
)
def test_other_loads_do_not(body):
    assert_unchanged(read_ahead, loop(body))
