"""The handles by which processes share events."""

import struct

from softwave.abi.parameters import IpcHandle, OutPointer, Pointer
from softwave.api.hip.handles import events
from softwave.api.hip.status import HipError, Status, invalid, require
from softwave.api.hip.thread import Thread, hip
from softwave.runtime import host_memory
from softwave.runtime.shared_event import SharedEvent
from softwave.runtime.sharing import StaleTicket, Ticket

_MAGIC = b"softwave event\0\0"
_HANDLE = struct.Struct("16s48s")


@hip.entry
def hipIpcGetEventHandle(thread: Thread, handle: Pointer, event: Pointer) -> None:
    shared = events[event]
    if not isinstance(shared, SharedEvent):
        raise HipError(Status.InvalidConfiguration, "it was made without hipEventInterprocess")
    host_memory.write(handle, _HANDLE.pack(_MAGIC, shared.ticket.pack()))


@hip.entry
def hipIpcOpenEventHandle(thread: Thread, event: OutPointer, handle: IpcHandle) -> None:
    magic, rest = _HANDLE.unpack(struct.pack("8Q", *handle))
    require(magic == _MAGIC, "the handle is not from hipIpcGetEventHandle")
    ticket = Ticket.unpack(rest)
    require(not ticket.is_own, "the event is this process's own", Status.InvalidContext)
    try:
        event.set(events.of(SharedEvent(thread.device, ticket)))
    except StaleTicket as error:
        raise invalid(str(error)) from error
