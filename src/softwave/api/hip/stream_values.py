"""Streams that wait for a value in memory, or write one."""

import ctypes
from functools import partial
from typing import NamedTuple

from softwave.abi.parameters import Pointer, Size, Unsigned
from softwave.abi.structures import Structure, fields
from softwave.abi.waiting import Word, await_change
from softwave.api.hip.handles import StreamHandle
from softwave.api.hip.status import invalid, require
from softwave.api.hip.streams import submit_uncaptured
from softwave.api.hip.thread import Thread, hip
from softwave.backends.blocking import blocked_until
from softwave.errors import UnsupportedError
from softwave.progress import say_once
from softwave.runtime import host_memory
from softwave.runtime.commands import HostCall, WriteValue
from softwave.runtime.device import Device
from softwave.runtime.packets import CallRole
from softwave.runtime.stream import Command, Stream

_PAUSE_NS = 100_000  # nothing announces a store to the value
_ROUND_NS = 100_000_000
_LONGEST_BATCH = 256
_WAIT_BYTES, _WRITE_BYTES = {1: 4, 4: 8}, {2: 4, 5: 8}  # by hipStreamBatchMemOpType


class _Operation(Structure):
    """The union hipStreamBatchMemOpParams, in the layout that its waits and writes share."""

    _fields_ = fields(
        "int operation; pointer address; size_t value64; unsigned flags; pointer alias, padding"
    )


def _check_address(device: Device, address: int, size: int) -> bool:
    """Checks the address of a value, and returns whether the host can read it."""
    found = device.address_space.find(address)
    require(found and address + size <= found.end, "the value is not in memory from HIP")
    return bool(found and (found.on_host or device.backend.device_memory_is_host_visible))


def _wait(device: Device, address: int, size: int, value: int, test: int, mask: int) -> Command:
    tests = (
        lambda word: word & mask >= value,
        lambda word: word & mask == value,
        lambda word: word & mask & value,
        lambda word: ~(word | value) & mask,
    )
    require(test < len(tests), "unknown flags")
    if not _check_address(device, address, size):
        raise UnsupportedError(
            "on this back end, a stream can wait only for a value in host memory"
        )

    def wait() -> None:
        cell = (ctypes.c_uint32 if size == 4 else ctypes.c_uint64).from_address(address)
        with blocked_until(lambda: bool(tests[test](cell.value))):
            while not (tests[test](seen := cell.value) or device.observers.give_up_on(address)):
                await_change([Word(cell, seen)], _ROUND_NS, _PAUSE_NS)

    return HostCall(wait, CallRole.VALUE_WAIT, address)


def _write(device: Device, address: int, size: int, value: int) -> Command:
    data, on_host = value.to_bytes(size, "little"), _check_address(device, address, size)
    if on_host and not device.backend.device_memory_is_host_visible:
        # NVIDIA's driver makes the caller wait for a copy within the host's memory.
        return HostCall(partial(host_memory.write, address, data))
    return WriteValue(address, data)


def _operation(device: Device, given: _Operation) -> Command:
    size = _WAIT_BYTES.get(given.operation) or _WRITE_BYTES.get(given.operation)
    if size is None:
        raise invalid(f"operation {given.operation} is no wait or write")
    mask = (1 << 8 * size) - 1
    if given.operation in _WAIT_BYTES:
        return _wait(device, given.address, size, given.value64 & mask, given.flags, mask)
    return _write(device, given.address, size, given.value64 & mask)


class Batch(NamedTuple):
    """A command of waits and writes. Like ROCm's, it reads the program's array each time."""

    array: int
    length: int

    def run(self, stream: Stream) -> None:
        array = _Operation * self.length
        require(host_memory.is_mapped(self.array, ctypes.sizeof(array)), "the array is gone")
        for command in [_operation(stream.device, each) for each in array.from_address(self.array)]:
            command.run(stream)


def batch_of(array: int, count: int, flags: int) -> Batch:
    require(array and 0 < count <= _LONGEST_BATCH, f"a batch has 1 to {_LONGEST_BATCH} operations")
    require(not flags, "flags must be zero")
    return Batch(array, count)


@hip.entry
def hipStreamBatchMemOp(
    thread: Thread, stream: StreamHandle, count: Unsigned, array: Pointer, flags: Unsigned
) -> None:
    batch = batch_of(array, count, flags)
    if thread.version >= 7:
        reason = (
            "hipStreamBatchMemOp rejects every batch in ROCm 7.2, and so here: "
            "use hipStreamWaitValue32 and hipStreamWriteValue32, or hipGraphAddBatchMemOpNode"
        )
        say_once(reason)
        raise invalid(reason)
    submit_uncaptured(stream, batch, "hipStreamBatchMemOp")


@hip.entry
def hipStreamWaitValue32(
    thread: Thread,
    stream: StreamHandle,
    at: Pointer,
    value: Unsigned,
    test: Unsigned,
    mask: Unsigned,
) -> None:
    wait = _wait(stream.device, at, 4, value, test, mask)
    submit_uncaptured(stream, wait, "hipStreamWaitValue32")


@hip.entry
def hipStreamWaitValue64(
    thread: Thread, stream: StreamHandle, at: Pointer, value: Size, test: Unsigned, mask: Size
) -> None:
    wait = _wait(stream.device, at, 8, value, test, mask)
    submit_uncaptured(stream, wait, "hipStreamWaitValue64")


@hip.entry
def hipStreamWriteValue32(
    thread: Thread, stream: StreamHandle, at: Pointer, value: Unsigned
) -> None:
    submit_uncaptured(stream, _write(stream.device, at, 4, value), "hipStreamWriteValue32")


@hip.entry
def hipStreamWriteValue64(thread: Thread, stream: StreamHandle, at: Pointer, value: Size) -> None:
    submit_uncaptured(stream, _write(stream.device, at, 8, value), "hipStreamWriteValue64")
