"""The system, its agents, and their instruction sets and caches."""

import os
import struct
from typing import Annotated, NamedTuple

from softwave.abi.handles import Handles
from softwave.abi.parameters import OutPointer, OutSize, Pointer, Size, Text, Unsigned
from softwave.api.hsa.answers import Answers, answer, listing, padded, wide
from softwave.api.hsa.library import Library, handles, untraced
from softwave.api.hsa.status import HsaError, Status, require
from softwave.runtime import host_memory
from softwave.runtime.clock import Clock
from softwave.runtime.device import Device
from softwave.runtime.platform import Platform
from softwave.runtime.visibility import device_uuid
from softwave.settings import available_cores
from softwave.targets import Gpu
from softwave.targets.gpu import Cache

_MEMORY_AVAIL = 0xA015
_TICKS_PER_SECOND = 10**9
_ISA_PREFIX = "amdgcn-amd-amdhsa--"
_LAST_EXTENSION, _AMD_EXTENSIONS = 3, range(0x200, 0x204)
_ROUND_TO_NEAREST, _FBARRIERS = 2, 32


class Agent(NamedTuple):
    gpu_device: Device | None  # None for the CPU

    @property
    def is_gpu(self) -> bool:
        return self.gpu_device is not None

    @property
    def device(self) -> Device:
        if self.gpu_device is None:
            raise HsaError(Status.INVALID_AGENT, "the agent is the CPU, which runs no kernels")
        return self.gpu_device


class Isa(NamedTuple):
    gpu: Gpu
    name: str


CPU = Agent(None)
AGENTS: Handles[Agent] = handles("agent", Status.INVALID_AGENT)
_ISAS: Handles[Isa] = handles("instruction set", Status.INVALID_ISA)
_CACHES: Handles[tuple[int, Cache]] = handles("cache", Status.INVALID_CACHE)
_WAVEFRONTS: Handles[int] = handles("wavefront", Status.INVALID_WAVEFRONT)
AgentHandle = Annotated[Agent, AGENTS.parameter]
_IsaHandle = Annotated[Isa, _ISAS.parameter]
_CacheHandle = Annotated[tuple[int, Cache], _CACHES.parameter]
_WavefrontHandle = Annotated[int, _WAVEFRONTS.parameter]


def all_agents(library: Library) -> list[Agent]:
    return [CPU, *map(Agent, library.platform.devices)]


@untraced.entry
def hsa_system_get_info(library: Library, attribute: Unsigned, value: Pointer) -> None:
    xnack, devices = library.platform.xnack, library.platform.devices
    clock = devices[0].clock if devices else Clock()
    answers: Answers = {
        0: struct.pack("H", 1),  # VERSION_MAJOR
        1: struct.pack("H", 18),  # VERSION_MINOR
        2: wide(clock.now()),  # TIMESTAMP
        3: wide(_TICKS_PER_SECOND),  # TIMESTAMP_FREQUENCY
        4: wide(2**64 - 1),  # SIGNAL_MAX_WAIT
        5: 0,  # ENDIANNESS: little
        6: 1,  # MACHINE_MODEL: large
        7: bytes(128),  # EXTENSIONS
        0x200: wide(host_memory.lasting_text("softwave")),  # BUILD_VERSION
        0x201: False,  # SVM_SUPPORTED
        0x202: xnack,  # SVM_ACCESSIBLE_BY_DEFAULT
        0x203: False,  # MWAITX_ENABLED
        0x204: False,  # DMABUF_SUPPORTED
        0x205: True,  # VIRTUAL_MEM_API_SUPPORTED
        0x206: xnack,  # XNACK_ENABLED
        0x207: struct.pack("H", 1),  # EXT_VERSION_MAJOR
        0x208: struct.pack("H", 15),  # EXT_VERSION_MINOR
    }
    answer(answers, attribute, value)


@untraced.entry
def hsa_system_extension_supported(
    library: Library, extension: Unsigned, major: Unsigned, minor: Size, result: Pointer
) -> None:
    library.require_open()
    extension &= 0xFFFF
    require(extension <= _LAST_EXTENSION or extension in _AMD_EXTENSIONS, "unknown extension")
    host_memory.write(result, b"\0")


@untraced.entry
def hsa_agent_extension_supported(
    library: Library,
    extension: Unsigned,
    agent: AgentHandle,
    major: Unsigned,
    minor: Size,
    result: Pointer,
) -> None:
    hsa_system_extension_supported(library, extension, major, minor, result)


untraced.entry(hsa_system_extension_supported, "hsa_system_major_extension_supported")
untraced.entry(hsa_agent_extension_supported, "hsa_agent_major_extension_supported")


@untraced.entry
def list_agents(library: Library, result: OutPointer) -> None:
    listing(result, map(AGENTS.of, all_agents(library)))


@untraced.entry
def hsa_agent_get_info(
    library: Library, agent: AgentHandle, attribute: Unsigned, value: Pointer
) -> None:
    of_gpu = _gpu_answers(library.platform, agent.device) if agent.is_gpu else {}
    if agent.is_gpu and attribute == _MEMORY_AVAIL:  # only if asked, as it collects garbage
        of_gpu = {attribute: wide(library.platform.free_bytes(agent.device))}
    answer({**_cpu_answers(), **of_gpu}, attribute, value)


def _cpu_answers() -> Answers:
    """Returns the CPU's attributes, which are also the defaults for a GPU's."""
    name = padded(f"{os.uname().machine} host")
    return {
        **dict.fromkeys((2, 6, 8, 10, 11, 12, 13, 14, 15, 16, 17), 0),
        **dict.fromkeys((*range(0xA000, 0xA010), 0xA012, *range(0xA107, 0xA10C), 0xA110), 0),
        0: name,
        1: padded("CPU"),  # VENDOR_NAME
        3: 1,  # MACHINE_MODEL: large
        4: 1,  # PROFILE: full
        5: _ROUND_TO_NEAREST,
        7: bytes(6),  # WORKGROUP_MAX_DIM
        9: bytes(12),  # GRID_MAX_DIM
        18: bytes(16),  # CACHE_SIZE
        19: wide(0),  # ISA
        20: bytes(128),  # EXTENSIONS
        21: struct.pack("H", 1),  # VERSION_MAJOR
        22: struct.pack("H", 1),  # VERSION_MINOR
        23: 1 << _ROUND_TO_NEAREST,
        24: False,  # FAST_F16_OPERATION
        0xA001: 64,  # CACHELINE_SIZE
        0xA002: available_cores(),  # COMPUTE_UNIT_COUNT
        0xA009: name,  # PRODUCT_NAME
        0xA00E: bytes(16),  # HDP_FLUSH
        0xA010: False,  # COOPERATIVE_QUEUES
        0xA011: b"CPU-XX\0",  # UUID
        0xA013: True,  # SVM_DIRECT_HOST_ACCESS
        0xA016: wide(_TICKS_PER_SECOND),  # TIMESTAMP_FREQUENCY
        0xA111: 0,  # NUM_XCC
        0xA112: 0,  # DRIVER_UID
        0xA113: wide(0),  # NEAREST_CPU
        0xA114: bytes(8),  # MEMORY_PROPERTIES
        0xA115: bytes(8),  # AQL_EXTENSIONS
    }


def _gpu_answers(platform: Platform, device: Device) -> Answers:
    gpu, index = device.gpu, platform.physical_index(device)
    node = index + 1
    cache_sizes = [min(cache.size_bytes, 2**32 - 1) for _, cache in gpu.numbered_caches]
    return {
        0: padded(gpu.target),
        1: padded("AMD"),  # VENDOR_NAME
        2: 1,  # FEATURE: kernel dispatch
        4: 0,  # PROFILE: base
        6: gpu.wave_size,
        7: struct.pack("H", gpu.max_workgroup_size) * 3,
        8: gpu.max_workgroup_size,
        9: struct.pack("I", gpu.max_grid_workitems) * 3,
        10: gpu.max_grid_workitems,
        11: _FBARRIERS,
        12: gpu.max_queues,
        13: gpu.queue_packets[0],
        14: gpu.queue_packets[1],
        16: node,
        17: 1,  # DEVICE: a GPU
        18: struct.pack("4I", *[*cache_sizes, 0, 0, 0][:4]),
        19: wide(_ISAS.of(_isas(gpu)[0])),
        24: True,  # FAST_F16_OPERATION
        0xA000: gpu.chip_id,
        0xA001: gpu.caches[0].line_bytes,
        0xA002: gpu.compute_units,
        0xA003: gpu.clock_mhz,
        0xA004: node,  # DRIVER_NODE_ID
        0xA006: platform.pci_bus(device) << 8,  # BDFID
        0xA007: gpu.memory_bus_bits,
        0xA008: gpu.memory_clock_mhz,
        0xA009: padded(gpu.marketing_name),
        0xA00A: gpu.waves_per_cu,
        0xA00B: gpu.generation.simds_per_cu,
        0xA00C: gpu.shader_engines,
        0xA00D: gpu.arrays_per_engine,
        0xA011: f"GPU-{device_uuid(index)}\0".encode(),
        0xA013: False,  # SVM_DIRECT_HOST_ACCESS
        0xA014: gpu.compute_units,  # COOPERATIVE_COMPUTE_UNIT_COUNT
        0xA016: wide(gpu.wall_clock_mhz * 10**6),  # TIMESTAMP_FREQUENCY
        0xA10A: 1,  # NUM_SDMA_ENG
        0xA111: gpu.dies,  # NUM_XCC
        0xA112: node,  # DRIVER_UID
        0xA113: wide(AGENTS.of(CPU)),  # NEAREST_CPU
        0xA114: wide(gpu.integrated),  # MEMORY_PROPERTIES
    }


@untraced.entry
def list_caches(library: Library, agent: AgentHandle, result: OutPointer) -> None:
    listing(result, map(_CACHES.of, agent.device.gpu.numbered_caches if agent.is_gpu else ()))


@untraced.entry
def hsa_cache_get_info(
    library: Library, cache: _CacheHandle, attribute: Unsigned, value: Pointer
) -> None:
    level, described = cache
    name = f"L{level}\0".encode()
    answer(
        {0: len(name) - 1, 1: name, 2: bytes([level]), 3: described.size_bytes}, attribute, value
    )


def _isas(gpu: Gpu) -> list[Isa]:
    return [Isa(gpu, _ISA_PREFIX + name) for name in (gpu.target_id, gpu.generic_target) if name]


@untraced.entry
def list_isas(library: Library, agent: AgentHandle, result: OutPointer) -> None:
    """Lists the GPU's ISA without its family's, like ROCm 6.2: LLVM 19 would take the last."""
    listing(result, map(_ISAS.of, _isas(agent.device.gpu)[:1] if agent.is_gpu else ()))


@untraced.entry
def hsa_isa_from_name(library: Library, name: Text, result: OutSize) -> None:
    gpu = library.platform.gpu
    known = {isa.name: isa for isa in (*_isas(gpu), Isa(gpu, _ISA_PREFIX + gpu.target))}
    text = name.decode(errors="replace")
    require(text in known, f"the simulated GPU does not run {text}", Status.INVALID_ISA_NAME)
    result.set(_ISAS.of(known[text]))


@untraced.entry
def hsa_isa_get_info_alt(
    library: Library, isa: _IsaHandle, attribute: Unsigned, value: Pointer
) -> None:
    gpu, name = isa.gpu, f"{isa.name}\0".encode()
    answers: Answers = {
        0: len(name),
        1: name,
        2: 1,  # CALL_CONVENTION_COUNT
        3: gpu.wave_size,
        4: gpu.waves_per_cu,
        5: bytes([False, True]),  # MACHINE_MODELS: large
        6: bytes([True, False]),  # PROFILES: base
        **dict.fromkeys((7, 8), bytes([False, False, True])),  # rounding modes: to nearest
        9: True,  # FAST_F16_OPERATION
        12: struct.pack("H", gpu.max_workgroup_size) * 3,
        13: gpu.max_workgroup_size,
        14: struct.pack("I", gpu.max_grid_workitems) * 3,
        16: wide(2**64 - 1),  # GRID_MAX_SIZE
        17: _FBARRIERS,
    }
    answer(answers, attribute, value)


@untraced.entry
def hsa_isa_get_info(
    library: Library, isa: _IsaHandle, attribute: Unsigned, index: Unsigned, value: Pointer
) -> None:
    require(not index, "there is one call convention", Status.INVALID_INDEX)
    hsa_isa_get_info_alt(library, isa, attribute, value)


@untraced.entry
def list_wavefronts(library: Library, isa: _IsaHandle, result: OutPointer) -> None:
    listing(result, [_WAVEFRONTS.of(isa.gpu.wave_size)])


@untraced.entry
def hsa_wavefront_get_info(
    library: Library, lanes: _WavefrontHandle, attribute: Unsigned, value: Pointer
) -> None:
    answer({0: lanes}, attribute, value)
