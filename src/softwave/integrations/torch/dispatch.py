"""Finds what carries out each operation: our kernel, or PyTorch's own account of it in others."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._decomp import decomposition_table

from softwave.integrations.torch.fallback import Declined, UnsupportedOperation, fall_back
from softwave.integrations.torch.gpu import NAME, gpu
from softwave.integrations.torch.preconditions import CHECKS, EXACT_OUT
from softwave.runtime.clock import inside_softwave
from softwave.runtime.operations import current_operation

Kernel = Callable[..., Any]
K = TypeVar("K", bound=Kernel)

KEY = "PrivateUse1"
AUTOCAST = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastPrivateUse1)
library = torch.library.Library("aten", "IMPL")
_everything_else = torch.library.Library("_", "IMPL")
_kernels: dict[str, Kernel] = {}
_DEEPEST_NESTING = 3  # of one operation's decomposition in itself


class _Decomposing(threading.local):
    ops: tuple[object, ...] = ()


_decomposing = _Decomposing()


def implements(*names: str) -> Callable[[K], K]:
    """Registers a kernel for some operations.

    Names are overloads, as in sum.dim_IntList. The in-place and `out` forms follow from them.
    """

    def register(kernel: K) -> K:
        _kernels.update(dict.fromkeys(names, kernel))
        return kernel

    return register


def composite(name: str) -> Callable[[K], K]:
    """Registers a function of other operations, through which autograd finds the gradient."""

    def register(kernel: K) -> K:
        def checked(*args: Any, **kwargs: Any) -> Any:
            if current_operation.name is None:
                _check(name, args, kwargs)
            return kernel(*args, **kwargs)

        library.impl(name, checked, f"Autograd{KEY}")
        return implements(name)(kernel)

    return register


def overload(name: str) -> Any:
    packet, _, which = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet), which or "default")


def decomposed(name: str, *args: Any, **kwargs: Any) -> Any:
    return _decompose(overload(name), *args, **kwargs)


def _check_cast(dtype: torch.dtype, out: Tensor) -> None:
    if dtype != out.dtype and not torch.can_cast(dtype, out.dtype):
        raise RuntimeError(
            f"result type {dtype} can't be cast to the desired output type {out.dtype}"
        )


def fit(out: Tensor, shape: Sequence[int], dtype: torch.dtype) -> None:
    """Readies an `out` argument for a result."""
    _check_cast(dtype, out)
    if out.shape != shape:
        out.resize_(shape)


def hide_from_compiler(function: Kernel) -> None:
    """Keeps Dynamo from tracing a function and all that it calls."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))


def install() -> None:
    for entrance in (_enter, _run_other):
        hide_from_compiler(entrance)
    for name, kernel in _kernels.items():
        label = f"aten::{name.partition('.')[0]}"
        library.impl(name, partial(_enter, name, label, kernel), KEY)
    _everything_else.fallback(_run_other, KEY)
    for layout in ("Sparse", "SparseCsr", "NestedTensor", "Quantized"):
        _everything_else.fallback(partial(_refuse_layout, layout), f"{layout}{KEY}")


def _refuse_layout(layout: str, op: Any, /, *_: object, **__: object) -> None:
    raise UnsupportedOperation(
        f"the {NAME} device has only dense tensors, and {op.name()} needs the kind {layout}"
    )


@inside_softwave
def _enter(op: Any, label: str, kernel: Kernel, /, *args: Any, **kwargs: Any) -> Any:
    """Calls a kernel.

    The operations that a kernel calls in turn are hidden from the user's modes and casts.
    """
    is_outermost = current_operation.name is None
    try:
        if not is_outermost:
            return kernel(*args, **kwargs)
        current_operation.name = label
        with torch._C.DisableTorchFunction():
            if gpu.current.stream and torch._C._any_requires_grad(*args):
                gpu.differentiated.add(gpu.current.stream)
            if not torch.is_autocast_enabled(NAME):
                _check(op, args, kwargs)
                return kernel(*args, **kwargs)
            with torch._C._ExcludeDispatchKeyGuard(AUTOCAST):
                _check(op, args, kwargs)
                return kernel(*args, **kwargs)
    except Declined as declined:
        lack = str(declined)
    finally:
        if is_outermost:
            current_operation.name = None
    with torch._C.DisableTorchFunction():
        return fall_back(overload(op) if isinstance(op, str) else op, args, kwargs, lack)


def _check(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    checks, defaults = _preconditions(op)
    if checks:
        given = defaults | dict(zip(defaults, args, strict=False)) | kwargs
        for check in checks:
            check(**given)


@cache
def _preconditions(op: Any) -> tuple[Sequence[Kernel], dict[str, Any]]:
    """Returns an operation's checks, and its arguments' defaults by name and in order."""
    schema = (overload(op) if isinstance(op, str) else op)._schema
    checks = CHECKS.get(schema.name.removeprefix("aten::").removesuffix("_"), ())
    return checks, {argument.name: argument.default_value for argument in schema.arguments}


def _run_other(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _enter(op, op._schema.name, _derived(op), *args, **kwargs)


def _decline(*_: object, **__: object) -> None:
    raise Declined


@cache
def _derived(op: Any) -> Kernel:
    outs = [argument.name for argument in op._schema.arguments if argument.is_out]
    if functional := _functional(op):
        ours = _kernels.get(functional.name().removeprefix("aten::"))
        if ours or functional in decomposition_table:
            kernel = ours or partial(_decompose, functional)
            is_exact = op._schema.name.removeprefix("aten::") in EXACT_OUT
            return partial(_into, kernel, outs, is_exact) if outs else partial(_in_place, kernel)
    return partial(_decompose, op) if op in decomposition_table else _decline


def _functional(op: Any) -> Any:
    """The overload that returns what this one writes into an argument."""

    def inputs(each: Any) -> list[tuple[str, str]]:
        return [(a.name, str(a.type)) for a in each._schema.arguments if not a.is_out]

    name = op._schema.name.removeprefix("aten::").removesuffix("_")
    if op.namespace != "aten" or not op._schema.is_mutable or not hasattr(torch.ops.aten, name):
        return None
    packet = getattr(torch.ops.aten, name)
    siblings = (getattr(packet, which) for which in packet.overloads())
    return next((s for s in siblings if not s._schema.is_mutable and inputs(s) == inputs(op)), None)


def _into(kernel: Kernel, names: list[str], is_exact: bool, /, *args: Any, **kwargs: Any) -> Any:
    outs = [kwargs.pop(name) for name in names]
    results = kernel(*args, **kwargs)
    for out, result in zip(outs, results if len(outs) > 1 else [results], strict=True):
        if is_exact and out.dtype != result.dtype:
            raise RuntimeError(f"Expected out tensor to have dtype {result.dtype}, not {out.dtype}")
        fit(out, result.shape, result.dtype)
        out.copy_(result)
    return tuple(outs) if len(outs) > 1 else outs[0]


def _in_place(kernel: Kernel, target: Tensor, /, *args: Any, **kwargs: Any) -> Tensor:
    result = kernel(target, *args, **kwargs)
    _check_cast(result.dtype, target)
    return target.copy_(result)


def _decompose(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Runs an operation as PyTorch's decomposition of it.

    Some decompositions end in a primitive that is defined by the operation itself.
    """
    outer = _decomposing.ops
    if outer.count(op) >= _DEEPEST_NESTING:
        raise Declined
    _decomposing.ops = (*outer, op)
    try:
        result = decomposition_table[op](*args, **kwargs)
    finally:
        _decomposing.ops = outer
    if result is NotImplemented:
        raise Declined("with these arguments")
    return result
