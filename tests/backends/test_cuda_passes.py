"""The NVIDIA back end's passes and its analyses of memory order."""

import pytest

from softwave.backends.cuda import ordering
from softwave.backends.cuda.errata import avoid_errata
from softwave.backends.cuda.lowering import drop_needless_quieting
from softwave.backends.cuda.unrolling import unroll_divergent_loops
from softwave.ir.ops import ACCESSES, Op
from tests.backends.harness import nodes_of
from tests.ir.marks import fires, spares
from tests.ir.text import assert_becomes, assert_unchanged, parse


@fires(drop_needless_quieting)
@pytest.mark.parametrize("op", ["fmin", "fmax"])
def test_an_f32_minimum_takes_its_operands_unquieted(op):
    assert_becomes(drop_needless_quieting, f"use({op}(quiet(f), quiet(g)))", f"use({op}(f, g))")


@spares(drop_needless_quieting)
@pytest.mark.parametrize(
    "value",
    [
        "fmin(quiet(f), 1.0)",
        "fmin(quiet(f), f)",
        "fmin(quiet(bitcast.f64(X)), quiet(bitcast.f64(Y)))",
    ],
)
def test_quieting_stays_where_llvm_might_fold_and_for_doubles(value):
    assert_unchanged(drop_needless_quieting, f"use({value})")


LIST = """
    entry:
    loop:
      active = phi.i1.varying(entry=p, loop=staying)
      pointer = phi.i64.varying(entry=X, loop=next)
      next = select(active, load.i64(pointer, active), pointer)
      {}
      staying = active & ~eq(next, 0)
      branch(any(staying), loop, done)
    done:
      use(next)
"""


@fires(unroll_divergent_loops)
def test_a_short_divergent_loop_takes_four_iterations_for_each_vote():
    function = parse(LIST.format(""))
    unroll_divergent_loops(function)
    loads = nodes_of(function, Op.LOAD)
    assert (len(loads), len(nodes_of(function, Op.ANY))) == (4, 1)
    assert len({load.address for load in loads}) == len({load.active for load in loads}) == 4


@spares(unroll_divergent_loops)
def test_a_divergent_loop_that_stores_is_not_unrolled():
    assert_unchanged(unroll_divergent_loops, LIST.format("store(Y, active, x)"))


def positions(analysis, text, ops):
    """Returns where the nodes that the analysis picks stand, among the nodes of these ops."""
    function = parse(text)
    picked, nodes = analysis(function), (node for node in function.nodes() if node.op in ops)
    return [position for position, node in enumerate(nodes) if node in picked]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("store.lds(x, p, y); load.i32.lds(z, p)", [1]),
        ("load.i32(X, p); store(Y, p, x)", [1]),
        ("store.flat(X, p, y); load.i32.lds(z, p)", [1]),
        ("store.lds(x, p, y); load.i32.lds(z, p); load.i32.lds(y, p)", [1]),
        ("entry:\nloop:\nstore.lds(x, p, y)\nbranch(c, loop, done)\ndone:", [0]),
        ("load.i32(X, p); load.i32(Y, p)", []),
        ("store.lds(x, p, y); load.i32(X, p)", []),
        ("store.scratch(x, p, y); load.i32.scratch(x, p)", []),
        ("store.lds(x, p, y)\nbarrier(after)\nafter:\nload.i32.lds(z, p)", []),
    ],
)
def test_an_access_that_may_meet_another_lanes_needs_a_warp_barrier(text, expected):
    assert positions(ordering.needing_warp_barrier, text, ACCESSES) == expected


def test_only_the_loads_of_a_polling_loop_are_volatile():
    text = """
        use(load.i32.lds(m, true))
        loop:
          branch(eq(load.i32.lds(n, true), 0), loop, done)
        done:
    """
    assert positions(ordering.volatile_loads, text, ACCESSES) == [1]


RELEASE, GROUP, DEVICE = (
    f"fence(attr=Fence.{kind})" for kind in ("RELEASE", "GROUP_ACQUIRE", "DEVICE_ACQUIRE")
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"store(X, p, x); {RELEASE}\nbarrier(after)\nafter:\n{GROUP}", [0, 1]),
        (f"{RELEASE}; {DEVICE}; {GROUP}; store(X, p, x)", [1, 2]),
        (f"{RELEASE}; store(X, p, x); {DEVICE}", []),
        # Another workgroup may be waiting for what this releases.
        (f"atomic(X, p, x); {RELEASE}\nbarrier(after)\nafter:\n{GROUP}", [1]),
    ],
)
def test_fences_that_a_barrier_or_another_fence_provides_are_redundant(text, expected):
    assert positions(ordering.redundant_fences, text, {Op.FENCE}) == expected


@pytest.mark.parametrize(
    ("ptx", "avoided", "used"),
    [
        (b"mov.b64 {_, %r2}, %rd1;", b"mov.b64", b"shr.u64 upper, %rd1, 32;"),
        (b"mov.b32 {%rs1, _}, %r2;", b"mov.b32", b"cvt.u16.u32 %rs1, %r2;"),
        (b"neg.s16 %rs2, %rs1;", b"neg.s16", b"neg.s32"),
        (b"sub.s16 %rs2, 0, %rs1;", b"sub.s16", b"neg.s32"),
    ],
)
def test_forms_that_ptxas_miscompiles_are_rewritten(ptx, avoided, used):
    assert avoided not in avoid_errata(ptx)
    assert used in avoid_errata(ptx)


@pytest.mark.parametrize("ptx", [b"mov.b64 %rd1, {%r1, %r2};", b"sub.s16 %rs3, %rs1, %rs2;"])
def test_their_neighbours_are_left(ptx):
    assert avoid_errata(ptx) == ptx
