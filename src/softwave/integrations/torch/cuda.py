"""Answers "cuda" and `torch.cuda` with this device, as ROCm's PyTorch does."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any

import torch
import torch.utils._device
import torch.utils.checkpoint
from torch import Tensor
from torch._subclasses import FakeTensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map

from softwave.integrations.torch import module
from softwave.integrations.torch.compiling import compile_as_for_cuda
from softwave.integrations.torch.cuda_functions import replace_functions
from softwave.integrations.torch.dispatch import KEY, hide_from_compiler
from softwave.integrations.torch.gpu import NAME, gpu
from softwave.integrations.torch.memory import torch_device
from softwave.integrations.torch.patches import is_ours
from softwave.integrations.torch.threads import enter_in_new_threads
from softwave.release import HIP_VERSION

_CUDA = torch.device("cuda", 0)
_BEFORE_PYTORCHS_OWN = 15  # the priority of a rule for saving and loading
_AUTOCAST_STATE = "is_autocast_enabled set_autocast_enabled get_autocast_dtype set_autocast_dtype"
_KEYS_FOR_A_GPU = ("CUDA", "AutogradCUDA", "CompositeExplicitAutograd")
_device_of = Tensor.device.__get__


def _only_device(device: Any) -> torch.device:
    module.set_device(device)
    return torch_device()


# As `torch.compiler.assume_constant_result` does, which would import Dynamo.
_only_device._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _translated(device: Any) -> Any:
    """Returns the real device for any of its names, and anything else as it is."""
    if isinstance(device, str | torch.device) and is_ours(device):
        return _only_device(device)
    return device


def _device(*args: Any, **kwargs: Any) -> torch.device:
    """Stands in for `torch.device`, where a bare index would give the device's own name."""
    is_index = args and isinstance(args[0], int)
    return torch.device("cuda", *args) if is_index else torch.device(*args, **kwargs)


def _to(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    first = 1 if function is Tensor.to else 0
    if len(args) > first:
        given = args[first]
        device = _translated(torch.device("cuda", given) if type(given) is int else given)
        args = (*args[:first], device, *args[first + 1 :])
    return function(*args, **kwargs)


def _cuda(tensor: Tensor, device: Any = None, non_blocking: bool = False, **options: Any) -> Tensor:
    return tensor.to(_only_device(device), non_blocking=non_blocking, **options)


def _type(tensor: Tensor, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
    if dtype is None:
        return tensor.type().replace(f".{NAME}.", ".cuda.")
    name = dtype if isinstance(dtype, str) else f"{type(dtype).__name__} {dtype}"
    if "torch.cuda." not in name:
        return tensor.type(dtype, *args, **kwargs)
    return tensor.to(torch_device(), getattr(torch, name.rpartition(".")[2].strip("'>")).dtype)


def _text(function: Callable[..., str], *args: Any, **kwargs: Any) -> str:
    return function(*args, **kwargs).replace(f"device='{NAME}:", "device='cuda:")


_ANSWERS: dict[object, Callable[..., Any]] = {
    _device_of: lambda tensor: _CUDA if is_ours(tensor.device) else tensor.device,
    Tensor.is_cuda.__get__: lambda tensor: is_ours(tensor.device),
    torch.device: _device,
    Tensor.cuda: _cuda,
    Tensor.type: _type,
    Tensor.to: partial(_to, Tensor.to),
    torch._C._nn._parse_to: partial(_to, torch._C._nn._parse_to),
    Tensor.__repr__: partial(_text, Tensor.__repr__),
    Tensor.__format__: partial(_text, Tensor.__format__),
}


class _CudaMode(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Any, types: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        function = _ANSWERS.get(function, function)
        if not kwargs:
            return function(*args)
        if (device := kwargs.get("device")) is not None:
            named = torch.device("cuda", device) if type(device) is int else device
            kwargs = {**kwargs, "device": _translated(named)}
        if kwargs.get("pin_memory"):
            return function(*args, **{**kwargs, "pin_memory": False}).pin_memory()
        return function(*args, **kwargs)


def _in_mode(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        with _CudaMode():
            return function(*args, **kwargs)

    return run


@cache
def answer_to_cuda() -> None:
    gpu.answers_to_cuda = True
    torch.version.hip, torch.version.cuda = HIP_VERSION, None
    replace_functions()
    _redirect_custom_operations()
    _redirect_fake_tensors()
    compile_as_for_cuda()
    _redirect_autocast()
    _redirect_default_device()
    torch.serialization.register_package(
        _BEFORE_PYTORCHS_OWN,
        lambda storage: "cuda:0" if is_ours(storage.device) else None,
        lambda storage, place: storage.to(device=torch_device()) if is_ours(place) else None,
    )
    scripts = torch.jit._serialization
    validate = scripts.validate_map_location
    scripts.validate_map_location = lambda place=None: validate(_translated(place))
    # A mode belongs to one thread, and is off during the call that starts a backward pass.
    _CudaMode().__enter__()
    hide_from_compiler(_CudaMode.__torch_function__)
    enter_in_new_threads(_CudaMode)
    torch.autograd._engine_run_backward = _in_mode(torch.autograd._engine_run_backward)
    hooks = torch.autograd.graph.saved_tensors_hooks
    start = hooks.__init__
    hooks.__init__ = lambda self, pack_hook, unpack_hook: start(
        self, _in_mode(pack_hook), _in_mode(unpack_hook)
    )
    # A checkpoint compares its tensors' devices, as seen from inside calls and from outside them.
    checks = torch.utils.checkpoint._allowed_determinism_checks_to_fns
    checks["default"] = lambda tensor: {"shape": tensor.shape, "dtype": tensor.dtype}


def _redirect_autocast() -> None:
    def redirected(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            has_device = args and isinstance(args[0], str)
            device, rest = (args[0], args[1:]) if has_device else ("cuda", args)
            return function(NAME if device == "cuda" else device, *rest, **kwargs)

        return call

    for name in _AUTOCAST_STATE.split():
        function = redirected(getattr(torch, name))
        for place in (torch, torch._C):  # Dynamo knows it under both names
            setattr(place, name, function)
    torch.get_autocast_gpu_dtype = torch.get_autocast_dtype


def _redirect_default_device() -> None:
    """Translates the device of `set_default_device`, whose mode goes below ours."""
    context = torch.utils._device.DeviceContext
    original = context.__torch_function__

    def with_translation(
        self: Any, function: Any, types: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        is_factory = function in torch.utils._device._device_constructors()
        if is_factory and (kwargs or {}).get("device") is None:
            kwargs = {**(kwargs or {}), "device": _translated(self.device)}
        return original(self, function, types, args, kwargs)

    context.__torch_function__ = with_translation


def _redirect_custom_operations() -> None:
    """Registers the user's CUDA kernels for this device, inside our mode."""
    original = torch.library.Library.impl

    def register(
        self: Any, name: Any, kernel: Any, dispatch_key: str = "", *args: Any, **options: Any
    ) -> None:
        key, home = dispatch_key or self.dispatch_key, getattr(kernel, "__module__", None) or ""
        is_pytorchs = home.startswith("torch.") and not home.startswith("torch._library")
        if key in _KEYS_FOR_A_GPU and not is_pytorchs:
            kernel, dispatch_key = _in_mode(kernel), key.replace("CUDA", KEY)
        original(self, name, kernel, dispatch_key, *args, **options)

    torch.library.Library.impl = register


def _redirect_fake_tensors() -> None:
    """Gives fake tensors the real device, as `torch.export` would abort on "cuda"."""
    original = FakeTensor.__new__

    def make(*args: Any, **options: Any) -> Any:
        return original(*map(_translated, args), **tree_map(_translated, options))

    FakeTensor.__new__ = staticmethod(make)
