"""Memory in steps, and memory that is exported, on the CPU back end and under the sanitizer."""

import mmap
import os
import resource
import struct
import subprocess

import pytest

from softwave.backends.interface import Access
from softwave.codeobject.bundle import find_code_objects
from softwave.errors import MemoryFault, OutOfMemoryError
from softwave.observers import observers_for
from softwave.observers.check import take_findings
from softwave.runtime import ipc_memory
from softwave.runtime import virtual_memory as vm
from softwave.runtime.commands import Box, Fill
from softwave.runtime.device import Device, open_devices
from softwave.runtime.errors import BadMapping
from softwave.runtime.module import Module
from softwave.runtime.sharing import StaleTicket, Ticket
from softwave.runtime.stream import Stream, null_stream
from softwave.settings import Observation, Settings
from softwave.toolchain import compile_code_object

PAGE = 4096
SOURCE = """
extern "C" __global__ void increment(int* p) { p[threadIdx.x] += 1; }
extern "C" __global__ void search(int* p) { if (p[threadIdx.x] == 77) *p = 0; }
extern "C" __global__ void number(int* p) { p[threadIdx.x] = threadIdx.x; }
extern "C" __global__ void wide(long* p) { p[threadIdx.x] = 0; }
"""


@pytest.fixture
def device(gpu):
    opened = Device(gpu, Settings(threads=1))
    yield opened
    opened.close()


@pytest.fixture
def checked(gpu):
    settings = Settings(threads=1, observation=Observation("check"))
    opened = Device(gpu, settings)
    opened.attach(*observers_for(settings))
    take_findings()
    yield opened
    opened.close()


def launch(device, name, *addresses):
    """Runs 32 work-items on each address. Several launches have a stream each, and no order."""
    (code,) = find_code_objects(compile_code_object(SOURCE, device.gpu, []), device.gpu)
    module = Module(device, code)
    function = module.function(name)
    for address in addresses:
        stream = Stream(device) if addresses[1:] else null_stream(device)
        arguments = function.pack([struct.pack("<Q", address)])
        stream.submit(function.launch((1, 1, 1), (32, 1, 1), arguments))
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


def mapped(device, address, memory=None, access=Access.READ_WRITE):
    memory = memory or vm.create(device, PAGE)
    mapping = vm.map_memory(device, address, memory.pages.size, memory)
    vm.set_access(device, address, mapping.size, access)
    return mapping


def kinds_found():
    return [finding.kind for finding in take_findings()]


def test_a_kernel_reaches_exactly_what_is_mapped(device):
    reservation = vm.reserve(device, 1 << 40, alignment=2 << 20)
    assert reservation.address % (2 << 20) == device.memory.used_bytes == 0
    first, second = (mapped(device, reservation.address + at) for at in (0, PAGE))
    launch(device, "increment", second.address - 64)  # across the two
    assert [integer_at(device, second.address + at) for at in (-68, -64, 60, 64)] == [0, 1, 1, 0]
    vm.unmap(device, second.address, PAGE)
    with pytest.raises(MemoryFault, match="no memory is mapped"):
        launch(device, "increment", second.address)
    vm.unmap(device, first.address, PAGE)
    vm.unreserve(device, reservation)


def test_each_device_has_its_own_rights(gpu):
    owner, peer = open_devices(gpu, Settings(threads=1), 2)
    owner.memory.open_to(peer.index)
    address = mapped(owner, vm.reserve(owner, PAGE).address).address
    with pytest.raises(MemoryFault, match="not given this device access"):
        launch(peer, "search", address)
    vm.set_access(peer, address, PAGE, Access.READ)
    launch(peer, "search", address)
    with pytest.raises(MemoryFault, match="reading only"):
        launch(peer, "increment", address)
    launch(owner, "increment", address)
    vm.set_access(peer, address, PAGE, Access.READ_WRITE)
    vm.set_access(owner, address, PAGE, Access.NONE)
    launch(peer, "increment", address)
    with pytest.raises(MemoryFault):
        launch(owner, "search", address)
    assert integer_at(owner, address) == 2


def test_memory_keeps_its_contents_and_its_charge_until_released_and_unmapped(device):
    start, memory = vm.reserve(device, 8 * PAGE).address, vm.create(device, 2 * PAGE)
    here, there = (mapped(device, start + at * PAGE, memory) for at in (0, 4))
    launch(device, "increment", here.address)
    vm.unmap(device, here.address, here.size)
    memory.release()
    launch(device, "increment", there.address)
    assert (integer_at(device, there.address), device.memory.used_bytes) == (2, 2 * PAGE)
    vm.unmap(device, there.address, there.size)
    assert device.memory.used_bytes == 0


def test_exported_memory_is_shared_through_its_descriptor(device, gpu):
    other = Device(gpu, Settings(threads=1))
    descriptor = vm.export(device, vm.create(device, PAGE))
    mapping = mapped(other, vm.reserve(other, PAGE).address, vm.import_memory(other, descriptor))
    with mmap.mmap(descriptor, PAGE) as outside:
        os.close(descriptor)
        outside[0] = 41
        launch(other, "increment", mapping.address)
        assert outside[0] == 42
    assert (device.memory.used_bytes, other.memory.used_bytes) == (PAGE, 0)


def test_there_may_be_more_handles_than_the_soft_limit_on_descriptors(device):
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    soft = max(map(int, os.listdir("/proc/self/fd"))) + 16
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, before[1]))
    try:
        for memory in [vm.create(device, PAGE) for _ in range(soft + 16)]:
            memory.release()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


def test_bad_steps_are_refused(device):
    reservation = vm.reserve(device, 4 * PAGE)
    start, memory, released = reservation.address, vm.create(device, PAGE), vm.create(device, PAGE)
    mapped(device, start, vm.create(device, 2 * PAGE))
    released.release()
    for step in (
        lambda: vm.reserve(device, 100),
        lambda: vm.reserve(device, PAGE, 3 * PAGE),
        lambda: vm.create(device, 0),
        lambda: vm.map_memory(device, start + PAGE, PAGE, memory),
        lambda: vm.map_memory(device, start + 2 * PAGE + 256, PAGE, memory),
        lambda: vm.map_memory(device, start + 2 * PAGE, 2 * PAGE, memory),
        lambda: vm.map_memory(device, start + 4 * PAGE, PAGE, memory),
        lambda: vm.map_memory(device, start + 2 * PAGE, PAGE, released),
        lambda: vm.set_access(device, start, 3 * PAGE, Access.READ),
        lambda: vm.unmap(device, start, PAGE),
        lambda: vm.unreserve(device, reservation),
        lambda: vm.import_memory(device, -1),
        lambda: vm.import_memory(device, 2),
    ):
        with pytest.raises(BadMapping):
            step()
    for step in (lambda: vm.create(device, 1 << 50), lambda: vm.reserve(device, 1 << 64)):
        with pytest.raises(OutOfMemoryError):
            step()


def test_the_sanitizer_knows_aliases_for_one_memory(checked):
    start, memory = vm.reserve(checked, 4 * PAGE).address, vm.create(checked, PAGE)
    here, there = (mapped(checked, start + at, memory).address for at in (0, 2 * PAGE))
    launch(checked, "search", there)
    assert kinds_found() == ["uninitialised"]
    null_stream(checked).submit(Fill(Box(here), b"\0", (128, 1, 1)))
    vm.unmap(checked, here, PAGE)
    launch(checked, "search", there, mapped(checked, here, memory).address)
    assert kinds_found() == []
    launch(checked, "increment", here, there)
    assert set(kinds_found()) == {"global-race"}


def test_the_sanitizer_lets_accesses_span_adjacent_mappings(checked):
    start = vm.reserve(checked, 4 * PAGE).address
    for page in range(3):
        mapped(checked, start + page * PAGE)
    null_stream(checked).submit(Fill(Box(start + PAGE - 64), b"\0", (128, 1, 1)))
    launch(checked, "search", start + PAGE - 64)
    launch(checked, "wide", start + 2 * PAGE - 12)
    launch(checked, "search", start + 2 * PAGE - 12)
    assert kinds_found() == []


def test_the_sanitizer_tells_unmapped_from_never_mapped(checked):
    reservation = vm.reserve(checked, 4 * PAGE)
    vm.unmap(checked, mapped(checked, reservation.address).address, PAGE)
    for at, kind in ((0, "use-after-free"), (2 * PAGE, "out-of-bounds")):
        with pytest.raises(MemoryFault):
            launch(checked, "number", reservation.address + at)
        assert kinds_found() == [kind]
    vm.unreserve(checked, reservation)


def test_exporting_an_allocation_commits_only_what_was_written(device):
    allocation = device.memory.allocate(1 << 30)
    places = (0, 5 * PAGE + 8, (16 << 20) - 2, allocation.size - 4)
    for at in places:
        device.memory.write(allocation.address + at, b"mark")
    alias = ipc_memory.attach(device, ipc_memory.export(device, allocation))
    assert os.fstat(allocation.descriptor).st_blocks * 512 <= 5 * (2 << 20)  # as if pages were huge
    for each in (allocation, alias):
        assert {device.memory.read(each.address + at, 4) for at in places} == {b"mark"}


def test_a_ticket_opens_nothing_but_its_own_file(device):
    allocation = device.memory.allocate(PAGE)
    ipc_memory.export(device, allocation)
    ticket = Ticket.of(allocation.descriptor)
    device.memory.release(allocation)
    ipc_memory.export(device, device.memory.allocate(PAGE))  # which takes the same number
    for stale in (ticket, Ticket.of(2), ticket._replace(process=(1 << 32) - 1)):
        with pytest.raises(StaleTicket):
            stale.open()


@pytest.mark.skipif(os.getuid() != 0, reason="only root can become another user")
def test_another_user_cannot_open_a_ticket(device):
    allocation = device.memory.allocate(PAGE)
    ipc_memory.export(device, allocation)
    os.close(Ticket.of(allocation.descriptor).open())
    path = f"/proc/{os.getpid()}/fd/{allocation.descriptor}"
    refused = subprocess.run(["cat", path], user=65534, cwd="/", capture_output=True)
    assert refused.returncode
    assert not refused.stdout
