"""Copies of rectangles and boxes, in the runtime API's forms and the driver API's."""

from collections.abc import Sequence

from softwave.abi.parameters import Address, Int, Size
from softwave.abi.structures import Structure, fields
from softwave.api.hip.status import Status, require
from softwave.api.hip.structures import MAX_PITCH, hipMemcpy3DParms, hipPitchedPtr
from softwave.api.hip.thread import Thread, hip
from softwave.api.hip.transfers import Directed, check_kind, submit, transfer_calls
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
    """Returns one side of a 3D copy. `narrow` is the status for a pitch below the width."""
    (x, y, z), pitch, rows = position, pitched.pitch, pitched.ysize
    require(pitched.ptr, "a pointer is null")
    require(pitch >= extent[0], "a pitch is less than the width", narrow)
    require(pitch <= MAX_PITCH or extent[1:] == (1, 1), "a pitch is too large")
    require(x + extent[0] <= pitch, "the copy is wider than a row")
    require(y + extent[1] <= rows or z + extent[2] <= 1, "the copy is taller than a slice")
    return Box(pitched.ptr + (z * rows + y) * pitch + x, pitch, rows * pitch)


def _box_copy(given: hipMemcpy3DParms | hipMemcpy3DPeerParms) -> Copy:
    require(not (given.srcArray or given.dstArray), "no array can exist")
    extent, narrow = tuple(given.extent), Status.InvalidPitchValue
    to = _box(given.dstPtr, given.dstPos, extent, narrow)
    return Copy(to, _box(given.srcPtr, given.srcPos, extent, narrow), extent)


def _driver_copy(thread: Thread, given: Structure) -> Directed:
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

    return Directed(Copy(box("dst"), box("src"), extent))


@transfer_calls("hipMemcpy2D")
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
    for pitch in (to_pitch, source_pitch):
        require(pitch >= width, "a pitch is less than the width", Status.InvalidPitchValue)
        require(pitch <= MAX_PITCH, "a pitch is too large")
    return Directed(Copy(Box(to, to_pitch), Box(source, source_pitch), (width, height, 1)), kind)


@transfer_calls("hipMemcpyParam2D")
def _driver_rectangle(thread: Thread, given: hip_Memcpy2D) -> Directed:
    return _driver_copy(thread, given)


@hip.entry
def hipDrvMemcpy2DUnaligned(thread: Thread, given: hip_Memcpy2D) -> None:
    submit(thread, _driver_copy(thread, given), None)


@transfer_calls("hipMemcpy3D")
def box_copy(thread: Thread, given: hipMemcpy3DParms) -> Directed:
    return Directed(_box_copy(given), given.kind)


@transfer_calls("hipDrvMemcpy3D")
def driver_box_copy(thread: Thread, given: HIP_MEMCPY3D) -> Directed:
    return _driver_copy(thread, given if thread.version >= 6 else _Rocm5Memcpy3D.from_buffer(given))


@transfer_calls("hipMemcpy3DPeer")
def _peer_box_copy(thread: Thread, given: hipMemcpy3DPeerParms) -> Directed:
    for index in (given.srcDevice, given.dstDevice):
        thread.process.context(index)
    return Directed(_box_copy(given))
