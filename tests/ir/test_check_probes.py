"""The probes that the checker puts around accesses, and the shadows of undefined values."""

from types import SimpleNamespace

import pytest

from softwave.ir.ops import EFFECTS, Op
from softwave.ir.verifier import verify
from softwave.observers.check.probes.instrumenter import probe_accesses
from softwave.observers.check.probes.memoisation import memoise_probes
from softwave.observers.check.races.provenance import allow_stamps
from softwave.observers.check.sites import Flags
from softwave.observers.check.values.lazy_shadows import skip_idle_shadows
from tests.ir.marks import fires, spares
from tests.ir.text import parse


def instrumented(text: str):
    function, sites = parse(text), []
    bounds = SimpleNamespace(
        take_markers=lambda function: None,
        bounded=lambda site, node: site,
        lanes_inside=lambda b, node, active, *_: active,
    )
    probe_accesses(function, sites, lambda pc: None, {}, bounds)
    return function, sites


def probed(text: str):
    """Returns the effects in order, with probes by their functions' names, and the sites."""
    function, sites = instrumented(text)
    effects = [node for node in function.nodes() if node.op in EFFECTS - {Op.GET, Op.SET}]
    return [node.probe.function if node.op is Op.PROBE else node.op for node in effects], sites


@fires(probe_accesses)
@pytest.mark.parametrize(
    ("access", "effects", "flags"),
    [
        ("use(load.i32.lds(lane(), true))", ["check_read_lds", Op.LOAD], Flags(0)),
        ("store(64, true, 1)", ["check_write_global", Op.STORE], Flags.WRITES),
        (
            "use(atomic(64, true, 1))",
            ["check_write_global", Op.ATOMIC, "check_acquire_global"],
            Flags.WRITES | Flags.UPDATES | Flags.SYNCHRONISES | Flags.ACCUMULATES,
        ),
    ],
)
def test_an_access_is_probed_before_it_happens(access, effects, flags):
    found, [site] = probed(access)
    assert found == [*effects, "check_end"]
    assert (site.size, site.flags) == (4, flags | Flags.ALWAYS_FENCED)


@fires(probe_accesses)
def test_an_address_that_was_loaded_may_be_undefined():
    _, sites = probed("store.lds(load.i32.lds(lane(), true) + 4, true, 0)")
    assert [site.role for site in sites] == ["access", "access", "address"]


@fires(probe_accesses)
def test_a_spin_loop_reports_its_iterations():
    effects, sites = probed(
        "entry:\nloop:\nbranch(eq(load.i32.coherent(64, true), 0), loop, done)\ndone:"
    )
    assert "check_iteration" in effects
    assert sites[0].flags & Flags.POLLS


@fires(probe_accesses)
def test_the_lanes_of_a_load_that_no_store_wants_have_only_their_bounds_checked():
    load = "load.i32(zext.i64(lane()), true)"
    assert "check_unused_global" in probed(f"store(64, ult(lane(), 5), {load})")[0]
    assert "check_unused_global" not in probed(f"x = {load}\nstore(64, ult(x, 5), 1)")[0]


@spares(probe_accesses)
def test_a_branch_on_defined_values_and_the_probes_of_others_are_left_alone():
    text = """
        entry:
        loop:
          i = phi.i32(entry=0, loop=i + 1)
          probe(0, true, attr=Probe("count", 0))
          branch(ult(i, input.i32(attr=WAVE)), loop, done)
        done:
    """
    assert probed(text) == (["count", "check_end"], [])


def pointers_of(text: str):
    """Returns the positions of the pointers written through, and whether each load has stamps."""
    function, sites = instrumented(text)
    allow_stamps(function, sites)
    loads = [each for each in sites if each.role == "access" and not each.flags & Flags.WRITES]
    pointers = [each.low for each in sites if each.role == "pointer" and each.flags & Flags.WRITES]
    return pointers, [bool(each.flags & Flags.STAMPS) for each in loads]


@fires(allow_stamps)
def test_loads_are_told_which_arguments_are_written_through():
    text = "store(launch_word.i64(attr=72) + 4, true, load.i32(launch_word.i64(attr=64), true))"
    assert pointers_of(text) == ([72], [True])


@spares(allow_stamps)
def test_a_store_through_a_loaded_pointer_may_go_anywhere():
    assert pointers_of("store(load.i64(launch_word.i64(attr=64), true), true, 1)") == ([], [False])


def cold_probes_of_a_sum(terms: int) -> list[str]:
    loads = " + ".join(f"load.i32.lds(lane() + {4 * n}, true)" for n in range(terms))
    function, _ = instrumented(f"store.lds(lane(), true, {loads})")
    skip_idle_shadows(function)
    verify(function)
    cold = [node for block in function.blocks if block.is_cold for node in block.nodes]
    return [node.probe.function for node in cold if node.op is Op.PROBE]


@fires(skip_idle_shadows)
def test_a_long_shadow_is_computed_only_after_an_undefined_load():
    assert cold_probes_of_a_sum(20) == ["check_stored_lds"]


@spares(skip_idle_shadows)
def test_a_short_shadow_is_not_worth_a_branch():
    assert cold_probes_of_a_sum(2) == []


def memoised(text: str) -> list[str]:
    function, sites = instrumented(text)
    memoise_probes(function, sites)
    probes = (node.probe for node in function.nodes() if node.op is Op.PROBE)
    return [each.function for each in probes if each.memoised]


@fires(memoise_probes)
def test_what_is_private_to_a_workgroup_is_memoised():
    assert memoised("store.lds(lane(), true, 1)") == ["check_write_lds", "check_end"]


@spares(memoise_probes)
@pytest.mark.parametrize("access", ["store(64, true, 1)", "use(atomic.lds(lane(), true, 1))"])
def test_global_memory_and_atomics_are_checked_in_every_workgroup(access):
    assert memoised(access) == ["check_end"]
