"""Activation, batch normalisation, pooling, softmax, and arithmetic on tensors."""

from dataclasses import dataclass
from math import prod
from typing import Any

from softwave.abi.parameters import Out
from softwave.api.maths.arguments import (
    Handle,
    read_host,
    require,
    require_as_amd,
    require_pointers,
    require_support,
)
from softwave.api.maths.library import Member
from softwave.api.maths.miopen.descriptors import (
    FLOAT,
    OUT_SIZES,
    Description,
    declare,
    declare_object,
    is_dense,
    layouts_of,
    report,
    require_alike,
)
from softwave.kernels import layers
from softwave.kernels.layers import CHANNELS, WHOLE_IMAGE, Operator, Pooling, Softmax
from softwave.kernels.operands import BF16, F32
from softwave.kernels.tensors import Activation, Epilogue, Tensor, Window, packed_strides

_X, _Y = "Tensor x_shape, const void* x", "Tensor y_shape, void* y"
_SCALED = f"const void* alpha, {_X}, const void* beta, {_Y}"
COEFFICIENTS = "double first, double second, double third"


def read_factors(*addresses: int) -> tuple[float, ...]:
    return tuple(read_host(address, "f")[0] for address in addresses)


def require_no_scaling(alpha: int, beta: int, status: str = "UnknownError") -> None:
    require_as_amd(read_factors(alpha, beta) == (1, 0), status, "alpha must be 1, and beta 0")


def _require_no_bfloat16(*tensors: Description) -> None:
    fits = all(each.shape.number != BF16 for each in tensors)
    require_as_amd(fits, "NotImplemented", "use f32 or f16 for this call, not bf16")


def require_bias(bias: Tensor, y: Tensor) -> None:
    require_alike(y, bias, (1, y.sizes[1], 1, 1))
    require_support(bias.is_packed(), "a strided bias")


def _pair(x_shape: Description, x: int, y_shape: Description, y: int) -> tuple[Tensor, Tensor]:
    """Returns the output and the input, which must be alike."""
    require_alike(x_shape.shape, y_shape.shape)
    return y_shape.at(y), x_shape.at(x)


@dataclass(eq=False)
class ActivationSettings:
    epilogue: Epilogue = Epilogue()  # noqa: RUF009 (it is a tuple)


declare_object("ActivationDescriptor", "miopenActivationDescriptor_t", ActivationSettings)


@declare(f"""SetActivationDescriptor(miopenActivationDescriptor_t activation,
    miopenActivationMode_t mode, {COEFFICIENTS})""")
def _set_activation(settings: ActivationSettings, mode: int, *coefficients: float) -> None:
    settings.epilogue = Epilogue(activation=Activation(mode), coefficients=coefficients)


@declare(f"ActivationForward(Handle handle, miopenActivationDescriptor_t activation, {_SCALED})")
def _activate(handle: Handle, settings: ActivationSettings, *given: Any) -> None:
    alpha, x_shape, x, beta, y_shape, y = given
    _require_no_bfloat16(x_shape, y_shape)
    require_no_scaling(alpha, beta)
    out, source = _pair(x_shape, x, y_shape, y)
    # MIOpen goes through dense tensors in memory's order, whatever their layouts.
    if is_dense(out) and is_dense(source):
        out, source = (each._replace(strides=packed_strides(each.sizes)) for each in (out, source))
    layers.pointwise(handle.stream, out, source, settings.epilogue)


def normalised_axes(mode: Member) -> slice:
    return CHANNELS if mode.name == "Spatial" else WHOLE_IMAGE


def _statistics_sizes(x: Tensor, axes: slice) -> tuple[int, ...]:
    return (1, *x.sizes[axes], 1, 1)[:4]


def require_statistics(statistics: Tensor, x: Tensor, axes: slice) -> None:
    require_support(statistics.number == F32, "statistics that are not in f32")
    fits = statistics.sizes == _statistics_sizes(x, axes) and statistics.is_packed()
    require(fits, "the statistics' sizes do not fit the tensor")


@declare("DeriveBNTensorDescriptor(Tensor statistics, Tensor x, miopenBatchNormMode_t mode)")
def _derive(statistics: Description, x: Description, mode: Member) -> None:
    statistics.set(FLOAT, _statistics_sizes(x.shape, normalised_axes(mode)))


_NORMALISATION = f"""Handle handle, miopenBatchNormMode_t mode, void* alpha, void* beta, {_X}, {_Y},
    Tensor statistics, void* scale, void* shift"""


def _normalised_pair(mode: Member, *given: Any, is_training: bool) -> tuple[Tensor, Tensor]:
    """Returns the output and the input, from x, y and the statistics' descriptor."""
    x_shape, _, y_shape, _, statistics = given
    ranks = {len(each.sizes) for each in (x_shape, y_shape, statistics)}
    reason = "x, y and the statistics need the same number of dimensions, and at least three"
    require_as_amd(len(ranks) == 1 and min(ranks) >= 3, "BadParm", reason)
    y, x = _pair(*given[:4])
    require_statistics(statistics.shape, x, normalised_axes(mode))
    require_as_amd(is_dense(x) or not is_training, "BadParm", "x must be packed")
    fits = is_dense(x) and is_dense(y) and layouts_of(x, y)
    require_support(fits, "an x and a y that are not packed, and laid out alike")
    return y, x


@declare(f"""BatchNormalizationForwardInference({_NORMALISATION}, void* mean, void* variance,
    double epsilon)""")
def _normalise(handle: Handle, mode: Member, alpha: int, beta: int, *given: Any) -> None:
    *arrays, epsilon = given[5:]
    if not all(arrays[2:]):  # the batch's own statistics serve
        return _normalise_batch(handle, mode, alpha, beta, *given[:7], 0.0, 0, 0, epsilon, 0, 0)
    require_pointers(*arrays)
    y, x = _normalised_pair(mode, *given[:5], is_training=False)
    require_no_scaling(alpha, beta, "BadParm")
    epilogue = Epilogue(0, tuple(arrays), epsilon)
    return layers.pointwise(handle.stream, y, x, epilogue, normalised_axes(mode))


def _normalise_batch(handle: Handle, mode: Member, alpha: int, beta: int, *given: Any) -> None:
    scale, shift, momentum, mean, variance, epsilon, *saved = given[5:]
    require_pointers(scale, shift)
    (y, x), axes = _normalised_pair(mode, *given[:5], is_training=True), normalised_axes(mode)
    require_no_scaling(alpha, beta)
    # Half of a pair is left alone.
    kept = tuple(each if all(pair) else 0 for pair in ((mean, variance), saved) for each in pair)
    found = layers.moments(handle.stream, x, axes, kept, momentum, epsilon)
    layers.pointwise(handle.stream, y, x, Epilogue(0, (scale, shift, *found), epsilon), axes)


declare(f"""BatchNormalizationForwardTraining({_NORMALISATION}, double momentum,
    void* running_mean, void* running_variance, double epsilon, void* saved_mean,
    void* saved_inverse_deviation)""")(_normalise_batch)


@dataclass(eq=False)
class PoolingSettings:
    mode: Pooling = Pooling.LARGEST
    window: Window = Window((1, 1), (0, 0), (1, 1))  # noqa: RUF009 (it is a tuple)

    def output_sizes(self, x: Tensor) -> tuple[int, ...]:
        return (*x.sizes[:2], *(max(size, 1) for size in self.window.output_sizes(x.sizes[2:])))


declare_object("PoolingDescriptor", "miopenPoolingDescriptor_t", PoolingSettings)
_POOLING = "miopenPoolingDescriptor_t pooling"


@declare(f"""Set2dPoolingDescriptor({_POOLING}, miopenPoolingMode_t mode, int height, int width,
    int pad_h, int pad_w, int stride_h, int stride_w)""")
def _set_pooling(settings: PoolingSettings, mode: int, *numbers: int) -> None:
    window = Window(numbers[:2], numbers[2:4], numbers[4:])
    require(min(window.sizes + window.strides) > 0 <= min(window.padding), "a size is too small")
    settings.mode, settings.window = Pooling(mode), window


@declare(f"GetPoolingForwardOutputDim({_POOLING}, Tensor x, {OUT_SIZES})")
def _pooled_sizes(settings: PoolingSettings, x: Description, *sizes: Out) -> None:
    report(sizes, settings.output_sizes(x.shape))


@declare("PoolingGetWorkSpaceSize(Tensor y, out size_t* size)")
def _index_bytes(y: Description, size: Out) -> None:
    """Reports MIOpen's size: a byte for each result, which only a backward pass would read."""
    size.set(y.shape.elements)


@declare(f"PoolingGetWorkSpaceSizeV2({_POOLING}, Tensor y, out size_t* size)")
def _pooling_workspace(settings: PoolingSettings, y: Description, size: Out) -> None:
    size.set(y.shape.elements if settings.mode is Pooling.LARGEST else 0)


@declare(f"""PoolingForward(Handle handle, {_POOLING}, {_SCALED}, bool for_backward,
    void* workspace, size_t workspace_size)""")
def _pool(handle: Handle, settings: PoolingSettings, *given: Any) -> None:
    alpha, x_shape, x, beta, y_shape, y, for_backward, workspace, _ = given
    require_no_scaling(alpha, beta)
    require_as_amd(len(x_shape.sizes) == 4, "UnknownError", "x needs four dimensions")
    if for_backward and settings.mode is Pooling.LARGEST:
        reason = "with do_backward, a maximum needs a workspace and a window of under 255 elements"
        require_as_amd(workspace and prod(settings.window.sizes) < 255, "UnknownError", reason)
    source, out = x_shape.at(x), y_shape.at(y)
    require_alike(source, out, settings.output_sizes(source))
    layers.pool(handle.stream, settings.mode, out, source, settings.window)


@declare(f"SoftmaxForward(Handle handle, {_SCALED})")
@declare(f"""SoftmaxForward_V2(Handle handle, {_SCALED}, miopenSoftmaxAlgorithm_t algorithm,
    miopenSoftmaxMode_t mode)""")
def _softmax(handle: Handle, *given: Any) -> None:
    alpha, x_shape, x, beta, y_shape, y, *options = given
    names = [option.name for option in options]
    axes = WHOLE_IMAGE if "INSTANCE" in names else CHANNELS
    tensors = _pair(x_shape, x, y_shape, y)
    kind = Softmax(options[0]) if options else Softmax.ACCURATE
    layers.softmax(handle.stream, *tensors, axes, kind, *read_factors(alpha, beta))


def _require_same_rank(b: Description, c: Description) -> None:
    reason = "the tensor that is broadcast needs as many dimensions as the result: add some of one"
    require_as_amd(len(b.sizes) == len(c.sizes), "UnknownError", reason)


def _combine(
    handle: Handle, operator: int, c: Tensor, a: Tensor, b: Tensor, factors: tuple[float, ...]
) -> None:
    require_alike(a, c)
    spread = tuple(1 if size == 1 else whole for size, whole in zip(b.sizes, c.sizes, strict=True))
    require_alike(c, b, spread)
    layers.binary(handle.stream, Operator(operator), c, a, b, factors)


@declare(f"""OpTensor(Handle handle, miopenTensorOp_t operation, const void* alpha, {_X},
    const void* gamma, Tensor b_shape, const void* b, const void* beta, {_Y})""")
def _operate(handle: Handle, operator: int, *given: Any) -> None:
    alpha, a_shape, a, gamma, b_shape, b, beta, c_shape, c = given
    _require_same_rank(b_shape, c_shape)
    tensors = c_shape.at(c), a_shape.at(a), b_shape.at(b)
    _combine(handle, operator, *tensors, read_factors(alpha, gamma, beta))


@declare(f"ConvolutionForwardBias(Handle handle, {_SCALED})")
def _add_bias(handle: Handle, *given: Any) -> None:
    alpha, bias_shape, bias, beta, y_shape, y = given
    _require_no_bfloat16(bias_shape, y_shape)
    _require_same_rank(bias_shape, y_shape)
    out, factors = y_shape.at(y), read_factors(alpha, alpha, beta)  # MIOpen scales y by both
    _combine(handle, Operator.ADD, out, out, bias_shape.at(bias), factors)
