"""What PyTorch's own kernels refuse, on the CPU and on a card, and ours could compute anyway.

They apply to the user's calls only, as our kernels and PyTorch's decompositions call each other
more freely. A check takes the arguments that it needs by their names in the schema. One of a
tensor's values stops a kernel, as on a card, and so is raised by the next wait.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from softwave.integrations.torch.launching import (
    BadIndex,
    broadcast_strides,
    each,
    is_whole,
    widened,
    wrapped,
)
from softwave.integrations.torch.layouts import check_apart

Check = Callable[..., None]
Sizes = Sequence[int]

# By the operation's name, which its in-place and `out` forms share.
CHECKS: defaultdict[str, list[Check]] = defaultdict(list)

_OUT_OF_EXACT_TYPE = """
    mm bmm addmm addmv addbmm baddbmm dot vdot linalg_cross kthvalue topk sort max min amax amin
    aminmax argmax argmin median nanmedian mode _softmax _log_softmax native_batch_norm avg_pool2d
    avg_pool3d log_sigmoid_forward softshrink hardshrink heaviside renorm norm linalg_vector_norm
    gather take masked_select nonzero index_select index_copy index_add index_reduce scatter
    scatter_add scatter_reduce tril triu multinomial histc bucketize searchsorted lu_unpack
    _linalg_det _linalg_slogdet _linalg_solve_ex linalg_cholesky_ex linalg_qr linalg_lu
    linalg_lu_factor_ex linalg_lu_solve linalg_inv_ex
"""
EXACT_OUT = frozenset(_OUT_OF_EXACT_TYPE.split())
_TYPES: dict[str, Callable[[torch.dtype], bool]] = {
    """mm bmm mv addmm addmv addbmm baddbmm dot vdot isin kthvalue topk median nanmedian argmax
    argmin histc bucketize index_reduce geometric arange linspace max_pool2d_with_indices
    max_pool3d_with_indices reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d
    replication_pad2d replication_pad3d""": lambda dtype: dtype is not torch.bool,
    """adaptive_max_pool2d adaptive_max_pool3d max_unpool2d max_unpool3d multi_margin_loss
    multilabel_margin_loss_forward log_sigmoid_forward glu rrelu_with_noise hardshrink log_normal
    grid_sampler_2d _embedding_bag _embedding_bag_forward_only
    binary_cross_entropy""": lambda dtype: dtype.is_floating_point,
    """upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d
    _upsample_nearest_exact2d
    _upsample_nearest_exact3d""": lambda dtype: dtype.is_floating_point or dtype is torch.uint8,
    "_logcumsumexp": lambda dtype: not is_whole(dtype),
    "im2col": lambda dtype: not is_whole(dtype) or dtype is torch.bool,
    "convolution_overrideable": lambda dtype: dtype not in (torch.bool, torch.uint8),
    "_cdist_forward _pdist_forward": lambda dtype: dtype in (torch.float32, torch.float64),
}


def _checks(operations: str) -> Callable[[Check], Check]:
    def register(check: Check) -> Check:
        for operation in operations.split():
            CHECKS[operation].append(check)
        return check

    return register


def _require(holds: object, what: str) -> None:
    if not holds:
        raise RuntimeError(f"expected {what}")


def _supports(is_supported: Callable[[torch.dtype], bool], name: str, /, **given: Any) -> None:
    dtype = next(each.dtype for each in given.values() if isinstance(each, Tensor))
    if not is_supported(dtype):
        raise RuntimeError(f'"{name}" is not implemented for {dtype}, on a card either')


for _operations, _is_supported in _TYPES.items():
    for _name in _operations.split():
        CHECKS[_name].append(partial(_supports, _is_supported, _name))


def _same_type(x: Tensor, *others: Tensor | None) -> None:
    for other in others:
        if other is not None:
            _require(other.dtype == x.dtype, f"scalar type {x.dtype}, but found {other.dtype}")


def _within(x: Tensor, least: int, end: int) -> None:
    torch._assert_async(((x >= least) & (x < end)).all())


@_checks("gather index_select take masked_select kthvalue cat")
def _out_is_apart(out: Tensor | None = None, values: Tensor | None = None, **given: Any) -> None:
    given.pop("indices", None)
    if (out := values if out is None else out) is not None:
        check_apart(out, *tree_leaves(given))


# Random numbers


@_checks("normal")
def _deviation(std: Any, **_: Any) -> None:
    _require(isinstance(std, Tensor) or std >= 0, f"std >= 0.0, but found std {std}")


@_checks("log_normal")
def _positive_deviation(std: float, **_: Any) -> None:
    _require(std > 0, f"std > 0.0, but found std={std}")


@_checks("bernoulli")
def _probability_type(p: Any = None, **_: Any) -> None:
    _require(not isinstance(p, Tensor) or p.is_floating_point(), "floating point probabilities")


@_checks("native_dropout")
def _dropout(p: float, train: bool | None, **_: Any) -> None:
    _require(train is False or 0 <= p <= 1, f"a dropout probability in [0, 1], but got {p}")


@_checks("randperm")
def _permutation(n: int, out: Tensor, **_: Any) -> None:
    if out.is_floating_point():
        most = int(2 / torch.finfo(out.dtype).eps)
    else:
        most = 1 if out.dtype is torch.bool else torch.iinfo(out.dtype).max
    _require(n - 1 <= most, f"a permutation that {out.dtype} can hold, but n is {n}")


# Losses


@_checks("binary_cross_entropy")
def _probabilities(self: Tensor, target: Tensor, weight: Tensor | None, **_: Any) -> None:
    _same_type(self, target)
    if weight is not None:
        broadcast_strides(weight.shape, weight.stride(), self.shape)
    formula = "require(x >= 0 && x <= 1 && y >= 0 && y <= 1);"
    x, y = torch.broadcast_tensors(self.squeeze(), target.squeeze())
    each("binary_cross_entropy", formula, x.shape, x.dtype, x=x, y=y)


@_checks("mse_loss smooth_l1_loss huber_loss")
def _real_difference(self: Tensor, target: Tensor, **_: Any) -> None:
    dtype = torch.result_type(self, target)
    _require(dtype.is_floating_point, f"a floating point input or target, but got {dtype}")


@_checks("nll_loss_forward nll_loss2d_forward multi_margin_loss")
def _class_weights(self: Tensor, weight: Tensor | None, **_: Any) -> None:
    _same_type(self, weight)
    _require(weight is None or weight.dim() <= 1, "a vector of weights, one for each class")


@_checks("multi_margin_loss multilabel_margin_loss_forward")
def _long_target(target: Tensor, **_: Any) -> None:
    _require(target.dtype is torch.int64, f"a target of torch.int64, but found {target.dtype}")


@_checks("multilabel_margin_loss_forward")
def _labels(self: Tensor, target: Tensor, **_: Any) -> None:
    _within(target, -1, (self.shape or (1,))[-1])


# Indices


@_checks("index_fill index_copy take put")
def _long_index(index: Tensor, **_: Any) -> None:
    if index.dtype is not torch.int64:
        raise BadIndex(f"expected an index of torch.int64, but got {index.dtype}")


@_checks("index_add index_reduce")
def _source(self: Tensor, source: Tensor, **_: Any) -> None:
    _same_type(self, source)
    _require(source.dim() or not self.dim(), f"a source of {self.dim()} dimensions, not of 0")


@_checks("isin")
def _members(test_elements: Tensor | None = None, **_: Any) -> None:
    _require(test_elements is None or test_elements.dtype is not torch.bool, "numbers, not bool")


@_checks("max_unpool2d max_unpool3d")
def _unpooled_places(indices: Tensor, output_size: Sizes, **_: Any) -> None:
    _within(indices, 0, torch.Size(output_size).numel())


@_checks("_embedding_bag _embedding_bag_forward_only")
def _bags(
    weight: Tensor, indices: Tensor, offsets: Tensor, per_sample_weights: Tensor | None, **_: Any
) -> None:
    _same_type(weight, per_sample_weights)
    for name, tensor in (("indices", indices), ("offsets", offsets)):
        _require(tensor.dtype in (torch.int32, torch.int64), f"{name} of int32 or int64")
    _within(offsets[:1], 0, 1)
    _within(offsets, 0, len(indices) + 1)


@_checks("searchsorted")
def _sorter(sorted_sequence: Tensor, sorter: Tensor | None, **_: Any) -> None:
    if sorter is not None:
        fits = sorter.shape == sorted_sequence.shape and sorter.dtype is torch.int64
        _require(fits, "a sorter of torch.int64, with the shape of the sequence")


@_checks("repeat_interleave")
def _repeats(repeats: Tensor, **_: Any) -> None:
    _require(repeats.dtype in (torch.int32, torch.int64), "repeats of int32 or int64")


@_checks("mode")
def _dimension(self: Tensor, dim: int, **_: Any) -> None:
    wrapped(dim, self.dim())


# Layers


@_checks("native_layer_norm native_group_norm native_batch_norm _native_batch_norm_legit")
@_checks("_batch_norm_with_update")
def _normalisation(input: Tensor, normalized_shape: Sizes | None = None, **given: Any) -> None:
    for name in ("weight", "bias", "running_mean", "running_var"):
        if (values := given.get(name)) is None:
            continue
        if values.dtype != widened(input.dtype):
            _same_type(input, values)
        if normalized_shape is not None:
            wanted = list(normalized_shape)
            _require(list(values.shape) == wanted, f"a {name} of the normalized_shape {wanted}")
        else:
            _require(values.dim() == 1, f"the {name} to be a vector, not {list(values.shape)}")


@_checks("convolution_overrideable")
def _convolution(
    input: Tensor,
    weight: Tensor,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    **_: Any,
) -> None:
    _window(weight.shape[2:], dilation, padding, stride)
    if transposed:
        fields = input.shape[2:], weight.shape[2:], stride, padding, dilation, output_padding
        for length, size, step, margin, spacing, extra in zip(*fields, strict=False):
            _require(extra < max(step, spacing), "less output padding than stride or dilation")
            places = (length - 1) * step - 2 * margin + spacing * (size - 1) + extra + 1
            _require(places > 0, f"a positive output size, but it would be {places}")


@_checks("im2col col2im")
def _window(kernel_size: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes, **_: Any) -> None:
    is_valid = min(*kernel_size, *dilation, *stride) > 0 and min(padding) >= 0
    _require(is_valid, "a positive kernel size, dilation and stride, and no negative padding")


@_checks("im2col max_pool2d_with_indices avg_pool2d")
def _images(self: Tensor, **_: Any) -> None:
    _require(0 not in self.shape[-3:], f"images that are not empty, but got {list(self.shape)}")


@_checks("max_pool3d_with_indices avg_pool3d")
def _volumes(self: Tensor, **_: Any) -> None:
    _require(0 not in self.shape[-4:], f"volumes that are not empty, but got {list(self.shape)}")


@_checks("avg_pool3d")
def _volume_holds_window(self: Tensor, kernel_size: Sizes, **_: Any) -> None:
    sizes = list(kernel_size) * (3 // max(len(kernel_size), 1))
    fits = all(n >= size for n, size in zip(self.shape[-3:], sizes, strict=False))
    _require(fits, f"an input no smaller than the kernel {sizes}, but got {list(self.shape)}")


@_checks("grid_sampler_2d")
def _grid(input: Tensor, grid: Tensor, **_: Any) -> None:
    _same_type(input, grid)


# Algebra


@_checks("_cdist_forward")
def _distances(x1: Tensor, x2: Tensor, p: float, **_: Any) -> None:
    _same_type(x1, x2)
    _require(p >= 0, f"a p that is not negative, but got {p}")


@_checks("linalg_cross")
def _cross(self: Tensor, other: Tensor, **_: Any) -> None:
    _same_type(self, other)


@_checks("linalg_lu_solve")
def _pivots(LU: Tensor, pivots: Tensor, **_: Any) -> None:
    fits = pivots.dtype is torch.int32 and pivots.shape == LU.shape[:-1]
    _require(fits, f"pivots of torch.int32 and shape {list(LU.shape[:-1])}")


@_checks("polygamma")
def _order(n: int, **_: Any) -> None:
    _require(n >= 0, f"an order that is not negative, but got {n}")
