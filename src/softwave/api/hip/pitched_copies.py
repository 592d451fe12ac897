"""Copies of rectangles and boxes, in the runtime API's forms and the driver API's."""

from collections.abc import Sequence

from softwave.abi.parameters import Address, Int, Pointer, Size
from softwave.abi.structures import Structure, fields
from softwave.api.hip.handles import StreamHandle
from softwave.api.hip.status import Status, require
from softwave.api.hip.structures import MAX_PITCH, hipMemcpy3DParms, hipPitchedPtr
from softwave.api.hip.thread import Thread, hip
from softwave.api.hip.transfers import INFERRED, check_kind, submit_copy
from softwave.backends.interface import Dim3
from softwave.runtime.commands import Box, Copy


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


def _box(pitched: hipPitchedPtr, position: Sequence[int], extent: Dim3, narrow: Status) -> Box:
    """`narrow` is the status for a pitch that is less than the width."""
    (x, y, z), pitch, rows = position, pitched.pitch, pitched.ysize
    require(pitched.ptr, "a pointer is null")
    require(pitch >= extent[0], "a pitch is less than the width", narrow)
    require(pitch <= MAX_PITCH or extent[1:] == (1, 1), "a pitch is too large")
    require(x + extent[0] <= pitch, "the copy is wider than a row")
    require(y + extent[1] <= rows or z + extent[2] <= 1, "the copy is taller than a slice")
    return Box(pitched.ptr + (z * rows + y) * pitch + x, pitch, rows * pitch)


def box_copy(given: hipMemcpy3DParms | hipMemcpy3DPeerParms) -> Copy:
    require(not (given.srcArray or given.dstArray), "no array can exist")
    extent, narrow = tuple(given.extent), Status.InvalidPitchValue
    to = _box(given.dstPtr, given.dstPos, extent, narrow)
    return Copy(to, _box(given.srcPtr, given.srcPos, extent, narrow), extent)


def _driver_copy(thread: Thread, given: Structure) -> Copy:
    host, device, unified = (0, 1, 3) if thread.version < 6 else (1, 2, 11)
    extent = (given.WidthInBytes, given.Height, getattr(given, "Depth", 1))

    def box(side: str) -> Box:
        x, y, z, kind, on_host, on_device, pitch, rows = (
            getattr(given, side + name, 0)
            for name in ("XInBytes", "Y", "Z", "MemoryType", "Host", "Device", "Pitch", "Height")
        )
        require(kind in (host, device, unified), "the memory type must be host, device or unified")
        address = on_host if kind == host else on_device
        pitched = hipPitchedPtr(address, pitch or x + extent[0], 0, rows or y + extent[1])
        return _box(pitched, (x, y, z), extent, Status.InvalidValue)

    return Copy(box("dst"), box("src"), extent)


def driver_box_copy(thread: Thread, address: int) -> Copy:
    layout = _Rocm5Memcpy3D if thread.version < 6 else HIP_MEMCPY3D
    return _driver_copy(thread, layout.from_address(address))


def _rectangle(to: Box, source: Box, width: int, height: int, kind: int) -> Copy:
    check_kind(kind)
    for box in (to, source):
        require(box.pitch >= width, "a pitch is less than the width", Status.InvalidPitchValue)
        require(box.pitch <= MAX_PITCH, "a pitch is too large")
    return Copy(to, source, (width, height, 1))


@hip.entry
def hipMemcpy2D(
    thread: Thread,
    to: Address,
    to_pitch: Size,
    source: Address,
    source_pitch: Size,
    width: Size,
    height: Size,
    kind: Int,
) -> None:
    copy = _rectangle(Box(to, to_pitch), Box(source, source_pitch), width, height, kind)
    submit_copy(thread, copy, kind, None)


@hip.entry
def hipMemcpy2DAsync(
    thread: Thread,
    to: Address,
    to_pitch: Size,
    source: Address,
    source_pitch: Size,
    width: Size,
    height: Size,
    kind: Int,
    stream: StreamHandle,
) -> None:
    copy = _rectangle(Box(to, to_pitch), Box(source, source_pitch), width, height, kind)
    submit_copy(thread, copy, kind, stream)


@hip.entry
def hipMemcpyParam2D(thread: Thread, copy: hip_Memcpy2D) -> None:
    submit_copy(thread, _driver_copy(thread, copy), INFERRED, None)


@hip.entry
def hipDrvMemcpy2DUnaligned(thread: Thread, copy: hip_Memcpy2D) -> None:
    hipMemcpyParam2D(thread, copy)


@hip.entry
def hipMemcpyParam2DAsync(thread: Thread, copy: hip_Memcpy2D, stream: StreamHandle) -> None:
    submit_copy(thread, _driver_copy(thread, copy), INFERRED, stream)


@hip.entry
def hipMemcpy3D(thread: Thread, copy: hipMemcpy3DParms) -> None:
    submit_copy(thread, box_copy(copy), copy.kind, None)


@hip.entry
def hipMemcpy3DAsync(thread: Thread, copy: hipMemcpy3DParms, stream: StreamHandle) -> None:
    submit_copy(thread, box_copy(copy), copy.kind, stream)


@hip.entry
def hipDrvMemcpy3D(thread: Thread, copy: Pointer) -> None:
    submit_copy(thread, driver_box_copy(thread, copy), INFERRED, None)


@hip.entry
def hipDrvMemcpy3DAsync(thread: Thread, copy: Pointer, stream: StreamHandle) -> None:
    submit_copy(thread, driver_box_copy(thread, copy), INFERRED, stream)


def _peer_copy(thread: Thread, given: hipMemcpy3DPeerParms) -> Copy:
    for index in (given.srcDevice, given.dstDevice):
        thread.process.context(index)
    return box_copy(given)


@hip.entry
def hipMemcpy3DPeer(thread: Thread, copy: hipMemcpy3DPeerParms) -> None:
    submit_copy(thread, _peer_copy(thread, copy), INFERRED, None)


@hip.entry
def hipMemcpy3DPeerAsync(thread: Thread, copy: hipMemcpy3DPeerParms, stream: StreamHandle) -> None:
    submit_copy(thread, _peer_copy(thread, copy), INFERRED, stream)
