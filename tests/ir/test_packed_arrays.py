"""Arrays of bytes and shorts, which compilers unpack and pack again around each access."""

import pytest

from softwave.ir.analyses.schedule import schedule
from softwave.ir.passes.packed_arrays import unpack_arrays
from tests.backends.cuda_thread import run_thread
from tests.ir.marks import fires, spares
from tests.ir.text import assert_becomes, assert_unchanged, parse

LENGTH, ROUNDS = 12, 30


def counting(bits, result="v & MASK"):
    """Adds 77 to an element in each iteration. As it is unpacked, its neighbours lie above it."""
    share = 32 // bits
    words = range(LENGTH // share)
    lines = ["entry:", "loop:", "i = phi.i32(entry=0, loop=i + 1)"]
    lines += [f"w{n} = phi.i32.varying(entry=y, loop=packed{n})" for n in words]
    lines += [f"a{k} = w{k // share} >> {k % share * bits}" for k in range(LENGTH)]
    lines += ["index = x * i & 15", "v = a0"]
    lines += [f"v = select(eq(index, {k}), a{k}, v)" for k in range(1, LENGTH)]
    lines += [f"a{k} = select(eq(index, {k}), v + 77, a{k})" for k in range(LENGTH)]
    for n in words:
        parts = (f"(a{share * n + k} & MASK) << {k * bits}" for k in range(share))
        lines.append(f"packed{n} = {' | '.join(parts)}")
    lines += [f"use({result})", f"branch(ult(i, {ROUNDS - 1}), loop, done)", "done:"]
    return "\n".join([*lines, "use(packed1)"]).replace("MASK", str((1 << bits) - 1))


@fires(unpack_arrays)
@pytest.mark.parametrize("bits", [8, 16])
def test_each_element_gets_a_phi(bits):
    function = parse(counting(bits))
    unpack_arrays(function)
    assert [phi.type.bits for phi in function.phis() if phi.varying] == [bits] * LENGTH
    start, share, mask = 0x80FF_7E01, 32 // bits, (1 << bits) - 1
    elements, seen = [start >> k % share * bits & mask for k in range(LENGTH)], []
    for index in (5 * i & 15 for i in range(ROUNDS)):
        seen.append(elements[index if index < LENGTH else 0])
        if index < LENGTH:
            elements[index] = seen[-1] + 77 & mask
    seen.append(sum(elements[share + k] << k * bits for k in range(share)))
    assert run_thread(schedule(function), x=5, y=start) == seen


def test_neighbours_that_something_reads_stay_above_an_element():
    before, after = parse(counting(8, "v")), parse(counting(8, "v"))
    unpack_arrays(after)
    given = {"x": 5, "y": 0x80FF_7E01}
    assert run_thread(schedule(after), **given) == run_thread(schedule(before), **given)


CHAIN = "v = y\n" + "\n".join(f"v = select(eq(x, {k}), z + {k + 1}, v)" for k in range(LENGTH))


def test_a_half_that_nothing_reads_goes():
    joined = f"{CHAIN}\nuse(trunc.i16(y & 0xFFFF | v << 16))\nuse(v)"
    assert_becomes(unpack_arrays, joined, f"{CHAIN}\nuse(trunc.i16(y))\nuse(v)")


@spares(unpack_arrays)
def test_an_array_of_dwords_stays():
    assert_unchanged(unpack_arrays, f"{CHAIN}\nuse(v)")
