import mmap

import pytest

from softwave.runtime import host_memory
from softwave.runtime.device import Device
from softwave.runtime.heap import DeviceHeap
from softwave.runtime.stream import Stream, null_stream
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


def test_only_survivors_outlast_a_reset(device):
    kept, lost = device.memory.allocate(10, survives_reset=True), device.memory.allocate(20)
    null, surviving, plain = (
        null_stream(device),
        Stream(device, survives_reset=True),
        Stream(device),
    )
    device.reset()
    assert device.address_space.allocations() == [kept]
    assert device.address_space.find(lost.address) is None
    assert (null_stream(device), surviving.closed, plain.closed) == (null, False, True)
    device.close()
    assert (device.memory.used_bytes, surviving.closed) == (0, True)


def test_freed_memory_stays_mapped_until_its_last_quarantine_ends(gpu):
    memory = Device(gpu, Settings(threads=1)).memory
    allocation = memory.allocate(1 << 30)
    endings = [allocation.quarantine() for _ in range(3)]
    endings.pop()()  # of memory that is still allocated
    memory.free(allocation)
    assert memory.used_bytes == 0
    while endings:
        assert host_memory.is_mapped(allocation.address, allocation.size)
        endings.pop()()
    assert not host_memory.is_mapped(allocation.address, allocation.size)
