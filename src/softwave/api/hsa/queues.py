"""User-mode queues: a ring of packets that the program writes, and a doorbell that it rings."""

import ctypes
import mmap
import struct
from functools import partial
from itertools import count
from typing import Annotated

from softwave.abi.parameters import Address, CType, OutPointer, Pointer, Size, Unsigned
from softwave.abi.waiting import Word
from softwave.api.hsa import scheduler
from softwave.api.hsa.agents import AGENTS, Agent, AgentHandle
from softwave.api.hsa.answers import answer, wide
from softwave.api.hsa.failures import flush_output, handles_memory_fault, stop_program
from softwave.api.hsa.library import (
    LOADS,
    STORES,
    UPDATES,
    Library,
    hsa,
    in_orders,
    status_of,
    teardown,
    untraced,
)
from softwave.api.hsa.packets import INVALID, PACKET_BYTES, AqlPacket, read_packet
from softwave.api.hsa.signals import Signal
from softwave.api.hsa.status import HsaError, Status, require
from softwave.errors import KernelFault, MemoryFault, SoftwaveError
from softwave.progress import say
from softwave.runtime.clock import Span
from softwave.runtime.failures import note_failure

_STRUCTURE = struct.Struct("IIQQI4xQ")  # hsa_queue_t, which is the start of amd_queue_t
_STRUCTURE_BYTES, _WRITE_INDEX, _READ_INDEX = 4096, 56, 128
_COOPERATIVE, _KERNEL_DISPATCH = 2, 1
_Callback = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_size_t, ctypes.c_size_t)

_queues: dict[int, "AqlQueue"] = {}
_numbers = count()


class AqlQueue:
    def __init__(
        self, library: Library, agent: Agent, size: int, kind: int, callback: int, data: int
    ) -> None:
        self.agent, self._size, self._callback, self._data = agent, size, callback, data
        self._memory = memory = mmap.mmap(-1, _STRUCTURE_BYTES + size * PACKET_BYTES)
        memory[_STRUCTURE_BYTES::PACKET_BYTES] = bytes([INVALID]) * size
        self.write_index = ctypes.c_uint64.from_buffer(memory, _WRITE_INDEX)
        self.read_index = ctypes.c_uint64.from_buffer(memory, _READ_INDEX)
        self.address = ctypes.addressof(self.write_index) - _WRITE_INDEX
        self.doorbell = Signal(library, 0, self._ring)
        self._number, ring = next(_numbers), self.address + _STRUCTURE_BYTES
        fields = kind, _KERNEL_DISPATCH, ring, self.doorbell.handle, size, self._number
        _STRUCTURE.pack_into(memory, 0, *fields)
        self._engine = scheduler.Engine(agent.device)
        self.active = True
        self._announced = 0  # how many packets the doorbell has told of
        self._watching = False
        self._waiting: AqlPacket | None = None

    def close(self) -> None:
        with scheduler.lock:
            self.active = False
            self.doorbell.destroy()
            self._engine.close()

    def _ring(self, index: int) -> None:
        self._announced = max(self._announced, index + 1)
        if not self._watching:
            self._watching = True
            scheduler.watch(self._advance)

    def _advance(self) -> list[Word] | None:
        while self.active and self.read_index.value < self._announced:
            try:
                if (awaited := self._start_next()) is not None:
                    return awaited
            except Exception as error:
                self._fail(self.read_index.value, error)
        self._watching = False
        return None

    def _start_next(self) -> list[Word] | None:
        """Starts the next packet, or else returns the words that it waits for."""
        index = self.read_index.value
        slot = _STRUCTURE_BYTES + index % self._size * PACKET_BYTES
        if self._memory[slot] == INVALID:  # another thread is still writing it
            return [Word(ctypes.c_uint8.from_buffer(self._memory, slot), INVALID)]
        data = self._memory[slot : slot + PACKET_BYTES]
        packet = self._waiting = self._waiting or read_packet(self.agent.device, data)
        if packet.follows_earlier and self._engine.busy:
            return []
        if (awaited := packet.awaited()) is not None:
            return awaited
        self._engine.run(packet.command(), partial(self._end, index, packet.completion))
        self._waiting = None
        self._memory[slot] = INVALID
        self.read_index.value = index + 1
        return None

    def _end(
        self,
        index: int,
        completion: Signal | None,
        fault: SoftwaveError | None,
        span: Span,
    ) -> None:
        if fault:
            self._fail(index, fault)
        elif completion:
            completion.complete(span)

    def _fail(self, index: int, error: Exception) -> None:
        if self.active:
            self.active = False
            note_failure("an HSA dispatch", error, is_launch=True)
            scheduler.call_back(partial(self._report, index, error))

    def _report(self, index: int, error: Exception) -> None:
        status = status_of("an HSA queue", error)
        if isinstance(error, KernelFault):
            error.was_returned = True
        flush_output()
        say(f"packet {index} of HSA queue {self._number}: {error}")
        if isinstance(error, MemoryFault) and handles_memory_fault(self.agent, error.address):
            return
        if not self._callback:
            stop_program(f"{status.c_name} ends the program, as the queue has no callback")
        _Callback(self._callback)(status, self.address, self._data)


def _queue_at(_: Library, address: int) -> AqlQueue:
    if (queue := _queues.get(address)) is None:
        raise HsaError(Status.INVALID_QUEUE, f"{address:#x} is no queue")
    return queue


_QueuePointer = Annotated[AqlQueue, CType(convert=_queue_at, never_null=True)]


@hsa.entry
def hsa_queue_create(
    library: Library,
    agent: AgentHandle,
    size: Unsigned,
    kind: Unsigned,
    callback: Address,
    data: Address,
    private_bytes: Unsigned,
    group_bytes: Unsigned,
    result: OutPointer,
) -> None:
    require(size.bit_count() == 1, f"{size} is not a power of two")
    require(kind <= _COOPERATIVE, f"{kind} is no hsa_queue_type_t")
    require(agent.is_gpu, "the CPU has no queues", Status.INVALID_QUEUE_CREATION)
    require(kind != _COOPERATIVE, "no queue is cooperative", Status.INVALID_QUEUE_CREATION)
    gpu = agent.device.gpu
    smallest, largest = gpu.queue_packets
    require(size <= largest, f"a queue holds at most {largest} packets")
    with scheduler.lock:
        existing = sum(queue.agent == agent for queue in _queues.values())
        require(existing < gpu.max_queues, "the GPU has no queue left", Status.OUT_OF_RESOURCES)
        queue = AqlQueue(library, agent, max(size, smallest), kind, callback, data)
        _queues[queue.address] = queue
    result.set(queue.address)


@teardown.entry
def hsa_queue_destroy(library: Library, queue: _QueuePointer) -> None:
    _queues.pop(queue.address).close()


def destroy_all() -> None:
    while _queues:
        _queues.popitem()[1].close()


@hsa.entry
def hsa_queue_inactivate(library: Library, queue: _QueuePointer) -> None:
    with scheduler.lock:
        queue.active = False
        scheduler.settle()


@untraced.entry
def hsa_amd_queue_get_info(
    library: Library, queue: _QueuePointer, attribute: Unsigned, value: Pointer
) -> None:
    answer({0: wide(AGENTS.of(queue.agent)), 1: wide(queue.doorbell.handle)}, attribute, value)


@untraced.entry
def hsa_amd_queue_set_priority(library: Library, queue: _QueuePointer, priority: Unsigned) -> None:
    require(priority <= 2, f"{priority} is no hsa_amd_queue_priority_t")


@untraced.entry
def hsa_amd_profiling_set_profiler_enabled(
    library: Library, queue: _QueuePointer, enable: Unsigned
) -> None:
    """Does nothing, as times are always taken."""


def _load_read_index(library: Library, queue: _QueuePointer) -> int:
    return queue.read_index.value


def _load_write_index(library: Library, queue: _QueuePointer) -> int:
    return queue.write_index.value


def _store_write_index(library: Library, queue: _QueuePointer, value: Size) -> None:
    with library.lock:
        queue.write_index.value = value


def _add_write_index(library: Library, queue: _QueuePointer, value: Size) -> int:
    with library.lock:
        old = queue.write_index.value
        queue.write_index.value = old + value
    return old


def _swap_write_index(library: Library, queue: _QueuePointer, expected: Size, value: Size) -> int:
    with library.lock:
        if (old := queue.write_index.value) == expected:
            queue.write_index.value = value
    return old


in_orders("hsa_queue_load_read_index", LOADS, _load_read_index)
in_orders("hsa_queue_load_write_index", LOADS, _load_write_index)
in_orders("hsa_queue_store_write_index", STORES, _store_write_index)
in_orders("hsa_queue_add_write_index", UPDATES, _add_write_index)
in_orders("hsa_queue_cas_write_index", UPDATES, _swap_write_index)
