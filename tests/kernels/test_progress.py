import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.kernels.harness import THREADS, random_integers

VARIANTS = "O3 O0-gfx1201-cumode O3-gfx942"
WAYS_TO_WAIT = (
    *("volatile_lds", "atomic_lds", "volatile_global", "workgroup_scope", "compare_and_swap"),
    *("atomic_in_lds", "sleep", "flat", "loop_in_a_call", "call_in_a_loop", "vote"),
)
WAYS_TO_AWAIT_ALL = (
    *("at_once", "in_turn", "one_by_one", "by_counting", "behind_a_fence"),
    *("fenced_one_by_one", "fenced_in_turn", "acquiring", "clobbering"),
)

pytestmark = pytest.mark.timeout(120)


@pytest.fixture(scope="module", params=[1, THREADS], ids="{}-threads".format)
def device(request, variant, backend):
    if backend != "cpu" and request.param != 1:
        pytest.skip("only the CPU back end has worker threads")
    return variant.device(backend, request.param)


@pytest.fixture(autouse=True)
def _stop_hung_kernels(request, device):
    failures = request.session.testsfailed
    yield
    if request.session.testsfailed > failures:
        device._context.device.recover()


@pytest.mark.parametrize("way", WAYS_TO_WAIT)
def test_wave_waits_for_a_later_wave_of_its_group(kernels, way):
    waves = 256 // kernels.wave_size
    order = np.full((2, 3, waves), -1, np.int32)
    kernels.run(f"relay_{way}", 2, 256, order, np.zeros(2, np.int32), 3)
    assert_array_equal(order, np.broadcast_to(np.arange(waves)[::-1], order.shape))


@pytest.mark.parametrize("way", WAYS_TO_AWAIT_ALL)
def test_wave_waits_for_several_flags(kernels, way):
    waves = 256 // kernels.wave_size
    flags = np.zeros(waves, np.int32)
    kernels.run(f"await_all_{way}", 1, 256, flags, waves)
    assert_array_equal(flags, 1)


def test_group_polls_several_later_groups_behind_a_fence(kernels):
    flags = np.zeros(12, np.int32)
    kernels.run("await_groups", 12, 1, flags, 12)
    assert_array_equal(flags, 1)


def run_chain(kernels, values, step):
    sums = np.zeros_like(values)
    kernels.run("chain", *values.shape, sums, np.zeros(len(values), np.int32), values, step)
    return sums


def test_group_waits_for_the_one_before(kernels):
    values = random_integers((3000, 96), np.int32, 1000)
    assert_array_equal(run_chain(kernels, values, -1), values.cumsum(axis=0))


def test_single_pass_scan(kernels):
    kernels.need_whole_wave_shuffles()
    values = random_integers(3000, np.int32, 1000)
    sums, states = np.zeros((2, 3000), np.int32)
    kernels.run("look_back", 3000, kernels.wave_size, sums, states, values)
    assert_array_equal(sums, values.cumsum())


def test_group_waits_for_a_later_one_that_the_card_keeps_resident(kernels):
    groups = kernels.module["chain"].max_cooperative_blocks(256)
    values = random_integers((groups, 256), np.int32, 1000)
    assert_array_equal(run_chain(kernels, values, 1), values[::-1].cumsum(axis=0)[::-1])


def test_polling_loop_with_barriers_in_it(kernels):
    out = np.zeros((9, 100), np.int32)
    kernels.run("await_last_group", 9, 100, out, np.zeros(1, np.int32))
    assert_array_equal(out, 42)


def rotated(data, rounds):
    for _ in range(rounds):
        data = np.roll(data, -(len(data) // 2 + 1)) + np.arange(len(data))
    return data


def test_barrier_over_the_grid_made_of_atomics(kernels):
    data = random_integers(20 * 96, np.int32, 1000)
    expected = rotated(data, 5)
    kernels.run("rotate_by_hand", 20, 96, data, 5, np.zeros(1, np.int32))
    assert_array_equal(data, expected)


def test_grid_sync_of_the_largest_cooperative_grid(kernels):
    kernel = kernels.module["rotate_with_grid_sync"]
    groups = kernel.max_cooperative_blocks(128)
    values = random_integers(groups * 128, np.int32, 1000)
    data = kernels.device.array(values)
    kernel.cooperative[groups, 128](data, 3)
    assert_array_equal(data.numpy(), rotated(values, 3))


def test_lock_guards_a_plain_update(kernels):
    count = np.zeros(1, np.int64)
    kernels.run("locked_count", 500, 128, count, np.zeros(1, np.int32))
    assert count[0] == sum(range(500)) * 128 // kernels.wave_size


def test_kernel_and_host_take_turns(kernels):
    shared = [kernels.device.zeros(size, np.int32, pinned=True) for size in (2, 100)]
    flags, mailbox = map(np.from_dlpack, shared)
    kernels.module["answer"][1, 100](*shared, 5)
    for question in range(1, 6):
        mailbox[:] = np.arange(100) * question
        flags[0] = question
        while flags[1] != question:
            time.sleep(0.001)
        assert_array_equal(mailbox, np.arange(100) * question * 2 + 1)
    kernels.device.synchronize()


def test_kernel_waits_for_a_kernel_of_another_stream(kernels):
    device, module = kernels.device, kernels.module
    out, flag = device.zeros(8, np.int32), device.zeros(1, np.int32)
    waiting, raising = device.stream(), device.stream()
    module["await_flag"][8, 64, 0, waiting](out, flag)
    module["raise_flag"][1, 1, 0, raising](flag, 7)
    assert_array_equal(out.numpy(), 7)


def test_waiting_for_the_clock(kernels):
    elapsed, ticks = np.zeros(3, np.int64), kernels.gpu.wall_clock_mhz * 2000
    kernels.run("await_clock", 3, 64, elapsed, ticks)
    assert (elapsed >= ticks).all()
