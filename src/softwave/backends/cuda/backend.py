"""The back end that runs kernels on an NVIDIA GPU."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache, cached_property, partial
from math import prod
from threading import RLock
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from softwave.arithmetic import ceil_div
from softwave.backends.cuda import virtual_memory
from softwave.backends.cuda.driver import DriverError, card
from softwave.backends.cuda.holds import Holds
from softwave.backends.cuda.launches import Part, Planner, Program, remainder, slices
from softwave.backends.cuda.native_library import native
from softwave.backends.cuda.parameters import (
    GUARD_BYTES,
    Report,
)
from softwave.backends.cuda.peers import PeerAccess
from softwave.backends.cuda.queue import CudaMarker, CudaQueue, poll
from softwave.backends.cuda.registrations import Registrations
from softwave.backends.cuda.side_contexts import SideContexts
from softwave.backends.descriptors import create_record, read_record
from softwave.backends.faults import NO_ACCESS, PEER_MEMORY, Fault, FaultKind
from softwave.backends.interface import Access, LaunchTemplate
from softwave.backends.leases import EVERYTHING
from softwave.errors import (
    KernelFault,
    MemoryFault,
    OutOfMemoryError,
    SoftwaveError,
    UnsupportedError,
)

if TYPE_CHECKING:
    from softwave.backends.interface import Dispatch, Pages, Plan, ProbeSet, Queue
    from softwave.settings import Settings
    from softwave.targets import Gpu

_PORTABLE_AND_MAPPED = 3
_LAZY_PEER_ACCESS = 1
_IPC_RECORD, _IPC_HANDLE_BYTES = "CUDA IPC handle", 64
_SLACK_BYTES = 256  # correct code reads a little past the end of an array
_SLICE_WAVES_PER_MULTIPROCESSOR = 64
_registrations = cache(lambda: Registrations(card()))
_side_contexts = cache(lambda: SideContexts(card()))
_peer_access = PeerAccess()
# For the process, by address: each reservation's size, and each mapping's with the devices' rights.
_reservations: dict[int, int] = {}
_mappings: dict[int, tuple[int, dict[int, Access]]] = {}


def _cpu_only(what: str) -> UnsupportedError:
    return UnsupportedError(f"{what} is not supported on the cuda back end: use --backend cpu")


class _CautiousPlan:
    """A plan that takes every kernel for one that may poll."""

    may_spin = True
    sites = ()


class CudaBackend:
    name = "cuda"
    device_memory_is_host_visible = False

    holds = Holds()  # one for the process, as the primary context is

    def __init__(self, gpu: Gpu, settings: Settings, index: int, count: int) -> None:
        self._index, self._has_peers = index, count > 1
        self.card = card()
        self.registrations = _registrations()
        self._lock = RLock()
        self._queues: WeakSet[CudaQueue] = WeakSet()
        self._slicing: set[CudaQueue] = set()  # those in the midst of a launch
        self._freed_by: dict[int, str] = {}  # the driver's function, where it is not cuMemFree
        self._counters: list[int] = []
        self._fault: KernelFault | None = None
        self._card_failed = False
        self._report = Report.from_address(self._pinned_zeros(ctypes.sizeof(Report)))
        report = ctypes.addressof(self._report)
        self._planner = Planner(gpu, report, self._obtain, settings.host_tier)
        self.operations = ctypes.addressof(ctypes.c_void_p.in_dll(native(), "sw_operations"))
        self.fault_flag = ctypes.addressof(self._report) + Report.kind.offset

    def submit(self, function: str, *arguments: object) -> Any:
        """Calls the driver. After a fault of the card, does nothing and gives None."""
        if self._card_failed:
            return None
        try:
            return self.card(function, *arguments)
        except DriverError as error:
            if not error.fatal:
                raise
            number = self._report.running
            culprit = (
                f"kernel {self._planner.kernel(number).display_name}" if number else "a kernel"
            )
            self._fault = (
                self._fault
                or self._reported_fault()
                or MemoryFault(
                    f"memory access fault: {culprit} made an access that the NVIDIA GPU refused "
                    f"({error.status_name}). Run with --backend cpu for the address and source line"
                )
            )
            self._card_failed = True
            EVERYTHING.revoke()
            return None

    def _obtain(self, function: str, *arguments: object) -> Any:
        result = self.submit(function, *arguments)
        if self._card_failed and self._fault:
            self._fault.was_returned = True  # the caller fails with it
            self.raise_fault()
        return result

    def _pinned_zeros(self, size: int) -> int:
        address = int(self._obtain("cuMemHostAlloc", size, _PORTABLE_AND_MAPPED))
        ctypes.memset(address, 0, size)
        return address

    def new_counter(self) -> int:
        with self._lock:
            if not self._counters:
                page = self._pinned_zeros(4096)
                self._counters += range(page, page + 4096, 4)
            return self._counters.pop()

    def allocate(self, size: int, *, host: bool = False) -> int:
        self.holds.when_free()
        if not host:
            address = int(self._obtain("cuMemAlloc", size + _SLACK_BYTES))
            if self._has_peers:
                _peer_access.add(address, size, self._index)
            return address
        address = self._pinned_zeros(size + _SLACK_BYTES)
        self._freed_by[address] = "cuMemFreeHost"
        return address

    def free(self, address: int) -> None:
        _peer_access.remove(address)
        function = self._freed_by.pop(address, "cuMemFree")
        self.holds.when_free(partial(self.submit, function, address))

    def export(self, address: int) -> int:
        """Puts the driver's handle in a file, as it would fill all of HIP's."""
        handle = self._obtain("cuIpcGetMemHandle", address)
        return create_record(_IPC_RECORD, ctypes.string_at(handle.getPtr(), _IPC_HANDLE_BYTES))

    def attach(self, descriptor: int, size: int) -> int:
        handle = self.card.api.CUipcMemHandle()
        ctypes.memmove(handle.getPtr(), read_record(descriptor, _IPC_RECORD), _IPC_HANDLE_BYTES)
        self.holds.when_free()
        try:
            address = int(self._obtain("cuIpcOpenMemHandle", handle, _LAZY_PEER_ACCESS))
        except DriverError as error:
            raise _cpu_only(f"opening this handle ({error.status_name})") from error
        self._freed_by[address] = "cuIpcCloseMemHandle"
        if self._has_peers:
            _peer_access.add(address, size, self._index)
        return address

    @cached_property
    def granularity(self) -> int:
        return virtual_memory.granularity()

    def reserve(self, size: int, alignment: int, wanted: int) -> int:
        try:
            address = int(self._obtain("cuMemAddressReserve", size, alignment, wanted, 0))
        except DriverError as error:
            raise OutOfMemoryError(f"cannot reserve {size:,} bytes: {error}") from error
        _reservations[address] = size
        return address

    def unreserve(self, address: int) -> None:
        self.submit("cuMemAddressFree", address, _reservations.pop(address))

    def create_pages(self, size: int, *, host: bool = False) -> Pages:
        self.holds.when_free()
        return virtual_memory.create_pages(self._obtain, size, host)

    def import_pages(self, descriptor: int) -> Pages:
        return virtual_memory.import_pages(descriptor)

    def map(self, address: int, size: int, pages: Pages) -> None:
        assert isinstance(pages, virtual_memory.CardPages)
        try:
            self._obtain("cuMemMap", address, size, 0, pages.handle, 0)
        except DriverError as error:
            raise _cpu_only(f"mapping a part of a handle ({error.status_name})") from error
        if pages.on_host:
            virtual_memory.set_access(self.submit, address, size, Access.READ_WRITE, of_host=True)
        _mappings[address] = size, {}
        if self._has_peers:
            _peer_access.add(address, size, None)

    def set_access(self, address: int, access: Access) -> None:
        """Gives the one card the most that any device has. Guards stop those that have none."""
        size, rights = _mappings[address]
        rights[self._index] = access
        virtual_memory.set_access(self.submit, address, size, max(rights.values()))
        if access:
            _peer_access.share(address, {self._index})
        else:
            _peer_access.withhold(address, self._index)

    def unmap(self, address: int) -> None:
        _peer_access.remove(address)
        self.submit("cuMemUnmap", address, _mappings.pop(address)[0])

    def share(self, address: int, peers: set[int]) -> None:
        _peer_access.share(address, peers)

    def register(self, address: int, size: int, *, exact: bool = False) -> int:
        if exact:
            raise UnsupportedError("an NVIDIA GPU reaches host memory only by whole pages")
        self.registrations.add(address, size)
        return int(self._obtain("cuMemHostGetDevicePointer", address, 0))

    def unregister(self, address: int, size: int, *, exact: bool = False) -> None:
        if not self._card_failed:
            self.registrations.remove(address, size)

    def reach_all_host_memory(self) -> None:
        if not self.card.attribute("PAGEABLE_MEMORY_ACCESS"):
            raise UnsupportedError(
                f"the {self.card.name} cannot reach ordinary host memory here, as XNACK needs: "
                "unset HSA_XNACK, or use --backend cpu"
            )

    def create_queue(self) -> CudaQueue:
        self._queues.add(queue := CudaQueue(self))
        return queue

    def _try_loading(self, program: Program) -> bool:
        """Loads a program into the primary context unless that is held, and says if it is there."""
        with self.holds.lock:
            if program.function is None and not self.holds.stays_held():
                program.function = function = self._planner.load(program)
                program.is_ready = not self._planner.attribute(function, "LOCAL_SIZE_BYTES")
        return program.function is not None

    @contextmanager
    def _aside(self, program: Program) -> Iterator[Any]:
        """Gives a program's function in a side context, which is the thread's meanwhile."""
        with _side_contexts().current() as context:
            if program not in context.functions:
                context.functions[program] = self._planner.load(program)
            yield context.functions[program]

    def prepare(self, dispatch: Dispatch, probes: tuple[ProbeSet, ...] = ()) -> Plan:
        self._try_loading(self._planner.program(dispatch))
        return _CautiousPlan()

    def launch_watched(
        self, queue: Queue, dispatch: Dispatch, plan: Plan, watchers: Sequence[int]
    ) -> None:
        raise _cpu_only("watching a kernel through probes")

    def resident_workgroups(self, dispatch: Dispatch) -> int | None:
        program = self._planner.program(dispatch._replace(cooperative=True))
        is_loaded = self._try_loading(program)
        with nullcontext(program.function) if is_loaded else self._aside(program) as function:
            block = self._planner.block(program, dispatch)
            each = self._obtain("cuOccupancyMaxActiveBlocksPerMultiprocessor", function, *block)
        return int(each) * self.card.attribute("MULTIPROCESSOR_COUNT")

    def launch(self, dispatch: Dispatch, queue: CudaQueue) -> None:
        if self._fault or self._report.kind:
            return
        arguments, guards = dispatch.arguments, b""
        if self._has_peers and (guards := _peer_access.guards(arguments, self._index)):
            arguments += bytes(-len(arguments) % 8) + guards
            dispatch = dispatch._replace(arguments=arguments)
        program, parts = self._planner.plan(dispatch, len(guards) // GUARD_BYTES)
        if program.optimiser:
            self._launch_in_slices(program, dispatch, len(guards) // GUARD_BYTES, queue)
        else:
            self._start(program, parts, dispatch, queue)

    def _launch_in_slices(
        self, program: Program, dispatch: Dispatch, guards: int, queue: CudaQueue
    ) -> None:
        """Takes the baseline tier's program, and goes over to the optimised one when it can."""
        grid = dispatch.workgroups
        waves = _SLICE_WAVES_PER_MULTIPROCESSOR * self.card.attribute("MULTIPROCESSOR_COUNT")
        most = ceil_div(waves, dispatch.waves_per_group)
        if prod(grid) > most and queue.is_shared and program.optimiser:
            # Another thread's command may be under way, and would come between two slices.
            poll(program.optimiser.is_done)
        with self._without_replays(queue) if prod(grid) > most else nullcontext():
            for groups in slices(grid, most):
                if program.optimiser:
                    program.optimiser.await_turn()
                if self._fault or self._report.kind:
                    return
                program = self._planner.program(dispatch, guards)
                boxes = [groups] if program.optimiser else remainder(grid, groups.first)
                parts = [self._planner.part(program, dispatch, each) for each in boxes]
                self._start(program, parts, dispatch, queue)
                if not program.optimiser:
                    return
                program.optimiser.last_launch = queue.mark()

    @contextmanager
    def _without_replays(self, queue: CudaQueue) -> Iterator[None]:
        """Leaves all launches and transfers to Python, where they wait for their queue's turn."""
        self._slicing.add(queue)
        EVERYTHING.revoke()
        try:
            yield
        finally:
            self._slicing.discard(queue)

    def _start(
        self, program: Program, parts: list[Part], dispatch: Dispatch, queue: CudaQueue
    ) -> None:
        if program.is_ready and not program.may_wait:
            self._launch(program.function, parts, dispatch, queue.stream)
            return
        with self.holds.lock:
            if not program.is_ready and self.holds.stays_held():
                queue.call(partial(self._run_aside, program, parts, dispatch))
                return
            self._try_loading(program)
            self._launch(program.function, parts, dispatch, queue.stream)
            program.is_ready = True
            if program.may_wait:
                self.holds.add(queue, queue.idle)

    def launch_template(self, queue: Queue, dispatch: Dispatch) -> LaunchTemplate | None:
        if self._has_peers or self._fault or self._report.kind:  # peers need guards for each launch
            return None
        plan = self._planner.plan(dispatch)
        if not plan.program.is_ready or plan.program.optimiser or self._slicing:
            return None
        assert isinstance(queue, CudaQueue)
        queue.note_user()
        template = self._planner.template(plan, dispatch)
        if not plan.program.may_wait:
            return template
        with self.holds.lock:
            self.holds.add(queue, queue.idle)
            return template._replace(queue_guard=self.holds.lease.guard())

    def native_queue(self, queue: Queue) -> int:
        assert isinstance(queue, CudaQueue)
        return int(queue.stream or 0)

    def adopt_marker(self, handle: int) -> CudaMarker:
        return CudaMarker(self, handle)

    def is_one_transfer(self, addresses: Sequence[int], size: int, unit: int) -> bool:
        if self._slicing:
            return False
        room = self.registrations.room_before_edge
        return all(not each % unit and room(each, size) == size for each in addresses)

    def _launch(self, function: Any, parts: list[Part], dispatch: Dispatch, stream: Any) -> None:
        for shape, start, end in parts:
            parameter = ctypes.c_char_p(start + dispatch.arguments + end)
            address = ctypes.addressof(parameter)
            if dispatch.cooperative:
                self.submit("cuLaunchCooperativeKernel", function, *shape, stream, address)
            else:
                self.submit("cuLaunchKernel", function, *shape, stream, address, 0)

    def _run_aside(self, program: Program, parts: list[Part], dispatch: Dispatch) -> None:
        """Runs a launch to its end, as a host function of its queue."""
        if self._fault or self._report.kind:
            return
        try:
            with self._aside(program) as function:
                self._launch(function, parts, dispatch, 0)
                poll(lambda: self.submit("cuStreamQuery", 0) is not False)
        except SoftwaveError as error:
            self._fault = self._fault or KernelFault(
                f"kernel {program.kernel.display_name} could not start beside a kernel that "
                f"waits: {error}. Launch it once beforehand, or use --backend cpu"
            )
            EVERYTHING.revoke()

    def _reported_fault(self) -> KernelFault | None:
        report = self._report
        if not report.kind:
            return None
        kernel, group = self._planner.kernel(report.kernel), (report.x, report.y, report.z)
        fault = Fault(
            FaultKind(report.kind), kernel, report.pc, group, report.workitem, report.address
        )
        foreign = _peer_access.foreign_at(report.address, self._index)
        if foreign is None:
            return fault.exception()
        return fault.exception(
            NO_ACCESS if foreign.owner is None else PEER_MEMORY.format(foreign.owner)
        )

    def raise_fault(self) -> None:
        if not self._fault and (error := self._reported_fault()):
            self._fault = self._fault or error  # another thread may have been quicker
        if self._fault:
            raise self._fault.with_traceback(None)

    def reset(self) -> None:
        """A running kernel cannot be stopped, and a fault of the card lasts until exit."""
        if not (self._report.kind or self._fault):
            return
        for queue in list(self._queues):
            poll(queue.idle)
        if self._card_failed:
            return
        self._planner.forget_programs()  # each has claimed its one report
        self._fault, self._report.kind = None, FaultKind.NONE
