"""Supplies what PyTorch expects of a device's C++ allocator, generator and streams."""

from __future__ import annotations

import ctypes
from functools import partial
from typing import Any

import torch
from torch import Tensor

from softwave.integrations.torch import module
from softwave.integrations.torch.compiling import bypass_inductor
from softwave.integrations.torch.dispatch import library
from softwave.integrations.torch.gpu import NAME, gpu
from softwave.integrations.torch.memory import (
    device_memory,
    empty_pinned,
    pinned_memory,
    shown_device,
    torch_device,
)
from softwave.integrations.torch.streams import Event, Stream
from softwave.native import built_path
from softwave.progress import say_once

_ACCELERATOR_FUNCTIONS = """
    synchronize current_stream set_stream empty_cache memory_stats memory_allocated memory_reserved
    max_memory_allocated max_memory_reserved reset_peak_memory_stats
"""
_HostGenerator = torch.Generator


def install() -> None:
    _patch_guard()
    torch.UntypedStorage.__new__ = staticmethod(_new_storage)
    torch.UntypedStorage.resize_, torch.UntypedStorage.resizable = _resize_storage, _is_resizable
    torch.UntypedStorage.new = lambda storage: torch.UntypedStorage(0, device=storage.device)
    torch.Generator = Generator
    for name in _ACCELERATOR_FUNCTIONS.split():
        # Dynamo refuses to meet one function under two names.
        setattr(torch.accelerator, name, partial(getattr(module, name)))
    torch.Stream, torch.Event = _either(torch.Stream, Stream), _either(torch.Event, Event)
    library.impl("_pin_memory", _pinned_copy, "CPU")
    library.impl("is_pinned", lambda tensor, device=None: pinned_memory.holds(tensor), "CPU")
    _patch_record_stream()
    _patch_printing()
    bypass_inductor()
    _patch_profiler()
    _patch_backward()


def is_ours(device: Any) -> bool:
    if device is None or isinstance(device, int):
        return device is not None
    kind = device.partition(":")[0] if isinstance(device, str) else device.type
    return bool(kind == NAME or (kind == "cuda" and gpu.answers_to_cuda))


def _patch_guard() -> None:
    """Replaces methods of PyTorch's device guard, for the reason in native/guard.c."""
    kind = int(torch._C._autograd.DeviceType.PrivateUse1)
    core = ctypes.CDLL(torch._C.__file__)
    guards = (ctypes.c_void_p * (kind + 1)).in_dll(
        core, "_ZN3c104impl26device_guard_impl_registryE"
    )
    ours = ctypes.CDLL(str(built_path("libsoftwave_torch.so")))
    ours.softwave_fix_guard(ctypes.c_void_p(guards[kind]), kind)


def _new_storage(cls: type, *args: Any, **kwargs: Any) -> Any:
    """Makes a storage. For this device PyTorch would ask an allocator that it lacks, and crash."""
    if not is_ours(kwargs.get("device")):
        return torch._C.StorageBase.__new__(cls, *args, **kwargs)
    if args and not isinstance(args[0], int):
        return torch.tensor(args[0], dtype=torch.uint8, device=torch_device()).untyped_storage()
    return device_memory.storage(args[0] if args else 0, torch_device())


def _resize_storage(storage: Any, size: int) -> Any:
    if not is_ours(storage.device):
        return torch._C.StorageBase.resize_(storage, size)
    device_memory.resize(storage, size)
    return storage


def _is_resizable(storage: Any) -> bool:
    if not is_ours(storage.device):
        return bool(torch._C.StorageBase.resizable(storage))
    return device_memory.owns(storage)


class _AnyGenerator(type(_HostGenerator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _HostGenerator)


class Generator(_HostGenerator, metaclass=_AnyGenerator):  # type: ignore[misc, valid-type]
    """Stands in for `torch.Generator`. Ours keeps its state on the host, and seeds each kernel."""

    def __new__(cls, device: Any = "cpu") -> Any:
        if not is_ours(device):
            return _HostGenerator(device)
        return super().__new__(cls, "cpu")

    @property
    def device(self) -> torch.device:
        return shown_device()


def _either(theirs: type, ours: type) -> type:
    """Stands in for a class that serves every kind of device."""

    class Kind(type):
        def __call__(cls, *args: Any, **options: Any) -> Any:
            if cls is not stand_in:
                return super().__call__(*args, **options)
            device = args[0] if args else options.get("device")
            if len(args) > 1 or "stream_id" in options or not (device is None or is_ours(device)):
                return theirs(*args, **options)
            return ours(**options)

        def __subclasscheck__(cls, other: type) -> bool:
            return issubclass(other, (theirs, ours)) if cls is stand_in else cls in other.__mro__

        def __instancecheck__(cls, instance: object) -> bool:
            return issubclass(type(instance), cls)

    stand_in = Kind(theirs.__name__, (theirs,), {"__module__": "torch"})
    return stand_in


def _pinned_copy(tensor: Tensor, device: object = None) -> Tensor:
    strides = torch.empty_like(tensor, device="meta").stride()
    return empty_pinned(tensor.shape, tensor.dtype, strides).copy_(tensor)


def _patch_record_stream() -> None:
    original = Tensor.record_stream

    def record_stream(tensor: Tensor, stream: Any) -> None:
        if isinstance(stream, Stream):
            device_memory.share(tensor.untyped_storage(), stream.inner)
        else:
            original(tensor, stream)

    Tensor.record_stream = record_stream


def _patch_backward() -> None:
    """Orders a backward pass with the streams of its forward pass.

    On a card each step runs on the stream of its forward step. Here those wait for the pass.
    """
    engine = torch.autograd._engine_run_backward

    def run_here(*args: Any, **options: Any) -> Any:
        # So a backward pass has its caller's stream, and its findings have the caller's line.
        with torch.autograd.set_multithreading_enabled(False):
            return engine(*args, **options)

    def run_in_order(*args: Any, **options: Any) -> Any:
        if not (gpu.differentiated or gpu.current.stream):
            return run_here(*args, **options)
        own = module.current_stream()
        others = [Stream(inner=each) for each in {*gpu.differentiated, gpu.context.stream}]
        for other in others:
            own.wait_stream(other)
        try:
            return run_here(*args, **options)
        finally:
            for other in others:
                other.wait_stream(own)

    torch.autograd._engine_run_backward = run_in_order


def _patch_printing() -> None:
    """Prints tensors from a host copy, as choosing the digits would compile a dozen kernels."""
    original = torch._tensor_str._tensor_str

    def format_copy(tensor: Tensor, indent: int) -> Any:
        is_copied = type(tensor) in (Tensor, torch.nn.Parameter) and is_ours(tensor.device)
        return original(tensor.cpu() if is_copied else tensor, indent)

    torch._tensor_str._tensor_str = format_copy


def _patch_profiler() -> None:
    """Limits `torch.profiler` to the host, or it would print a C++ stack for each operation."""
    profile = torch.autograd.profiler.profile
    original = profile.__init__

    def on_the_host(self: Any, *args: Any, **options: Any) -> None:
        if options.get("use_cuda") or is_ours(options.get("use_device")):
            say_once("warning: torch.profiler has only the host's times: use `softwave profile`")
            options.pop("use_cuda", None)
            options |= {"use_device": None, "use_cpu": True}
        original(self, *args, **options)

    profile.__init__ = on_the_host
