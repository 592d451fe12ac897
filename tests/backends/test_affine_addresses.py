"""The CPU back end's lowering: scalarisation, and affine addresses."""

import pytest

from softwave.backends.cpu.affine import runs_of
from softwave.backends.cpu.lowering import (
    find_affine_addresses,
    lower_operation,
    outline_irregular_accesses,
    outline_stack_accesses,
    scalarise,
)
from softwave.backends.cpu.native_library import LDS_MARGIN
from softwave.backends.cpu.prefetches import prefetch_for_later_groups
from softwave.backends.llvm.lowering import lower_operations
from softwave.ir.matching import is_const
from softwave.ir.ops import Op
from softwave.ir.passes.induction import split_induction_variables
from softwave.ir.types import INT64
from tests.backends.harness import evaluate, nodes_of
from tests.ir.marks import fires, spares
from tests.ir.text import assert_becomes, assert_unchanged, parse

KIB = 1024
LANES = range(32)


def lower_for_host(function):
    lower_operations(function, lower_operation)


def access_in(text, op=Op.STORE, lds_capacity=64 * KIB):
    function = parse(text)
    find_affine_addresses(function, lds_capacity)
    [node] = nodes_of(function, op)
    return node


@fires(lower_operations)
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("lane()", f"lanes(attr={tuple(LANES)})"),
        ("lanebit(i32(6))", f"lanes.i1(attr={(0, 1, 1, *[0] * 29)})"),
    ],
)
def test_what_depends_only_on_the_lane_becomes_a_constant(before, after):
    assert_becomes(lower_for_host, f"use({before})", f"use({after})")


@fires(lower_operations)
@pytest.mark.parametrize("op", [Op.FLUSH, Op.SIGNALLING, Op.APPROX_RSQRT])
def test_operations_that_llvm_lacks_are_expanded(op):
    function = parse(f"use({op.value}(f))")
    lower_for_host(function)
    assert not nodes_of(function, op)


@spares(lower_operations)
def test_operations_that_llvm_has_stay():
    assert_unchanged(lower_for_host, "use(fma(f, g, h)); use(lanebit(n))")


@fires(scalarise)
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("((n << 5) + lane()) - lane()", "n << 5"),
        ("any(ult((n << 5) + lane(), m))", "ult(n << 5, m)"),  # lane 0 decides
        ("any(eq(n + lane(), m))", "ult(m - n, 32)"),
    ],
)
def test_what_all_lanes_agree_on_becomes_uniform(before, after):
    assert_becomes(scalarise, f"use({before})", f"use({after})")


@fires(scalarise)
def test_a_wave_number_computed_from_work_items_is_uniform():
    function = parse("use(((n << 5) | lane()) >> 5)")
    scalarise(function)
    assert not nodes_of(function, Op.SET)[0].operand.varying


@spares(scalarise)
@pytest.mark.parametrize(
    "vote",
    [
        "any(ult(n + lane(), m))",  # a higher lane may wrap to 0
        "any(eq(n + (lane() << 1), m))",  # m may lie in a gap
        "any(ult((n << 5) + lane(), x))",
    ],
)
def test_a_vote_that_no_single_lane_decides_stays(vote):
    function = parse(f"use({vote})")
    scalarise(function)
    assert nodes_of(function, Op.ANY)


@fires(find_affine_addresses)
@pytest.mark.parametrize(
    ("offset", "expected"),
    [
        ("lane() << 2", [4 * lane for lane in LANES]),
        ("lane() * 12", [12 * lane for lane in LANES]),
        ("(lane() ^ 1) << 2", [4 * (lane ^ 1) for lane in LANES]),
        ("(31 - lane()) << 2", [4 * (31 - lane) for lane in LANES]),
    ],
)
def test_a_uniform_base_plus_constants_is_affine(offset, expected):
    store = access_in(f"store(N + zext.i64({offset}), p, x)")
    [run] = runs_of(store)
    assert list(run.offsets) == expected
    assert run.base.op is Op.GET
    assert is_const(store.guard, 1)


@fires(find_affine_addresses)
def test_two_rows_of_a_matrix_are_two_runs():
    store = access_in("store.lds((lane() >> 4) * n + ((lane() & 15) << 2), true, x)")
    assert [run.lanes for run in runs_of(store)] == [range(16), range(16, 32)]
    assert [run.offsets for run in runs_of(store)] == [tuple(range(0, 64, 4))] * 2


@fires(find_affine_addresses)
def test_a_row_that_comes_from_a_wide_product_is_uniform_in_its_run():
    row = "zext.i64(high(zext.i64(lane() >> 4) * N))"
    assert access_in(f"store({row} + zext.i64((lane() & 15) << 2), p, x)").affine.runs == 2


@fires(find_affine_addresses)
@pytest.mark.parametrize(("start", "may_wrap"), [("n", True), ("(n << 7)", False)])
def test_an_offset_that_may_wrap_before_it_is_widened_has_a_guard(start, may_wrap):
    store = access_in(f"store(N + zext.i64({start} + (lane() << 2)), p, x)")
    assert store.affine
    assert is_const(store.guard, 1) is not may_wrap


@fires(find_affine_addresses)
def test_the_halves_of_a_64_bit_value_are_stored_whole():
    store = access_in("store(N + zext.i64(lane() << 3), p, trunc.i32(X), high(X))")
    assert [each.type for each in store.data] == [INT64]


@fires(find_affine_addresses)
@pytest.mark.parametrize("capacity", [64 * KIB, 160 * KIB])
def test_the_base_of_a_load_from_lds_is_clamped_to_the_gpus_capacity(capacity):
    load = access_in("use(load.i32.lds(n + (lane() << 2), true))", Op.LOAD, capacity)
    [base] = load.bases
    assert (base.op, base.lhs.op) == (Op.SMAX, Op.SMIN)
    assert is_const(base.lhs.rhs, capacity)
    assert is_const(base.rhs, -LDS_MARGIN)


@fires(find_affine_addresses)
def test_a_probe_gets_its_affine_address():
    probe = access_in("probe(n + lane(), p, attr=Probe('count', 0, has_address=True))", Op.PROBE)
    assert probe.affine.offsets == tuple(LANES)


@spares(find_affine_addresses)
@pytest.mark.parametrize(
    "store",
    [
        "store(N + zext.i64(x), p, y)",
        "store.lds(lane() * n, p, y)",  # the stride is not a constant
        "store(N + zext.i64(lane() << 20), p, y)",  # too wide for one entry of the page table
        "store(N + zext.i64((lane() >> 1) << 2), p, y)",  # the lanes' order decides what stays
        "store.scratch(lane() << 2, p, y)",  # scratch is interleaved
        "store.rare(N + zext.i64(lane() << 2), p, y)",
    ],
)
def test_other_addresses_are_not_affine(store):
    assert access_in(store).affine is None


def affine_after_outlining(count, start):
    function = parse("\n".join(f"store.scratch({start}{4 * n}, p, x)" for n in range(count)))
    function.scratch_bytes = 4 * count
    find_affine_addresses(function, 64 * KIB)
    outline_stack_accesses(function)
    return sum(bool(node.affine) for node in function.nodes())


@fires(outline_stack_accesses)
def test_many_checked_stack_accesses_are_left_to_helpers():
    assert affine_after_outlining(200, "n + ") == 0


@spares(outline_stack_accesses)
@pytest.mark.parametrize(("count", "start"), [(20, "n + "), (200, "")])
def test_few_stack_accesses_and_unchecked_ones_stay_inline(count, start):
    assert affine_after_outlining(count, start) == count


@fires(prefetch_for_later_groups)
def test_a_loop_without_a_barrier_prefetches_for_the_next_wave():
    function = parse("""
        entry:
        loop:
          row = phi.i64(entry=N, loop=row + M)
          use(load.i32(row + zext.i64(((input.i32(attr=WAVE) << 5) | lane()) << 2), p))
          branch(c, loop, done)
        done:
    """)
    find_affine_addresses(function, 64 * KIB)
    prefetch_for_later_groups(function)
    [load], [prefetch] = nodes_of(function, Op.LOAD), nodes_of(function, Op.PREFETCH)
    given = {node: 2 for op in (Op.PHI, Op.INPUT) for node in nodes_of(function, op)}
    assert evaluate(prefetch.address, given) == evaluate(load.bases[0], given) + 128


def inline_gathers(before, inside):
    """Returns how many stay inline before a loop, and how many in it."""
    outer, inner = ("; ".join(["use(load.i32(X, p))"] * count) for count in (before, inside))
    function = parse(f"entry:\n{outer}\nloop:\n{inner}\nbranch(c, loop, done)\ndone:")
    outline_irregular_accesses(function)
    loads = ([x for x in block.nodes if x.op is Op.LOAD] for block in function.blocks[:2])
    return [sum(not load.access.rare for load in each) for each in loads]


@fires(outline_irregular_accesses)
def test_of_many_gathers_those_in_loops_stay_inline():
    assert inline_gathers(90, 90) == [6, 90]


@spares(outline_irregular_accesses)
def test_a_few_gathers_all_stay_inline():
    assert inline_gathers(10, 10) == [10, 10]


@spares(split_induction_variables)
def test_a_value_that_only_one_side_of_a_branch_computes_stays_behind_its_phi():
    text = """
        branch(c, left, join)
        left:
        join:
          a = phi.i32.varying(entry=undef.i32(), left=x * y)
          use(a)
    """
    assert_unchanged(split_induction_variables, text)
