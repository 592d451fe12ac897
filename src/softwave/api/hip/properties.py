"""What a device says about itself."""

import re
from typing import Any

from softwave.abi.parameters import Int, OutInt, OutSize, Pointer, Text
from softwave.abi.structures import Structure
from softwave.api.hip.handles import DeviceId
from softwave.api.hip.process import PrimaryContext
from softwave.api.hip.property_layouts import (
    ATTRIBUTES,
    NEW_IN_ROCM_7,
    hipDeviceProp_tR0000,
    hipDeviceProp_tR0600,
)
from softwave.api.hip.status import invalid, require
from softwave.api.hip.structures import MAX_PITCH, PITCH_ALIGNMENT
from softwave.api.hip.thread import Thread, hip
from softwave.runtime import host_memory
from softwave.runtime.visibility import device_uuid

INT_MAX = 2**31 - 1
# hipDeviceArch_t: the atomics, doubles, votes, ballots, shuffles, system fences and 3D grids.
_ARCHITECTURE_FEATURES = 0b0_1001_0111_1111_1111
_ALWAYS_ONE = """
    canMapHostMemory canUseHostPointerForRegisteredMem concurrentKernels concurrentManagedAccess
    cooperativeLaunch deviceOverlap fineGrainSupport globalL1CacheSupported hostRegisterSupported
    hostNativeAtomicSupported localL1CacheSupported managedMemory memoryPoolsSupported
    streamPrioritiesSupported unifiedAddressing canUseStreamWaitValue ipcEventSupported
    virtualMemoryManagementSupported memoryPoolSupportedHandleTypes
    cooperativeMultiDeviceUnmatchedFunc cooperativeMultiDeviceUnmatchedGridDim
    cooperativeMultiDeviceUnmatchedBlockDim cooperativeMultiDeviceUnmatchedSharedMem
"""


def _properties(context: PrimaryContext, release: int) -> dict[str, Any]:
    """Returns a device's properties by name. What is missing is zero, as all texture limits are."""
    device, gpu = context.device, context.device.gpu
    major, minor, stepping = gpu.version
    lds_bytes, threads = gpu.generation.lds_bytes_per_cu, gpu.threads_per_multiprocessor
    properties = {
        **dict.fromkeys(_ALWAYS_ONE.split(), 1),
        "name": gpu.marketing_name.encode(),
        "uuid": device_uuid(context.platform.physical_index(device)).encode(),
        "gcnArchName": gpu.target_id.encode(),
        "gcnArch": major * 100 + minor * 10 + stepping,
        "major": major,
        "minor": minor,
        "arch": _ARCHITECTURE_FEATURES,
        "integrated": int(gpu.integrated),
        "pciBusID": context.platform.pci_bus(device),
        "pciChipId": gpu.chip_id,
        "numberOfXccs": gpu.dies,
        "ECCEnabled": int(("sramecc", True) in gpu.target_features),
        "asyncEngineCount": 8,
        "cooperativeMultiDeviceLaunch": int(device.backend_name == "cpu"),
        "multiProcessorCount": gpu.multiprocessors,
        "physicalMultiProcessorCount": gpu.multiprocessors,
        "warpSize": gpu.wave_size,
        "clockRate": gpu.clock_mhz * 1000,
        "clockInstructionRate": 1_000_000,
        "wallClockRate": gpu.wall_clock_mhz * 1000,
        "maxThreadsPerBlock": gpu.max_workgroup_size,
        "maxThreadsDim": (gpu.max_workgroup_size,) * 3,
        "maxGridSize": gpu.max_grid_workgroups,
        "maxThreadsPerMultiProcessor": threads,
        "maxBlocksPerMultiProcessor": threads // gpu.wave_size,
        "regsPerBlock": gpu.registers_per_multiprocessor,
        "regsPerMultiprocessor": gpu.registers_per_multiprocessor,
        "maxAvailableVgprsPerThread": gpu.generation.addressable_vgprs,
        "sharedMemPerBlock": gpu.max_lds_bytes,
        "sharedMemPerBlockOptin": gpu.max_lds_bytes,
        "sharedMemPerMultiprocessor": lds_bytes,
        "maxSharedMemoryPerMultiProcessor": lds_bytes,
        "totalGlobalMem": gpu.memory_bytes,
        "totalConstMem": gpu.constant_memory_bytes,
        "memoryClockRate": gpu.memory_clock_mhz * 1000,
        "memoryBusWidth": gpu.memory_bus_bits,
        "l2CacheSize": gpu.l2_bytes,
        "persistingL2CacheMaxSize": gpu.l2_bytes,
        "memPitch": MAX_PITCH,
        "textureAlignment": PITCH_ALIGNMENT,
        "texturePitchAlignment": PITCH_ALIGNMENT,
        "surfaceAlignment": PITCH_ALIGNMENT,
        "isLargeBar": int(device.backend_name == "cpu"),  # whether the host can touch its memory
        "pageableMemoryAccess": int(device.xnack),
    }
    if release < 7:  # which corrected these
        properties["sharedMemPerMultiprocessor"] = lds_bytes * gpu.multiprocessors
        properties["maxBlocksPerMultiProcessor"] = threads // gpu.max_workgroup_size
        if gpu.features.supports_wgp:
            properties["regsPerBlock"] = properties["regsPerMultiprocessor"] = 65536
    return properties


def _fill(thread: Thread, target: Structure, context: PrimaryContext) -> None:
    filled = type(target)()
    for name, value in _properties(context, thread.version).items():
        if hasattr(filled, name):
            setattr(filled, name, value)
    target.assign(filled)


@hip.entry
def hipGetDevicePropertiesR0600(
    thread: Thread, properties: hipDeviceProp_tR0600, device: DeviceId
) -> None:
    _fill(thread, properties, device)


@hip.entry
def hipGetDevicePropertiesR0000(
    thread: Thread, properties: hipDeviceProp_tR0000, device: DeviceId
) -> None:
    _fill(thread, properties, device)


@hip.entry
def hipGetDeviceProperties(
    thread: Thread, properties: hipDeviceProp_tR0000, device: DeviceId
) -> None:
    """Fills ROCm 5's layout. Since ROCm 6 the header gives this name to the R0600 call."""
    _fill(thread, properties, device)


@hip.entry
def hipDeviceGetAttribute(thread: Thread, value: OutInt, attribute: Int, device: DeviceId) -> None:
    require(attribute in ATTRIBUTES, f"there is no attribute {attribute}")
    name, _, element = ATTRIBUTES[attribute].partition(".")
    require(thread.version >= 7 or name not in NEW_IN_ROCM_7, "that attribute came with ROCm 7")
    found = _properties(device, thread.version).get(name, 0)
    value.set(min(found[int(element)] if element else found, INT_MAX))


@hip.entry
def hipDeviceGetTexture1DLinearMaxWidth(
    thread: Thread, width: OutSize, description: Pointer, device: DeviceId
) -> None:
    """Answers as for any GPU without image support."""
    width.set(0)


@hip.entry
def hipChooseDevice(thread: Thread, device: OutInt, wishes: Pointer) -> None:
    """Chooses the first device, as all are alike."""
    device.set(thread.process.context(0).device.index)


@hip.entry
def hipChooseDeviceR0000(thread: Thread, device: OutInt, wishes: Pointer) -> None:
    hipChooseDevice(thread, device, wishes)


@hip.entry
def hipChooseDeviceR0600(thread: Thread, device: OutInt, wishes: Pointer) -> None:
    hipChooseDevice(thread, device, wishes)


def _write_text(address: int, room: int, text: bytes) -> None:
    require(room > 0, "the buffer has no room")
    host_memory.write(address, text[: room - 1] + b"\0")


@hip.entry
def hipDeviceGetName(thread: Thread, name: Pointer, room: Int, device: DeviceId) -> None:
    _write_text(name, room, _properties(device, thread.version)["name"])


@hip.entry
def hipDeviceGetUuid(thread: Thread, uuid: Pointer, device: DeviceId) -> None:
    host_memory.write(uuid, _properties(device, thread.version)["uuid"])


@hip.entry
def hipDeviceTotalMem(thread: Thread, size: OutSize, device: DeviceId) -> None:
    size.set(device.device.gpu.memory_bytes)


@hip.entry
def hipDeviceComputeCapability(
    thread: Thread, major: OutInt, minor: OutInt, device: DeviceId
) -> None:
    for out, number in zip((major, minor), device.device.gpu.compute_capability, strict=True):
        out.set(number)


@hip.entry
def hipDeviceGetPCIBusId(thread: Thread, text: Pointer, room: Int, device: DeviceId) -> None:
    identifier = b"0000:%02x:00.0" % device.platform.pci_bus(device.device)
    _write_text(text, room, identifier)
    require(room > len(identifier), "the buffer is too small")


@hip.entry
def hipDeviceGetByPCIBusId(thread: Thread, device: OutInt, text: Text) -> None:
    if match := re.fullmatch(rb"(?:0+:)?([0-9a-f]+):0+(?:\.0)?", text.lower()):
        for context in thread.process.contexts:
            if context.platform.pci_bus(context.device) == int(match[1], 16):
                return device.set(context.device.index)
    raise invalid("no device has that bus ID")
