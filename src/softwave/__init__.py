"""softwave: an AMD GPU in software. What `__all__` does not list is internal."""

# Every HIP program imports this file at start-up, so it imports nothing, not even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from softwave.errors import (
        CodeObjectError,
        CompileError,
        KernelFault,
        KernelTrap,
        LaunchError,
        MemoryFault,
        ObserverError,
        OutOfMemoryError,
        SetupError,
        SoftwaveError,
        StackOverflow,
        UnsupportedError,
    )
    from softwave.integrations.torch import as_tensor, use_torch
    from softwave.integrations.triton import use_triton
    from softwave.python.array import Array
    from softwave.python.device import Device, device_count, observe
    from softwave.python.kernel import Kernel
    from softwave.python.module import Module
    from softwave.python.stream import Event, Stream
    from softwave.runtime.observer import Observer
    from softwave.runtime.packets import CopyPacket, FillPacket, LaunchPacket
    from softwave.runtime.sites import Batch, Site

__all__ = [
    "Array",
    "Batch",
    "CodeObjectError",
    "CompileError",
    "CopyPacket",
    "Device",
    "Event",
    "FillPacket",
    "Kernel",
    "KernelFault",
    "KernelTrap",
    "LaunchError",
    "LaunchPacket",
    "MemoryFault",
    "Module",
    "Observer",
    "ObserverError",
    "OutOfMemoryError",
    "SetupError",
    "Site",
    "SoftwaveError",
    "StackOverflow",
    "Stream",
    "UnsupportedError",
    "as_tensor",
    "device_count",
    "observe",
    "use_torch",
    "use_triton",
]

_HOMES = {
    "Array": "python.array",
    "Batch": "runtime.sites",
    "CopyPacket": "runtime.packets",
    "Device": "python.device",
    "Event": "python.stream",
    "FillPacket": "runtime.packets",
    "Kernel": "python.kernel",
    "LaunchPacket": "runtime.packets",
    "Module": "python.module",
    "Observer": "runtime.observer",
    "Site": "runtime.sites",
    "Stream": "python.stream",
    "as_tensor": "integrations.torch",
    "device_count": "python.device",
    "observe": "python.device",
    "use_torch": "integrations.torch",
    "use_triton": "integrations.triton",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'softwave' has no attribute {name!r}")
    from importlib import import_module

    value = globals()[name] = getattr(import_module(f"softwave.{_HOMES.get(name, 'errors')}"), name)
    return value


def __dir__() -> list[str]:
    return list(__all__)
