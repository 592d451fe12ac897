"""The one parameter of a translated kernel, and the record in which it reports to the host."""

from __future__ import annotations

import ctypes
import struct

from softwave.native import fields_of

CALLED_ACCESS = "called_access"  # how the names of a debug build's functions begin
MAY_WAIT = b"// may wait\n"  # how the PTX of a kernel with a polling loop begins
WARP = 32
GUARD_BYTES = 16  # a range that accesses must avoid, after the arguments: its start and size

# What follows the launch block: the image, the report, the kernel's number, the LDS that may be
# used, and the first workgroup in y and z, as CUDA's grids are narrower there than AMD's.
TRAILER = struct.Struct("<2Q4I")
TRAILER_FIELDS = {
    "image": ("i64", 0),
    "report": ("i64", 8),
    "number": ("i32", 16),
    "lds_bytes": ("i32", 20),
    "first_y": ("i32", 24),
    "first_z": ("i32", 28),
}


class Report(ctypes.Structure):
    """In pinned memory, which outlives a fault of the card."""

    _fields_ = (
        ("address", ctypes.c_uint64),
        *fields_of(ctypes.c_uint32, "kind kernel pc workitem x y z"),
        ("running", ctypes.c_uint32),  # the number of the kernel that started last
    )


def trailer_offset(launch_bytes: int) -> int:
    return launch_bytes + -launch_bytes % 16
