"""The NVIDIA back end's passes and its analyses of memory order."""

import pytest

from softwave.backends.cuda import ordering
from softwave.backends.cuda.alignment import find_alignments
from softwave.backends.cuda.errata import avoid_errata
from softwave.backends.cuda.float_atomics import use_float_atomics
from softwave.backends.cuda.lowering import drop_needless_quieting, intrinsic_for
from softwave.backends.cuda.registers import most_live_dwords, register_limit
from softwave.backends.cuda.stale_masks import drop_stale_masks
from softwave.ir.analyses.schedule import schedule
from softwave.ir.analyses.thread_branches import ThreadBranches
from softwave.ir.attributes import Rmw
from softwave.ir.flow import loops
from softwave.ir.ops import ACCESSES, Op
from softwave.lift.semantics.atomics import UPDATES, atomic_of
from softwave.lift.values import B32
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


ADDITION = """
    entry:
      first = load.i32.coherent(X, p)
    loop:
      active = phi.i1.varying(entry=p, loop=staying)
      guess = phi.i32.varying(entry=first, loop=found)
      found = atomic(X, active, bitcast.i32(fadd(bitcast.f32(guess), f)))
      staying = active & ~eq(found, guess)
      branch(any(staying), loop, done)
    done:
"""


def with_swap(text):
    """Makes the atomic a compare-and-swap that expects the guess."""
    function = parse(text)
    [node], guess = nodes_of(function, Op.ATOMIC), function.blocks[1].phis[-1]
    swap = next(update for update in UPDATES if update.native is Rmw.CMPXCHG)
    node.attr, node.args = node.access._replace(atomic=atomic_of(swap, B32)), (*node.args, guess)
    return function


@fires(use_float_atomics)
def test_a_loop_that_adds_by_compare_and_swap_is_one_atomic():
    use_float_atomics(function := with_swap(ADDITION))
    [node] = nodes_of(function, Op.ATOMIC)
    assert (node.atomic.native, node.data[0].operand.op) == (Rmw.FADD, Op.GET)
    assert not loops(function.blocks) and not nodes_of(function, Op.LOAD)


@spares(use_float_atomics)
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("fadd", "fmul"),
        ("loop=found", "loop=x"),  # it waits for one value
        ("~eq(found, guess)", "~eq(found, guess) & q"),  # it may give up
        ("done:", "done:\nuse(tries)"),
    ],
)
def test_any_other_loop_of_compare_and_swap_stays(old, new):
    counting = ADDITION.replace("loop:", "loop:\ntries = phi.i32(entry=0, loop=tries + 1)")
    function = with_swap((counting if "tries" in new else ADDITION).replace(old, new))
    use_float_atomics(function)
    assert loops(function.blocks)


def meetings(function):
    lockstep = ordering.Lockstep(function, ordering.load_strengths(function))
    return lockstep.meetings(ThreadBranches({}, set(), {}))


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
        ("load.i32.coherent(X, p); load.i32(Y, q)", [1]),
        ("atomic(X, p, x); atomic(Y, p, x)", [1]),
        ("entry:\nloop:\nuse(atomic.lds(x, p, y))\nbranch(c, loop, done)\ndone:", [0]),
        ("entry:\nloop:\natomic.lds(x, p, y)\nbranch(c, loop, done)\ndone:", []),
        ("load.i32(X, p); load.i32(Y, p)", []),
        ("store.lds(x, p, y); load.i32(X, p)", []),
        ("store.scratch(x, p, y); load.i32.scratch(x, p)", []),
        ("store.lds(x, p, y)\nbarrier(after)\nafter:\nload.i32.lds(z, p)", []),
    ],
)
def test_an_access_that_may_meet_another_lanes_needs_a_warp_barrier(text, expected):
    assert positions(meetings, text, ACCESSES) == expected


def test_only_the_loads_of_a_polling_loop_are_volatile():
    text = """
        use(load.i32.lds(m, true))
        loop:
          branch(eq(load.i32.lds(n, true), 0), loop, done)
        done:
    """
    assert positions(ordering.load_strengths, text, ACCESSES) == [1]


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
        (b"st.shared.b32 [%rd1], %rd2;", b"], %rd2", b"cvt.u32.u64 whole0, %rd2;"),
        (b"@%p1 st.global.u16 [%rd1+0], {%r2};", b"{%r2}", b"%r2; @%p1 st.global.u16"),
        (b"st.global.v2.b8 [%rd1], {%rs1, %rs2};", b"%rs2}", b"{whole0, whole1};"),
    ],
)
def test_forms_that_ptxas_miscompiles_are_rewritten(ptx, avoided, used):
    assert avoided not in avoid_errata(ptx)
    assert used in avoid_errata(ptx)


@pytest.mark.parametrize(
    "ptx",
    [b"mov.b64 %rd1, {%r1, %r2};", b"sub.s16 %rs3, %rs1, %rs2;", b"st.global.b32 [%rd1], %r2;"],
)
def test_their_neighbours_are_left(ptx):
    assert avoid_errata(ptx) == ptx


STALE = """
    entry:
      branch(c, then, join)
    then:
      stale = lanebit(ballot(q))
    join:
      old = phi.i1.varying(entry=r, then=stale)
      store(X, p, zext.i32({}))
      store(Y, p, x)
"""


@fires(drop_stale_masks)
def test_a_mask_that_is_overwritten_in_all_lanes_that_matter_needs_no_ballot():
    function = parse(STALE.format("old | p"))
    drop_stale_masks(function)
    assert not nodes_of(function, Op.BALLOT)


@spares(drop_stale_masks)
def test_a_mask_that_some_lane_reads_keeps_it():
    assert_unchanged(drop_stale_masks, STALE.format("old & p"))


@pytest.mark.parametrize(
    ("first", "stride", "offset", "alignment"),
    [(19, 20, -19, 4), (19, 32, -3, 16), (19, 32, 0, 1), (8, 16, 0, 8), (8, 6, 0, 2)],
)
def test_a_pointer_that_runs_ahead_of_its_accesses_keeps_its_alignment(
    first, stride, offset, alignment
):
    function = parse(f"""
        entry:
        loop:
          pointer = phi.i64.varying(entry=(X << 4) + {first}, loop=pointer + {stride})
          store(pointer + {offset}, p, x)
          branch(c, loop, done)
        done:
    """)
    assert list(find_alignments(function).values()) == [alignment]


def test_only_cold_code_brings_a_limit_on_registers_and_it_does_not_count():
    values = [f"v{n}" for n in range(100)]
    heavy = [*(f"{v} = load.i32(X, p)" for v in values), *(f"use({v})" for v in values)]
    function = parse("\n".join(["entry:", "branch(c, heavy, done)", "heavy:", *heavy, "done:"]))
    assert register_limit(schedule(function), 1, 256) is None
    assert most_live_dwords(schedule(function), 1) >= 100
    function.blocks[1].is_cold = True
    assert register_limit(schedule(function), 1, 256) == 40


@pytest.mark.parametrize(
    ("operand", "is_exact"),
    [("uitofp.f32(n)", True), ("select(p, sitofp.f32(x), f)", True), ("fadd(f, g)", False)],
)
def test_a_reciprocal_that_may_serve_an_integer_division_is_rounded_correctly(operand, is_exact):
    [node] = nodes_of(parse(f"use(approx_rcp({operand}))"), Op.APPROX_RCP)
    assert ("rcp.rn" in intrinsic_for(node)) == is_exact
