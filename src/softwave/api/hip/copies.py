"""Copies of consecutive bytes: plain, between devices, and to or from a device variable."""

from softwave.abi.parameters import Address, Int, OutPointer, OutSize, Pointer, Size, read_array
from softwave.api.hip.fat_binaries import registered_variable
from softwave.api.hip.handles import DeviceId, StreamHandle
from softwave.api.hip.status import Status, require
from softwave.api.hip.thread import Thread, hip
from softwave.api.hip.transfers import (
    DEVICE_TO_DEVICE,
    DEVICE_TO_HOST,
    HOST_TO_DEVICE,
    HOST_TO_HOST,
    INFERRED,
    check_kind,
    submit_copy,
)
from softwave.runtime.commands import Copy


@hip.entry
def hipMemcpy(thread: Thread, to: Address, source: Address, size: Size, kind: Int) -> None:
    submit_copy(thread, Copy.linear(to, source, size), kind, None)


@hip.entry
def hipMemcpyAsync(
    thread: Thread, to: Address, source: Address, size: Size, kind: Int, stream: StreamHandle
) -> None:
    submit_copy(thread, Copy.linear(to, source, size), kind, stream)


@hip.entry
def hipMemcpyWithStream(
    thread: Thread, to: Address, source: Address, size: Size, kind: Int, stream: StreamHandle
) -> None:
    hipMemcpyAsync(thread, to, source, size, kind, stream)
    stream.synchronize()


@hip.entry
def hipMemcpyHtoD(thread: Thread, to: Address, source: Address, size: Size) -> None:
    hipMemcpy(thread, to, source, size, HOST_TO_DEVICE)


@hip.entry
def hipMemcpyDtoH(thread: Thread, to: Address, source: Address, size: Size) -> None:
    hipMemcpy(thread, to, source, size, DEVICE_TO_HOST)


@hip.entry
def hipMemcpyDtoD(thread: Thread, to: Address, source: Address, size: Size) -> None:
    hipMemcpy(thread, to, source, size, DEVICE_TO_DEVICE)


@hip.entry
def hipMemcpyHtoDAsync(
    thread: Thread, to: Address, source: Address, size: Size, stream: StreamHandle
) -> None:
    hipMemcpyAsync(thread, to, source, size, HOST_TO_DEVICE, stream)


@hip.entry
def hipMemcpyDtoHAsync(
    thread: Thread, to: Address, source: Address, size: Size, stream: StreamHandle
) -> None:
    hipMemcpyAsync(thread, to, source, size, DEVICE_TO_HOST, stream)


@hip.entry
def hipMemcpyDtoDAsync(
    thread: Thread, to: Address, source: Address, size: Size, stream: StreamHandle
) -> None:
    hipMemcpyAsync(thread, to, source, size, DEVICE_TO_DEVICE, stream)


@hip.entry
def hipMemcpyPeer(
    thread: Thread, to: Address, receiver: DeviceId, source: Address, sender: DeviceId, size: Size
) -> None:
    hipMemcpy(thread, to, source, size, DEVICE_TO_DEVICE)


@hip.entry
def hipMemcpyPeerAsync(
    thread: Thread,
    to: Address,
    receiver: DeviceId,
    source: Address,
    sender: DeviceId,
    size: Size,
    stream: StreamHandle,
) -> None:
    hipMemcpyAsync(thread, to, source, size, DEVICE_TO_DEVICE, stream)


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
        hipMemcpyAsync(thread, to, source, size, INFERRED, stream)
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
    require(offset + size <= variable_bytes, f"the variable has {variable_bytes} bytes")
    return address + offset


def to_symbol(thread: Thread, symbol: int, source: int, size: int, offset: int, kind: int) -> Copy:
    return Copy.linear(_within(thread, symbol, size, offset, kind, DEVICE_TO_HOST), source, size)


def from_symbol(thread: Thread, to: int, symbol: int, size: int, offset: int, kind: int) -> Copy:
    return Copy.linear(to, _within(thread, symbol, size, offset, kind, HOST_TO_DEVICE), size)


@hip.entry
def hipMemcpyToSymbol(
    thread: Thread, symbol: Address, source: Address, size: Size, offset: Size, kind: Int
) -> None:
    submit_copy(thread, to_symbol(thread, symbol, source, size, offset, kind), kind, None)


@hip.entry
def hipMemcpyFromSymbol(
    thread: Thread, to: Address, symbol: Address, size: Size, offset: Size, kind: Int
) -> None:
    submit_copy(thread, from_symbol(thread, to, symbol, size, offset, kind), kind, None)


@hip.entry
def hipMemcpyToSymbolAsync(
    thread: Thread,
    symbol: Address,
    source: Address,
    size: Size,
    offset: Size,
    kind: Int,
    stream: StreamHandle,
) -> None:
    submit_copy(thread, to_symbol(thread, symbol, source, size, offset, kind), kind, stream)


@hip.entry
def hipMemcpyFromSymbolAsync(
    thread: Thread,
    to: Address,
    symbol: Address,
    size: Size,
    offset: Size,
    kind: Int,
    stream: StreamHandle,
) -> None:
    submit_copy(thread, from_symbol(thread, to, symbol, size, offset, kind), kind, stream)
