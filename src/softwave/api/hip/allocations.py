"""What the memory calls share: finding and freeing an allocation, and naming a location."""

from collections.abc import Iterator
from contextlib import contextmanager

from softwave.abi.structures import Structure, fields
from softwave.api.hip.fat_binaries import find_allocation
from softwave.api.hip.status import BadPointer, HipError, Status, require
from softwave.api.hip.structures import hipMemLocation
from softwave.api.hip.thread import Thread
from softwave.runtime.device import Device
from softwave.runtime.errors import BadMapping
from softwave.runtime.garbage import Garbage
from softwave.runtime.memory import Allocation, MemoryKind

PINNED = 1  # hipMemAllocationType
ON_DEVICE, ON_HOST = 1, 2  # hipMemLocationType
AS_DESCRIPTOR = 1  # hipMemAllocationHandleType
HANDLE_TYPES = "handle types"  # a pool's attribute: how it may be exported
ALLOCATED_KINDS = (MemoryKind.DEVICE, MemoryKind.MANAGED, MemoryKind.PINNED)


class hipMemAccessDesc(Structure):
    _fields_ = fields("Location location; int flags", Location=hipMemLocation)


@contextmanager
def refusing(status: Status) -> Iterator[None]:
    """Gives a `BadMapping` the status that ROCm has for it in this call."""
    try:
        yield
    except BadMapping as error:
        raise HipError(status, str(error)) from error


def device_or_invalid(thread: Thread, index: int) -> Device:
    require(0 <= index < len(thread.process.contexts), f"there is no device {index}")
    return thread.process.context(index).device


def is_sub_allocated(thread: Thread, allocation: Allocation) -> bool:
    """Whether ROCm 7 would take it from a mapped heap, as for graphs and pools not for export."""
    owner = allocation.owner
    if thread.version < 7 or owner is None or isinstance(owner, Garbage):
        return False
    from softwave.runtime.pool import Pool

    return not (isinstance(owner, Pool) and owner.attributes.get(HANDLE_TYPES))


def device_pointer(thread: Thread, allocation: Allocation, pointer: int) -> int:
    """Returns the address by which kernels reach a byte of an allocation."""
    device = thread.process.platform.device_of(allocation)
    is_registered = allocation.kind is MemoryKind.REGISTERED and "starts" in allocation.attributes
    if is_registered and device.observers.tracks_memory and not device.xnack:
        from softwave.runtime.aliases import give_alias

        with device.lock:
            if not allocation.has_given_device_address:
                allocation.has_given_device_address = True
                give_alias(device, allocation)
    return allocation.device_address + pointer - allocation.address


def host_pointer(allocation: Allocation, pointer: int) -> int:
    return allocation.host_address + pointer - allocation.address if allocation.on_host else 0


def wait_for_blocking_streams(device: Device) -> None:
    """Waits as the null stream would, but leaves captures alone."""
    for stream in device.streams.busy_streams():
        if stream.blocking:
            stream.settle()


def allocation_to_free(thread: Thread, address: int, *kinds: MemoryKind) -> Allocation:
    found = find_allocation(thread.process, address)
    if found is None or found.address != address or found.kind not in kinds or not found.backing:
        reason = f"{address:#x} is not the start of an allocation that this call frees"
        raise BadPointer(reason, address)
    if found.physical:
        raise BadPointer(f"{address:#x} is a mapping, for hipMemUnmap to remove", address)
    if isinstance(found.owner, Garbage):
        raise BadPointer(f"{address:#x} belongs to a Python array or a tensor", address)
    return found


def wait_and_free(thread: Thread, allocation: Allocation) -> None:
    """Frees memory. Like ROCm, it waits only for the device that the memory was allocated on."""
    device = thread.process.platform.device_of(allocation)
    device.synchronize()
    if allocation.attachments:
        from softwave.runtime.ipc_memory import detach

        detach(device, allocation)
    else:
        device.memory.release(allocation)
