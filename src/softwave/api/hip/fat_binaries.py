"""The kernels and variables that were compiled into the program. Each file loads on first use."""

import ctypes
import os
import threading
from functools import partial

from softwave.abi import registrations
from softwave.abi.parameters import Address, Int
from softwave.api.hip.failures import ForeignCodeObject
from softwave.api.hip.process import HipProcess
from softwave.api.hip.status import HipError, Status
from softwave.api.hip.thread import Thread, hip
from softwave.codeobject.bundle import container_size, load_code_object
from softwave.codeobject.code_object import CodeObject
from softwave.codeobject.reading import naming
from softwave.codeobject.target_id import NoCodeForGpu
from softwave.errors import CodeObjectError, KernelFault
from softwave.runtime import exiting, host_memory
from softwave.runtime.device import Device
from softwave.runtime.function import Function
from softwave.runtime.memory import Allocation, MemoryKind
from softwave.runtime.module import Module
from softwave.targets import Gpu

_loading = threading.RLock()
_modules: dict[tuple[Device, int], Module] = {}
known_functions: dict[tuple[Device, int], Function] = {}  # by stub, of those used so far
_has_managed_variables: bool | None = None


def code_object_from(data: bytes, gpu: Gpu, file: str | None) -> CodeObject:
    try:
        return load_code_object(data, gpu, file)
    except NoCodeForGpu as error:
        if data.startswith(b"\x7fELF"):
            raise ForeignCodeObject(str(error)) from error
        raise


def code_object_at(address: int, gpu: Gpu) -> CodeObject:
    """Reads the GPU's code object from a bundle in memory, whose size only its headers tell."""
    with naming(file := _file_at(address)):
        size = container_size(lambda offset, size: host_memory.read_mapped(address + offset, size))
    return code_object_from(host_memory.read_mapped(address, size), gpu, file)


def _file_at(address: int) -> str | None:
    """Returns the program or library that is loaded at an address."""
    info = (ctypes.c_char_p * 4)()  # a Dl_info, which starts with the name
    found = ctypes.CDLL(None).dladdr(ctypes.c_void_p(address), info)
    return os.fsdecode(info[0]) if found and info[0] else None


def _share_managed_variables(process: HipProcess) -> list[registrations.RegisteredSymbol]:
    """Registers every `__managed__` variable, since any kernel may be passed any of them."""
    global _has_managed_variables
    with _loading:
        variables = registrations.managed_variables()
        for variable in variables:
            if process.address_space.find(variable.host_address) is None:
                device = process.context(0).device
                storage = device.memory.register(
                    variable.host_address, variable.managed_bytes, MemoryKind.MANAGED
                )
                storage.survives_reset = True
                device.memory.describe(storage, is_fine_grained=True)
        _has_managed_variables = bool(variables)
        return variables


def find_allocation(process: HipProcess, address: int) -> Allocation | None:
    """Returns the allocation at an address, which may be a `__managed__` variable."""
    found = process.address_space.find(address)
    if found is None and _has_managed_variables is None and _share_managed_variables(process):
        return process.address_space.find(address)
    return found


def _module(thread: Thread, device: Device, fat_binary: int, digest: str = "") -> Module:
    process = thread.process
    with _loading:
        if (device, fat_binary) not in _modules:
            code_object = code_object_at(registrations.claim_container(fat_binary), device.gpu)
            if digest and digest != code_object.digest:
                raise CodeObjectError("the code has changed")
            managed = {
                variable.name: storage.device_address
                for variable in _share_managed_variables(process)
                if variable.fat_binary == fat_binary
                and (storage := process.address_space.find(variable.host_address))
            }
            module = Module(device, code_object, managed, survives_reset=True)
            _modules[device, fat_binary] = module
            if not exiting.is_embedded:  # its Python is gone before C unregisters anything
                if code_object.fini_kernels:
                    exiting.after_exit_handlers(partial(_destruct, module))
            elif code_object.fini_kernels or process.reason_to_abort(thread.version):
                registrations.hear_at_exit(fat_binary)
        return _modules[device, fat_binary]


def registered_function(
    thread: Thread, device: Device, stub: int, digest: str = ""
) -> Function | None:
    """Given a digest, it raises `CodeObjectError` rather than load code that has another."""
    function = known_functions.get((device, stub))
    if function is None and (symbol := registrations.find_symbol(stub)):
        module = _module(thread, device, symbol.fat_binary, digest)
        if symbol.name in module.code_object.kernels:
            function = known_functions[device, stub] = module.function(symbol.name)
    return function


def stub_of(function: Function) -> int | None:
    return next(
        (stub for (_, stub), known in list(known_functions.items()) if known is function), None
    )


def registered_variable(thread: Thread, shadow: int) -> tuple[int, int]:
    """Returns the address and size of the current device's copy of a variable."""
    if symbol := registrations.find_symbol(shadow):
        try:
            return _module(thread, thread.device, symbol.fat_binary).variable(symbol.name)
        except KeyError:
            pass
    raise HipError(Status.InvalidSymbol, f"{shadow:#x} is not a device variable")


def _forget(modules: list[Module]) -> None:
    global _has_managed_variables
    _has_managed_variables = None
    for key in [key for key, module in _modules.items() if module in modules]:
        del _modules[key]
    images = [module.image for module in modules]
    for key in [key for key, function in list(known_functions.items()) if function.image in images]:
        del known_functions[key]


def _destruct(module: Module) -> None:
    try:
        module.destruct()
    except KernelFault as fault:
        exiting.report_fault(fault)


@hip._replace(guard=None, traced=False).entry
def unload_fat_binary(thread: Thread, fat_binary: Address, stays: Int) -> Status:
    """Runs a file's device destructors, at exit or `dlclose`. The last error stays as it was.

    At `dlclose` the code goes too, as another library may then lie at the same addresses.
    """
    process = thread.process
    with _loading:
        modules = [module for (_, owner), module in _modules.items() if owner == fat_binary]
        if not stays:
            _forget(modules)
    for module in modules:
        _destruct(module)
        if not stays:
            module.unload()
    if process.fault is None and (fault := process.find_fault()):
        exiting.report_fault(fault)
        process.abort_if_rocm_would(thread.version)
    return Status.Success
