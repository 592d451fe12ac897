"""The one parameter of a translated kernel, and the record in which it reports to the host."""

from __future__ import annotations

import ctypes
import struct

from softwave.arithmetic import align_up
from softwave.native import fields_of

CALLED_ACCESS = "called_access"  # how the names of a debug build's functions begin
BYTECODE = "bytecode"  # the variable that the host fills for an interpreter
WARP = 32
GUARD_BYTES = 16  # a range that accesses must avoid, after the arguments: its start and size

# What follows the launch block: the image, the report, the kernel's number, the LDS that may be
# used, and the first workgroup, as one launch of AMD's may be several of CUDA's.
TRAILER = struct.Struct("<2Q5I4x")
TRAILER_FIELDS = {  # the bits and the offset of each
    "image": (64, 0),
    "report": (64, 8),
    "number": (32, 16),
    "lds_bytes": (32, 20),
    "first_x": (32, 24),
    "first_y": (32, 28),
    "first_z": (32, 32),
}


class Report(ctypes.Structure):
    """What kernels tell the host. It lies in pinned memory, which outlives a fault of the card."""

    _fields_ = (
        ("address", ctypes.c_uint64),
        *fields_of(ctypes.c_uint32, "kind kernel pc workitem x y z"),
        ("running", ctypes.c_uint32),  # the number of the kernel that started last
    )


def trailer_offset(launch_bytes: int) -> int:
    return align_up(launch_bytes, 16)
