"""Memory in steps: reserve, create, map and export."""

import mmap
import os
import struct

import pytest

from softwave.codeobject.bundle import find_code_objects
from softwave.errors import MemoryFault, OutOfMemoryError, SoftwaveError, UnsupportedError
from softwave.observers import observers_for
from softwave.observers.check import take_findings
from softwave.runtime.device import Device, open_devices
from softwave.runtime.errors import BadMapping
from softwave.runtime.module import Module
from softwave.runtime.stream import null_stream
from softwave.settings import Observation, Settings
from softwave.toolchain import compile_code_object

PAGE = 4096
SOURCE = 'extern "C" __global__ void increment(int* p) { p[threadIdx.x] += 1; }'


@pytest.fixture
def device(gpu):
    opened = Device(gpu, Settings(threads=1))
    yield opened
    opened.close()


def increment(device, address):
    """Adds 1 to each of 32 integers, in a kernel."""
    (code,) = find_code_objects(compile_code_object(SOURCE, device.gpu, []), device.gpu)
    module = Module(device, code)
    function = module.function("increment")
    arguments = function.pack([struct.pack("<Q", address)])
    null_stream(device).submit(function.launch((1, 1, 1), (32, 1, 1), arguments))
    try:
        device.synchronize()
    except MemoryFault as fault:
        fault.was_returned = True
        device.recover()
        raise
    finally:
        module.unload()


def integer_at(device, address):
    return int.from_bytes(device.memory.read(address, 4), "little")


def test_a_kernel_reaches_exactly_what_is_mapped(device):
    memory = device.memory
    reservation = memory.reserve(1 << 40, alignment=2 << 20)
    assert reservation.address % (2 << 20) == memory.used_bytes == 0
    first, second = (memory.map(reservation, at, memory.create(PAGE)) for at in (0, PAGE))
    increment(device, second.address - 64)  # across the two
    assert [integer_at(device, second.address + at) for at in (-68, -64, 60, 64)] == [0, 1, 1, 0]
    assert device.address_space.find(first.end - 1) is first
    memory.release(second)
    with pytest.raises(MemoryFault):
        increment(device, second.address)
    memory.release(first)
    memory.unreserve(reservation)


def test_memory_keeps_its_contents_and_its_charge_until_closed_and_unmapped(device):
    memory = device.memory
    reservation, pages = memory.reserve(8 * PAGE), memory.create(2 * PAGE)
    here, there = (memory.map(reservation, at * PAGE, pages) for at in (0, 4))
    increment(device, here.address)
    memory.release(here)
    pages.close()
    increment(device, there.address)
    assert (integer_at(device, there.address), memory.used_bytes) == (2, 2 * PAGE)
    memory.release(there)
    assert memory.used_bytes == 0


def test_exported_memory_is_shared_through_its_descriptor(device, gpu):
    pages, other = device.memory.create(PAGE), Device(gpu, Settings(threads=1))
    descriptor = pages.export()
    mapped = other.memory.map(other.memory.reserve(PAGE), 0, other.memory.import_memory(descriptor))
    with mmap.mmap(descriptor, PAGE) as outside:
        os.close(descriptor)
        outside[0] = 41
        increment(other, mapped.address)
        assert outside[0] == 42
    assert (device.memory.used_bytes, other.memory.used_bytes) == (PAGE, 0)


def test_a_peer_reaches_a_mapping_only_once_it_is_shared(gpu):
    owner, peer = open_devices(gpu, Settings(threads=1), 2)
    mapped = owner.memory.map(owner.memory.reserve(PAGE), 0, owner.memory.create(PAGE))
    with pytest.raises(MemoryFault, match="device 0"):
        increment(peer, mapped.address)
    owner.memory.share(mapped, [peer.index])
    increment(peer, mapped.address)
    assert integer_at(owner, mapped.address) == 1


def test_the_sanitizer_follows_addresses_that_are_mapped_again(gpu):
    settings = Settings(threads=1, observation=Observation("check"))
    device = Device(gpu, settings)
    device.attach(*observers_for(settings))
    take_findings()
    reservation = device.memory.reserve(PAGE)
    for _ in range(2):
        mapped = device.memory.map(reservation, 0, device.memory.create(PAGE))
        increment(device, mapped.address)
        device.memory.release(mapped)
    assert take_findings() == []


def test_bad_steps_are_refused(device):
    memory = device.memory
    reservation, pages, closed = memory.reserve(2 * PAGE), memory.create(PAGE), memory.create(PAGE)
    memory.map(reservation, 0, pages)
    closed.close()
    for step in (
        lambda: memory.reserve(100),
        lambda: memory.reserve(PAGE, 3 * PAGE),
        lambda: memory.create(0),
        lambda: memory.map(reservation, 0, pages),
        lambda: memory.map(reservation, PAGE // 2, pages),
        lambda: memory.map(reservation, 2 * PAGE, pages),
        lambda: memory.map(reservation, PAGE, closed),
        lambda: memory.unreserve(reservation),
        closed.export,
    ):
        with pytest.raises(BadMapping):
            step()
    for step in (lambda: memory.create(1 << 50), lambda: memory.reserve(1 << 64)):
        with pytest.raises(OutOfMemoryError):
            step()
    with pytest.raises(SoftwaveError, match="cannot import"):
        memory.import_memory(-1)


def test_a_back_end_has_the_steps_or_says_that_it_lacks_them(gpu, backend):
    memory = Device(gpu, Settings(backend=backend, threads=1)).memory
    if backend == "cpu":
        assert memory.reserve(PAGE).size == PAGE
    else:
        with pytest.raises(UnsupportedError, match="reserving addresses"):
            memory.reserve(PAGE)
