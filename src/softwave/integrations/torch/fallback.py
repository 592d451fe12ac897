"""An operation that has no kernel raises by name, or runs on the host if the user allows that."""

from __future__ import annotations

import atexit
import sys
from collections import Counter
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from softwave.errors import UnsupportedError
from softwave.integrations.torch.gpu import NAME
from softwave.integrations.torch.memory import torch_device
from softwave.runtime.operations import current_operation

_counts: Counter[str] = Counter()
_is_allowed = False


class Declined(Exception):
    """Raised by a kernel that has changed nothing. The text says what it lacks: "for bool"."""


class UnsupportedOperation(UnsupportedError, NotImplementedError):
    pass


def allow(is_allowed: bool) -> None:
    global _is_allowed
    _is_allowed = is_allowed


def cpu_fallbacks() -> dict[str, int]:
    """How often each operation has run on the host."""
    return dict(_counts)


def fall_back(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any], lack: str = "") -> Any:
    name = op._schema.name
    if not _is_allowed:
        outer = current_operation.name
        within = f", which {outer} needs" if outer not in (None, name) else ""
        raise UnsupportedOperation(
            f"the {NAME} device has no kernel for {f'{op.name()} {lack}'.strip()}{within}. Move "
            "its tensors to the CPU, or allow that with `softwave run --torch-fallback` or "
            "softwave.use_torch(cpu_fallback=True)"
        )
    _counts[name] += 1
    originals: dict[int, Tensor] = {}

    def to_host(value: Any) -> Any:
        if isinstance(value, torch.device):
            return torch.device("cpu")
        if not isinstance(value, Tensor) or value.is_cpu:
            return value
        copy = value.cpu()
        originals[id(copy)] = value
        return copy

    def to_device(value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        return originals[id(value)] if id(value) in originals else value.to(torch_device())

    args, kwargs = tree_map(to_host, (args, kwargs))
    results = op(*args, **kwargs)
    for index, argument in enumerate(op._schema.arguments):
        if argument.is_write:
            for copy in tree_leaves(args[index] if index < len(args) else kwargs[argument.name]):
                if id(copy) in originals:
                    originals[id(copy)].resize_(copy.shape).copy_(copy)
    return tree_map(to_device, results)


@atexit.register
def _report() -> None:
    if _counts:
        listed = ", ".join(f"{name} ({count:,})" for name, count in _counts.most_common())
        print(f"softwave: PyTorch operations that ran on the host: {listed}", file=sys.stderr)
