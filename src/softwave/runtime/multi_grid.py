"""Cooperative launches on several devices, which `this_multi_grid().sync()` can join."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING, NamedTuple

from softwave.runtime import host_memory
from softwave.runtime.memory import MemoryKind
from softwave.runtime.services import GridPlace, launch_with_services

if TYPE_CHECKING:
    from softwave.runtime.device import Device
    from softwave.runtime.function import Launch
    from softwave.runtime.stream import Stream

_BARRIER_BYTES = 8


class _Barrier:
    """The words at which the grids meet, in memory that every device reaches."""

    def __init__(self, device: Device) -> None:
        memory = device.memory.allocate(_BARRIER_BYTES, MemoryKind.PINNED, internal=True)
        self.address = memory.address
        self.restart()

    def restart(self) -> None:
        host_memory.write(self.address, bytes(_BARRIER_BYTES))

    def close(self) -> None:
        """Leaves the memory to the device's reset."""


class JoinedLaunch(NamedTuple):
    launch: Launch
    place: GridPlace

    def run(self, stream: Stream) -> None:
        launch_with_services(stream, self.launch.function.hidden, self.launch.dispatch, self.place)


def joined(launches: Sequence[Launch]) -> list[JoinedLaunch]:
    """Returns the commands that run cooperative launches, each on its device, as one multi-grid."""
    barrier = launches[0].function.device.service(_Barrier).address
    sizes = [prod(launch.dispatch.grid) for launch in launches]
    return [
        JoinedLaunch(launch, GridPlace(barrier, index, len(sizes), sum(sizes[:index]), sum(sizes)))
        for index, launch in enumerate(launches)
    ]
