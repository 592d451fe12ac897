"""Tells the program of errors that no call can return."""

import ctypes
import os
import struct
from typing import NoReturn

from softwave.abi.parameters import Address, Pointer
from softwave.api.hsa.agents import AGENTS, Agent
from softwave.api.hsa.library import Library, untraced
from softwave.progress import say
from softwave.runtime.host_memory import HostBuffer

_FAULT_EVENT = struct.Struct("I4xQQI4x")
_MEMORY_FAULT = 0
_PAGE_NOT_PRESENT, _IMPRECISE = 1, 32
_EventHandler = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_size_t, ctypes.c_size_t)

_handlers: list[tuple[int, int]] = []


@untraced.entry
def hsa_amd_register_system_event_handler(
    library: Library, handler: Pointer, data: Address
) -> None:
    library.require_open()
    _handlers.append((handler, data))


def flush_output() -> None:
    """Flushes stdout, as handlers tend to abort. Flushing all would wait for a reader of stdin."""
    libc = ctypes.CDLL(None)
    libc.fflush(ctypes.c_void_p.in_dll(libc, "stdout"))


def stop_program(reason: str) -> NoReturn:
    """Ends a program whose signals would never change."""
    flush_output()
    say(reason)
    os._exit(1)


def handles_memory_fault(agent: Agent, address: int | None) -> bool:
    """Calls the program's event handlers, and returns whether one accepts the fault."""
    reason = _IMPRECISE if address is None else _PAGE_NOT_PRESENT
    event = HostBuffer(_FAULT_EVENT.pack(_MEMORY_FAULT, AGENTS.of(agent), address or 0, reason))
    statuses = [_EventHandler(handler)(event.address, data) for handler, data in _handlers]
    return 0 in statuses
