"""Python's side of replays: calls that C serves by repeating a decision (native/replays.h)."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from ctypes import c_bool, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from enum import IntEnum

from softwave.arithmetic import align_up
from softwave.backends.leases import EVERYTHING
from softwave.native import bridge_holding_gil, fields_of

MOST_KEY_WORDS, MOST_FAULT_FLAGS = 8, 16
PARAMETER, GRID_DWORD = struct.Struct("<II"), struct.Struct("<III")


class Course(IntEnum):
    """What a call does with its copy or fill."""

    QUEUE = 0
    QUEUE_AND_WAIT = 1
    WAIT_UNNOTICED = 2  # as above, where a card would not, so the model clock does not count it
    STAGE = 3  # read the source now, and queue the write, which only Python does


class Kind(IntEnum):
    EVENT = 0
    STREAM = 1
    STUB_LAUNCH = 2
    HANDLE_LAUNCH = 3
    DEVICE_WAIT = 4
    EVENT_WAIT = 5


class Key(ctypes.Structure):
    _fields_ = (*fields_of(c_uint64, "kind device"), ("words", c_uint64 * MOST_KEY_WORDS))


class Slice(ctypes.Structure):
    _fields_ = fields_of(c_uint32, "offset count")


class LinearTransfer(ctypes.Structure):
    _fields_ = (
        *fields_of(c_uint64, "to source bytes"),
        ("pageable", c_uint64 * 2),
        *fields_of(c_uint32, "pattern unit if_idle if_busy"),
    )


class Replay(ctypes.Structure):
    _fields_ = (
        *fields_of(Slice, "guards streams plan block parameters grid_dwords"),
        ("most_groups", c_uint32 * 3),
        ("stream", c_uint64),
        ("transfer", LinearTransfer),
    )


class CallerState(ctypes.Structure):
    """What one thread's calls share, whether C or Python serves them."""

    _fields_ = (
        ("returned_at", c_int64),
        *fields_of(c_int32, "last_error last_status"),
        ("device", c_uint32),
        *fields_of(c_bool, "has_missed lacks_stream has_submitted"),
        *fields_of(Key, "key stream_key"),
        ("lease", c_void_p),
        ("ticket", c_uint64),
        ("fault_flags", c_void_p * MOST_FAULT_FLAGS),
    )

    @property
    def is_enrolled(self) -> bool:
        return bool(self.ticket == EVERYTHING.ticket and self.lease)

    def enrol(self, guard: bytes, fault_flags: Sequence[int]) -> None:
        """Forgets the thread's replays. New ones hold under the guard, while every flag is zero."""
        flags = struct.pack(f"{len(fault_flags)}P", *fault_flags)
        bridge_holding_gil().softwave_enrol(guard, flags, c_size_t(len(fault_flags)))


def fresh_caller_state() -> CallerState:
    """Returns this thread's state, as it is before any call."""
    locate = bridge_holding_gil().softwave_caller
    locate.restype = c_void_p
    state = CallerState.from_address(locate())
    state.returned_at = state.last_error = state.last_status = state.device = 0
    state.lease = None
    return state


def remember(key: Key, replay: Replay, **arrays: bytes | Sequence[bytes]) -> None:
    """Keeps a replay for this thread, if that is enrolled.

    Each keyword names one of its slices, and gives the bytes or the items of that.
    """
    contents = bytearray(ctypes.sizeof(replay))
    for name, items in arrays.items():
        setattr(replay, name, (len(contents), len(items)))
        data = items if isinstance(items, bytes) else b"".join(items)
        contents += data.ljust(align_up(len(data), 8), b"\0")
    contents[: ctypes.sizeof(replay)] = bytes(replay)
    size = c_size_t(len(contents))
    bridge_holding_gil().softwave_remember(ctypes.byref(key), bytes(contents), size)
