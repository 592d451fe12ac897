"""Copies of consecutive bytes: plain, between devices, and to or from a device variable."""

from softwave.abi.parameters import Address, Int, OutPointer, OutSize, Size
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
from softwave.runtime.errors import NotCapturable


@transfer_calls("hipMemcpy")
def linear(thread: Thread, to: Address, source: Address, size: Size, kind: Int) -> Directed:
    return Directed(Copy.linear(to, source, size), kind)


def _declare(name: str, kind: int) -> None:
    @transfer_calls(name)
    def directed(thread: Thread, to: Address, source: Address, size: Size) -> Directed:
        return linear(thread, to, source, size, kind)


_declare("hipMemcpyHtoD", HOST_TO_DEVICE)
_declare("hipMemcpyDtoH", DEVICE_TO_HOST)
_declare("hipMemcpyDtoD", DEVICE_TO_DEVICE)


@transfer_calls("hipMemcpyPeer")
def _between_devices(
    thread: Thread, to: Address, receiver: DeviceId, source: Address, sender: DeviceId, size: Size
) -> Directed:
    return Directed(Copy.linear(to, source, size), DEVICE_TO_DEVICE, is_peer_call=True)


@hip.entry
def hipMemcpyWithStream(
    thread: Thread, to: Address, source: Address, size: Size, kind: Int, stream: StreamHandle
) -> None:
    """Copies and waits. ROCm 7 refuses it beside a capture, and before that it was captured."""
    if thread.version >= 7:
        if stream.capture is not None:
            raise stream.capture.spoil(NotCapturable("the call waits for its stream"))
        if not stream.null:
            thread.refuse_during_capture()
    submit(thread, linear(thread, to, source, size, kind), stream)
    if stream.capture is None:
        stream.synchronize()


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


def _require_direction(thread: Thread, transfer: Directed) -> None:
    reason = "ROCm takes no hipMemcpyDefault for a symbol"
    require(transfer.kind != INFERRED, reason, Status.InvalidMemcpyDirection)


@transfer_calls("hipMemcpyToSymbol", _require_direction)
def to_symbol(
    thread: Thread, symbol: Address, source: Address, size: Size, offset: Size, kind: Int
) -> Directed:
    to = _within(thread, symbol, size, offset, kind, DEVICE_TO_HOST)
    return linear(thread, to, source, size, kind)


@transfer_calls("hipMemcpyFromSymbol", _require_direction)
def from_symbol(
    thread: Thread, to: Address, symbol: Address, size: Size, offset: Size, kind: Int
) -> Directed:
    source = _within(thread, symbol, size, offset, kind, HOST_TO_DEVICE)
    return linear(thread, to, source, size, kind)
