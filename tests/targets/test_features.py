"""Compiled kernels that lean on what differs between generations."""

from pathlib import Path

import numpy as np
import pytest

import softwave
from softwave.codeobject.code_object import CodeObject
from softwave.ir.attributes import Fence
from softwave.lift.lifter import lift
from softwave.lift.variant import variant_for
from softwave.targets import find_gpu
from softwave.toolchain import compile_code_object

SOURCE = Path(__file__).with_name("features.hip")
TARGETS = ["gfx1030", "gfx1201", "gfx90a", "gfx942"]
PRELOAD = ("-mllvm", "-amdgpu-kernarg-preload-count=4")


def build(target):
    return compile_code_object(SOURCE, find_gpu(target), PRELOAD if "gfx9" in target else ())


@pytest.fixture(scope="module", params=TARGETS)
def target(request):
    return request.param


@pytest.fixture
def run(target, backend):
    """Gives what the kernel left in its first argument."""
    device = softwave.Device(target, backend=backend)

    def run(name, groups, threads, *arguments):
        passed = [device.array(a) if isinstance(a, np.ndarray) else a for a in arguments]
        device.load(build(target))[name][groups, threads](*passed)
        return passed[0].numpy()

    return run


def test_arguments_arrive_whether_preloaded_or_not(run, target):
    preloaded = CodeObject(build(target)).kernels["weigh"].descriptor.preloaded_kernargs
    assert bool(preloaded) == ("gfx9" in target)
    out = run("weigh", 1, 70, np.zeros(70), np.int8(-3), np.int32(5), np.float64(0.25), np.int16(7))
    np.testing.assert_array_equal(out, -3 + 1.25 + 7 * np.arange(70))


def test_indexed_registers(run):
    given = np.arange(64 * 32, dtype=np.int32).reshape(64, 32)
    out = run("pick", 1, 64, np.zeros_like(given), given, np.int32(29), np.int32(3))
    given[:, 3] = given[:, 29] + 1
    np.testing.assert_array_equal(out, given)


def test_a_buffer_beside_the_stack(run):
    given, kept = np.arange(1, 65, dtype=np.int32) * 100, np.arange(64) % 5
    out = run("buffer_and_stack", 1, 64, np.zeros(64, np.int32), given, np.int32(4 * 40))
    given[40:] = 0  # past the buffer's end
    np.testing.assert_array_equal(out, kept * (kept + 1) // 2 + kept + given)


def test_workgroups_are_spread_over_the_multiprocessors(run, target):
    count = find_gpu(target).multiprocessors
    assert len(set(run("place", 2 * count, 1, np.zeros(2 * count, np.uint32)))) > count // 4


@pytest.mark.parametrize(("name", "releases"), [("publish", True), ("copy", False)])
def test_only_a_release_becomes_a_fence(target, name, releases):
    """On CDNA 2 it is the same instruction as a wait for a load."""
    kernel = CodeObject(build(target)).kernels[name]
    function = lift(kernel, find_gpu(target), variant_for(kernel, None, kernel.argument_bytes))
    assert any(node.attr is Fence.RELEASE for node in function.nodes()) == releases
