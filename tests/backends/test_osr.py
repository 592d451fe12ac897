"""On-stack replacement: a workgroup may leave the baseline tier at any point, with its results."""

import ctypes
import functools
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import softwave
from softwave.backends.cpu import interpreter
from softwave.backends.cpu.bytecode import Bytecode
from softwave.backends.cpu.lowering import find_affine_addresses
from softwave.backends.cpu.osr import add_osr_entries
from softwave.ir.flow import block_dominators
from softwave.ir.ops import Op
from softwave.targets import find_gpu
from softwave.toolchain import compile_code_object
from tests.backends.harness import GPU, lifted, nodes_of
from tests.backends.osr import ALL_LOOPS, replacing_after
from tests.ir.marks import fires, spares

ROUNDS, GROUPS = 6, 2
TABLE = np.random.default_rng(1).integers(0, 1 << 32, 64, np.uint32)
ENTRY = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)


def nest(threads):
    b = np.arange(GROUPS * threads, dtype=np.uint32)
    a, out = TABLE[b % 64], 0
    for key in TABLE[:ROUNDS]:
        for _ in range(ROUNDS):
            turns = a & 3
            for turn in range(3):
                a = np.where(turn < turns, a * 3 + TABLE[a >> 26], a)
            a, b = b, a ^ key
        out = out + a
    return out ^ b


def turns(threads):
    ids = np.arange(192)
    x = TABLE[ids % 64]
    for round in range(ROUNDS):
        shared, x = x, x + x[::-1]
        for step in range(ROUNDS):
            x = np.where(ids // 64 == round % 3, x * 5 + shared[(ids + step) % 192], x)
    return np.tile(np.pad(x, (0, threads - 192)), GROUPS)


def relay(threads):
    x = TABLE[np.arange(threads) % 64]
    for step in range(ROUNDS * ROUNDS):
        x[64:] = x[64:] * 5 + TABLE[step % 64]
    return np.tile(x, GROUPS)


def recursive(threads):
    def descend(x, depth):
        if not depth:
            return x
        for step in range(depth):
            x = x * 7 + TABLE[step]
        return descend(x ^ depth, depth - 1) * 3 + (x ^ descend(x, depth // 4))

    return descend(np.arange(GROUPS * threads, dtype=np.uint32), ROUNDS)


@functools.cache
def code_for(target):
    source = Path(__file__).with_name("osr.hip").read_text()
    return compile_code_object(source, find_gpu(target), ["-O3"])


def launched(code, target, name, threads):
    device = softwave.Device(target, backend="cpu", threads=1, shared=False)
    out = device.zeros(GROUPS * threads, np.uint32)
    kernel = device.load(code)[name]
    kernel[GROUPS, threads](out, device.array(TABLE), np.uint32(ROUNDS))
    return out.numpy()


@pytest.mark.parametrize("target", ["gfx1151", "gfx942"])
@pytest.mark.parametrize(
    ("reference", "threads", "depth"),
    [
        (nest, 80, ALL_LOOPS),  # with a partial wave
        (nest, 80, 1),
        (nest, 8, ALL_LOOPS),  # which is narrowed in the steady state
        (turns, 256, ALL_LOOPS),
        (turns, 256, 0),
        (relay, 192, ALL_LOOPS),
        (recursive, 64, ALL_LOOPS),
    ],
)
def test_results_do_not_depend_on_when_a_workgroup_switches(reference, threads, depth, target):
    switched, wrappers, expected = set(), [], reference(threads)

    def noting(entry):
        wrappers.append(ENTRY(lambda group: switched.add(words) or ENTRY(entry)(group)))
        return ctypes.cast(wrappers[-1], ctypes.c_void_p).value

    delays = [int(1.3**power) for power in range(12, 28)]
    for words in delays:
        with replacing_after(words, depth=depth, through=noting):
            out = launched(code_for(target), target, reference.__name__, threads)
        assert_array_equal(out, expected, f"after {words} words")
    assert len(switched) > len(delays) // 2


@pytest.mark.parametrize("case", [(nest, 80), (turns, 256), (relay, 192), (recursive, 64)])
def test_a_kernel_that_was_spared_the_passes_switches_too(case, tmp_path, monkeypatch):
    (reference, threads), code = case, code_for("gfx1151")
    monkeypatch.setenv("SOFTWAVE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(interpreter, "_MOST_OPTIMISED_NODES", 0)
    with replacing_after(1000):
        out = launched(code, "gfx1151", reference.__name__, threads)
    assert_array_equal(out, reference(threads))


@pytest.mark.parametrize("name", ["masked_pivot", "flat_pivot"])
def test_waves_of_a_large_kernel_read_a_broadcast_before_it_is_lost(name, tmp_path, monkeypatch):
    code = code_for("gfx1151")
    monkeypatch.setenv("SOFTWAVE_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("SOFTWAVE_HOST_TIER", "quick")
    monkeypatch.setattr(interpreter, "_MOST_OPTIMISED_NODES", 0)
    assert_array_equal(launched(code, "gfx1151", name, 256), TABLE[:ROUNDS].sum(dtype=np.uint32))


def with_entries(name, depth):
    function = lifted(name)
    add_osr_entries(function, Bytecode(function), depth)
    return function


@fires(add_osr_entries)
def test_loops_with_entries_stay_reducible_and_their_addresses_affine():
    function = with_entries("tiles", ALL_LOOPS)
    assert any(node.varying for node in nodes_of(function, Op.RESTORE))
    dominates = block_dominators(function.blocks).dominates
    for block in function.blocks:
        assert all(dominates(to, block) for to in block.successors if to.index <= block.index)
    find_affine_addresses(function, GPU.max_lds_bytes)
    assert all(node.affine for node in nodes_of(function, Op.LOAD) if node.varying)


@spares(add_osr_entries)
def test_a_loop_that_lies_too_deep_gets_no_entry():
    assert len(nodes_of(with_entries("sparse_rows", 0), Op.RESTORE)) == 1  # the point's number
