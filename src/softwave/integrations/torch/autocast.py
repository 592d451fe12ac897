"""`torch.autocast`, with the choices that PyTorch makes for its own GPUs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from softwave.integrations.torch.dispatch import AUTOCAST, KEY, library, overload
from softwave.integrations.torch.gpu import NAME

# As in ATen/autocast_mode.h. Of each, the overloads count that this PyTorch casts on a card.
_LOWER = """
    _convolution conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d
    convolution prelu addmm addmv addr matmul einsum mm mv linalg_vecdot linear addbmm baddbmm bmm
    chain_matmul linalg_multi_dot _thnn_fused_lstm_cell _thnn_fused_gru_cell lstm_cell gru_cell
    rnn_tanh_cell rnn_relu_cell _scaled_dot_product_flash_attention scaled_dot_product_attention
"""
_SINGLE = """
    acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan pow softplus
    layer_norm native_layer_norm group_norm rms_norm frobenius_norm nuclear_norm norm
    cosine_similarity poisson_nll_loss cosine_embedding_loss nll_loss nll_loss2d
    hinge_embedding_loss kl_div l1_loss smooth_l1_loss huber_loss mse_loss margin_ranking_loss
    multilabel_margin_loss soft_margin_loss triplet_margin_loss multi_margin_loss
    binary_cross_entropy_with_logits dist pdist cdist renorm logsumexp upsample_nearest1d
    upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d _upsample_nearest_exact2d
    _upsample_nearest_exact3d upsample_linear1d upsample_bilinear2d _upsample_bilinear2d_aa
    upsample_trilinear3d upsample_bicubic2d _upsample_bicubic2d_aa
"""
_SINGLE_BY_DEFAULT = (
    "prod softmax log_softmax cumprod cumsum linalg_vector_norm linalg_matrix_norm sum"
)
_WIDEST = (
    "addcdiv addcmul atan2 bilinear cross dot vdot grid_sampler index_put tensordot scatter_add"
)

_others = torch.library.Library("_", "IMPL")


def install() -> None:
    _others.fallback(torch.library.fallthrough_kernel, f"Autocast{KEY}")
    for name, policy in policies():
        library.impl(name, partial(_run, name, policy), f"Autocast{KEY}")


def policies() -> Iterator[tuple[str, Callable[..., Any]]]:
    """Each overload that autocast changes, with the function that calls it."""
    for operations, policy in (
        (_LOWER, _in_lower_precision),
        (_SINGLE, _in_single_precision),
        (_SINGLE_BY_DEFAULT, _with_single_result),
        (_WIDEST, _in_widest_type),
        ("binary_cross_entropy", _refuse),
    ):
        for operation in operations.split():
            for schema in torch._C._jit_get_schemas_for_operator(f"aten::{operation}"):
                name = f"{operation}.{schema.overload_name}".rstrip(".")
                if _is_cast_on_a_card(f"aten::{name}"):
                    yield name, policy


def _is_cast_on_a_card(name: str) -> bool:
    return bool(
        torch._C._dispatch_has_kernel(name)
        and torch._C._dispatch_has_kernel_for_dispatch_key(name, "AutocastCUDA")
    )


def _refuse(*_: object, **__: object) -> None:
    raise RuntimeError(
        "binary_cross_entropy and BCELoss are unsafe to autocast, and a card refuses them too: "
        "use binary_cross_entropy_with_logits or BCEWithLogitsLoss"
    )


def _is_eligible(value: object) -> bool:
    if not isinstance(value, Tensor):
        return False
    return bool(value.is_floating_point() and not value.is_cpu and value.dtype != torch.float64)


def _run(name: str, policy: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with torch._C._ExcludeDispatchKeyGuard(AUTOCAST), torch._C.DisableTorchFunction():
        return policy(overload(name), args, kwargs)


def _in_type(dtype: torch.dtype, op: Any, args: Any, kwargs: Any) -> Any:
    return op(
        *tree_map(lambda each: each.to(dtype) if _is_eligible(each) else each, args), **kwargs
    )


def _in_lower_precision(op: Any, args: Any, kwargs: Any) -> Any:
    return _in_type(torch.get_autocast_dtype(NAME), op, args, kwargs)


def _in_single_precision(op: Any, args: Any, kwargs: Any) -> Any:
    return _in_type(torch.float32, op, args, kwargs)


def _with_single_result(op: Any, args: Any, kwargs: Any) -> Any:
    """Calls an operation for an f32 result, unless the caller names a `dtype`."""
    given = dict(zip((each.name for each in op._schema.arguments), args, strict=False)) | kwargs
    if _is_eligible(args[0]) and given.get("dtype") is None:
        given["dtype"] = torch.float32
    return op(**given)


def _in_widest_type(op: Any, args: Any, kwargs: Any) -> Any:
    dtype = torch.get_autocast_dtype(NAME)
    for tensor in filter(_is_eligible, tree_leaves(args)):
        if torch.float32 in (dtype, tensor.dtype):
            dtype = torch.float32
        elif tensor.dtype != dtype:
            raise RuntimeError(
                f"Unexpected floating ScalarType: {op.name()} was given {tensor.dtype} under "
                f"autocast to {dtype}, which a card refuses too. Convert it to that or to float32"
            )
    return _in_type(dtype, op, args, kwargs)
