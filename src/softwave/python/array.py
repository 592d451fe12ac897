"""Arrays in memory that kernels can reach."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

from softwave.python import foreign
from softwave.python.registration import register
from softwave.runtime.clock import inside_softwave
from softwave.runtime.commands import Box, Copy, Fill
from softwave.runtime.memory import MemoryKind

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

    from softwave.python.context import Context

Shape = SupportsIndex | Sequence[SupportsIndex]

_DLPACK_CPU = (1, 0)


class Memory:
    """Bytes that stay valid as long as this object lives."""

    def __init__(
        self, context: Context, address: int, host_address: int | None, owner: object = None
    ) -> None:
        self.context = context
        self.address = address
        self.host_address = host_address  # None where the host cannot touch them
        self.is_mirrored = False
        self._owner = owner


@inside_softwave
class Array:
    """A C-contiguous array on a device. Made by `Device.array`, `empty`, `zeros` and others."""

    def __init__(
        self, memory: Memory, shape: tuple[int, ...], dtype: np.dtype[Any], offset: int = 0
    ) -> None:
        self._memory = memory
        self._offset = offset
        self._shape = shape
        self._dtype = dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def address(self) -> int:
        """The pointer that a kernel gets."""
        return self._memory.address + self._offset

    def data_ptr(self) -> int:
        """Returns `address`, under the name by which Triton and others look for it."""
        return self.address

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array of no dimensions has no length")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<softwave.Array {self.shape} of {self.dtype} at {self.address:#x}>"

    def numpy(self) -> NDArray[Any]:
        """Waits for the device, and returns a copy."""
        result = np.empty(self.shape, self.dtype)
        self._memory.context.copy(result.ctypes.data, self.address, self.nbytes)
        return result

    def set(self, values: ArrayLike | Array) -> None:
        """Overwrites the array once earlier work has run. Host values are broadcast and cast."""
        context = self._memory.context
        if isinstance(values, Array):
            alike = (values.shape, values.dtype) == (self.shape, self.dtype)
            if (
                alike
                and values._memory.context.device is context.device
                and values._memory is not self._memory
            ):
                context.submit_last(Copy.linear(self.address, values.address, self.nbytes))
                return
        source = np.asarray(host_values(values), self.dtype)
        try:
            source = np.ascontiguousarray(np.broadcast_to(source, self.shape))
        except ValueError:
            raise ValueError(
                f"values of shape {source.shape} cannot fill an array of shape {self.shape}"
            ) from None
        context.copy(self.address, source.ctypes.data, self.nbytes)

    def __getitem__(self, key: SupportsIndex | slice) -> Array:
        """One row, or consecutive rows, sharing this array's memory."""
        if not isinstance(key, slice | int | np.integer):
            raise IndexError("a device array takes one integer or slice; index .numpy() for more")
        rows = range(len(self))[key]
        inner = self.shape[1:]
        if isinstance(rows, int):
            start, shape = rows, inner
        elif rows.step == 1:
            start, shape = rows.start, (len(rows), *inner)
        else:
            raise IndexError("a device array is contiguous, so its slices have no step")
        offset = self._offset + start * prod(inner) * self.dtype.itemsize
        return Array(self._memory, shape, self.dtype, offset)

    def __setitem__(self, key: SupportsIndex | slice, values: ArrayLike | Array) -> None:
        self[key].set(values)

    def reshape(self, *shape: Any) -> Array:
        """The same memory in another shape."""
        stand_in = np.broadcast_to(False, (self.size,))
        return Array(self._memory, stand_in.reshape(*shape).shape, self.dtype, self._offset)

    def view(self, dtype: DTypeLike) -> Array:
        """The same bytes as another type. The last dimension takes up a change of size."""
        dtype, shape = device_dtype(dtype), self.shape
        if dtype.itemsize != self.dtype.itemsize:
            row_bytes = prod(shape[-1:]) * self.dtype.itemsize
            if row_bytes % dtype.itemsize:
                raise ValueError(f"rows of {row_bytes} bytes cannot be viewed as {dtype}")
            shape = (*shape[:-1], row_bytes // dtype.itemsize)
        return Array(self._memory, shape, dtype, self._offset)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("this makes a copy; numpy.from_dlpack shares the array's memory")
        return np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        """Waits for the device. Shares the memory if the host can touch it, or else copies it."""
        start = self._memory.host_address
        if start is None and copy is False:
            raise BufferError(
                "the array is in an NVIDIA card's memory; only a pinned one is shared"
            )
        if start is None or copy:
            return self.numpy().__dlpack__(**options)
        self._memory.context.synchronize()
        window = np.asarray(_HostWindow(self._memory, start + self._offset, self.nbytes))
        return window.view(self.dtype).reshape(self.shape).__dlpack__(**options)


class _HostWindow:
    """Shows bytes to NumPy, which keeps this object alive, and so the memory."""

    def __init__(self, memory: Memory, address: int, size: int) -> None:
        self._memory = memory
        self.__array_interface__ = {"data": (address, False), "shape": (size,), "typestr": "|u1"}


def _checked_shape(shape: Shape) -> tuple[int, ...]:
    sizes: Any = shape if np.ndim(shape) else (shape,)  # type: ignore[arg-type]
    shape = tuple(map(operator.index, sizes))
    if any(size < 0 for size in shape):
        raise ValueError(f"the shape {shape} has a negative dimension")
    return shape


def empty(context: Context, shape: Shape, dtype: DTypeLike, pinned: bool) -> Array:
    shape, dtype = _checked_shape(shape), device_dtype(dtype)
    device = context.device
    kind = MemoryKind.PINNED if pinned else MemoryKind.DEVICE
    allocation = context.allocate(prod(shape) * dtype.itemsize, kind)
    visible = pinned or device.backend.device_memory_is_host_visible
    memory = Memory(context, allocation.address, allocation.address if visible else None)
    context.garbage.when_dropped(
        memory, partial(device.memory.release, allocation), allocation.size
    )
    return Array(memory, shape, dtype)


def zeros(context: Context, shape: Shape, dtype: DTypeLike, pinned: bool) -> Array:
    array = empty(context, shape, dtype, pinned)
    context.stream.submit(Fill(Box(array.address, array.nbytes), b"\0", (array.nbytes, 1, 1)))
    return array


def at_address(
    context: Context, address: int, shape: Shape, dtype: DTypeLike, owner: object = None
) -> Array:
    """Returns an array over memory that another library has allocated on the same device."""
    shape, dtype = _checked_shape(shape), device_dtype(dtype)
    size = prod(shape) * dtype.itemsize
    allocation = context.allocation_at(address)
    if allocation is None:
        raise ValueError(f"{address:#x} is in no allocation of this Device")
    if (excess := address + size - allocation.end) > 0:
        raise ValueError(f"an array of {size:,} bytes overruns the allocation by {excess:,}")
    visible = allocation.on_host or context.device.backend.device_memory_is_host_visible
    for_kernels = allocation.device_address + address - allocation.address
    memory = Memory(context, for_kernels, address if visible else None, owner)
    # If the owner frees it first, the pages stay mapped, so that no copy can crash the process.
    context.garbage.when_dropped(memory, allocation.quarantine())
    return Array(memory, shape, dtype)


def over_device_tensor(context: Context, tensor: Any) -> Array:
    dtype = foreign.element_type(tensor)
    if dtype is None:
        raise _no_such_type(tensor)
    if not tensor.is_contiguous() or tensor.is_conj() or tensor.is_neg():
        raise ValueError("only a C-contiguous tensor can be shared; Device.array copies any")
    if not tensor.numel():
        return empty(context, tuple(tensor.shape), dtype, pinned=False)
    if context.allocation_at(tensor.data_ptr()) is None:
        raise ValueError("the tensor is on another Device; Device.array copies it")
    return at_address(
        context, tensor.data_ptr(), tuple(tensor.shape), dtype, tensor.untyped_storage()
    )


def over_host_array(context: Context, source: Any) -> Array:
    """Returns an array over another library's host memory, which is registered or mirrored."""
    if not hasattr(source, "__dlpack__"):
        raise TypeError(f"{type(source).__name__} has no __dlpack__; Device.array copies it")
    host = _from_dlpack(source)
    if not host.flags.c_contiguous:
        raise ValueError("only a C-contiguous array can be shared; Device.array copies any")
    if isinstance(source, np.ndarray) and not source.flags.writeable:
        raise ValueError("a read-only array cannot be shared with kernels; Device.array copies it")
    if not host.size:
        return empty(context, host.shape, host.dtype, pinned=False)
    backend, start = context.device.backend, host.ctypes.data
    memory = Memory(context, start, start)
    # The array shares its first and last page with the heap, which no kernel may change.
    if backend.device_memory_is_host_visible:
        memory.address, unregister = register(context.device, host, exact=True)
        context.garbage.when_dropped(memory, unregister, host.nbytes)
    else:
        memory.is_mirrored = True
        context.mirrors.place(memory, range(start, start + host.nbytes), host, context.wait)
    return Array(memory, host.shape, host.dtype)


def host_values(values: Any) -> Any:
    """Returns what `numpy.asarray` understands, from that or from any DLPack producer."""
    if isinstance(values, bytes | bytearray):
        return np.frombuffer(values, np.uint8)
    if isinstance(values, Array):
        return values.numpy()
    if foreign.is_device_tensor(values):
        values = values.detach().cpu()
    if hasattr(values, "__dlpack__") and not isinstance(values, np.ndarray):
        if values.__dlpack_device__() == _DLPACK_CPU:
            return _from_dlpack(values)
        return _from_dlpack(values, device="cpu")
    return values


def _from_dlpack(tensor: Any, **options: Any) -> NDArray[Any]:
    try:
        return np.from_dlpack(tensor, **options)
    except (BufferError, RuntimeError) as error:
        if "dtype" not in str(error):
            raise
        raise _no_such_type(tensor) from error


def _no_such_type(tensor: Any) -> TypeError:
    return TypeError(
        f"NumPy has no type for {getattr(tensor, 'dtype', 'these values')}: "
        "view the tensor as integers of the same size"
    )


def device_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    dtype = np.dtype(dtype)
    if dtype.hasobject or dtype.kind == "U" or not dtype.itemsize or dtype.subdtype:
        raise TypeError(f"a device array holds numbers or records of them, not {dtype}")
    if not dtype.isnative:
        raise TypeError(f"{dtype} is big-endian; ask for dtype={dtype.newbyteorder('=')}")
    return dtype
