"""`torch.compile`: Dynamo captures and refuses what it does for a card, but nothing is fused."""

from __future__ import annotations

import warnings
from functools import cache, wraps
from typing import Any

import torch
from torch import Tensor

from softwave.integrations.torch.gpu import NAME
from softwave.integrations.torch.memory import shown_device

_UNFUSED = f"torch.compile fuses nothing on the {NAME} device"


def bypass_inductor() -> None:
    """Runs this device's graphs uncompiled, as Inductor would fail on it with a KeyError."""
    inductor = torch._TorchCompileInductorWrapper
    original = inductor.__call__

    def compile_or_not(self: Any, graph: Any, inputs: list[Any], **options: Any) -> Any:
        values = (node.meta.get("example_value") for node in graph.graph.nodes)
        if not any(isinstance(each, Tensor) and _is_ours(each) for each in (*inputs, *values)):
            return original(self, graph, inputs, **options)
        warnings.warn(_UNFUSED, stacklevel=1)
        return graph.forward

    inductor.__call__ = compile_or_not


def _is_ours(tensor: Tensor) -> bool:
    return tensor.device.type in (NAME, shown_device().type)


def compile_as_for_cuda() -> None:
    """Makes `torch.compile` accept and refuse what it does for a card.

    Only `fullgraph` makes tracing for Inductor worth its seconds, as that can refuse a model.
    """
    original = torch.compile

    @wraps(original)
    def compile_or_not(model: Any = None, **options: Any) -> Any:
        if model is None:
            return lambda model: compile_or_not(model, **options)
        _show_cuda_to_dynamo()
        compiled = original(model, **options)  # which refuses bad options
        if options.get("backend") not in (None, "inductor") or options.get("disable"):
            return compiled
        warnings.warn(_UNFUSED, stacklevel=1)
        if not options.get("fullgraph"):
            return torch._dynamo.run(model)
        return original(model, **{**options, "backend": "eager", "mode": None, "options": None})

    torch.compile = compile_or_not


@cache
def _show_cuda_to_dynamo() -> None:
    """Makes Dynamo report "cuda" for our tensors, or it would take the branch for the CPU."""
    from torch._dynamo.variables import ConstantVariable, TensorVariable

    def answer(name: str, value: object) -> None:
        original = getattr(TensorVariable, f"method_attr_{name}")

        def attribute(self: Any, translator: Any) -> Any:
            is_ours = self.device is not None and self.device.type == NAME
            return ConstantVariable.create(value) if is_ours else original(self, translator)

        setattr(TensorVariable, f"method_attr_{name}", attribute)

    answer("device", shown_device())
    answer("is_cuda", True)
