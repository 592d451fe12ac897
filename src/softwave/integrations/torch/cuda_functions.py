"""`torch.cuda`, with the functions of `torch.softwave` in place of its own."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from softwave.integrations.torch import module
from softwave.integrations.torch.fallback import UnsupportedOperation
from softwave.integrations.torch.generators import default_generator
from softwave.integrations.torch.gpu import NAME, gpu
from softwave.integrations.torch.memory import torch_device

_ABSENT = """
    CUDAGraph graph graph_pool_handle make_graphed_callables MemPool ExternalStream cudart _sleep
    utilization memory_usage device_memory_used temperature power_draw clock_rate memory_snapshot
    _snapshot _dump_snapshot _record_memory_history current_blas_handle get_gencode_flags
    get_sync_debug_mode set_sync_debug_mode caching_allocator_alloc reset_accumulated_memory_stats
"""


def replace_functions() -> None:
    answers = {name: getattr(module, name) for name in module.__all__}
    answers |= {
        "reset_max_memory_allocated": module.reset_peak_memory_stats,
        "get_arch_list": lambda: [gpu.device.target],
        "is_current_stream_capturing": lambda: False,
        "is_tf32_supported": lambda: False,
        "_CudaDeviceProperties": module.DeviceProperties,
        "_initialized": module._initialized,
        "get_allocator_backend": lambda: "native",
        "default_generators": (default_generator,),
        **dict.fromkeys(("_lazy_init", "ipc_collect"), lambda: None),
        **{name: _absent(name) for name in _ABSENT.split()},
        "_exchange_device": _exchange_device,
        # Dynamo wants the two to be different objects.
        "_maybe_exchange_device": lambda index: _exchange_device(index),
    }
    for name, answer in answers.items():
        for place in (torch.cuda, torch.cuda.memory, torch.cuda.random):
            if hasattr(place, name):
                setattr(place, name, answer)
    for kind in ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Byte", "Bool"):
        setattr(torch.cuda, f"{kind}Tensor", _tensor_type(getattr(torch, f"{kind}Tensor")))
    torch.accelerator.current_accelerator = lambda check_available=False: torch.device("cuda")
    torch.backends.cudnn.is_acceptable = lambda tensor: False  # a build for CUDA would call it
    scatter = torch.nn.parallel._functions.Scatter  # for DataParallel, which has one device here
    scatter.apply = lambda devices, sizes, dim, tensor: (tensor.to(torch_device()),)
    torch.set_default_tensor_type = partial(_set_default_type, torch.set_default_tensor_type)
    sys.modules["torch.cuda.nvtx"]._nvtx = _Unrecorded()  # type: ignore[attr-defined]


def _exchange_device(index: int) -> int:
    """Returns the previous one. A negative index means no change."""
    if index >= 0:
        module.set_device(index)
    return min(index, 0)


def _tensor_type(host_type: Any) -> type:
    """Returns a legacy tensor type, such as torch.cuda.FloatTensor."""

    class Kind(type):
        def __call__(cls, *args: Any) -> Any:
            return host_type(*args).to(torch_device())

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, Tensor) and value.is_cuda and value.dtype == host_type.dtype

    return Kind(host_type.__name__, (), {"__module__": "torch.cuda", "dtype": host_type.dtype})


def _set_default_type(original: Callable[[Any], None], kind: Any) -> None:
    if isinstance(kind, str) and kind.startswith("torch.cuda."):
        kind = getattr(torch.cuda, kind.rpartition(".")[2])
    if getattr(kind, "__module__", None) == "torch.cuda":
        torch.set_default_dtype(kind.dtype)
        torch.set_default_device("cuda")
    else:
        original(kind)
        torch.set_default_device(None)


def _absent(name: str) -> type:
    """Returns a stand-in that refuses. It is a class, for annotations and `isinstance`."""

    def refuse(*_: object, **__: object) -> None:
        raise UnsupportedOperation(f"the {NAME} device has no torch.cuda.{name}")

    return type(name, (), {"__init__": refuse})


class _Unrecorded:
    """NVTX, as it is with no tool listening."""

    def __getattr__(self, name: str) -> Callable[..., int]:
        return lambda *_: 0
