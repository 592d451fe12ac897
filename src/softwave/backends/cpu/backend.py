"""The back end that runs kernels on the host's cores."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, cast

from softwave.backends.cpu.memory import HostMemory
from softwave.backends.cpu.native_library import native
from softwave.backends.cpu.planner import CpuPlan, Planner
from softwave.backends.cpu.queue import CpuMarker, CpuQueue, Scheduler
from softwave.backends.cpu.tiers import is_spent
from softwave.backends.interface import PAGE_BYTES, LaunchTemplate

if TYPE_CHECKING:
    from softwave.backends.cpu.shared_pages import SharedPages
    from softwave.backends.interface import Access, Dispatch, Pages, Plan, ProbeSet, Queue
    from softwave.settings import Settings
    from softwave.targets import Gpu

_host_memory = cache(HostMemory)


class CpuBackend:
    name = "cpu"
    device_memory_is_host_visible = True
    granularity = PAGE_BYTES

    def __init__(self, gpu: Gpu, settings: Settings, index: int, count: int) -> None:
        self._index = index
        self._planner = Planner(gpu, settings)
        self._memory = _host_memory()
        self._memory.open_page_tables(count)
        # An order can only be repeated on one thread.
        threads = settings.threads if settings.shuffle is None else 1
        self.scheduler = Scheduler(self._planner, self._memory, gpu, threads, index)
        self.operations = ctypes.addressof(ctypes.c_void_p.in_dll(native(), "sw_operations"))
        self.fault_flag = self.scheduler.handle  # `stop` comes first

    def allocate(self, size: int, *, host: bool = False) -> int:
        return self._memory.allocate(size, None if host else self._index)

    def free(self, address: int) -> None:
        self._memory.free(address)

    def export(self, address: int) -> int:
        from softwave.backends.cpu.shared_pages import export_allocation

        return export_allocation(self._memory, address)

    def attach(self, descriptor: int, size: int) -> int:
        from softwave.backends.cpu.shared_pages import attach_allocation

        return attach_allocation(self._memory, descriptor, size, self._index)

    def reserve(self, size: int, alignment: int, wanted: int) -> int:
        return self._memory.reserve(size, alignment, wanted)

    def unreserve(self, address: int) -> None:
        self._memory.unreserve(address)

    def create_pages(self, size: int, *, host: bool = False) -> SharedPages:
        from softwave.backends.cpu.shared_pages import SharedPages

        return SharedPages.create(size)

    def import_pages(self, descriptor: int) -> SharedPages:
        from softwave.backends.cpu.shared_pages import SharedPages

        return SharedPages.imported(descriptor)

    def map(self, address: int, size: int, pages: Pages) -> None:
        self._memory.map(address, size, cast("SharedPages", pages).descriptor)

    def set_access(self, address: int, access: Access) -> None:
        self._memory.set_access(address, self._index, access)

    def unmap(self, address: int) -> None:
        self._memory.unmap(address)

    def share(self, address: int, peers: set[int]) -> None:
        self._memory.share(address, peers)

    def register(self, address: int, size: int, *, exact: bool = False) -> int:
        self._memory.register(address, size, exact)
        return address

    def unregister(self, address: int, size: int, *, exact: bool = False) -> None:
        self._memory.unregister(address, size, exact)

    def reach_all_host_memory(self) -> None:
        native().sw_reach_all_host_memory()

    def create_queue(self) -> CpuQueue:
        return self.scheduler.open_queue()

    def prepare(self, dispatch: Dispatch, probes: tuple[ProbeSet, ...] = ()) -> CpuPlan:
        return self._planner.plan(dispatch, probes)

    def launch_watched(
        self, queue: Queue, dispatch: Dispatch, plan: Plan, watchers: Sequence[int]
    ) -> None:
        assert isinstance(queue, CpuQueue)
        assert isinstance(plan, CpuPlan)
        queue.launch_watched(dispatch, plan, watchers)

    def native_queue(self, queue: Queue) -> int:
        assert isinstance(queue, CpuQueue)
        return queue.handle

    def adopt_marker(self, handle: int) -> CpuMarker:
        return CpuMarker(self.scheduler, handle)

    def launch_template(self, queue: Queue, dispatch: Dispatch) -> LaunchTemplate | None:
        plan = self._planner.plan(dispatch)
        if is_spent(plan.launch.budget):  # every launch then looks for its optimised code
            return None
        return LaunchTemplate(bytes(plan.launch), plan.packet + dispatch.arguments)

    def is_one_transfer(self, addresses: Sequence[int], size: int, unit: int) -> bool:
        return True

    def resident_workgroups(self, dispatch: Dispatch) -> int | None:
        return None

    def raise_fault(self) -> None:
        self.scheduler.raise_fault()

    def reset(self) -> None:
        self.scheduler.reset()
