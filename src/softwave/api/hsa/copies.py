"""Copies and fills."""

import functools
import os
import re
import struct
from contextlib import suppress
from contextvars import copy_context

from softwave.abi.parameters import Address, OutUnsigned, Pointer, Size, Text, Unsigned, read_array
from softwave.abi.waiting import Word
from softwave.api.hsa import scheduler
from softwave.api.hsa.agents import AgentHandle
from softwave.api.hsa.failures import stop_program
from softwave.api.hsa.library import Library, hsa, untraced
from softwave.api.hsa.memory import host_device
from softwave.api.hsa.scheduler import Engine
from softwave.api.hsa.signals import Signal, SignalHandle, awaiting_zero, signal_of
from softwave.api.hsa.status import HsaError, Status, require
from softwave.errors import KernelFault, SoftwaveError
from softwave.runtime import host_memory
from softwave.runtime.commands import Box, Copy, Fill
from softwave.runtime.device import Device
from softwave.runtime.mapping import Mapping, current_mapping
from softwave.runtime.stream import Command, Stream

_engine_of = functools.cache(Engine)
_LOCATION = re.compile(r";([^;]+);.*;(\d+);\d+;;")


def _mover(library: Library, call: str, size: int, *addresses: int) -> Device:
    """Checks the ranges, and gives the device that holds one of them."""
    device, space = host_device(library), library.platform.address_space
    for address in addresses:
        found = space.find(address)
        if found and not found.on_host:
            device = library.platform.device_of(found)
        end = space.adjoining(found, address + size)[-1].end if found else 0
        if found and found.backing and (excess := address + size - end) > 0:
            reason = f"{size:,} bytes overrun the allocation by {excess:,}"
        elif not found and (
            space.reservation_at(address, size) or not host_memory.is_mapped(address, size)
        ):
            reason = f"the program has no {size:,} bytes of memory at {address:#x}"
        else:
            continue
        device.observers.refused(call, reason, (address,))
        raise HsaError(Status.INVALID_ARGUMENT, reason)
    return device


def _run_now(device: Device, command: Command) -> None:
    stream = Stream(device, blocking=False)
    try:
        stream.submit(command)
        with suppress(KernelFault):  # its queue reports it, and transfers go on
            stream.wait_until_idle()
    finally:
        stream.close()


@hsa.entry
def hsa_memory_copy(library: Library, to: Pointer, source: Pointer, size: Size) -> None:
    if size:
        device = _mover(library, "hsa_memory_copy", size, source, to)
        _run_now(device, Copy.linear(to, source, size))


@hsa.entry
def hsa_amd_memory_fill(library: Library, to: Pointer, value: Unsigned, count: Size) -> None:
    require(to % 4 == 0, "the pointer is not aligned to 4 bytes")
    if count:
        device = _mover(library, "hsa_amd_memory_fill", 4 * count, to)
        _run_now(device, Fill(Box(to, 4 * count), struct.pack("I", value), (4 * count, 1, 1)))


def _run_after(device: Device, copy: Copy, awaited: list[Signal], completion: Signal) -> None:
    def step() -> list[Word] | None:
        if words := awaiting_zero(awaited):
            return words
        try:
            _engine_of(device).run(copy, lambda _, span: completion.complete(span))
        except SoftwaveError as error:
            stop_program(f"an asynchronous copy failed: {error}")
        return None

    # Another thread may start the copy, and observers ask what this one was mapping.
    scheduler.watch(functools.partial(copy_context().run, step))


@untraced.entry
def softwave_note_mapping(library: Library, item: Text | None, directive: Text) -> None:
    """Notes an OpenMP map from clang's `;ITEM;FILE;LINE;COL;;` and `;FILE;FUNCTION;LINE;COL;;`."""
    name, place = (_LOCATION.fullmatch(os.fsdecode(text or b"")) for text in (item, directive))
    current_mapping.set(Mapping(name[1], place[1], int(place[2])) if name and place else None)


@hsa.entry
def hsa_amd_memory_async_copy(
    library: Library,
    to: Pointer,
    to_agent: AgentHandle,
    source: Pointer,
    source_agent: AgentHandle,
    size: Size,
    count: Unsigned,
    dependencies: Address,
    completion: SignalHandle,
) -> None:
    awaited = [signal_of(handle) for handle in read_array(dependencies, count)]
    device = _mover(library, "hsa_amd_memory_async_copy", size, *((source, to) if size else ()))
    _run_after(device, Copy.linear(to, source, size), awaited, completion)


# The two further arguments choose an engine, and there is one.
hsa.entry(hsa_amd_memory_async_copy, "hsa_amd_memory_async_copy_on_engine")


@untraced.entry
def hsa_amd_memory_copy_engine_status(
    library: Library, to_agent: AgentHandle, source_agent: AgentHandle, engines: OutUnsigned
) -> None:
    engines.set(1)


untraced.entry(hsa_amd_memory_copy_engine_status, "hsa_amd_memory_get_preferred_copy_engine")
