import mmap

import pytest

from softwave.runtime import host_memory
from softwave.runtime.device import Device
from softwave.runtime.heap import DeviceHeap
from softwave.settings import Settings


@pytest.fixture
def device(gpu, backend):
    opened = Device(gpu, Settings(backend=backend, threads=1))
    yield opened
    opened.reset()


def test_an_allocation_is_found_by_any_of_its_bytes_and_no_other(device):
    allocations = [device.memory.allocate(size, alignment=4096) for size in (1, 100, 5000)]
    find = device.address_space.find
    for each in allocations:
        assert each.address % 4096 == 0
        assert find(each.address) is find(each.end - 1) is find(each.address - 1, 2) is each
        assert find(each.end) is None
    device.memory.free(allocations[1])
    device.memory.free(allocations[1])
    assert find(allocations[1].address) is None
    assert device.memory.used_bytes == 5001


def test_the_heap_aligns_slabs_and_reuses_blocks(device):
    heap = DeviceHeap(device)
    slab, block = heap.allocate(2 << 20), heap.allocate(5000)
    assert slab % (2 << 20) == block % 4096 == 0
    heap.free(block)
    with pytest.raises(ValueError, match="already free"):
        heap.free(block)
    assert heap.allocate(5000) == block
    assert heap.allocate(1 << 40) == 0


def test_unmapped_memory_reads_as_nothing():
    buffer = host_memory.HostBuffer(b"here")
    assert host_memory.read_mapped(buffer.address, 4) == b"here"
    assert host_memory.read_mapped(buffer.address, 1 << 60) == b""
    assert host_memory.read_mapped(mmap.PAGESIZE, 4) == b""
