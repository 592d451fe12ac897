"""NVIDIA's baseline tier: its frames, when it serves, and launches that change tier midway."""

import threading
from itertools import count, product
from math import prod

import numpy as np
import pytest

import softwave
from softwave.backends.cuda import tiers
from softwave.backends.cuda.bytecode import IN_POOL, Bytecode
from softwave.backends.cuda.interpreter import prune
from softwave.backends.cuda.launches import remainder, slices
from softwave.backends.cuda.translation import Recipe
from softwave.backends.tiers import Tier
from softwave.ir.types import VOID
from softwave.lift.lifter import lift
from softwave.lift.variant import variant_for
from tests.backends.harness import GPU, kernel_named
from tests.programs.generator import generate
from tests.programs.runner import compile_programs


def live_sets(function):
    """Yields the values that are live after each node and at each block's start."""
    at_start = {block: set() for block in function.blocks}

    def walk(block):
        live = {block.condition} - {None}
        for successor in block.successors:
            live |= at_start[successor] - set(successor.phis)
            live |= {successor.incoming(phi, block) for phi in successor.phis}
        for node in reversed(block.nodes):
            yield live | {node}
            live = live - {node} | set(node.args)
        yield live | set(block.phis)

    while True:
        before = dict(at_start)
        for block in reversed(function.blocks):
            *_, at_start[block] = walk(block)
        if at_start == before:
            return (live for block in function.blocks for live in walk(block))


@pytest.mark.parametrize(("seed", "level"), [(54, "-O0"), (1513, "-O3")])
def test_live_values_never_share_bytes_of_a_frame_and_others_do(seed, level):
    program = generate(seed)
    module = compile_programs(softwave.Device(backend="cpu"), [program], [level])
    kernel = module[program.name]._function.kernel
    variant = variant_for(kernel, None, kernel.descriptor.kernarg_bytes)
    function = lift(kernel, GPU, variant, passes=prune)
    code = Bytecode(function, width=1)
    dwords = {
        node: range(slot // 4, slot // 4 + (node.type.bits + 31) // 32)
        for node, slot in code.slots.items()
        if not slot & IN_POOL and node.type is not VOID
    }
    for live in live_sets(function):
        taken = [each for node in live for each in dwords.get(node, ())]
        assert len(taken) == len(set(taken))
    assert code.frame_bytes < len(dwords)


@pytest.mark.parametrize("grid", [(1, 1, 1), (100, 1, 1), (7, 9, 1), (3, 2, 11), (40, 2, 2)])
def test_slices_cover_a_grid_once(grid):
    boxes = list(slices(grid, most=16))
    assert all(prod(box.counts) <= 16 for box in boxes)
    assert workgroups_of(boxes) == list(product(*map(range, grid)))


def workgroups_of(boxes):
    sides = ([range(at, at + n) for at, n in zip(*box, strict=True)] for box in boxes)
    return sorted(group for each in sides for group in product(*each))


@pytest.mark.parametrize("grid", [(1, 1, 1), (100, 1, 1), (7, 9, 2), (3, 2, 11), (40, 3, 3)])
def test_what_slices_leave_of_a_grid_takes_few_launches(grid):
    boxes = list(slices(grid, most=16))
    for done, box in enumerate(boxes):
        rest = list(remainder(grid, box.first))
        assert len(rest) <= 3
        assert workgroups_of(boxes[:done] + rest) == list(product(*map(range, grid)))


def test_a_grid_is_cut_only_where_cuda_s_are_narrower():
    assert [x.counts for x in slices((10**6, 70_000, 1))] == [(10**6, 65535, 1), (10**6, 4465, 1)]


@pytest.fixture
def every_kernel_is_large(monkeypatch):
    """And none has been launched."""
    notes = {}

    class Note:
        def __init__(self, kind, key):
            self.read, self.write = lambda: notes.get(key), lambda x: notes.update({key: x})

    monkeypatch.setattr(tiers, "Note", Note)
    monkeypatch.setattr(tiers, "_MOST_UNTIERED_BYTES", 0)
    monkeypatch.setattr(Recipe, "is_optimised", lambda self: False)
    monkeypatch.delenv("SOFTWAVE_HOST_TIER", raising=False)


def test_only_the_first_run_of_a_large_kernel_starts_in_the_baseline_tier(
    every_kernel_is_large, monkeypatch
):
    kernel = kernel_named("add")
    recipe = Recipe(kernel, GPU, variant_for(kernel, None, kernel.descriptor.kernarg_bytes), (9, 0))
    tiered = recipe._replace(is_tiered=True)
    with monkeypatch.context() as small:
        small.setattr(tiers, "_MOST_UNTIERED_BYTES", 1 << 20)
        assert tiers.first_tier(recipe, None) == (recipe, Tier.OPTIMISED)
    assert tiers.first_tier(recipe, Tier.OPTIMISED) == (recipe, Tier.OPTIMISED)
    assert tiers.first_tier(recipe, None) == (tiered, Tier.BASELINE)
    assert tiers.first_tier(recipe, None) == (tiered, Tier.OPTIMISED)


COUNT_VISITS = """
extern "C" __global__ void count_visits(unsigned *visits) {
  const unsigned group = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  atomicAdd(visits + group, group + threadIdx.x);
}"""


@pytest.mark.parametrize("grid", [(30_000, 1, 1), (100, 30, 10)])
def test_a_launch_that_changes_tier_runs_each_workgroup_once(
    backend, grid, every_kernel_is_large, monkeypatch
):
    answers = iter([False] * 3)  # when it is planned, and so that two slices are interpreted
    is_done = tiers.Optimiser.is_done
    monkeypatch.setattr(tiers.Optimiser, "await_turn", lambda self: None)
    monkeypatch.setattr(
        tiers.Optimiser,
        "is_done",
        lambda self: next(answers, True) and (self._thread.join() or is_done(self)),
    )
    device = softwave.Device(backend=backend, shared=False)
    visits = device.zeros(prod(grid), np.uint32)
    device.compile(COUNT_VISITS)["count_visits"][grid, 64](visits)
    np.testing.assert_array_equal(visits.numpy(), 64 * np.arange(prod(grid)) + sum(range(64)))
    assert backend == "cpu" or next(answers, True)


FORGET = """
extern "C" __global__ void forget(unsigned *visits) {
  visits[blockIdx.x * blockDim.x + threadIdx.x] = 0;
}"""


def test_no_other_threads_command_comes_between_the_slices_of_a_launch(
    backend, every_kernel_is_large, monkeypatch
):
    device = softwave.Device(backend=backend, shared=False)
    visits = device.zeros(30_000, np.uint32)
    module = device.compile(COUNT_VISITS + FORGET)
    other = threading.Thread(target=module["forget"][visits.size // 100, 100], args=(visits,))
    turns = count()

    def await_turn(self):
        if next(turns) == 1:
            other.start()
            other.join(0.2)

    monkeypatch.setattr(tiers.Optimiser, "await_turn", await_turn)
    monkeypatch.setattr(tiers.Optimiser, "is_done", lambda self: False)
    module["count_visits"][visits.size, 64](visits)
    if backend == "cpu":
        other.start()
    other.join()
    assert not visits.numpy().any()


def test_a_stream_that_threads_share_gets_no_slices(backend, every_kernel_is_large, monkeypatch):
    device = softwave.Device(backend=backend, shared=False)
    visits, slices_begun = device.zeros(30_000, np.uint32), []
    other = threading.Thread(target=visits.numpy)
    other.start()
    other.join()
    monkeypatch.setattr(tiers.Optimiser, "await_turn", lambda self: slices_begun.append(self))
    device.compile(COUNT_VISITS)["count_visits"][visits.size, 64](visits)
    np.testing.assert_array_equal(visits.numpy(), 64 * np.arange(visits.size) + sum(range(64)))
    assert len(slices_begun) <= 1


TAKE_TURNS = """
extern "C" __global__ void take_turns(unsigned *turn) {
  while (atomicAdd(turn, 0) != blockIdx.x) {}
  atomicAdd(turn, 1);
}"""


@pytest.mark.parametrize("groups", [4, 400])
def test_a_large_kernels_workgroups_may_wait_for_each_other(backend, groups, every_kernel_is_large):
    device = softwave.Device(backend=backend, shared=False)
    turn = device.zeros(1, np.uint32)
    device.compile(TAKE_TURNS)["take_turns"][groups, 1](turn)
    assert turn.numpy()[0] == groups
