"""Copies of rectangles and boxes, in the runtime API's forms and the driver API's."""

from collections.abc import Sequence

from softwave.abi.parameters import Address, Int, Size
from softwave.abi.structures import Structure, fields
from softwave.api.hip.fat_binaries import find_allocation
from softwave.api.hip.status import BadPointer, Status, require
from softwave.api.hip.structures import MAX_PITCH, hipMemcpy3DParms, hipPitchedPtr
from softwave.api.hip.thread import Thread, hip
from softwave.api.hip.transfers import (
    DEVICE_TO_DEVICE,
    DEVICE_TO_HOST,
    HOST_TO_DEVICE,
    HOST_TO_HOST,
    INFERRED,
    Directed,
    check_kind,
    submit,
    transfer_calls,
)
from softwave.backends.interface import Dim3
from softwave.runtime.commands import Box, Copy

# By whether the source and the destination are said to be on a device.
_KINDS = {
    (False, False): INFERRED,
    (False, True): HOST_TO_DEVICE,
    (True, False): DEVICE_TO_HOST,
    (True, True): DEVICE_TO_DEVICE,
}


class hip_Memcpy2D(Structure):
    _fields_ = fields("""
        size_t srcXInBytes, srcY; int srcMemoryType; pointer srcHost, srcDevice, srcArray;
        size_t srcPitch, dstXInBytes, dstY; int dstMemoryType; pointer dstHost, dstDevice, dstArray;
        size_t dstPitch, WidthInBytes, Height
    """)


_DRIVER_3D = """
    N srcXInBytes, srcY, srcZ, srcLOD; int srcMemoryType; pointer srcHost, srcDevice, srcArray;
    N srcPitch, srcHeight, dstXInBytes, dstY, dstZ, dstLOD; int dstMemoryType;
    pointer dstHost, dstDevice, dstArray; N dstPitch, dstHeight, WidthInBytes, Height, Depth
"""


class HIP_MEMCPY3D(Structure):
    _fields_ = fields(_DRIVER_3D.replace("N ", "size_t "))


class _Rocm5Memcpy3D(Structure):
    _fields_ = fields(_DRIVER_3D.replace("N ", "unsigned "))


class hipMemcpy3DPeerParms(Structure):
    _fields_ = fields(
        """pointer srcArray; size_t srcPos[3]; Pitched srcPtr; int srcDevice;
        pointer dstArray; size_t dstPos[3]; Pitched dstPtr; int dstDevice; size_t extent[3]""",
        Pitched=hipPitchedPtr,
    )


def _box(
    thread: Thread, address: int, pitch: int, rows: int, position: Sequence[int], extent: Dim3
) -> Box:
    """Returns one side of a 3D copy. Without a pitch or rows, the copy's own are taken."""
    (x, y, z), (width, height, _) = position, extent
    row_bytes = pitch or width
    slice_bytes = pitch * rows or row_bytes * height
    if 0 not in extent:
        require(address, "a pointer is null")
        require(row_bytes >= width, "a pitch is less than the width")
        require(slice_bytes >= row_bytes * height, "the copy is taller than a slice")
    start = address + z * slice_bytes + y * row_bytes + x
    if start != address and 0 not in extent:
        space = thread.process.address_space
        whole = space.reservation_at(address) or space.find(address)
        if whole and start >= whole.end:
            raise BadPointer("the position lies beyond the allocation", address)
    return Box(start, row_bytes, slice_bytes)


def _box_copy(thread: Thread, given: hipMemcpy3DParms | hipMemcpy3DPeerParms) -> Copy:
    require(not (given.srcArray or given.dstArray), "no array can exist")
    extent = tuple(given.extent)
    sides = ((given.dstPtr, given.dstPos), (given.srcPtr, given.srcPos))
    require(given.dstPtr.ptr and given.srcPtr.ptr, "a pointer is null")
    for side, _ in sides:
        require(side.pitch >= side.xsize, "a pitch is less than a row", Status.InvalidPitchValue)
    for side, position in sides:
        require(side.pitch < MAX_PITCH, "a pitch is too large")
        if side.pitch or thread.version < 7:
            require(position[0] + extent[0] <= side.pitch, "the copy is wider than a row")
    to, source = (_box(thread, side.ptr, side.pitch, side.ysize, at, extent) for side, at in sides)
    return Copy(to, source, extent)


def _driver_copy(thread: Thread, given: Structure) -> Directed:
    host, device, unified = (0, 1, 3) if thread.version < 6 else (1, 2, 11)
    extent = (given.WidthInBytes, given.Height, getattr(given, "Depth", 1))

    def box(side: str) -> Box:
        x, y, z, kind, on_host, on_device, pitch, rows = (
            getattr(given, side + name, 0)
            for name in ("XInBytes", "Y", "Z", "MemoryType", "Host", "Device", "Pitch", "Height")
        )
        require(kind in (host, device, unified), "the memory type must be host, device or unified")
        return _box(thread, on_host if kind == host else on_device, pitch, rows, (x, y, z), extent)

    kind = _KINDS[given.srcMemoryType == device, given.dstMemoryType == device]
    return Directed(Copy(box("dst"), box("src"), extent), kind)


def _require_direction(thread: Thread, transfer: Directed) -> None:
    """Unlike a linear copy, a pitched one takes no ordinary memory for the device's."""
    copy, kind, _ = transfer
    if 0 in copy.extent or thread.process.platform.xnack:
        return
    for side, from_or_to_host in ((copy.to, DEVICE_TO_HOST), (copy.source, HOST_TO_DEVICE)):
        may_be_ordinary = kind in (from_or_to_host, HOST_TO_HOST, INFERRED)
        if not (may_be_ordinary or find_allocation(thread.process, side.address)):
            raise BadPointer(f"{side.address:#x} is not in memory from HIP", side.address)


@transfer_calls("hipMemcpy2D", _require_direction)
def _rectangle(
    thread: Thread,
    to: Address,
    to_pitch: Size,
    source: Address,
    source_pitch: Size,
    width: Size,
    height: Size,
    kind: Int,
) -> Directed:
    check_kind(kind)
    fits = not height or width <= min(to_pitch, source_pitch)
    require(fits, "a pitch is less than the width", Status.InvalidPitchValue)
    return Directed(Copy(Box(to, to_pitch), Box(source, source_pitch), (width, height, 1)), kind)


@transfer_calls("hipMemcpyParam2D", _require_direction)
def _driver_rectangle(thread: Thread, given: hip_Memcpy2D) -> Directed:
    return _driver_copy(thread, given)


@hip.entry
def hipDrvMemcpy2DUnaligned(thread: Thread, given: hip_Memcpy2D) -> None:
    transfer = _driver_copy(thread, given)
    _require_direction(thread, transfer)
    submit(thread, transfer, None)


@transfer_calls("hipMemcpy3D", _require_direction)
def box_copy(thread: Thread, given: hipMemcpy3DParms) -> Directed:
    copy = _box_copy(thread, given)
    check_kind(given.kind)
    return Directed(copy, given.kind)


@transfer_calls("hipDrvMemcpy3D", _require_direction)
def driver_box_copy(thread: Thread, given: HIP_MEMCPY3D) -> Directed:
    return _driver_copy(thread, given if thread.version >= 6 else _Rocm5Memcpy3D.from_buffer(given))


@transfer_calls("hipMemcpy3DPeer", _require_direction)
def _peer_box_copy(thread: Thread, given: hipMemcpy3DPeerParms) -> Directed:
    for index in (given.srcDevice, given.dstDevice):
        thread.process.context(index)
    return Directed(_box_copy(thread, given), DEVICE_TO_DEVICE, is_peer_call=True)
