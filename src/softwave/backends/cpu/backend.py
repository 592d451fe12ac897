"""The back end that runs kernels on the host's cores."""

from __future__ import annotations

import weakref
from collections import deque
from functools import cache
from math import prod
from threading import RLock
from typing import TYPE_CHECKING, Any

from softwave.backends.cpu.host import host_level
from softwave.backends.cpu.memory import HostMemory
from softwave.backends.cpu.native_library import Device, Launch, native
from softwave.backends.cpu.queue import CpuMarker, CpuQueue
from softwave.backends.cpu.tiers import Tiers, is_over
from softwave.backends.cpu.translation import Recipe, program_for
from softwave.backends.faults import Fault, FaultKind
from softwave.backends.variants import Variants
from softwave.errors import KernelFault, SetupError
from softwave.lift.variant import packet
from softwave.settings import available_cores, shuffle_seed
from softwave.targets import occupancy

if TYPE_CHECKING:
    from softwave.backends.interface import Dispatch
    from softwave.codeobject.kernel import Kernel
    from softwave.probes import LoanWatcher, Observer
    from softwave.targets import Gpu

_REMEMBERED_PLANS = 4096
_host_memory = cache(HostMemory)


class CpuBackend:
    name = "cpu"
    device_memory_is_host_visible = True

    def __init__(self, gpu: Gpu, threads: int | None, index: int, count: int) -> None:
        self._gpu, self._index = gpu, index
        self._level = host_level()
        self.observer: Observer | None = None  # to be set before the first launch
        self.loan_watcher: LoanWatcher | None = None
        self._memory = _host_memory()
        self._memory.open_page_tables(count)
        seed = shuffle_seed()
        self._shuffle = 0 if seed is None else seed + 1
        # An order can only be repeated on one thread.
        threads = 1 if self._shuffle else threads or available_cores()
        self.handle: int = native().sw_open_device(threads, index)
        if not self.handle:
            raise SetupError("no thread could be started: raise the limit on processes (ulimit -u)")
        weakref.finalize(self, native().sw_close_device, self.handle).atexit = False
        self._state = Device.from_address(self.handle)
        self._lock = RLock()
        self._variants = Variants()
        self.tiers = Tiers()
        self._kernels: dict[Kernel, int] = {}  # with the number that a fault gives
        self._plans: dict[tuple[object, ...], tuple[Launch, bytes, Any]] = {}
        self._queues: weakref.WeakSet[CpuQueue] = weakref.WeakSet()
        self._draining: deque[CpuMarker] = deque()  # the ends of closed queues
        self._fault: KernelFault | None = None

    def allocate(self, size: int, *, host: bool = False) -> int:
        return self._memory.allocate(size, None if host else self._index)

    def share(self, address: int, peers: set[int]) -> None:
        self._memory.share(address, peers)

    def free(self, address: int) -> None:
        self._memory.free(address)

    def register(self, address: int, size: int, *, exact: bool = False) -> int:
        self._memory.register(address, size, exact)
        if self.loan_watcher:
            self.loan_watcher.lent(address, size)
        return address

    def unregister(self, address: int, size: int, *, exact: bool = False) -> None:
        if self.loan_watcher:
            self.loan_watcher.returned(address, size)
        self._memory.unregister(address, size, exact)

    def reach_all_host_memory(self) -> None:
        native().sw_reach_all_host_memory()

    def create_queue(self) -> CpuQueue:
        queue = CpuQueue(self)
        with self._lock:
            self._queues.add(queue)
        return queue

    def retire(self, queue: CpuQueue, handle: int) -> None:
        end = CpuMarker(self)
        native().sw_mark(handle, end.handle)
        native().sw_close_queue(handle)
        with self._lock:
            self._queues.discard(queue)
            self._draining.append(end)
            while self._draining and self._draining[0].reached():
                self._draining.popleft()

    def prepare(self, dispatch: Dispatch) -> None:
        self.plan(dispatch)

    def plan(self, dispatch: Dispatch) -> tuple[Launch, bytes, Any]:
        """What the scheduler needs to know of a launch, its packet, and its probes' sites."""
        key = dispatch.shape
        if not (plan := self._plans.get(key)) or is_over(plan[0].trial):
            with self._lock:
                if len(self._plans) >= _REMEMBERED_PLANS:
                    self._plans.clear()
                plan = self._plans[key] = self._new_plan(dispatch)
        return plan

    def _new_plan(self, dispatch: Dispatch) -> tuple[Launch, bytes, Any]:
        kernel, image, grid, block, lds_bytes, scratch_bytes = dispatch[:6]
        descriptor, variant = kernel.descriptor, self._variants.choose(dispatch)
        recipe = Recipe(kernel, self._gpu, variant, self._level, self.observer, bool(self._shuffle))
        program, quick, trial = self.tiers.choose(recipe, dispatch)
        number = self._kernels.setdefault(kernel, len(self._kernels))
        resident = occupancy(
            self._gpu,
            vgprs=descriptor.vgprs,
            lds_bytes=lds_bytes,
            workgroup_size=prod(block),
            wave_size=descriptor.wave_size,
            wgp_mode=descriptor.wgp_mode,
        ).workgroups_per_device
        granted_lds = lds_bytes + -lds_bytes % self._gpu.generation.lds_granule_bytes
        launch = Launch(
            *(program.entry, number, descriptor.wave_size, program.frame_bytes, program.may_spin),
            *(
                image,
                grid,
                block,
                granted_lds,
                scratch_bytes + -scratch_bytes % 16,
                max(resident, 1),
            ),
            shuffle=self._shuffle,
            trial=trial,
        )
        if self.observer and self.observer.samples(dispatch, program.sites):
            plain = program_for(Recipe(kernel, self._gpu, variant, self._level), quick)
            launch.run_unwatched = plain.entry
            launch.frame_bytes = max(plain.frame_bytes, program.frame_bytes)
            launch.may_spin |= plain.may_spin
        return launch, packet(grid, block, scratch_bytes, lds_bytes), program.sites

    def resident_workgroups(self, dispatch: Dispatch) -> int | None:
        return None

    def raise_fault(self) -> None:
        state = self._state
        if not state.stop or not state.kind:
            return
        if self._fault is None:
            kernel = list(self._kernels)[state.kernel]
            workitem = state.wave * kernel.descriptor.wave_size + state.lane
            x, y, z = state.group
            fault = Fault(
                FaultKind(state.kind), kernel, state.pc, (x, y, z), workitem, state.address
            )
            error = fault.exception(self._memory.describe(state.address, self._index))
            self._fault = self._fault or error  # another thread may have been quicker
        raise self._fault.with_traceback(None)

    def reset(self) -> None:
        native().sw_set_stop(self.handle, 1)
        with self._lock:
            ends = [*self._draining, *(queue.mark() for queue in self._queues)]
        for end in ends:
            end.wait()
        native().sw_set_stop(self.handle, 0)
        self._fault = None
