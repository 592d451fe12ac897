"""Several copies in one call. As in ROCm, those before one that fails have been queued."""

from collections.abc import Callable
from ctypes import sizeof

from softwave.abi.parameters import Address, Out, OutSize, Pointer, Size, read_array
from softwave.abi.structures import Structure, fields
from softwave.api.hip.handles import StreamOrInvalidHandle
from softwave.api.hip.pitched_copies import box_copy
from softwave.api.hip.status import Status, require
from softwave.api.hip.structures import hipMemcpy3DParms, hipMemLocation, hipPitchedPtr
from softwave.api.hip.thread import Thread, hip
from softwave.api.hip.transfers import INFERRED, Directed, submit
from softwave.runtime.commands import Copy
from softwave.runtime.stream import Stream

_POINTER_OPERAND = 1
_NONE_FAILED = 2**64 - 1


class _Operand(Structure):
    """hipMemcpy3DOperand, as it is for a pointer."""

    _fields_ = fields(
        "int type; pointer ptr; size_t rowLength, layerHeight; Location locHint",
        Location=hipMemLocation,
    )


class hipMemcpy3DBatchOp(Structure):
    _fields_ = fields(
        "Operand src, dst; size_t extent[3]; int srcAccessOrder; unsigned flags", Operand=_Operand
    )


def _submit_all(
    thread: Thread, count: int, copy_at: Callable[[int], Directed], failed: Out, stream: Stream
) -> None:
    for index in range(count):
        failed.set(index)
        submit(thread, copy_at(index), stream)
    failed.set(_NONE_FAILED)


@hip.entry
def hipMemcpyBatchAsync(
    thread: Thread,
    destinations: Pointer,
    sources: Pointer,
    sizes: Pointer,
    count: Size,
    attributes: Address,
    first_copies: Address,
    attribute_count: Size,
    failed: OutSize,
    stream: StreamOrInvalidHandle,
) -> None:
    require(count, "the batch is empty")
    require(not attribute_count, "ROCm 7.2 takes no attributes", Status.NotSupported)

    def copy_at(index: int) -> Directed:
        to, source, size = (
            read_array(column + 8 * index, 1)[0] for column in (destinations, sources, sizes)
        )
        require(size, "a copy is empty")
        return Directed(Copy.linear(to, source, size))

    _submit_all(thread, count, copy_at, failed, stream)


def _pitched(operand: _Operand, width: int, height: int) -> hipPitchedPtr:
    require(operand.type == _POINTER_OPERAND, "no array can exist")
    pitch = operand.rowLength or width
    return hipPitchedPtr(operand.ptr, pitch, pitch, operand.layerHeight or height)


@hip.entry
def hipMemcpy3DBatchAsync(
    thread: Thread,
    count: Size,
    operations: Pointer,
    failed: OutSize,
    flags: Size,
    stream: StreamOrInvalidHandle,
) -> None:
    require(count and not flags, "the batch is empty, or has flags")

    def copy_at(index: int) -> Directed:
        given = hipMemcpy3DBatchOp.from_address(operations + index * sizeof(hipMemcpy3DBatchOp))
        source, to = (_pitched(side, *given.extent[:2]) for side in (given.src, given.dst))
        whole = hipMemcpy3DParms(srcPtr=source, dstPtr=to, extent=given.extent, kind=INFERRED)
        return box_copy(thread, whole)

    _submit_all(thread, count, copy_at, failed, stream)
