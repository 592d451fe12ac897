"""`--trace`: narrates each packet as it is queued, and each dispatch once it has run."""

from __future__ import annotations

import sys
from itertools import count
from math import prod
from weakref import WeakKeyDictionary

from softwave.progress import say
from softwave.runtime import exiting
from softwave.runtime.function import shape_text
from softwave.runtime.mapping import current_mapping
from softwave.runtime.observer import Observer
from softwave.runtime.packets import (
    BarrierPacket,
    CallPacket,
    CopyPacket,
    FillPacket,
    LaunchPacket,
    Packet,
)

_packet_numbers = count(1)


class Tracer(Observer):
    name, is_built_in = "trace", True

    def __init__(self) -> None:
        self._numbers: WeakKeyDictionary[Packet, int] = WeakKeyDictionary()

    def submit(self, packet: Packet) -> None:
        if isinstance(packet, LaunchPacket):
            packet.prepare()  # a kernel that cannot be translated is never queued
        if text := _describe(packet):
            number = self._numbers[packet] = next(_packet_numbers)
            stream = packet.stream
            _write(
                f"packet {number} on device {stream.device.index} stream {stream.number}: {text}"
            )

    def completed(self, launch: LaunchPacket, nanoseconds: int) -> None:
        dispatch = launch.dispatch
        groups = prod(dispatch.workgroups)
        label = " (modelled)" if launch.stream.device.clock.is_modelled else ""
        _write(
            f"dispatch of packet {self._numbers[launch]}: {dispatch.kernel.display_name}, "
            f"workgroups {groups}, waves {groups * dispatch.waves_per_group}, "
            f"ended after {nanoseconds / 1e6:.3f} ms{label}"
        )


def _describe(packet: Packet) -> str | None:
    match packet:
        case LaunchPacket(dispatch=dispatch):
            return (
                f"kernel {dispatch.kernel.display_name}, grid {shape_text(dispatch.grid)}, "
                f"workgroup {shape_text(dispatch.block)}, LDS {dispatch.lds_bytes} B, scratch "
                f"{dispatch.scratch_bytes} B a lane, arguments {len(dispatch.arguments)} B"
            )
        case CopyPacket(to=to, source=source, width=width, rows=rows):
            text = f"copy {width * rows} B from {source.address:#x} to {to.address:#x}"
            if mapping := current_mapping.get():
                found = packet.stream.device.address_space.find(to.address)
                way = "to" if found and not found.on_host else "from"
                text += f", {mapping.item} {way} the device for {mapping.file}:{mapping.line}"
            return text
        case FillPacket(to=to, pattern=pattern, width=width, rows=rows):
            return f"fill {width * rows} B at {to.address:#x} with 0x{pattern[::-1].hex()}"
        case BarrierPacket():
            return "barrier"
        case CallPacket():
            return "host function"
    return None


def _write(line: str) -> None:
    """A Python program may have replaced its stderr, as a notebook does."""
    if exiting.is_embedded or sys.stderr in (None, sys.__stderr__):
        say(f"  {line}")
    else:
        sys.stderr.write(f"softwave:   {line}\n")
