"""Code that a program loads while it runs: modules, and ROCm 7's libraries."""

import os
from typing import Annotated

from softwave.abi.handles import Handles
from softwave.abi.parameters import Address, OutPointer, OutSize, OutUnsigned, Pointer, Text
from softwave.api.hip.fat_binaries import code_object_at, registered_function
from softwave.api.hip.handles import refusal
from softwave.api.hip.process import reset_hooks
from softwave.api.hip.status import HipError, Status, require
from softwave.api.hip.thread import Thread, hip
from softwave.codeobject.bundle import load_code_object
from softwave.codeobject.reading import read_code_file
from softwave.runtime.device import Device
from softwave.runtime.function import Function
from softwave.runtime.module import Module

modules = Handles[Module](refusal("module", Status.NotFound, Status.InvalidHandle))
functions = Handles[Function](refusal("function", Status.InvalidHandle))
ModuleHandle = Annotated[Module, modules.parameter]
FunctionHandle = Annotated[Function, functions.parameter]


def find_function(thread: Thread, device: Device, kernel: int) -> Function:
    """Finds a kernel by the address of its host stub, or by its handle."""
    function = functions.find(kernel) or registered_function(thread.process, device, kernel)
    if function is None:
        raise HipError(Status.InvalidDeviceFunction, f"{kernel:#x} is not a kernel")
    return function


@hip.entry
def hipModuleLoad(thread: Thread, module: OutPointer, path: Text) -> None:
    require(path, "the name is empty")
    file = os.fsdecode(path)
    code_object = load_code_object(read_code_file(file), thread.device.gpu, file)
    module.set(modules.of(Module(thread.device, code_object)))


@hip.entry
def hipModuleLoadData(thread: Thread, module: OutPointer, image: Pointer) -> None:
    module.set(modules.of(Module(thread.device, code_object_at(image, thread.device.gpu))))


def _forget(module: Module) -> None:
    modules.discard(module)
    for function in functions.objects():
        if function.image is module.image:
            functions.discard(function)


@hip.entry
def hipModuleUnload(thread: Thread, module: ModuleHandle) -> None:
    _forget(module)
    module.unload()


@hip.entry
def hipModuleGetFunction(
    thread: Thread, function: OutPointer, module: ModuleHandle, name: Text
) -> None:
    require(name, "the name is empty")
    try:
        function.set(functions.of(module.function(name.decode(errors="replace"))))
    except KeyError:
        raise HipError(Status.NotFound, "the module has no such kernel") from None


@hip.entry
def hipModuleGetFunctionCount(thread: Thread, count: OutUnsigned, module: ModuleHandle) -> None:
    count.set(len(module.code_object.kernels))


@hip.entry
def hipModuleGetGlobal(
    thread: Thread,
    address: OutPointer | None,
    size: OutSize | None,
    module: ModuleHandle,
    name: Text,
) -> None:
    require(name and (address or size), "no name, or nowhere to put the answer")
    try:
        answers = module.variable(name.decode(errors="replace"))
    except KeyError:
        raise HipError(Status.NotFound, "the module has no such variable") from None
    for out, answer in zip((address, size), answers, strict=True):
        if out:
            out.set(answer)


@hip.entry
def hipGetFuncBySymbol(thread: Thread, function: OutPointer, stub: Address) -> None:
    function.set(functions.of(find_function(thread, thread.device, stub)))


# The options that follow the arguments they share are hints for NVIDIA's compiler.
hip.entry(hipModuleLoadData, "hipModuleLoadDataEx")
hip.entry(hipModuleLoadData, "hipModuleLoadFatBinary")
hip.entry(hipModuleLoadData, "hipLibraryLoadData")
hip.entry(hipModuleLoad, "hipLibraryLoadFromFile")
hip.entry(hipModuleUnload, "hipLibraryUnload")
hip.entry(hipModuleGetFunction, "hipLibraryGetKernel")
hip.entry(hipModuleGetFunctionCount, "hipLibraryGetKernelCount")


def _after_reset(device: Device) -> None:
    for module in modules.objects():
        if module.device is device:
            modules.discard(module)
    for function in functions.objects():
        if function.device is device:
            functions.discard(function)


reset_hooks.append(_after_reset)
