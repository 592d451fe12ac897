"""The structures that several areas share. Each has the name that HIP's header gives it."""

from softwave.abi.structures import Structure, fields

MAX_PITCH = 2**31 - 1
PITCH_ALIGNMENT = 256


class hipPitchedPtr(Structure):
    _fields_ = fields("pointer ptr; size_t pitch, xsize, ysize")


class hipMemcpy3DParms(Structure):
    _fields_ = fields(
        """pointer srcArray; size_t srcPos[3]; Pitched srcPtr;
        pointer dstArray; size_t dstPos[3]; Pitched dstPtr; size_t extent[3]; int kind""",
        Pitched=hipPitchedPtr,
    )


class hipMemLocation(Structure):
    _fields_ = fields("int type, id")


class hipMemPoolProps(Structure):
    _fields_ = fields(
        """int allocType, handleTypes; Location location;
        pointer win32SecurityAttributes; size_t maxSize; char reserved[56]""",
        Location=hipMemLocation,
    )
