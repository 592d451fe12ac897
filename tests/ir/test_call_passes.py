"""The passes that remove what calls leave behind: stack slots, spilled lanes and flat pointers."""

import pytest

from softwave.ir.analyses.polling import polling_loops
from softwave.ir.attributes import Space
from softwave.ir.ops import ACCESSES, Op
from softwave.ir.passes.address_spaces import PRIVATE_APERTURE, SHARED_APERTURE
from softwave.ir.passes.pipeline import merge_blocks, optimise
from softwave.ir.passes.promote_flat import fix_apertures, promote_flat_accesses
from softwave.ir.passes.promote_lane_spills import forward_lane_spills
from softwave.ir.passes.stack_slots import forward_stack_slots, remove_dead_stack_stores
from tests.ir.marks import fires, spares
from tests.ir.text import assert_becomes, assert_unchanged, parse

FRAME_BYTES = 64
NAMES = {"PRIVATE": PRIVATE_APERTURE, "SHARED": SHARED_APERTURE}
STACK_POINTER = "pack(8, input.i32(attr=PRIVATE))"


def in_a_kernel(transform, opaque=True):
    def run(function):
        function.scratch_bytes, function.has_opaque_apertures = FRAME_BYTES, opaque
        transform(function)

    return run


@fires(forward_stack_slots)
@pytest.mark.parametrize(
    ("stores", "load", "value"),
    [
        ("store.scratch(8, true, x, y)", "load.i64.scratch(8, p)", "pack(x, y)"),
        (
            "store.scratch(8, true, x); store.scratch(8, q, y)",
            "load.i32.scratch(8, p)",
            "select(q, y, x)",
        ),
        ("store.scratch(8, true, x)", "load.i8.scratch(10, p)", "trunc.i8(x >> 16)"),
        (
            "store.scratch(8, true, x); store.scratch(9, true, trunc.i8(y))",
            "load.i32.scratch(8, p)",
            "x & 0xFFFF_00FF | (y & 0xFF) << 8",
        ),
        # An array, whose index is known to stay above the slot.
        (
            "store.scratch(8, true, x); store.scratch((z & 12) + 12, p, y)",
            "load.i32.scratch(8, p)",
            "x",
        ),
        # A frame at an unknown place, and a load of fewer lanes.
        (
            "store.scratch(n + 8, p, x); store.scratch(n, p, y)",
            "load.i32.scratch(n + 8, p & q)",
            "x",
        ),
        ("store.flat(X, p, y); store.scratch(8, p, x)", "load.i32.scratch(8, p)", "x"),
        ("store.scratch(800, p, x)", "load.i32.scratch(800, p)", "x"),
    ],
)
def test_a_load_from_the_stack_gets_what_was_stored(stores, load, value):
    assert_becomes(
        in_a_kernel(forward_stack_slots), f"{stores}\nuse({load})", f"{stores}\nuse({value})"
    )


@fires(forward_stack_slots)
def test_a_slot_that_a_loop_changes_becomes_a_phi():
    loop = """
        store.scratch(4, true, x)
        loop:
          {}
          store.scratch(4, p, old + 1)
          branch(c, loop, done)
        done:
    """
    phi = "old = phi.i32.varying(entry=x, loop=select(p, old + 1, old))"
    before = loop.format("old = load.i32.scratch(4, p)")
    assert_becomes(in_a_kernel(forward_stack_slots), before, loop.format(phi))


@spares(forward_stack_slots)
@pytest.mark.parametrize(
    "text",
    [
        "store.scratch(8, p, x); store.scratch(z, p, y); use(load.i32.scratch(8, p))",
        "store.scratch(8, p, x); store.scratch((z & 4) + 1, p, y); use(load.i32.scratch(8, p))",
        "store.scratch(8, p, x); store.scratch(6, p, y); use(load.i32.scratch(8, p))",
        "store.scratch(8, p, x); store.flat(X, p, y); use(load.i32.scratch(8, p))",
        "store.scratch(8, p, x); atomic.flat(X, p, y); use(load.i32.scratch(8, p))",
        "store.scratch(n, p, x); store.scratch(m, p, y); use(load.i32.scratch(n, p))",
        "store.scratch(n, p, x); store.scratch(8, p, y); use(load.i32.scratch(n, p))",
        "store.scratch(n, p, x); store.scratch(n + 1, p, trunc.i8(y)); use(load.i32.scratch(n, p))",
        "store.scratch(n, p & q, x); use(load.i32.scratch(n, p))",
        "use(load.i32.scratch(64, p))",  # it may fault
        """
        store.scratch(n, true, x)
        loop:
          store.scratch(n, p, load.i32.scratch(n, p) + 1)
          branch(c, loop, done)
        done:
        """,
    ],
)
def test_a_load_stays_if_anything_else_may_have_been_stored(text):
    assert_unchanged(in_a_kernel(forward_stack_slots), text)


def test_a_resumed_wave_keeps_its_stack():
    text = "use(restore.i32(attr=0)); use(load.i32.scratch(8, p))"
    assert_unchanged(in_a_kernel(forward_stack_slots), text)


def test_a_loop_whose_variable_was_on_the_stack_may_wait_with_plain_loads():
    function = parse("""
        store.scratch(4, true, 0)
        loop:
          j = load.i32.scratch(4, true)
          store.scratch(4, true, j + load.i32(N + zext.i64(j), true))
          branch(any(ult(j, n)), loop, done)
        done:
    """)
    in_a_kernel(forward_stack_slots)(function)
    assert polling_loops(function)


def test_a_loop_without_an_exit_may_wait():
    assert polling_loops(
        parse("""
            entry:
            loop:
              branch(any(eq(atomic.i32(X, p, x), y)), serve, loop)
            serve:
              use(x)
              jump(loop)
        """)
    )


@fires(remove_dead_stack_stores)
def test_a_store_goes_that_no_load_can_read():
    load = "use(load.i32.scratch((z & 12) + 12, p))"
    assert_becomes(in_a_kernel(remove_dead_stack_stores), f"store.scratch(8, p, x); {load}", load)


def test_a_store_of_nothing_goes():
    load = "use(load.i32.scratch(z, p))"
    before = f"store.scratch(8, p, undef.i32()); {load}"
    assert_becomes(in_a_kernel(remove_dead_stack_stores), before, load)


@spares(remove_dead_stack_stores)
@pytest.mark.parametrize(
    "text",
    [
        "store.scratch(8, p, x); use(load.i32.flat(X, p))",
        "store.scratch(8, p, x); use(load.i32.scratch(z, p))",
        "store.scratch(8, p, x); use(load.i32.scratch(5, p))",
        "store.scratch(60, p, x, y)",  # it may overflow the stack
        "store.scratch(n, p, x)",
        "store.flat(8, p, x)",
    ],
)
def test_a_store_stays_that_may_be_read_or_fault(text):
    assert_unchanged(in_a_kernel(remove_dead_stack_stores), text)


SPILLS = """
    loop:
      v = phi.i32.varying(entry=write_lane(x, n, 3), loop=write_lane(v, m, {lane}))
      use(read_lane(v, {read}))
      branch(c, loop, done)
    done:
"""


@fires(forward_lane_spills)
@pytest.mark.parametrize(
    ("lane", "read", "phi"),
    [(3, 3, "entry=n, loop=m"), (4, 3, "entry=n, loop=s"), (4, 4, "entry=read_lane(x, 4), loop=m")],
)
def test_a_spilled_scalar_gets_a_phi_of_its_own(lane, read, phi):
    after = f"entry:\nloop:\ns = phi.i32({phi})\nuse(s)\nbranch(c, loop, done)\ndone:"
    assert_becomes(forward_lane_spills, "entry:" + SPILLS.format(lane=lane, read=read), after)


@spares(forward_lane_spills)
def test_a_lane_that_is_chosen_at_run_time_is_read_from_the_vector():
    assert_unchanged(forward_lane_spills, "entry:" + SPILLS.format(lane=3, read="k"))


def last_space(text, opaque=True):
    function = parse(text, **NAMES)
    in_a_kernel(promote_flat_accesses, opaque)(function)
    return [node for node in function.nodes() if node.op in ACCESSES][-1].access.space


def walk(first, step="at + 4"):
    return f"""
        entry:
        loop:
          at = phi.i64.varying(entry={first}, loop={step})
          store.flat(at, p, x)
          branch(c, loop, done)
        done:
    """


@fires(promote_flat_accesses)
@pytest.mark.parametrize(
    ("text", "space"),
    [
        (walk(STACK_POINTER), Space.SCRATCH),
        (walk("pack(x, input.i32(attr=SHARED))"), Space.LDS),
        (walk("X"), Space.GLOBAL),
        (f"use({STACK_POINTER}); store.flat(load.i64(X, p), p, x)", Space.GLOBAL),
        (
            f"store.scratch(0, p, {STACK_POINTER}); store.flat(load.i64.scratch(8, p), p, x)",
            Space.GLOBAL,
        ),
    ],
)
def test_a_flat_pointer_has_the_space_of_its_sources(text, space):
    assert last_space(text) is space


@spares(promote_flat_accesses)
@pytest.mark.parametrize(
    "text",
    [
        walk(STACK_POINTER, "X"),
        walk(STACK_POINTER, "pack(x, input.i32(attr=SHARED))"),
        "store.flat(pack(x, ballot(lanebit(input.i32(attr=PRIVATE)) ^ q)), p, x)",
        f"store.flat(({STACK_POINTER} >> 3) * Y, p, x)",
        f"store(X, p, {STACK_POINTER}); store.flat(load.i64.lds(x, p), p, x)",
        f"store.scratch(z, p, {STACK_POINTER}); store.flat(load.i64.scratch(8, p), p, x)",
        f"store.scratch(4, p, {STACK_POINTER}); store.flat(load.i64.scratch(8, p), p, x)",
        f"store.flat(select(q, {STACK_POINTER}, Y), p, {STACK_POINTER})\n"
        "store.flat(load.i64.scratch(8, p), p, x)",
    ],
)
def test_a_pointer_that_an_aperture_may_reach_stays_flat(text):
    assert last_space(text) is Space.FLAT


def test_no_pointer_is_global_in_code_that_looks_the_apertures_up():
    assert last_space(walk("X"), opaque=False) is Space.FLAT


@fires(fix_apertures)
def test_back_ends_get_the_apertures_as_constants():
    after = "use(i64(PRIVATE_BASE))"
    assert_becomes(
        in_a_kernel(fix_apertures), "use(pack(0, input.i32(attr=PRIVATE)))", after, **NAMES
    )


@spares(fix_apertures)
def test_other_inputs_stay():
    assert_unchanged(in_a_kernel(fix_apertures), "use(input.i32(attr=WAVE))")


@fires(merge_blocks)
def test_a_straight_line_of_blocks_becomes_one():
    before = "entry:\nloop:\nuse(x)\ncallee:\nuse(y)\nbranch(c, loop, done)\ndone:"
    assert_becomes(merge_blocks, before, before.replace("callee:\n", ""))


@spares(merge_blocks)
def test_a_barrier_and_a_join_keep_their_blocks():
    assert_unchanged(merge_blocks, "barrier(a)\na:\nbranch(c, b, done)\nb:\nuse(x)\ndone:")


def test_an_observer_finds_every_access():
    function = parse("store.scratch(8, p, x); store.flat(X, p, load.i32.scratch(8, p))")
    function.is_observed = True
    in_a_kernel(optimise)(function)
    spaces = [node.access.space for node in function.nodes() if node.op in (Op.LOAD, Op.STORE)]
    assert spaces == [Space.SCRATCH, Space.SCRATCH, Space.FLAT]
