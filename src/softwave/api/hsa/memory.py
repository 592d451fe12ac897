"""Memory pools, which the standard calls regions; allocating, locking and asking about pointers."""

import ctypes
import struct
import threading
from typing import Annotated, NamedTuple

from softwave.abi.handles import Handles
from softwave.abi.parameters import (
    Address,
    Int,
    OutPointer,
    OutUnsigned,
    Pointer,
    Size,
    Unsigned,
    read_array,
    write_array,
)
from softwave.api.hsa.agents import (
    AGENTS,
    CPU,
    Agent,
    AgentHandle,
    all_agents,
)
from softwave.api.hsa.answers import Answers, answer, listing, wide
from softwave.api.hsa.library import Library, handles, hsa, teardown, untraced
from softwave.api.hsa.status import HsaError, Status, require
from softwave.backends.interface import Access
from softwave.runtime import host_memory, virtual_memory
from softwave.runtime.device import Device
from softwave.runtime.memory import Allocation, MemoryKind
from softwave.runtime.platform import Platform

_KERNARG, _FINE, _COARSE = 1, 2, 4
_GLOBAL, _GROUP = 0, 3
_NEVER, _BY_DEFAULT, _ON_REQUEST = range(3)
_UNKNOWN, _ALLOCATED, _LOCKED, _ATTACHED, _RESERVED, _MAPPED = 0, 1, 2, 4, 5, 6
_PAGE_BYTES, _PCIE = 4096, 2
_POINTER_INFO = struct.Struct("IIQQQQQI4x")
_LINK_INFO = struct.Struct("4I3?II")


class MemoryPool(NamedTuple):
    agent: Agent
    flags: int  # zero for LDS


POOLS: Handles[MemoryPool] = handles("memory pool", Status.INVALID_MEMORY_POOL)
_REGIONS: Handles[MemoryPool] = handles("region", Status.INVALID_REGION)
PoolHandle = Annotated[MemoryPool, POOLS.parameter]
_RegionHandle = Annotated[MemoryPool, _REGIONS.parameter]

_allocated: dict[int, Allocation] = {}
# Each lock of a range, by its start. None where the GPU could reach the memory already.
_locks: dict[int, list[tuple[Device, int] | None]] = {}
_locking = threading.Lock()


def host_device(library: Library) -> Device:
    """Returns the device whose back end provides the host memory that kernels can reach."""
    devices = library.platform.devices
    require(devices, "the *_VISIBLE_DEVICES variables hide every GPU", Status.OUT_OF_RESOURCES)
    return devices[0]


def coarse_pool(agent: Agent) -> MemoryPool:
    return MemoryPool(agent, _COARSE)


def _pools(agent: Agent) -> list[MemoryPool]:
    kinds = (_COARSE, 0) if agent.is_gpu else (_FINE, _KERNARG | _FINE, _COARSE)
    return [MemoryPool(agent, flags) for flags in kinds]


@untraced.entry
def list_pools(library: Library, agent: AgentHandle, result: OutPointer) -> None:
    listing(result, map(POOLS.of, _pools(agent)))


@untraced.entry
def list_regions(library: Library, agent: AgentHandle, result: OutPointer) -> None:
    """Lists an agent's regions. Unlike its pools, a GPU's regions include the host's."""
    listing(result, map(_REGIONS.of, _pools(agent) + (_pools(CPU) if agent.is_gpu else [])))


def _common_answers(pool: MemoryPool) -> Answers:
    size = host_memory.host_bytes()
    if pool.agent.is_gpu:
        gpu = pool.agent.device.gpu
        size = gpu.memory_bytes if pool.flags else gpu.max_lds_bytes
    granule = wide(_PAGE_BYTES if pool.flags else 0)
    return {
        0: _GLOBAL if pool.flags else _GROUP,
        1: pool.flags,
        2: wide(size),
        4: wide(size if pool.flags else 0),  # ALLOC_MAX_SIZE
        5: bool(pool.flags),  # RUNTIME_ALLOC_ALLOWED
        6: granule,
        7: granule,  # RUNTIME_ALLOC_ALIGNMENT
    }


@untraced.entry
def hsa_amd_memory_pool_get_info(
    library: Library, pool: PoolHandle, attribute: Unsigned, value: Pointer
) -> None:
    common, on_host = _common_answers(pool), pool.agent == CPU
    answer(
        {**common, 15: on_host, 16: common[4], 17: int(not on_host), 18: common[6]},
        attribute,
        value,
    )


@untraced.entry
def hsa_region_get_info(
    library: Library, region: _RegionHandle, attribute: Unsigned, value: Pointer
) -> None:
    answer({**_common_answers(region), 0xA000: region.agent == CPU}, attribute, value)


@untraced.entry
def hsa_amd_agent_memory_pool_get_info(
    library: Library, agent: AgentHandle, pool: PoolHandle, attribute: Unsigned, value: Pointer
) -> None:
    access = _BY_DEFAULT
    if agent != pool.agent:
        is_hidden = agent == CPU and pool.agent.device.backend_name != "cpu"
        access = _ON_REQUEST if pool.flags and not is_hidden else _NEVER
    hops = int(access == _ON_REQUEST)
    link = _LINK_INFO.pack(0, 0, 0, 0, True, True, True, _PCIE, 0) * hops
    answer({0: access, 1: hops, 2: link}, attribute, value)


@hsa.entry
def hsa_amd_memory_pool_allocate(
    library: Library, pool: PoolHandle, size: Size, flags: Unsigned, pointer: OutPointer
) -> None:
    require(size, "the size is zero")
    require(pool.flags, "LDS cannot be allocated", Status.INVALID_ALLOCATION)
    if pool.agent.is_gpu:
        allocation = pool.agent.device.memory.allocate(size, MemoryKind.DEVICE, _PAGE_BYTES)
    else:
        allocation = host_device(library).memory.allocate(size, MemoryKind.PINNED, _PAGE_BYTES)
    allocation.attributes["pool"] = pool
    allocation.survives_reset = True
    _allocated[allocation.address] = allocation
    pointer.set(allocation.address)


@hsa.entry
def hsa_memory_allocate(
    library: Library, region: _RegionHandle, size: Size, pointer: OutPointer
) -> None:
    hsa_amd_memory_pool_allocate(library, region, size, 0, pointer)


@teardown.entry
def hsa_amd_memory_pool_free(library: Library, pointer: Address) -> None:
    """Frees memory. Unlike hipFree, it waits for nothing."""
    library.require_open()
    allocation = _allocated.pop(pointer, None)
    if allocation is None:
        return require(not pointer, "no allocation starts there", Status.INVALID_ALLOCATION)
    memory = library.platform.device_of(allocation).memory
    if memory.can_release():
        memory.release(allocation)
        memory.release_abandoned()
    else:
        memory.abandon(allocation)


teardown.entry(hsa_amd_memory_pool_free, "hsa_memory_free")


def free_all(platform: Platform) -> None:
    while _allocated:
        _, allocation = _allocated.popitem()
        platform.device_of(allocation).memory.free(allocation)


def require_agents(library: Library, agents: int, count: int) -> list[Agent]:
    library.require_open()
    return [AGENTS[handle] for handle in read_array(agents, count)]


@untraced.entry
def hsa_amd_agents_allow_access(
    library: Library, count: Unsigned, agents: Pointer, flags: Address, pointer: Pointer
) -> None:
    named = require_agents(library, agents, count)
    require(count and not flags, "there are no agents, or there are flags")
    found = library.platform.address_space.find(pointer)
    if found is None:
        raise HsaError(Status.ERROR, f"{pointer:#x} is in no allocation")
    device = library.platform.device_of(found)
    is_visible = found.on_host or device.backend.device_memory_is_host_visible
    require(is_visible or CPU not in named, "the host cannot reach the card's memory", Status.ERROR)
    gpus = [agent.device for agent in named if agent.is_gpu]
    device.memory.share(found, [each.index for each in gpus])
    for each in gpus if found.physical else ():
        virtual_memory.set_access(each, found.address, found.size, Access.READ_WRITE)


@hsa.entry
def hsa_amd_memory_lock(
    library: Library, pointer: Pointer, size: Size, agents: Address, count: Int, result: OutPointer
) -> None:
    require_agents(library, agents, count)
    device, space = host_device(library), library.platform.address_space
    is_there = space.find(pointer) or not space.reservation_at(pointer, size)
    require(
        size and is_there and host_memory.is_mapped(pointer, size),
        "the range is not the program's memory",
    )
    with _locking:
        found = space.find(pointer)
        if found and found.backing:
            require(pointer + size <= found.end, "the range overruns an allocation")
            result.set(pointer)
            _locks.setdefault(pointer, []).append(None)
        else:
            # Ranges may overlap, which the back ends allow and the address space does not.
            result.set(device.memory.register_range(pointer, size))
            _locks.setdefault(pointer, []).append((device, size))


@hsa.entry
def hsa_amd_memory_lock_to_pool(
    library: Library,
    pointer: Pointer,
    size: Size,
    agents: Address,
    count: Int,
    pool: PoolHandle,
    flags: Unsigned,
    result: OutPointer,
) -> None:
    require(pool.agent == CPU, "the pool is not the host's", Status.INVALID_MEMORY_POOL)
    hsa_amd_memory_lock(library, pointer, size, agents, count, result)


@teardown.entry
def hsa_amd_memory_unlock(library: Library, pointer: Address) -> None:
    library.require_open()
    with _locking:
        if pointer not in _locks:
            return
        if registration := _locks[pointer].pop():
            device, size = registration
            device.memory.unregister_range(pointer, size)
        if not _locks[pointer]:
            del _locks[pointer]


@untraced.entry
def hsa_memory_register(library: Library, pointer: Address, size: Size) -> None:
    """Ignores the hint, as ROCm does. So does hsa_memory_deregister."""
    library.require_open()
    require(size or not pointer, "the size is zero")


@untraced.entry
def hsa_memory_deregister(library: Library, pointer: Address, size: Size) -> None:
    library.require_open()


@untraced.entry
def hsa_memory_assign_agent(
    library: Library, pointer: Pointer, agent: AgentHandle, access: Unsigned
) -> None:
    require(1 <= access <= 3, f"{access} is no hsa_access_permission_t")


def _locked_range(address: int) -> tuple[int, int] | None:
    with _locking:
        ranges = [(start, lock[1]) for start, locks in _locks.items() for lock in locks if lock]
    return next(((start, size) for start, size in ranges if 0 <= address - start < size), None)


def _description(library: Library, pointer: int) -> tuple[int, ...]:
    """Returns the fields of hsa_amd_pointer_info_t that follow its size."""
    cpu = AGENTS.of(CPU)
    if found := library.platform.address_space.find(pointer):
        kind = _ALLOCATED if found.backing else _LOCKED
        kind = _MAPPED if found.physical else _ATTACHED if found.is_imported else kind
        owner = cpu if found.on_host else AGENTS.of(Agent(library.platform.device_of(found)))
        pool = found.attributes.get("pool")
        flags = pool.flags if pool else _FINE if found.on_host else _COARSE
        host_address = found.address if found.on_host else 0
        data = found.attributes.get("user data", 0)
        return kind, found.device_address, host_address, found.size, data, owner, flags
    if reserved := library.platform.address_space.reservation_at(pointer):
        return _RESERVED, 0, reserved.address, reserved.size, 0, 0, 0
    if locked := _locked_range(pointer):
        start, size = locked
        return _LOCKED, start, start, size, 0, cpu, _COARSE
    return _UNKNOWN, 0, 0, 0, 0, 0, 0


@untraced.entry
def hsa_amd_pointer_info(
    library: Library,
    pointer: Pointer,
    info: Pointer,
    allocate: Address,
    count: OutUnsigned | None,
    accessible: OutPointer | None,
) -> None:
    size = min(read_array(info, 1, "I")[0], _POINTER_INFO.size)
    require(size, "info->size is zero")
    description = _description(library, pointer)
    host_memory.write(info, _POINTER_INFO.pack(size, *description)[:size])
    if allocate and count and accessible:
        kind, _, host_address, *_ = description
        agents = all_agents(library)[0 if host_address else 1 :] if kind != _UNKNOWN else []
        array = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_size_t)(allocate)(8 * len(agents))
        write_array(array, list(map(AGENTS.of, agents)))
        count.set(len(agents))
        accessible.set(array)


@untraced.entry
def hsa_amd_pointer_info_set_userdata(library: Library, pointer: Pointer, data: Address) -> None:
    found = library.platform.address_space.find(pointer)
    if found is None:
        raise HsaError(Status.INVALID_ARGUMENT, f"{pointer:#x} is in no allocation")
    found.attributes["user data"] = data
