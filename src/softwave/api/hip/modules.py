"""Code that a program loads while it runs, as modules."""

import os
from typing import Annotated

from softwave.abi.handles import Handles
from softwave.abi.parameters import Address, OutPointer, OutSize, OutUnsigned, Pointer, Text
from softwave.api.hip.fat_binaries import code_object_at, code_object_from, registered_function
from softwave.api.hip.handles import refusal
from softwave.api.hip.status import HipError, Status, require
from softwave.api.hip.thread import Thread, hip
from softwave.codeobject.code_object import CodeObject
from softwave.codeobject.reading import read_code_file
from softwave.runtime.device import Device
from softwave.runtime.function import Function
from softwave.runtime.module import Module

modules = Handles[Module](refusal("module", Status.NotFound, Status.InvalidHandle))
functions = Handles[Function](refusal("function", Status.InvalidHandle))
ModuleHandle = Annotated[Module, modules.parameter]
FunctionHandle = Annotated[Function, functions.parameter]


def find_stub(
    thread: Thread, device: Device, stub: int, if_unknown: Status = Status.InvalidDeviceFunction
) -> Function:
    """Finds a kernel by the address of its host stub. Most calls that take one refuse a handle."""
    function = registered_function(thread, device, stub)
    if function is None:
        status = if_unknown if stub else Status.InvalidDeviceFunction
        raise HipError(status, f"{stub:#x} is not a __global__ function")
    return function


def find_function(thread: Thread, device: Device, kernel: int) -> Function:
    """Finds a kernel by the address of its host stub, or by its handle."""
    return functions.find(kernel) or find_stub(thread, device, kernel)


def code_object_in(path: bytes, device: Device) -> CodeObject:
    file = os.fsdecode(path)
    return code_object_from(read_code_file(file), device.gpu, file)


def _load(thread: Thread, code_object: CodeObject) -> int:
    return modules.of(Module(thread.device, code_object, survives_reset=True))


@hip.entry
def hipModuleLoad(thread: Thread, module: OutPointer, path: Text) -> None:
    require(path and not os.path.isdir(path), "the name is empty, or a folder's")
    module.set(_load(thread, code_object_in(path, thread.device)))


@hip.entry
def hipModuleLoadData(thread: Thread, module: OutPointer, image: Pointer) -> None:
    module.set(_load(thread, code_object_at(image, thread.device.gpu)))


def unload(module: Module) -> None:
    module.device.synchronize()
    modules.discard(module)
    for function in functions.objects():
        if function.image is module.image:
            functions.discard(function)
    module.unload()


@hip.entry
def hipModuleUnload(thread: Thread, module: ModuleHandle) -> None:
    if thread.version >= 7:
        thread.refuse_during_capture()
    unload(module)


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
    function.set(functions.of(find_stub(thread, thread.device, stub)))


# The options that follow the arguments they share are hints for NVIDIA's compiler.
hip.entry(hipModuleLoadData, "hipModuleLoadDataEx")
hip.entry(hipModuleLoadData, "hipModuleLoadFatBinary")
