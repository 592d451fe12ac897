"""Checks the host's calls: what they free and when, what they copy, and what they leave behind."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING

from softwave.observers.check.host.host_buffers import room_if_short
from softwave.observers.check.host_sites import HostSite, current_site
from softwave.observers.check.ordering import in_order
from softwave.observers.check.wording import calls as wording
from softwave.observers.check.wording.sides import Side
from softwave.runtime.packets import StreamView

if TYPE_CHECKING:
    from softwave.observers.check.allocations import Allocations
    from softwave.observers.check.host.guards import Guards
    from softwave.observers.check.ordering import HappensBefore
    from softwave.observers.check.work import CheckedWork
    from softwave.record.findings import Finding
    from softwave.runtime.memory import Allocation


class Calls:
    def __init__(
        self,
        library: ctypes.CDLL,
        allocations: Allocations,
        order: HappensBefore,
        guards: Guards,
        count: Callable[[Finding], None],
    ) -> None:
        self._library, self._allocations, self._order = library, allocations, order
        self._guards, self._count = guards, count
        self._handles: dict[object, tuple[str, HostSite]] = {}  # HIP's streams and events

    def transferred(self, work: CheckedWork, *addresses: int) -> None:
        for address in filter(None, addresses):
            block = self._allocations.holding(address)
            if block and block.freed_at:
                self._count(wording.transfer_after_free(work, block))

    def took_host_buffer(self, address: int, size: int, writes: bool) -> None:
        if room := room_if_short(self._library, address, size):
            self._count(wording.short_host_buffer(current_site(), size, room, writes))

    def refused(self, call: str, reason: str, addresses: tuple[int, ...]) -> None:
        blocks = [block for address in addresses if (block := self._allocations.holding(address))]
        self._count(wording.refused_call(call, reason, current_site(), addresses, blocks))

    def returned_to_pool(self, allocation: Allocation, stream: StreamView | None) -> None:
        """A free must follow every use. One that runs later finds the block unusable."""
        block = self._allocations.returned_to_pool(allocation)
        if not stream:  # it follows all work, so none that is queued may see it
            if self._guards.is_idle():
                block.region.contents.usable = 0
            return
        point, site = self._order.end_of(stream), current_site()
        order, span = self._order.native_order(point), range(block.start, block.end)

        def free() -> None:
            block.region.contents.usable = 0
            for writes in (True, False):
                if found := self._order.find_unordered(order, block.region, span, writes=writes):
                    user = Side(found, self._order.works[found.operation])
                    if not point.follows(user.work.point, user.work.queue):
                        self._count(wording.free_before_use(user, stream.number, site, block))
                        return

        in_order(stream, free)

    def created(self, handle: object, what: str) -> None:
        self._handles[handle] = what, current_site()

    def destroyed(self, handle: object) -> None:
        self._handles.pop(handle, None)
        if isinstance(handle, StreamView):  # ROCm waits for its work
            self._order.host_knows(self._order.end_of(handle))

    def leaks(self) -> Iterator[tuple[Hashable, Finding]]:
        """Returns what is left over, each with its finding."""
        for block in self._allocations.unfreed():
            if block.is_the_programs and block.made_at.through_hip:
                yield block, wording.leak(block)
        for handle, (what, site) in list(self._handles.items()):
            if not (isinstance(handle, StreamView) and handle.closed):  # by hipDeviceReset
                yield handle, wording.leaked_handle(what, site)
