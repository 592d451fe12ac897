"""Kernels on the host's own arrays: in place, aliasing, and never outside them."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import softwave
from softwave.python.mirrors import merge_changes

SOURCE = """
__global__ void put(char* base, long at) { base[at] = 7; }
__global__ void put_word(char* base, long at) { *(int*)(base + at) = 0x07070707; }
__global__ void put_atomically(char* base, long at) { atomicOr((int*)(base + at), 0x07070707); }
__global__ void put_wave(char* base, long at) { base[at + threadIdx.x] = 7; }
__global__ void add(int* to, const int* from) { to[threadIdx.x] += from[threadIdx.x]; }
__global__ void relay(int* to, int* from, int* out) { *from = 5; __threadfence(); *out = *to; }
"""
PAGE = 4096


@pytest.fixture(scope="module", params=["own way", "mirrored"])
def sharing(request, backend):
    """The NVIDIA back end's mirrors work on the CPU too."""
    device = softwave.Device("gfx1151", backend=backend)
    if request.param == "mirrored":
        device._context.device.backend.device_memory_is_host_visible = False
    return device, device.compile(SOURCE)


def pages(count):
    heap = np.zeros((count + 1) * PAGE, np.uint8)
    return heap[-heap.ctypes.data % PAGE :][: count * PAGE]


@pytest.mark.parametrize("size", [64, PAGE, 3 * PAGE])
@pytest.mark.parametrize(
    ("kernel", "width", "excess"),
    [("put", 1, 1), ("put_word", 4, 1), ("put_atomically", 4, 4), ("put_wave", 32, 1)],
)
def test_only_the_array_s_own_bytes_change(sharing, size, kernel, width, excess):
    (device, module), heap, first = sharing, pages(5), 1000
    array, launch = device.from_dlpack(heap[first : first + size]), module[kernel][1, width]
    for at in (0, size - width):
        launch(array, at)
    device.synchronize()
    assert heap.sum() == 14 * width and heap[first] == heap[first + size - 1] == 7
    for at in (-excess, size - width + excess):
        launch(array, at)
    device.synchronize()
    assert not heap[:first].any() and not heap[first + size :].any()


def test_the_part_of_a_store_that_is_inside_lands(sharing):
    (device, module), heap = sharing, pages(1)
    module["put_word"][1, 1](device.from_dlpack(heap[8:14]), 4)
    device.synchronize()
    assert np.flatnonzero(heap).tolist() == [12, 13]


def test_each_side_sees_the_other_s_writes(sharing):
    device, module = sharing
    sums, terms = np.zeros(8, np.int32), np.ones(8, np.int32)
    on_sums, on_terms, stream = device.from_dlpack(sums), device.from_dlpack(terms), device.stream()
    terms[0] = 10
    module["add"][1, 4, 0, stream](on_sums, on_terms)
    sums[7] = -1  # which the kernel does not use
    stream.synchronize()
    assert sums.tolist() == [10, 1, 1, 1, 0, 0, 0, -1]
    sums[0] = 0
    assert on_sums.numpy().tolist() == sums.tolist()
    on_terms.set(3)
    assert terms.tolist() == [3] * 8


@pytest.mark.parametrize("parts", [(slice(8), slice(4, 6)), (slice(5), slice(4, 8))])
def test_arrays_that_overlap_alias(sharing, parts):
    (device, module), host = sharing, np.zeros(8, np.int32)
    front, out = device.from_dlpack(host[parts[0]]), device.zeros(1, np.int32)
    module["put"][1, 1](front, 0)
    module["relay"][1, 1](front[4:], device.from_dlpack(host[parts[1]]), out)
    assert out.numpy()[0] == 5 and host.tolist() == [7, 0, 0, 0, 5, 0, 0, 0]


def test_dropping_one_array_leaves_its_page_to_another(sharing):
    (device, module), heap = sharing, pages(1)
    kept = device.from_dlpack(heap[:100])
    for dropped in (heap[:100], heap[100:200], heap):
        module["put"][1, 1](device.from_dlpack(dropped), 50)
        gc.collect()
        device.synchronize()
    module["put"][1, 1](kept, 99)
    device.synchronize()
    assert np.flatnonzero(heap).tolist() == [50, 99, 150]


def test_a_dropped_device_takes_its_host_registrations_along(on_cpu, device):
    heap = pages(2)
    softwave.Device("gfx1100", shared=False).from_dlpack(heap)
    gc.collect()
    device.compile(SOURCE)["put"][1, 1](heap.ctypes.data, 0)
    with pytest.raises(softwave.MemoryFault):
        device.synchronize()


def test_merging_keeps_the_changes_of_both_sides():
    rng = np.random.default_rng(0)
    base, side = rng.integers(0, 100, 600_000, np.uint8), rng.integers(0, 3, 600_000)
    side[:300_000] %= 2
    source, to = base + (side == 1), base + 2 * (side == 2).astype(np.uint8)
    expected = base + side
    merge_changes(to, source, base)
    assert_array_equal(to, expected)
    assert_array_equal(base, source)
