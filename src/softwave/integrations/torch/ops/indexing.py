"""Reading and writing by indices. A bad index stops the kernel, and is raised by the next wait."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from softwave.integrations.torch.dispatch import Kernel, implements
from softwave.integrations.torch.fallback import Declined
from softwave.integrations.torch.launching import (
    At,
    Given,
    Out,
    Own,
    broadcast_strides,
    coordinate,
    each,
    is_whole,
    position,
    with_stride,
    wrapped,
)
from softwave.integrations.torch.layouts import check_target, like
from softwave.integrations.torch.memory import empty, torch_device
from softwave.integrations.torch.ops.copies import converted, copy, fill, zero

_CHANGES = {"prod": "old * x", "amax": "larger(old, x)", "amin": "smaller(old, x)"}
_OLD_NAMES = {"add": "sum", "multiply": "prod"}
_SUM_RUNS = """
long start = starts[at];
if (at && starts[at - 1] == start) return;
T total = convert<T>(y[start]);
for (long n = at; n < count && starts[n] == start; n++) total += convert<T>(x[order[n] * step]);
y[start] = convert<y_type>(total);
"""


class Pick(NamedTuple):
    """Indices along one axis of a tensor."""

    index: Tensor
    strides: Sequence[int]  # of the indices, for each axis of the selection
    axis: int


class Selection(NamedTuple):
    """Elements of a tensor: each axis of `shape` follows one of its axes, or else the picks."""

    shape: Sequence[int]
    axes: Sequence[int | None]
    picks: Sequence[Pick]
    from_end: bool = False  # negative indices are allowed
    in_order: bool = False  # sums repeat exactly, as a card's do for this operation

    def _locate(self, tensor: Tensor) -> tuple[str, dict[str, Any]]:
        sizes, strides = tensor.shape or (1,), tensor.stride() or (1,)
        moves = [0 if axis is None else strides[axis] for axis in self.axes]
        operands: dict[str, Any] = {"base": At(tensor, moves)}
        terms = ["base"]
        for n, (index, index_strides, axis) in enumerate(self.picks):
            if index.dtype not in (torch.int64, torch.int32):
                raise IndexError(f"indices must be int64 or int32, not {index.dtype}")
            if not sizes[axis] and 0 not in self.shape:
                raise IndexError(f"an index is out of bounds for dimension {axis} with size 0")
            operands |= {f"index{n}": Own(index, index_strides), f"size{n}": sizes[axis]}
            operands[f"step{n}"] = strides[axis]
            terms.append(
                f"checked(index{n}, size{n}, {f'-size{n}' if self.from_end else 0}) * step{n}"
            )
        return f"auto place = {' + '.join(terms)};", operands

    def read(self, tensor: Tensor) -> Tensor:
        y, (locate, operands) = empty(self.shape, tensor.dtype), self._locate(tensor)
        each("gather", f"{locate} y = *place;", self.shape, None, y=Out(y), **operands)
        return y

    def write(self, tensor: Tensor, values: Any, how: str | None = None) -> Tensor:
        """Writes to the selected elements.

        `values` is a number or an operand. `how` joins them with what is there, atomically.
        """
        check_target(tensor)
        if not isinstance(values, Tensor | Given):
            values = fill(empty((), tensor.dtype), values)
        given = values.value if isinstance(values, Given) else values
        if given.dtype != tensor.dtype:
            raise RuntimeError(f"cannot put values of {given.dtype} in a tensor of {tensor.dtype}")
        in_order = self.in_order or torch.are_deterministic_algorithms_enabled()
        if how == "sum" and not is_whole(tensor.dtype) and in_order:
            return self._add_in_order(tensor, values)
        if how and tensor.element_size() < 4:
            dtype = torch.float32 if tensor.is_floating_point() else torch.int32
            return copy(tensor, self._change(converted(tensor, dtype), values, how))
        return self._change(tensor, values, how)

    def _change(self, tensor: Tensor, values: Any, how: str | None) -> Tensor:
        locate, operands = self._locate(tensor)
        if how is None:
            change = "*place = x;"
        elif how == "sum":
            change = "add_to(place, x);"
        elif tensor.is_complex():
            raise Declined(f"on {tensor.dtype}")
        else:
            change = f"update(place, [&](T old) {{ return {_CHANGES[how]}; }});"
        order = position(self.shape)  # the threads follow it
        name, dtype = f"scatter_{how}" if how else "scatter", how and tensor.dtype
        each(name, locate + change, self.shape, dtype, order=order, x=values, **operands)
        return tensor

    def _add_in_order(self, tensor: Tensor, values: Any) -> Tensor:
        """Sorts the rows of values by where they go, and gives each run of rows to one thread."""
        if 0 in self.shape:
            return tensor
        locate, operands = self._locate(tensor)
        moves = operands["base"].strides
        picked = [
            axis is None or any(pick.strides[n] for pick in self.picks)
            for n, axis in enumerate(self.axes)
        ]
        rows = [
            size if is_picked else 1 for size, is_picked in zip(self.shape, picked, strict=True)
        ]
        starts, origin = empty(rows, torch.int64), At(tensor, [0] * len(rows))
        formula = f"{locate} y = place - origin;"
        each("locate", formula, rows, torch.int64, y=Out(starts), origin=origin, **operands)
        starts, order = starts.view(-1).sort(stable=True)
        if isinstance(values, Given):
            values = values.value.as_strided(self.shape, values.strides)
        outer = [n for n, is_picked in enumerate(picked) if is_picked]
        inner = [n for n, is_picked in enumerate(picked) if not is_picked]
        row = [self.shape[n] for n in inner]
        terms = values.expand(self.shape).permute(outer + inner).reshape(len(order), *row)
        shape, still = terms.shape, [0] * terms.dim()
        each(
            "sum_runs",
            _SUM_RUNS,
            shape,
            tensor.dtype,
            position=position(shape),
            at=coordinate(0, len(shape)),
            count=len(order),
            y=At(tensor, [0, *(moves[n] for n in inner)]),
            x=At(terms, with_stride(terms.stride(), 0)),
            step=terms.stride(0),
            starts=At(starts, still),
            order=At(order, still),
        )
        return tensor

    def reduce(self, tensor: Tensor, values: Any, how: str, include_self: bool = True) -> Tensor:
        how = _OLD_NAMES.get(how, how)
        if how not in ("sum", "mean", *_CHANGES):
            raise RuntimeError(f"reduce must be sum, prod, mean, amax or amin, not {how!r}")
        if not include_self:
            self.write(tensor, values if how in ("amax", "amin") else int(how == "prod"))
        self.write(tensor, values, "sum" if how == "mean" else how)
        if how == "mean":
            counts = self.write(fill(like(tensor, torch.int32), include_self), 1, "sum")
            tensor.div_(
                counts.clamp_(min=1), rounding_mode="floor" if is_whole(tensor.dtype) else None
            )
        return tensor


def _by_indices(x: Tensor, indices: Sequence[Tensor | None]) -> Selection:
    """Selects elements as NumPy's advanced indexing does."""
    found: dict[int, Tensor] = {}
    axis = 0
    for index in indices:
        if index is not None and index.dtype in (torch.bool, torch.uint8):
            if index.shape != x.shape[axis : axis + index.dim()]:
                raise IndexError(
                    f"The shape of the mask {list(index.shape)} does not match the shape of the "
                    f"indexed tensor {list(x.shape)} at index {axis}"
                )
            found.update(enumerate(nonzero(index.to(torch_device())).unbind(1), axis))
            axis += index.dim()
            continue
        if index is not None:
            found[axis] = index.to(torch_device())
        axis += 1
    if axis > x.dim():
        raise IndexError(f"too many indices for tensor of dimension {x.dim()}")
    shapes = [index.shape for index in found.values()]
    try:
        block = torch.broadcast_tensors(*found.values())[0].shape if len(shapes) > 1 else shapes[0]
    except RuntimeError:
        raise IndexError(f"indexing tensors could not be broadcast together: {shapes}") from None
    first = min(found) if max(found) - min(found) < len(found) else 0
    others: list[int | None] = [axis for axis in range(x.dim()) if axis not in found]
    sizes = [x.shape[axis] for axis in others]
    picks = [
        Pick(
            index,
            (0,) * first
            + broadcast_strides(index.shape, index.stride(), block)
            + (0,) * len(others[first:]),
            axis,
        )
        for axis, index in found.items()
    ]
    axes = [*others[:first], *[None] * len(block), *others[first:]]
    return Selection([*sizes[:first], *block, *sizes[first:]], axes, picks, from_end=True)


def _slices(x: Tensor, dim: int, index: Tensor) -> Selection:
    """Selects whole slices across one dimension."""
    if index.dim() > 1:
        raise IndexError("the index is supposed to be a vector")
    dim, axes = wrapped(dim, x.dim()), range(x.dim())
    if not axes and index.numel() != 1:
        return Selection(index.shape, [None], [Pick(index, index.stride(), 0)])
    pick = Pick(index, [(index.stride() or (0,))[0] * (axis == dim) for axis in axes], dim)
    shape = with_stride(x.shape, dim, index.numel())[: x.dim()]
    return Selection(shape, [None if axis == dim else axis for axis in axes], [pick])


def _elements(x: Tensor, dim: int, index: Tensor) -> Selection:
    """Selects, for each element of the index, the one that it names along a dimension."""
    dim = wrapped(dim, x.dim())
    if index.numel():
        _check_covers(x, index, dim)
    axes = [None if axis == dim or axis >= x.dim() else axis for axis in range(index.dim())]
    index = index if index.numel() else empty(index.shape, torch.int64)
    return Selection(index.shape, axes, [Pick(index, index.stride(), dim)])


def _check_covers(x: Tensor, index: Tensor, but: int | None = None) -> None:
    sizes, wanted = x.shape or (1,), index.shape or (1,)
    if len(sizes) != len(wanted) or any(
        axis != but and wanted[axis] > size for axis, size in enumerate(sizes)
    ):
        raise RuntimeError(
            f"an index of shape {list(wanted)} does not fit a tensor of {list(sizes)}"
        )


def _flat(index: Tensor) -> Selection:
    return Selection(index.shape, [None] * index.dim(), [Pick(index, index.stride(), 0)], True)


implements("index.Tensor")(lambda x, indices: _by_indices(x, indices).read(x))
implements("index_select")(lambda x, dim, index: _slices(x, dim, index).read(x))
implements("gather")(lambda x, dim, index, sparse_grad=False: _elements(x, dim, index).read(x))
implements("take")(lambda x, index: _flat(index).read(x.reshape(-1)))


@implements("_index_put_impl_")
def index_put(
    x: Tensor,
    indices: Sequence[Tensor | None],
    values: Tensor,
    accumulate: bool = False,
    unsafe: bool = False,
) -> Tensor:
    mask = indices[0] if len(indices) == 1 else None
    is_masked = mask is not None and mask.dtype is torch.bool and mask.shape == x.shape
    if is_masked and mask is not None and not accumulate and not values.dim():  # needs no wait
        return x.masked_fill_(mask.to(torch_device()), values)
    selection = _by_indices(x, indices)._replace(in_order=True)
    while values.dim() > len(selection.shape) and values.shape[0] == 1:
        values = values[0]
    values = values.item() if values.is_cpu and not values.dim() else values
    return selection.write(x, values, "sum" if accumulate else None)


@implements("put_")
def put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    how = "sum" if accumulate else None
    flat = _flat(index).write(x.reshape(-1), source.reshape(index.shape), how)
    return copy(x, flat.view(x.shape))


def _scatter(
    x: Tensor,
    dim: int,
    index: Tensor,
    source: Any,
    reduce: str | None = None,
    include_self: bool = True,
) -> Tensor:
    selection = _elements(x, dim, index)
    if not index.numel():
        return x
    if isinstance(source, Tensor):
        _check_covers(source, index)
        source = Given(source, (source.stride() or (0,))[: index.dim()])
    return (
        selection.reduce(x, source, reduce, include_self) if reduce else selection.write(x, source)
    )


def _index_reduce(
    x: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str | None,
    include_self: bool = True,
) -> Tensor:
    selection = _slices(x, dim, index)
    if list(source.shape or (1,)) != (selection.shape or [1]):
        raise RuntimeError(f"the source has shape {list(source.shape)}, not {selection.shape}")
    source = source.reshape(selection.shape)
    return (
        selection.reduce(x, source, reduce, include_self) if reduce else selection.write(x, source)
    )


def _index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: Any = 1) -> Tensor:
    return _index_reduce(
        x, dim, index, source if alpha == 1 else (source * alpha).to(x.dtype), "sum"
    )


def _on_copy(kernel: Any, x: Tensor, /, *args: Any, **kwargs: Any) -> Any:
    return kernel(copy(like(x), x), *args, **kwargs)


_IN_PLACE: dict[str, Kernel] = {
    **dict.fromkeys(("scatter.src", "scatter.value", "scatter.reduce"), _scatter),
    **dict.fromkeys(("scatter.value_reduce", "scatter_reduce.two"), _scatter),
    "scatter_add": partial(_scatter, reduce="sum"),
    "index_add": _index_add,
    "index_copy": partial(_index_reduce, reduce=None),
    "index_reduce": _index_reduce,
}
for _name, _kernel in _IN_PLACE.items():
    _packet, _dot, _which = _name.partition(".")
    implements(_name)(partial(_on_copy, _kernel))
    implements(f"{_packet}_{_dot}{_which}")(_kernel)


@implements("index_fill_.int_Scalar", "index_fill_.int_Tensor")
def index_fill(x: Tensor, dim: int, index: Tensor, value: Any) -> Tensor:
    selection = _slices(x, dim, index)._replace(from_end=True)
    return selection.write(x, fill(empty((), x.dtype), value))


@implements("embedding_dense_backward")
def embedding_backward(
    grad: Tensor, indices: Tensor, rows: int, padding_idx: int, scale_grad_by_freq: bool
) -> Tensor:
    indices, width = indices.reshape(-1), grad.shape[-1]
    terms = grad.reshape(indices.numel(), width)
    sums = zero(empty((rows, width), grad.dtype))
    _slices(sums, 0, indices)._replace(in_order=True).write(sums, terms, "sum")
    if scale_grad_by_freq:
        sums /= torch.bincount(indices, minlength=rows).clamp_(min=1)[:, None]
    if padding_idx >= 0:
        zero(sums[padding_idx])
    return sums


@implements("embedding_renorm_")
def limit_norms(table: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> Tensor:
    """Scales rows down to a largest norm.

    A row that is named twice is given the same values twice.
    """
    named = indices.reshape(-1)
    rows = table[named]
    norms = torch.linalg.vector_norm(rows, norm_type, 1, keepdim=True)
    return index_put(
        table, [named], rows.where(norms <= max_norm, rows * max_norm / (norms + 1e-7))
    )


def _ranks(mask: Tensor) -> Tensor:
    """How many elements are set, up to and with each one."""
    return torch.cumsum(converted(mask, torch.bool).reshape(-1), 0, dtype=torch.int32)


@implements("nonzero")
def nonzero(x: Tensor) -> Tensor:
    """Waits for the device, as the result's size depends on it."""
    if not x.numel():
        return empty((0, x.dim()), torch.int64)
    ranks = _ranks(x).view(x.shape)
    count = ranks.view(-1)[-1].item()
    y, axes = empty((count, x.dim()), torch.int64, (1, count)), x.dim()
    for axis in range(axes if count else 0):
        column = At(y[:, axis], [0] * axes)
        each(
            "nonzero",
            "if (x) y[rank - 1] = at;",
            x.shape,
            torch.bool,
            x=x,
            y=column,
            rank=Own(ranks),
            at=coordinate(axis, axes),
        )
    return y


def _check_mask(mask: Tensor) -> None:
    if mask.dtype is not torch.bool:
        raise RuntimeError(f"the mask must be of torch.bool, not {mask.dtype}")


@implements("masked_select")
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    _check_mask(mask)
    x, mask = torch.broadcast_tensors(torch.atleast_1d(x), mask)
    return _by_indices(x, [mask]).read(x)


@implements("masked_scatter_")
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    _check_mask(mask)
    if source.dtype != x.dtype:
        raise RuntimeError(f"cannot put values of {source.dtype} in a tensor of {x.dtype}")
    each(
        "masked_scatter",
        "if (mask) { require(rank <= size); if (rank <= size) *y = source[rank - 1]; }",
        x.shape,
        None,
        y=At(x),
        mask=Own(mask),
        rank=Own(_ranks(mask.expand(x.shape)).view(x.shape)),
        source=At(source.contiguous(), [0] * x.dim()),
        size=source.numel(),
    )
    return x


@implements("_assert_async", "_assert_async.msg")
def assert_later(condition: Tensor, message: str = "") -> None:
    each("assert", "require(x);", condition.shape, torch.bool, x=condition)
