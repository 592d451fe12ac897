"""Finding and freeing the allocation that a program names, for hipFree and all its kin."""

from softwave.api.hip.fat_binaries import find_allocation
from softwave.api.hip.status import BadPointer
from softwave.api.hip.thread import Thread
from softwave.runtime.garbage import Garbage
from softwave.runtime.memory import Allocation, MemoryKind


def allocation_to_free(thread: Thread, address: int, *kinds: MemoryKind) -> Allocation:
    found = find_allocation(thread.process, address)
    if found is None or found.address != address or found.kind not in kinds or not found.backing:
        reason = f"{address:#x} is not the start of an allocation that this call frees"
        raise BadPointer(reason, address)
    if isinstance(found.owner, Garbage):
        raise BadPointer(f"{address:#x} belongs to a Python array or a tensor", address)
    return found


def wait_and_free(thread: Thread, allocation: Allocation) -> None:
    """Frees memory. Like ROCm, it waits only for the device that the memory was allocated on."""
    thread.refuse_during_capture()
    platform = thread.process.platform
    device = platform.device_of(allocation)
    platform.drain(device)
    device.memory.release(allocation)
