"""Loads the native half of the back end, and mirrors the structures of native/softwave.h."""

from __future__ import annotations

import ctypes
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from enum import IntEnum
from functools import cache

from softwave.native import built_path, fields_of

PAGE_BITS, PAGE_COUNT = 12, 1 << 35
MAX_LANES, MAX_WAVES, CACHED_BOUNDS, PACKED_LANES = 64, 32, 48, 32
LDS_MARGIN = 128 << 10


class GroupOutcome(IntEnum):
    FINISHED = 0
    SPINNING = 1
    STOPPED = 2


class Bounds(ctypes.Structure):
    _fields_ = (("start", c_uint64), ("room", c_uint32), ("misses", c_uint32))


class Group(ctypes.Structure):
    """The beginning of `struct group`, as far as generated code sees it."""

    _fields_ = (
        *fields_of(c_void_p, "launch image lds scratch frames pages stop"),
        *fields_of(c_uint32 * 3, "id size"),
        *fields_of(c_uint32, "waves lds_bytes scratch_bytes resumed"),
        ("states", c_uint32 * MAX_WAVES),
        *fields_of(c_uint32, "wave_size first_lane packable packed"),
        ("expected", c_void_p),
        ("unexpected", c_uint64),
        ("addresses", c_uint64 * MAX_LANES),
        ("data", c_uint32 * MAX_LANES * 8),
        ("spare", c_uint64 * 8),
        ("bounds", Bounds * CACHED_BOUNDS),
        ("baseline_frames", c_void_p),
        *fields_of(c_uint64, "baseline_frame_bytes compacted"),
    )


class Optimised(ctypes.Structure):
    _fields_ = (("run", c_void_p), ("frame_bytes", c_uint32), ("osr_depth", c_int))


class Budget(ctypes.Structure):
    _fields_ = (
        *fields_of(c_int64, "nanoseconds_left nanoseconds"),
        *fields_of(c_int, "words_per_tick osr_depth"),
        ("charged_until", c_uint64),
        *fields_of(c_void_p, "optimised osr"),
    )


class NativeLaunch(ctypes.Structure):
    _fields_ = (
        ("run", c_void_p),
        *fields_of(c_uint32, "kernel wave_size frame_bytes may_spin"),
        ("image", c_uint64),
        *fields_of(c_uint32 * 3, "grid block"),
        *fields_of(c_uint32, "lds_bytes scratch_bytes resident_limit"),
        *fields_of(c_void_p, "watcher run_unwatched"),
        ("shuffle", c_uint64),
        ("budget", c_void_p),
    )


class NativeDevice(ctypes.Structure):
    """The beginning of `struct device`: the flag that stops kernels, and the fault that set it."""

    _fields_ = (
        ("stop", c_int),
        ("address", c_uint64),
        *fields_of(c_uint32, "kind kernel pc wave lane"),
        ("group", c_uint32 * 3),
    )


class NativeMarker(ctypes.Structure):
    _fields_ = (("reached", c_int), ("references", c_int), ("nanoseconds", c_uint64))


_SIGNATURES: dict[str, tuple[type | None, ...]] = {
    "sw_host_isa": (c_char_p,),
    "sw_open_page_tables": (c_bool, c_int),
    "sw_map_for_device": (c_bool, c_int, c_uint64, c_uint64),
    "sw_set_pages": (c_bool, c_uint64, c_uint64, c_bool),
    "sw_set_access": (c_bool, c_int, c_uint64, c_uint64, c_int),
    "sw_add_reservation": (c_bool, c_uint64, c_uint64),
    "sw_remove_reservation": (None, c_uint64),
    "sw_move_to_file": (c_bool, c_uint64, c_uint64, c_int),
    "sw_set_fragment": (c_bool, c_uint64, c_uint64, c_bool),
    "sw_reach_all_host_memory": (None,),
    "sw_open_device": (c_void_p, c_int, c_int, c_uint32),
    "sw_close_device": (None, c_void_p),
    "sw_standstill": (c_uint64, c_void_p),
    "sw_set_stop": (None, c_void_p, c_int),
    "sw_open_queue": (c_void_p, c_void_p),
    "sw_close_queue": (None, c_void_p),
    "sw_launch": (c_bool, c_void_p, c_void_p, c_char_p, c_size_t),
    "sw_await_hot_kernel": (None,),
    "sw_tier_up": (None, c_void_p, c_void_p),
    "sw_transfer": (c_bool, c_void_p, *[c_uint64] * 6, c_uint32),
    "sw_is_full": (c_int, c_void_p),
    "sw_backlog": (c_uint64, c_void_p),
    "sw_new_marker": (c_void_p,),
    "sw_drop_marker": (None, c_void_p),
    "sw_mark": (c_bool, c_void_p, c_void_p),
    "sw_hold": (c_bool, c_void_p, c_void_p),
    "sw_reach_marker": (None, c_void_p),
    "sw_await": (c_bool, c_void_p, c_uint64),
    # The C library's, which this one links.
    "mmap": (c_void_p, c_void_p, c_size_t, c_int, c_int, c_int, c_size_t),
    "munmap": (c_int, c_void_p, c_size_t),
    "mprotect": (c_int, c_void_p, c_size_t, c_int),
    "madvise": (c_int, c_void_p, c_size_t, c_int),
}


@cache
def native() -> ctypes.CDLL:
    library = ctypes.CDLL(str(built_path("libsoftwave_cpu.so")))
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library
