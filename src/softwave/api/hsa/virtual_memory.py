"""AMD's extensions for virtual memory, and for allocations that processes share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from softwave.abi.handles import Handles
from softwave.abi.parameters import (
    Address,
    Int,
    OutInt,
    OutPointer,
    OutSize,
    Pointer,
    Size,
    Unsigned,
    read_array,
)
from softwave.api.hsa.agents import AGENTS, Agent, AgentHandle
from softwave.api.hsa.library import Library, handles, hsa
from softwave.api.hsa.memory import POOLS, PoolHandle, coarse_pool, host_device, require_agents
from softwave.api.hsa.status import HsaError, Status, require
from softwave.backends.interface import Access
from softwave.runtime import host_memory, ipc_memory, virtual_memory
from softwave.runtime.errors import BadMapping
from softwave.runtime.memory import Allocation, MemoryKind, PhysicalMemory
from softwave.runtime.sharing import StaleTicket

_UNPINNED, _PINNED = range(2)
_NO_REGISTER = 1
# By hsa_access_permission_t. No GPU has pages that can be written but not read.
_ACCESS = (Access.NONE, Access.READ, Access.READ_WRITE, Access.READ_WRITE)

_MEMORIES: Handles[PhysicalMemory] = handles("memory handle", Status.INVALID_ALLOCATION)
_MemoryHandle = Annotated[PhysicalMemory, _MEMORIES.parameter]


@contextmanager
def _refusing(status: Status) -> Iterator[None]:
    try:
        yield
    except (BadMapping, StaleTicket) as error:
        raise HsaError(status, str(error)) from error


def _mapping_at(library: Library, address: int) -> tuple[Allocation, PhysicalMemory]:
    with _refusing(Status.INVALID_ALLOCATION):
        return virtual_memory.mapping_at(library.platform.address_space, address)


def _forget_if_freed(memory: PhysicalMemory) -> None:
    if memory.is_freed:
        _MEMORIES.discard(memory)


@hsa.entry
def hsa_amd_vmem_address_reserve_align(
    library: Library, pointer: OutPointer, size: Size, wanted: Address, alignment: Size, flags: Size
) -> None:
    require(not flags & _NO_REGISTER, "such ranges are for SVM", Status.OUT_OF_RESOURCES)
    with _refusing(Status.INVALID_ARGUMENT):
        pointer.set(virtual_memory.reserve(host_device(library), size, alignment, wanted).address)


@hsa.entry
def hsa_amd_vmem_address_reserve(
    library: Library, pointer: OutPointer, size: Size, wanted: Address, flags: Size
) -> None:
    hsa_amd_vmem_address_reserve_align(library, pointer, size, wanted, 0, flags)


@hsa.entry
def hsa_amd_vmem_address_free(library: Library, pointer: Pointer, size: Size) -> None:
    require(size, "the size is zero")
    reservation = library.platform.address_space.reservation_at(pointer)
    if reservation is None or reservation.address != pointer:
        raise HsaError(Status.INVALID_ALLOCATION, "no reservation starts there")
    require(size == reservation.size, f"the reservation has {reservation.size:,} bytes")
    with _refusing(Status.RESOURCE_FREE):
        virtual_memory.unreserve(host_device(library), reservation)


@hsa.entry
def hsa_amd_vmem_handle_create(
    library: Library, pool: PoolHandle, size: Size, kind: Int, flags: Size, handle: OutSize
) -> None:
    require(kind in (_UNPINNED, _PINNED), f"{kind} is no hsa_amd_memory_type_t")
    require(pool.flags, "LDS cannot be allocated", Status.INVALID_ALLOCATION)
    with _refusing(Status.INVALID_ARGUMENT):
        if pool.agent.is_gpu:
            memory = virtual_memory.create(pool.agent.device, size)
        else:
            memory = virtual_memory.create(host_device(library), size, MemoryKind.PINNED)
    memory.attributes.update(pool=pool, type=kind)
    handle.set(_MEMORIES.of(memory))


@hsa.entry
def hsa_amd_vmem_handle_release(library: Library, memory: _MemoryHandle) -> None:
    with host_device(library).lock:
        require(memory.handles, "it has been released already", Status.INVALID_ALLOCATION)
        memory.release()
        _forget_if_freed(memory)


@hsa.entry
def hsa_amd_vmem_retain_alloc_handle(library: Library, handle: OutSize, pointer: Pointer) -> None:
    with host_device(library).lock:
        mapping, memory = _mapping_at(library, pointer)
        require(mapping.address == pointer, "no mapping starts there", Status.INVALID_ALLOCATION)
        memory.handles += 1
    handle.set(_MEMORIES.of(memory))


@hsa.entry
def hsa_amd_vmem_get_alloc_properties_from_handle(
    library: Library, memory: _MemoryHandle, pool: OutSize, kind: OutInt
) -> None:
    device = library.platform.devices[memory.device_index]
    pool.set(POOLS.of(memory.attributes.get("pool") or coarse_pool(Agent(device))))
    kind.set(memory.attributes.get("type", _PINNED))


@hsa.entry
def hsa_amd_vmem_export_shareable_handle(
    library: Library, descriptor: OutInt, memory: _MemoryHandle, flags: Size
) -> None:
    descriptor.set(virtual_memory.export(host_device(library), memory))


@hsa.entry
def hsa_amd_vmem_import_shareable_handle(
    library: Library, descriptor: Int, handle: OutSize
) -> None:
    require(descriptor >= 0, "the descriptor is negative")
    with _refusing(Status.INCOMPATIBLE_ARGUMENTS):
        handle.set(_MEMORIES.of(virtual_memory.import_memory(host_device(library), descriptor)))


@hsa.entry
def hsa_amd_vmem_map(
    library: Library, pointer: Pointer, size: Size, offset: Size, handle: Size, flags: Size
) -> None:
    """Maps memory from its start. Like ROCm, it ignores the offset."""
    memory = _MEMORIES.find(handle)
    if memory is None:
        raise HsaError(Status.INVALID_ARGUMENT, f"{handle:#x} is no memory handle")
    with _refusing(Status.INVALID_ARGUMENT):
        virtual_memory.map_memory(host_device(library), pointer, size, memory)


@hsa.entry
def hsa_amd_vmem_unmap(library: Library, pointer: Pointer, size: Size) -> None:
    require(size, "the size is zero")
    with _refusing(Status.INVALID_ALLOCATION):
        for memory in virtual_memory.unmap(host_device(library), pointer, size):
            _forget_if_freed(memory)


@hsa.entry
def hsa_amd_vmem_set_access(
    library: Library, pointer: Pointer, size: Size, accesses: Pointer, count: Size
) -> None:
    require(size and count, "no bytes, or no access descriptors")
    words = read_array(accesses, 2 * count)  # a permission and its padding, then an agent
    wanted = [
        (AGENTS[agent], word & 0xFFFFFFFF)
        for word, agent in zip(words[::2], words[1::2], strict=True)
    ]
    require(all(each < len(_ACCESS) for _, each in wanted), "no such permission")
    reservation = library.platform.address_space.reservation_at(pointer)
    require(reservation and pointer + size <= reservation.end, "the range is not reserved")
    with _refusing(Status.INVALID_ALLOCATION):
        for agent, permission in wanted:
            if agent.is_gpu:
                virtual_memory.set_access(agent.device, pointer, size, _ACCESS[permission])
            elif permission:
                virtual_memory.open_to_host(host_device(library), pointer, size)


@hsa.entry
def hsa_amd_vmem_get_access(
    library: Library, pointer: Pointer, permission: OutInt, agent: AgentHandle
) -> None:
    mapping, _ = _mapping_at(library, pointer)
    require(agent.is_gpu, "the agent is no GPU", Status.INVALID_AGENT)
    permission.set(mapping.access_of(agent.device.index))


@hsa.entry
def hsa_amd_ipc_memory_create(
    library: Library, pointer: Pointer, size: Size, handle: Pointer
) -> None:
    found = library.platform.address_space.find(pointer)
    if found is None or (found.address, found.size) != (pointer, size):
        raise HsaError(Status.INVALID_ARGUMENT, "the range is not one whole allocation")
    with _refusing(Status.INVALID_ARGUMENT):
        host_memory.write(handle, ipc_memory.export(host_device(library), found))


@hsa.entry
def hsa_amd_ipc_memory_attach(
    library: Library,
    handle: Pointer,
    size: Size,
    count: Unsigned,
    agents: Address,
    pointer: OutPointer,
) -> None:
    named = [agent.device for agent in require_agents(library, agents, count) if agent.is_gpu]
    device = named[0] if named else host_device(library)
    with _refusing(Status.INVALID_ARGUMENT):
        allocation = ipc_memory.attach(device, host_memory.read(handle, ipc_memory.HANDLE_BYTES))
    allocation.survives_reset = True
    pointer.set(allocation.address)


@hsa.entry
def hsa_amd_ipc_memory_detach(library: Library, pointer: Pointer) -> None:
    found = library.platform.address_space.find(pointer)
    if found is None or found.address != pointer or not found.is_imported:
        raise HsaError(Status.INVALID_ARGUMENT, "no attached memory starts there")
    ipc_memory.detach(host_device(library), found)
