"""Carries out every overload of the operations in `expressions`, each as one kernel."""

from __future__ import annotations

from functools import cached_property, lru_cache, reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor

from softwave.integrations.torch.dispatch import fit, implements
from softwave.integrations.torch.fallback import Declined
from softwave.integrations.torch.launching import Cast, Out, Own, broadcast_strides, each, widened
from softwave.integrations.torch.layouts import check_target, following
from softwave.integrations.torch.memory import empty
from softwave.integrations.torch.ops.expressions import ALSO_COMPLEX, EXPRESSIONS, Expression

_MASKS = ("condition", "mask")
_OPTIONS = ("approximate", "rounding_mode", "self_is_result", "is_result", "decimals")


class _Result(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    working: torch.dtype


class _Pointwise:
    def __init__(self, name: str, schema: Any, expression: Expression) -> None:
        self._name, self._schema, self._expression = name, schema, expression
        self._is_in_place = schema.name.endswith("_") and not schema.name.endswith("__")
        self._result = lru_cache(1024)(self._work_out)
        self._try_out = lru_cache(1024)(self._try_with_out)

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        return {a.name: a.default_value for a in self._schema.arguments if not a.is_out}

    @cached_property
    def _out(self) -> str | None:
        return next((a.name for a in self._schema.arguments if a.is_out), None)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Tensor:
        out = args[0] if self._is_in_place else kwargs.pop(self._out) if self._out else None
        given = {**self._defaults, **dict(zip(self._defaults, args, strict=False)), **kwargs}
        shape, strides, dtype, working = self._result(*map(_signature, given.values()))
        if out is None:
            out = empty(shape, dtype, strides)
        else:
            if self._is_in_place and out.shape != shape:
                raise RuntimeError(
                    f"output with shape {list(out.shape)} doesn't match the broadcast shape "
                    f"{list(shape)}"
                )
            if out.dtype != dtype and not self._is_in_place:
                self._try_out(out.dtype, *map(_signature, given.values()))
            fit(out, shape, dtype)
            check_target(out, *given.values())
        text = self._expression
        if not isinstance(text, str):
            text = text(working, **given)
        rounds = dtype is torch.bool and working is not widened(working)
        operands = {
            name: Own(value)
            if name in _MASKS
            else Cast(_rounded(value, working) if rounds else value)
            for name, value in given.items()
            if value is not None and name not in _OPTIONS
        }
        formula = f"result = convert<decltype(result)>({text});"
        each(self._name, formula, shape, working, result=Out(out), **operands)
        return out

    def _work_out(self, *signatures: Any) -> _Result:
        tensors = [each for each in signatures if isinstance(each, tuple)]
        shape = reduce(_broadcast, (each[1] for each in tensors))
        strides = following(
            shape, *(broadcast_strides(sizes, own, shape) for _, sizes, own in tensors)
        )
        early, result = self._on_cpu(signatures)
        working = dtype = result.dtype
        inputs = [each for each in early if isinstance(each, Tensor | int | float | complex)]
        common = torch.result_type(inputs[0], inputs[-1])
        if dtype is torch.bool or common.is_complex:
            working = common if self._name not in ("where", "masked_fill") else dtype
        if working.is_complex and self._name not in ALSO_COMPLEX:
            raise Declined(f"on {working}")
        return _Result(shape, strides, dtype, working)

    def _try_with_out(self, dtype: torch.dtype, *signatures: Any) -> None:
        self._on_cpu(signatures, **{self._out or "": torch.empty(0, dtype=dtype, device="cpu")})

    def _on_cpu(self, signatures: tuple[Any, ...], **out: Tensor) -> tuple[list[Any], Tensor]:
        """Tries the operation on the CPU.

        The CPU's kernel knows the result's type and what to refuse. It is shown only ones.
        """
        named = dict(zip(self._defaults, map(_stand_in, signatures), strict=True))
        late = {
            a.name: named[a.name] for a in self._schema.arguments if a.kwarg_only and not a.is_out
        }
        early = [value for name, value in named.items() if name not in late]
        with torch._C._DisableTorchDispatch():
            return early, getattr(torch.ops.aten, self._name)(*early, **late, **out)


def _signature(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.dtype, value.shape, value.stride()
    return value if value is None or isinstance(value, str) else type(value)


def _stand_in(signature: Any) -> Any:
    if isinstance(signature, tuple):
        return torch.ones((1,) if signature[1] else (), dtype=signature[0], device="cpu")
    return signature(1) if isinstance(signature, type) else signature


def _rounded(value: Any, dtype: torch.dtype) -> Any:
    return torch.tensor(value, dtype=dtype, device="cpu") if type(value) is float else value


def _broadcast(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    a, b = (1,) * (len(b) - len(a)) + tuple(a), (1,) * (len(a) - len(b)) + tuple(b)
    for axis, (p, q) in enumerate(zip(a, b, strict=True)):
        if p != q and 1 not in (p, q):
            raise RuntimeError(
                f"The size of tensor a ({p}) must match the size of tensor b ({q}) at "
                f"non-singleton dimension {axis}"
            )
    return tuple(q if p == 1 else p for p, q in zip(a, b, strict=True))


def _is_ours(name: str, schema: Any) -> bool:
    """Whether an overload should get a generated kernel.

    TorchScript's own overloads have no kernels, and autograd must see through composite ones.
    """
    full = f"aten::{name}"
    return (
        torch._C._dispatch_has_kernel(full)
        and not torch._C._dispatch_has_kernel_for_dispatch_key(full, "CompositeImplicitAutograd")
        and len(schema.returns) == 1
        and name != "polygamma_"  # its arguments have another order
    )


for _operation, _expression in EXPRESSIONS.items():
    for _form in (_operation, f"{_operation}_"):
        for _schema in torch._C._jit_get_schemas_for_operator(f"aten::{_form}"):
            _name = f"{_form}.{_schema.overload_name}".rstrip(".")
            if _is_ours(_name, _schema):
                implements(_name)(_Pointwise(_operation, _schema, _expression))
