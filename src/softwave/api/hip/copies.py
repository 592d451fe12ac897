"""Copies of consecutive bytes: plain, between devices, and to or from a device variable."""

from softwave.abi.parameters import Address, Int, OutPointer, OutSize, Pointer, Size, read_array
from softwave.api.hip.fat_binaries import registered_variable
from softwave.api.hip.handles import DeviceId, StreamHandle
from softwave.api.hip.status import BadPointer, Status, require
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
from softwave.runtime.commands import Copy


@transfer_calls("hipMemcpy")
def linear(thread: Thread, to: Address, source: Address, size: Size, kind: Int) -> Directed:
    return Directed(Copy.linear(to, source, size), kind)


@transfer_calls("hipMemcpyHtoD")
@transfer_calls("hipMemcpyDtoH")
@transfer_calls("hipMemcpyDtoD")
def _with_device(thread: Thread, to: Address, source: Address, size: Size) -> Directed:
    return linear(thread, to, source, size, DEVICE_TO_DEVICE)


@transfer_calls("hipMemcpyPeer")
def _between_devices(
    thread: Thread, to: Address, receiver: DeviceId, source: Address, sender: DeviceId, size: Size
) -> Directed:
    return _with_device(thread, to, source, size)


@hip.entry
def hipMemcpyWithStream(
    thread: Thread, to: Address, source: Address, size: Size, kind: Int, stream: StreamHandle
) -> None:
    submit(thread, linear(thread, to, source, size, kind), stream)
    stream.synchronize()


@hip.entry
def hipMemcpyBatchAsync(
    thread: Thread,
    destinations: Pointer,
    sources: Pointer,
    sizes: Pointer,
    count: Size,
    attributes: Address,
    first_copies: Address,
    attribute_count: Size,
    failed: OutSize | None,
    stream: StreamHandle,
) -> None:
    require(count, "the batch is empty")
    columns = (read_array(column, count) for column in (destinations, sources, sizes))
    for index, (to, source, size) in enumerate(zip(*columns, strict=True)):
        if failed:
            failed.set(index)
        submit(thread, linear(thread, to, source, size, INFERRED), stream)
    if failed:
        failed.set(2**64 - 1)


@hip.entry
def hipGetSymbolAddress(thread: Thread, address: OutPointer, symbol: Address) -> None:
    address.set(registered_variable(thread, symbol)[0])


@hip.entry
def hipGetSymbolSize(thread: Thread, size: OutSize, symbol: Address) -> None:
    size.set(registered_variable(thread, symbol)[1])


def _within(thread: Thread, symbol: int, size: int, offset: int, kind: int, wrong: int) -> int:
    check_kind(kind)
    require(kind not in (HOST_TO_HOST, wrong), "wrong direction", Status.InvalidMemcpyDirection)
    address, variable_bytes = registered_variable(thread, symbol)
    if offset + size > variable_bytes:
        raise BadPointer(f"the variable has {variable_bytes} bytes")
    return address + offset


@transfer_calls("hipMemcpyToSymbol")
def to_symbol(
    thread: Thread, symbol: Address, source: Address, size: Size, offset: Size, kind: Int
) -> Directed:
    to = _within(thread, symbol, size, offset, kind, DEVICE_TO_HOST)
    return linear(thread, to, source, size, kind)


@transfer_calls("hipMemcpyFromSymbol")
def from_symbol(
    thread: Thread, to: Address, symbol: Address, size: Size, offset: Size, kind: Int
) -> Directed:
    source = _within(thread, symbol, size, offset, kind, HOST_TO_DEVICE)
    return linear(thread, to, source, size, kind)
