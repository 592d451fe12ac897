"""The probes that the checker puts around accesses, and the shadows of undefined values."""

from types import SimpleNamespace

import pytest

from softwave.ir.ops import EFFECTS, Op
from softwave.observers.check.instrumenter import probe_accesses
from softwave.observers.check.sites import Flags
from tests.ir.marks import fires, spares
from tests.ir.text import parse


def probed(text: str):
    """Returns the effects in order, with probes by their functions' names, and the sites."""
    function, sites = parse(text), []
    bounds = SimpleNamespace(
        take_markers=lambda function: None,
        bounded=lambda site, node: site,
        lanes_inside=lambda b, node, active, *_: active,
    )
    probe_accesses(function, sites, lambda pc: None, {}, bounds)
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
