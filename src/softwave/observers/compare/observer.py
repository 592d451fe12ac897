"""Runs a process's commands one at a time, with a snapshot before and after each dispatch.

The host waits for each command, so nothing else changes memory meanwhile. But a host function or a
kernel that polls may itself be waiting for the host or for another stream, so while there is one of
those, the host's patience is limited.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import RLock
from typing import TYPE_CHECKING
from weakref import WeakSet

from softwave.errors import KernelFault
from softwave.runtime.observer import Around, Observer, Tensor
from softwave.runtime.packets import CallPacket, CopyPacket, FillPacket, LaunchPacket, Packet

if TYPE_CHECKING:
    from softwave.backends.interface import Queue
    from softwave.codeobject.code_object import Kernel
    from softwave.runtime.memory import Allocation
    from softwave.runtime.packets import DeviceView

_FIRST_PATIENCE, _LEAST_PATIENCE, _LONGEST_NAP = 3.0, 0.05, 0.002  # seconds


class Snapshotter(Observer):
    """The observer of `softwave compare`."""

    name, title, is_built_in = "compare", "`softwave compare`", True
    excludes = ("profile",)

    def __init__(self) -> None:
        self._one_at_a_time = RLock()
        self._patience = _FIRST_PATIENCE
        # A queue stays in these two until it is next seen idle.
        self._may_block: set[Queue] = set()
        self._given_up: WeakSet[Queue] = WeakSet()

    def attached(self, device: DeviceView) -> None:
        from softwave.observers.compare.snapshots import snapshots_in

        observation = device.settings.observation
        assert observation and observation.folder
        self._snapshots = snapshots_in(observation.folder)

    def allocated(self, device: DeviceView, allocation: Allocation) -> None:
        self._snapshots.buffers.allocated(allocation, device.backend)

    def freed(self, device: DeviceView, allocation: Allocation) -> None:
        self._snapshots.buffers.freed(allocation)

    def registered(self, address: int, size: int) -> None:
        self._snapshots.buffers.registered(address, size)

    def unregistered(self, address: int, size: int) -> None:
        self._snapshots.buffers.unregistered(address, size)

    def confine(self, tensors: list[Tensor]) -> Around:
        return self._snapshots.buffers.confine(tensors)

    def describe_arguments(self, kernel: Kernel, arguments: list[tuple[str, str]]) -> None:
        self._snapshots.descriptions[kernel] = arguments

    def submit(self, packet: Packet) -> Around | None:
        if isinstance(packet, LaunchPacket):
            return self._launch(packet)
        return (
            self._run(packet) if isinstance(packet, CopyPacket | FillPacket | CallPacket) else None
        )

    def _launch(self, packet: LaunchPacket) -> Around:
        from softwave.observers.compare.snapshots import DispatchSnapshots

        queue, may_spin = packet.stream.queue, packet.prepare().may_spin
        snapshots = DispatchSnapshots(self._snapshots, packet.stream.device, packet.dispatch)
        with self._one_at_a_time:
            self._settle(queue)
            self._in_order(queue, snapshots.begin)
            if may_spin:
                self._may_block.add(queue)
            yield
            marker = queue.mark()
            self._settle(queue)
            self._in_order(queue, partial(snapshots.end, marker))

    def _run(self, packet: Packet) -> Around:
        queue = packet.stream.queue
        with self._one_at_a_time:
            self._settle(queue)  # even a marker keeps a card's queue busy for a moment
            if isinstance(packet, CopyPacket):
                shape = packet.source, packet.width, packet.rows
                self._in_order(queue, partial(self._snapshots.copied, *shape))
            elif isinstance(packet, CallPacket):
                self._may_block.add(queue)
            yield
            self._settle(queue)

    def _in_order(self, queue: Queue, step: Callable[[], None]) -> None:
        if queue.idle():
            self._snapshots.attempt(step)
        elif not self._snapshots.stopped:
            queue.call(partial(self._snapshots.attempt, step))

    def _settle(self, queue: Queue) -> None:
        """Waits for a queue, but only so long if its work may be waiting for the host."""
        start = time.monotonic()
        self._may_block -= {each for each in self._may_block if each.idle()}
        if not (self._may_block or self._snapshots.stopped or queue.idle()):
            with suppress(KernelFault):  # the program hears of it at its own next wait
                queue.synchronize()
        while not queue.idle():
            if queue in self._given_up or self._snapshots.stopped:
                return
            if (waited := time.monotonic() - start) > self._patience:
                self._given_up.add(queue)
                self._patience = max(self._patience / 2, _LEAST_PATIENCE)
            time.sleep(min(waited / 8, _LONGEST_NAP))
        self._given_up.discard(queue)
