"""A kernel's attributes."""

from typing import Annotated

from softwave.abi.parameters import Address, CType, Int, OutInt
from softwave.abi.structures import Structure, fields
from softwave.api.hip.devices import check_bank_config, check_cache_config
from softwave.api.hip.modules import FunctionHandle, find_function, find_stub
from softwave.api.hip.status import Status, require
from softwave.api.hip.thread import Thread, hip
from softwave.runtime.function import Function
from softwave.runtime.host_memory import lasting_text

_MAX_DYNAMIC_SHARED_BYTES, _PREFERRED_CARVEOUT, _LAST_ATTRIBUTE = 8, 9, 10

_Kernel = Annotated[
    Function, CType(convert=lambda thread, kernel: find_function(thread, thread.device, kernel))
]


class hipFuncAttributes(Structure):
    _fields_ = fields("""
        int binaryVersion, cacheModeCA; size_t constSizeBytes, localSizeBytes;
        int maxDynamicSharedSizeBytes, maxThreadsPerBlock, numRegs, preferredShmemCarveout,
        ptxVersion; size_t sharedSizeBytes
    """)


def _attributes(function: Function) -> dict[str, int]:
    """Returns a kernel's attributes, in the order of hipFunction_attribute."""
    kernel, gpu = function.kernel, function.device.gpu
    major, minor = gpu.compute_capability
    version = 10 * major + minor
    return {
        "maxThreadsPerBlock": kernel.max_workgroup_size,
        "sharedSizeBytes": kernel.descriptor.lds_bytes,
        "constSizeBytes": -1,  # one less than the none that it has
        "localSizeBytes": kernel.descriptor.scratch_bytes,
        "numRegs": kernel.vgprs_used,
        "ptxVersion": version,
        "binaryVersion": version,
        "cacheModeCA": 0,
        "maxDynamicSharedSizeBytes": function.max_dynamic_lds,
        "preferredShmemCarveout": 0,
    }


@hip.entry
def hipFuncGetAttributes(thread: Thread, attributes: hipFuncAttributes, stub: Address) -> None:
    function = find_stub(thread, thread.device, stub, Status.InvalidSymbol)
    values = _attributes(function) | {"maxDynamicSharedSizeBytes": function.dynamic_lds_limit}
    attributes.assign(hipFuncAttributes(**values))


@hip.entry
def hipFuncGetAttribute(
    thread: Thread, value: OutInt, attribute: Int, function: FunctionHandle
) -> None:
    values = list(_attributes(function).values())
    require(0 <= attribute < len(values), "no such attribute")
    value.set(values[attribute])


@hip.entry
def hipFuncSetAttribute(thread: Thread, kernel: _Kernel, attribute: Int, value: Int) -> None:
    """Checks the attribute, which limits no launch on AMD's GPUs."""
    require(0 <= attribute <= _LAST_ATTRIBUTE, "no such attribute")
    if attribute == _MAX_DYNAMIC_SHARED_BYTES:
        require(0 <= value <= kernel.max_dynamic_lds, "a block cannot have so much LDS")
        kernel.dynamic_lds_limit = value
    elif attribute == _PREFERRED_CARVEOUT:
        require(-1 <= value <= 100, "a carveout is a percentage")


@hip.entry
def hipFuncSetCacheConfig(thread: Thread, kernel: Address, config: Int) -> None:
    require(kernel, "the kernel is null", Status.InvalidDeviceFunction)
    check_cache_config(config)


@hip.entry
def hipFuncSetSharedMemConfig(thread: Thread, kernel: Address, config: Int) -> None:
    require(kernel, "the kernel is null", Status.InvalidDeviceFunction)
    check_bank_config(config)


@hip.query
def hipKernelNameRef(thread: Thread, kernel: _Kernel) -> int:
    return lasting_text(kernel.kernel.name)


@hip.query
def hipKernelNameRefByPtr(thread: Thread, kernel: _Kernel) -> int:
    return lasting_text(kernel.kernel.name)
