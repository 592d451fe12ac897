"""Handles, and the descriptions of tensors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

from softwave.abi.handles import Handles
from softwave.abi.parameters import Out
from softwave.api.maths.arguments import (
    Failure,
    Handle,
    read_integers,
    require,
    require_as_amd,
    require_pointers,
    require_support,
    write_host,
)
from softwave.api.maths.common import declare_lifetime, declare_stream
from softwave.api.maths.library import MathLibrary, Member
from softwave.kernels.operands import BF16, F16, F32
from softwave.kernels.tensors import MOST_ELEMENTS, Tensor, packed_strides

library = MathLibrary(
    "MIOpen",
    "miopenStatus_t",
    "miopenStatus",
    """Success NotInitialized InvalidValue BadParm AllocFailed InternalError NotImplemented
    UnknownError UnsupportedOp GpuOperationsSkipped VersionMismatch""",
    {
        Failure.VALUE: "BadParm",
        Failure.UNSUPPORTED: "NotImplemented",
        Failure.MEMORY: "AllocFailed",
        Failure.EXECUTION: "UnknownError",
    },
)
for _name, _prefix, _members in (
    ("DataType", "miopen", "Half Float Int32 Int8 BFloat16=5 Double Int64=9"),
    ("TensorLayout", "miopenTensor", "NCHW NHWC CHWN NCHWc4 NCHWc8 CHWNc4 CHWNc8 NCDHW NDHWC"),
    ("ConvAlgorithm", "miopenConvolutionAlgo", "GEMM Direct FFT Winograd ImplicitGEMM=5"),
    ("TensorOp", "miopenTensorOp", "Add Mul Min Max"),
    ("ConvolutionMode", "miopen", "Convolution Transpose GroupConv Depthwise"),
    ("ConvFwdAlgorithm", "miopenConvolutionFwdAlgo", "GEMM Direct FFT Winograd ImplicitGEMM=5"),
    ("PoolingMode", "miopenPooling", "Max Average AverageInclusive"),
    ("BatchNormMode", "miopenBN", "PerActivation Spatial"),
    ("SoftmaxAlgorithm", "MIOPEN_SOFTMAX_", "FAST ACCURATE LOG"),
    ("SoftmaxMode", "MIOPEN_SOFTMAX_MODE_", "INSTANCE CHANNEL"),
    ("FusionDirection", "miopen", "VerticalFusion HorizontalFusion"),
    (
        "ActivationMode",
        "miopenActivation",
        "PASTHRU LOGISTIC TANH RELU SOFTRELU ABS POWER CLIPPEDRELU LEAKYRELU ELU",
    ),
):
    library.enumeration(f"miopen{_name}_t", _prefix, _members)

FLOAT = 1
_NUMBERS = {0: F16, FLOAT: F32, 5: BF16}
_RANK = 4
_ORDERS = {"NCHW": (0, 1, 2, 3), "NHWC": (0, 2, 3, 1)}


def declare(prototype: str) -> Callable[[Callable[..., Any]], Any]:
    """Declares a function without its `miopen` prefix. `Handle` and `Tensor` name those types."""
    prototype = prototype.replace("Handle handle", "miopenHandle_t handle")
    return library.function("miopen" + prototype.replace("Tensor ", "miopenTensorDescriptor_t "))


def declare_object(name: str, c_type: str, make: Callable[[], object]) -> Handles[Any]:
    table = library.handles(c_type)
    declare_lifetime(library, f"miopen{{}}{name}", c_type, table, make)
    return table


@dataclass(eq=False)
class Description:
    code: int = FLOAT
    sizes: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()

    def set(self, code: int, sizes: Sequence[int], strides: Sequence[int] = ()) -> None:
        require_support(code in _NUMBERS, "data types other than f32, f16 and bf16")
        require(min((*sizes, *strides)) > 0, "a size or stride is below one")
        require_support(prod(sizes) <= MOST_ELEMENTS, f"more than {MOST_ELEMENTS:,} elements")
        self.code, self.sizes, self.strides = (
            code,
            tuple(sizes),
            tuple(strides) or packed_strides(sizes),
        )

    @property
    def shape(self) -> Tensor:
        """The tensor that is described, with four dimensions and no address."""
        require(self.sizes, "a tensor's descriptor has not been set")
        ones = (1,) * (_RANK - len(self.sizes))
        return Tensor(_NUMBERS[self.code], 0, self.sizes + ones, self.strides + ones)

    def at(self, address: int) -> Tensor:
        require_pointers(address)
        return self.shape._replace(address=address)


def require_alike(x: Tensor, y: Tensor, sizes: tuple[int, ...] = ()) -> None:
    """Requires that y has the type of x, and the given sizes or else those of x."""
    require(x.number == y.number, "the tensors' types differ")
    require(y.sizes == (sizes or x.sizes), f"a tensor's sizes are not {sizes or x.sizes}")


def layouts_of(*tensors: Tensor) -> set[str]:
    """Returns which of NCHW and NHWC agree with the order of every tensor's strides."""

    def fits(tensor: Tensor, axes: tuple[int, ...]) -> bool:
        strides = [tensor.strides[axis] for axis in axes if tensor.sizes[axis] > 1]
        return strides == sorted(strides, reverse=True)

    return {name for name, axes in _ORDERS.items() if all(fits(each, axes) for each in tensors)}


def is_dense(tensor: Tensor) -> bool:
    """Returns whether a tensor has no gaps, in whatever order its axes lie."""
    pairs = zip(tensor.sizes, tensor.strides, strict=True)
    return sum((size - 1) * stride for size, stride in pairs) + 1 == tensor.elements


@dataclass(eq=False)
class MiopenHandle(Handle):
    prepared: set[object] = field(default_factory=set)  # the convolutions that it has kernels for


_handles = declare_object("", "miopenHandle_t", MiopenHandle)
declare_stream(library, "miopen{}Stream", "miopenHandle_t")
declare_object("TensorDescriptor", "miopenTensorDescriptor_t", Description)


@declare("CreateWithStream(out miopenHandle_t* made, hipStream_t stream)")
def _create_with_stream(made: Out, stream: int) -> None:
    handle = MiopenHandle()
    handle.set_stream(stream)
    made.set(_handles.of(handle))


@declare("GetVersion(out? size_t* major, out? size_t* minor, out? size_t* patch)")
def _version(*parts: Out | None) -> None:
    for part, value in zip(parts, library.own_version(), strict=True):
        if part:
            part.set(value)


@library.function("miopenGetErrorString(miopenStatus_t status)", "const char*")
def _status_text(status: int) -> int:
    return library.status_text(status)


_SHAPE = "Tensor tensor, miopenDataType_t type, int n, int c, int h, int w"
OUT_SIZES = "out int* n, out int* c, out int* h, out int* w"


def report(outs: Sequence[Out], values: Sequence[int]) -> None:
    for out, value in zip(outs, values, strict=True):
        out.set(value)


@declare(f"Set4dTensorDescriptor({_SHAPE})")
@declare(
    f"Set4dTensorDescriptorEx({_SHAPE}, int n_stride, int c_stride, int h_stride, int w_stride)"
)
def _set_4d(tensor: Description, code: Member, *numbers: int) -> None:
    tensor.set(code, numbers[:_RANK], numbers[_RANK:])


def _require_sizes(rank: int, sizes: int) -> None:
    require_as_amd(rank > 0 and sizes, "InvalidValue", "the rank is below one, or the sizes null")


@declare("""SetTensorDescriptor(Tensor tensor, miopenDataType_t type, int rank, const int* sizes,
    const int* strides)""")
def _set(
    tensor: Description, code: Member, rank: int, sizes: int, strides: int, form: str = "i"
) -> None:
    _require_sizes(rank, sizes)
    require_support(rank <= _RANK, "more than four dimensions")
    tensor.set(
        code,
        read_integers(sizes, rank, form),
        read_integers(strides, rank, form) if strides else (),
    )


@declare("""SetTensorDescriptorV2(Tensor tensor, miopenDataType_t type, int rank,
    const size_t* sizes, const size_t* strides)""")
def _set_from_sizes(tensor: Description, code: Member, rank: int, sizes: int, strides: int) -> None:
    _set(tensor, code, rank, sizes, strides, "Q")


@declare("""SetNdTensorDescriptorWithLayout(Tensor tensor, miopenDataType_t type,
    miopenTensorLayout_t layout, const int* sizes, int rank)""")
def _set_in_layout(
    tensor: Description, code: Member, layout: Member, sizes: int, rank: int
) -> None:
    require_support(layout.name in ("NCHW", "NHWC"), f"the layout {layout.name}")
    _require_sizes(rank, sizes)
    require(rank == _RANK, "the layout has four dimensions")
    _, c, h, w = lengths = read_integers(sizes, rank)
    tensor.set(code, lengths, (h * w * c, 1, w * c, c) if layout.name == "NHWC" else ())


@declare(f"""Get4dTensorDescriptor(Tensor tensor, out miopenDataType_t* type, {OUT_SIZES},
    out int* n_stride, out int* c_stride, out int* h_stride, out int* w_stride)""")
def _get_4d(tensor: Description, *outs: Out) -> None:
    report(outs, (tensor.code, *tensor.shape.sizes, *tensor.shape.strides))


@declare("GetTensorDescriptorSize(Tensor tensor, out int* rank)")
def _get_rank(tensor: Description, rank: Out) -> None:
    rank.set(len(tensor.sizes))


@declare(
    "GetTensorDescriptor(Tensor tensor, out? miopenDataType_t* type, int* sizes, int* strides)"
)
def _get(tensor: Description, code: Out | None, sizes: int, strides: int) -> None:
    if code:
        code.set(tensor.code)
    for address, values in ((sizes, tensor.sizes), (strides, tensor.strides)):
        if address:
            write_host(address, f"{len(values)}i", *values)


@declare("GetTensorNumBytes(Tensor tensor, out size_t* size)")
def _get_bytes(tensor: Description, size: Out) -> None:
    last = sum((n - 1) * stride for n, stride in zip(tensor.sizes, tensor.strides, strict=True))
    size.set((last + 1) * tensor.shape.number.size)
