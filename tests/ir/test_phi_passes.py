"""The passes that work on phis, each on IR written out before and after."""

import pytest

from softwave.ir.passes.induction import split_induction_variables
from softwave.ir.passes.phi_bits import infer_known_bits
from softwave.ir.passes.phis import convert_mask_phis, fuse_halves, remove_trivial_phis
from softwave.ir.passes.uniformity import infer_uniformity
from tests.ir.marks import fires, spares
from tests.ir.text import assert_becomes, assert_unchanged, parse


def loop(*body: str, condition: str = "c") -> str:
    return "\n".join(["entry:", "loop:", *body, f"branch({condition}, loop, done)", "done:"])


def diamond(*merge: str) -> str:
    return "\n".join(["branch(c, left, right)", "left:", "jump(join)", "right:", "join:", *merge])


@fires(remove_trivial_phis)
def test_a_phi_of_one_value_is_that_value():
    before = diamond("a = phi.i32(left=n, right=n)", "use(a + 1)")
    assert_becomes(remove_trivial_phis, before, diamond("use(n + 1)"))


@fires(remove_trivial_phis)
def test_removing_a_phi_can_make_another_trivial():
    before = loop("b = phi.i32(entry=n, loop=a)", "a = phi.i32(entry=n, loop=a)", "use(b)")
    assert_becomes(remove_trivial_phis, before, loop("use(n)"))


@spares(remove_trivial_phis)
def test_a_phi_of_two_values_stays():
    assert_unchanged(remove_trivial_phis, loop("a = phi.i32(entry=n, loop=m)", "use(a)"))


@fires(fuse_halves)
def test_a_pointer_in_two_registers_becomes_one_phi():
    before = loop(
        "low = phi.i32(entry=trunc.i32(N), loop=trunc.i32(next))",
        "upper = phi.i32(entry=high(N), loop=high(next))",
        "next = pack(low, upper) ^ M",
        "use(next)",
    )
    after = loop("whole = phi.i64(entry=N, loop=next)", "next = whole ^ M", "use(next)")
    assert_becomes(fuse_halves, before, after)


@fires(fuse_halves)
def test_halves_are_found_through_selects():
    before = diamond(
        "low = phi.i32.varying(left=trunc.i32(X), right=0)",
        "upper = phi.i32.varying(left=high(X), right=1)",
        "use(pack(select(p, low, x), select(p, upper, y)))",
    )
    after = diamond(
        "whole = phi.i64.varying(left=X, right=0x1_0000_0000)", "use(select(p, whole, pack(x, y)))"
    )
    assert_becomes(fuse_halves, before, after)


@spares(fuse_halves)
def test_a_uniform_half_is_not_fused_with_a_varying_one():
    phis = "low = phi.i32.varying(left=x, right=y)", "upper = phi.i32(left=n, right=m)"
    assert_unchanged(fuse_halves, diamond(*phis, "use(pack(low, upper))"))


@fires(convert_mask_phis)
def test_a_phi_of_ballots_becomes_a_phi_of_predicates():
    before = diamond("mask = phi.i32(left=ballot(p), right=0)", "use(mask)")
    after = diamond("bit = phi.i1.varying(left=p, right=false)", "use(ballot(bit))")
    assert_becomes(convert_mask_phis, before, after)


@fires(convert_mask_phis)
def test_a_phi_that_is_used_as_a_mask_becomes_a_phi_of_predicates():
    before = loop("mask = phi.i32(entry=-1, loop=mask & n)", "use(lanebit(mask))")
    after = loop("bit = phi.i1.varying(entry=true, loop=bit & lanebit(n))", "use(bit)")
    assert_becomes(convert_mask_phis, before, after)


@spares(convert_mask_phis)
def test_a_phi_that_is_no_mask_stays():
    assert_unchanged(convert_mask_phis, loop("a = phi.i32(entry=-1, loop=a & n)", "use(a)"))


@fires(infer_uniformity)
def test_a_counter_in_a_vector_register_is_uniform():
    before = loop("i = phi.i32.varying(entry=0, loop=i ^ n)", "use(i * m)")
    after = loop("i = phi.i32(entry=0, loop=i ^ n)", "use(i * m)")
    assert_becomes(infer_uniformity, before, after)


@fires(infer_uniformity)
def test_phis_that_feed_each_other_are_uniform_together():
    text = loop("a = phi.i32{0}(entry=n, loop=b)", "b = phi.i32{0}(entry=m, loop=a)", "use(a)")
    assert_becomes(infer_uniformity, text.format(".varying"), text.format(""))


@fires(infer_uniformity)
def test_reading_one_lane_ends_divergence():
    text = loop("a = phi.i32{}(entry=0, loop=read_lane(x, n))", "use(a)")
    assert_becomes(infer_uniformity, text.format(".varying"), text.format(""))


@spares(infer_uniformity)
@pytest.mark.parametrize(
    "source",
    ["lane()", "load.i32.varying(N, true)", "atomic(N, true, 1)", "zext.i32(lanebit(n))", "x"],
)
def test_what_depends_on_a_source_of_divergence_varies(source):
    phis = "a = phi.i32.varying(entry=0, loop=b)", "b = phi.i32.varying(entry=0, loop=a ^ next)"
    assert_unchanged(infer_uniformity, loop(*phis, f"next = {source}", "use(a)"))


@fires(split_induction_variables)
def test_an_address_with_a_uniform_stride_is_its_start_plus_a_uniform_distance():
    before = loop("address = phi.i64.varying(entry=X, loop=address + N)", "use(address)")
    after = loop("distance = phi.i64(entry=0, loop=distance + N)", "use(X + distance)")
    assert_becomes(split_induction_variables, before, after)


@fires(split_induction_variables)
def test_an_inner_loop_continues_the_distance_of_the_outer():
    text = """
        entry:
        outer:
          a = phi.i32{kind}(entry={start}, latch=b + m)
        inner:
          b = phi.i32{kind}(outer=a, inner=b + n)
          use({value})
          branch(c, inner, latch)
        latch:
          branch(d, outer, done)
        done:
    """
    before = text.format(kind=".varying", start="x", value="b")
    assert_becomes(split_induction_variables, before, text.format(kind="", start=0, value="x + b"))


@spares(split_induction_variables)
@pytest.mark.parametrize("following", ["i + y", "i * n", "y + n"])
def test_other_recurrences_stay(following):
    text = loop(f"i = phi.i32.varying(entry=x, loop={following})", "use(i)")
    assert_unchanged(split_induction_variables, text)


def bits_of_counter(first: str, following: str, condition: str) -> int:
    function = parse(loop(f"i = phi.i32(entry={first}, loop={following})", condition=condition))
    infer_known_bits(function)
    [phi] = function.phis()
    return phi.bits


@fires(infer_known_bits)
@pytest.mark.parametrize(
    ("first", "following", "condition", "bits"),
    [
        ("0", "i + 4", "ult(i + 4, 64)", 0b111100),  # 0, 4 ... 60
        ("0", "i + 4", "ult(i, 64)", 0b1111100),  # 0, 4 ... 64
        ("2", "i + 2", "~eq(i + 2, 16)", 0b1110),  # 2, 4 ... 14
        ("n << 4", "i + 8", "c", 0xFFFF_FFF8),
    ],
)
def test_a_counter_has_the_bits_of_its_values(first, following, condition, bits):
    assert bits_of_counter(first, following, condition) == bits


@spares(infer_known_bits)
@pytest.mark.parametrize(
    ("first", "following", "condition"),
    [
        ("0", "i + n", "ult(i, 64)"),
        ("0", "i + 1", "ult(i, n)"),
        ("0", "i + 3", "~eq(i, 16)"),  # it passes 16 by, and wraps
        ("0", "i + 1", "~ult(i, 16)"),
    ],
)
def test_a_counter_without_a_bound_may_have_any_bit(first, following, condition):
    assert bits_of_counter(first, following, condition) == 0xFFFF_FFFF
