"""Loads the checker's native half, and mirrors the structures of native/check.h."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_bool, c_char_p, c_int, c_uint32, c_uint64, c_void_p
from enum import IntEnum, auto

from softwave.backends.cpu.host import find_host
from softwave.backends.cpu.native_library import native
from softwave.backends.cpu.queue import Watcher
from softwave.native import built_path, fields_of

NOBODY = 0xFFFF_FFFF
MOST_FINDINGS = 1 << 14
REMEMBERED_OPERATIONS = 1 << 16
SERIALS = (1 << 28) - 1


class Detected(IntEnum):
    OUTSIDE_GLOBAL = 0
    OUTSIDE_LDS = auto()
    OUTSIDE_PRIVATE = auto()
    MISALIGNED = auto()
    LDS_RACE = auto()
    GLOBAL_RACE = auto()
    LDS_LANES_RACE = auto()
    GLOBAL_LANES_RACE = auto()
    UNDEFINED = auto()
    REACHED = auto()
    PARTIAL_BARRIER = auto()
    SKIPPED_BARRIER = auto()
    DIFFERENT_BARRIERS = auto()
    OVERRUN = auto()
    OUTSIDE_HEAP = auto()
    LANE_EXCHANGE = auto()
    LOST_ATOMIC = auto()
    HOST_ADDRESS = auto()
    UNDEFINED_COPY = auto()


class Progress(IntEnum):
    MOVING = 0
    TOO_SOON = 1
    STALLED_ON_LDS = 2  # which nothing outside the workgroup can change
    STALLED = 3


class Party(ctypes.Structure):
    _fields_ = fields_of(c_uint32, "operation site group wave lane flag_site lack")


class Detection(ctypes.Structure):
    """`struct finding`: what the probes have seen, before it is put into words."""

    _fields_ = (
        *fields_of(c_uint32, "kind program other_program"),
        *fields_of(Party, "party other"),
        ("region", c_uint32),
        *fields_of(c_uint64, "address count"),
        ("is_stale", c_bool),
    )


class Waiter(ctypes.Structure):
    _fields_ = (("party", Party), ("at_barrier", c_uint32), ("address", c_uint64))


class QueuedOperation(ctypes.Structure):
    _fields_ = (
        ("watcher", Watcher),
        *fields_of(c_uint32, "number program queue first_serial serials device"),
        ("sites", c_void_p),
        *fields_of(c_uint32, "horizon lds_bytes scratch_bytes reaches_host value_use"),
        ("frontier_count", c_uint32),
    )


class ShadowedRegion(ctypes.Structure):
    _fields_ = (
        *fields_of(c_uint64, "start size usable"),
        *fields_of(c_void_p, "shadow defined"),
        *fields_of(c_uint32, "number extent_count"),
        *fields_of(c_bool, "all_defined on_host is_reused is_shared is_view"),
        *fields_of(c_bool, "is_fine_grained is_heap"),
        *fields_of(c_void_p, "extents guard"),
        ("defined_dwords", c_uint64),
        ("next_unused", c_void_p),
    )


_REGION = POINTER(ShadowedRegion)
_SIGNATURES: dict[str, tuple[type | None, ...]] = {
    "check_announce": (c_void_p, POINTER(QueuedOperation), c_void_p),
    "check_forget_operations": (None,),
    "check_transfer": (None, c_void_p, *[c_uint64] * 6),
    "check_add_region": (_REGION, c_uint64, c_uint64, c_uint32, c_bool, c_bool, c_bool),
    "check_open_shadow": (_REGION, c_uint64),
    "check_close_shadow": (None, _REGION),
    "check_add_view": (_REGION, _REGION, c_uint64, c_uint64, c_uint32, c_bool),
    "check_drop_shadow": (None, _REGION),
    "check_clear_shadow": (None, _REGION, c_bool),
    "check_hide_region": (None, _REGION),
    "check_recycle_region": (None, _REGION),
    "check_nearest_region": (c_uint32, c_uint64),
    "check_await_findings": (None, c_uint32),
    "check_mark_written": (None, c_uint32),
    "check_set_pending_path": (None, c_char_p),
    "check_progress": (c_int,),
    "check_list_waiters": (c_uint32, c_void_p, c_uint32),
    "check_stop_waiters": (None,),
}


def load_library(isa_limit: str) -> ctypes.CDLL:
    """Loads the build for the host's widest vectors."""
    name = f"libsoftwave_check_{find_host(isa_limit).library_suffix}.so"
    library = ctypes.CDLL(str(built_path(name)))
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    c_void_p.in_dll(library, "check_fault").value = ctypes.cast(native().sw_fault, c_void_p).value
    return library
