"""ROCm 7's hipLibrary_t: code that belongs to no device, and loads on each at its first use."""

import os
import threading
from collections.abc import Callable
from functools import partial
from typing import Annotated

from softwave.abi.handles import Handles
from softwave.abi.parameters import (
    Address,
    OutPointer,
    OutUnsigned,
    Pointer,
    Text,
    Unsigned,
    write_array,
)
from softwave.api.hip.fat_binaries import code_object_at
from softwave.api.hip.handles import refusal
from softwave.api.hip.modules import code_object_in, functions, unload
from softwave.api.hip.status import HipError, Status, require
from softwave.api.hip.thread import Thread, hip
from softwave.codeobject.code_object import CodeObject
from softwave.runtime.device import Device
from softwave.runtime.host_memory import lasting_text
from softwave.runtime.module import Module


class _Library:
    def __init__(self, read: Callable[[Device], CodeObject]) -> None:
        self._read, self._lock = read, threading.Lock()
        self.modules: dict[Device, Module] = {}

    def module(self, device: Device) -> Module:
        with self._lock:
            if device not in self.modules:
                self.modules[device] = Module(device, self._read(device), survives_reset=True)
            return self.modules[device]


_libraries = Handles[_Library](refusal("library", Status.InvalidValue))
_LibraryHandle = Annotated[_Library, _libraries.parameter]


def _add(library: OutPointer, option_count: int, read: Callable[[Device], CodeObject]) -> None:
    require(not option_count, "ROCm takes no JIT options")
    library.set(_libraries.of(_Library(read)))


@hip.entry
def hipLibraryLoadData(
    thread: Thread,
    library: OutPointer,
    image: Pointer,
    options: Address,
    values: Address,
    option_count: Unsigned,
) -> None:
    _add(library, option_count, lambda device: code_object_at(image, device.gpu))


@hip.entry
def hipLibraryLoadFromFile(
    thread: Thread,
    library: OutPointer,
    path: Text,
    options: Address,
    values: Address,
    option_count: Unsigned,
) -> None:
    require(os.path.exists(path), "there is no such file")
    _add(library, option_count, partial(code_object_in, path))


@hip.entry
def hipLibraryUnload(thread: Thread, library: _LibraryHandle | None) -> None:
    if library is None:
        raise HipError(Status.InvalidHandle, "the library is null")
    _libraries.discard(library)
    for module in library.modules.values():
        unload(module)


@hip.entry
def hipLibraryGetKernelCount(thread: Thread, count: OutUnsigned, library: _LibraryHandle) -> None:
    count.set(len(library.module(thread.device).code_object.kernels))


@hip.entry
def hipLibraryGetKernel(
    thread: Thread, kernel: OutPointer, library: _LibraryHandle, name: Text
) -> None:
    module, key = library.module(thread.device), name.decode(errors="replace")
    require(key in module.code_object.kernels, "the library has no such kernel", Status.NotFound)
    kernel.set(functions.of(module.function(key)))


@hip.entry
def hipLibraryEnumerateKernels(
    thread: Thread, kernels: Pointer, room: Unsigned, library: _LibraryHandle
) -> None:
    module = library.module(thread.device)
    names = sorted(module.code_object.kernels)[:room]
    write_array(kernels, [functions.of(module.function(name)) for name in names])


def _library_of(kernel: int) -> _Library:
    image = functions[kernel].image
    for library in _libraries.objects():
        if any(module.image is image for module in list(library.modules.values())):
            return library
    raise HipError(Status.InvalidHandle, "the kernel is of no library")


@hip.entry
def hipKernelGetLibrary(thread: Thread, library: OutPointer, kernel: Pointer) -> None:
    library.set(_libraries.of(_library_of(kernel)))


@hip.entry
def hipKernelGetName(thread: Thread, name: OutPointer, kernel: Pointer) -> None:
    _library_of(kernel)
    name.set(lasting_text(functions[kernel].kernel.name))
