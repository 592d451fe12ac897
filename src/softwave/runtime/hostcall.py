"""Serves the requests that running kernels leave in host memory, through ockl's hostcall protocol.

A wave pops a packet from a free stack, fills eight words for each active lane, pushes the packet
on a ready stack, and spins until the host clears the packet's control word. Stack pointers hold
the packet's index, under a tag that changes each time the packet is used.
"""

from __future__ import annotations

import struct
import sys
import threading
import time
from itertools import count
from typing import TYPE_CHECKING

from softwave.backends.blocking import blocked_until
from softwave.backends.leases import Lease, immortal
from softwave.runtime import host_memory
from softwave.runtime.heap import DeviceHeap
from softwave.runtime.host_memory import MEMORY
from softwave.runtime.memory import MemoryKind

if TYPE_CHECKING:
    from softwave.runtime.device import Device
    from softwave.runtime.stream import Stream

# A wave takes a packet without checking that one is left, so there is one for every wave that the
# largest GPU, simulated or real, keeps resident. Only those in use are ever touched.
PACKETS = 16384

_BUFFER = struct.Struct("<6Q")  # headers, payloads, doorbell, free stack, ready stack, index mask
_HEADER = struct.Struct("<QQI4x")  # next, active lanes, service, and the control word
_SLOT = struct.Struct("<8Q")
_WORD = struct.Struct("<Q")
_READY_STACK, _CONTROL = 32, 20
_DOORBELL, _HEADERS = 64, 128  # the doorbell is a signal without a mailbox: nobody is interrupted
_PAYLOADS = _HEADERS + PACKETS * _HEADER.size
_PAYLOAD_BYTES = 64 * _SLOT.size

_FUNCTION_CALL, _PRINTF, _DEVICE_MEMORY = 1, 2, 3
_FIRST_PART, _LAST_PART = 1, 2  # of a printf message's descriptor

_BUSY_POLLS = 200  # one printf is several requests in quick succession
_NAP_STEP, _LONGEST_NAP = 0.00002, 0.001
_LEASE_SECONDS = 1


class HostcallListener:
    """A thread that polls from the launch of a kernel that may call, until that has been awaited.

    It never asks the back end, whose driver may be locked by a thread that waits for that kernel.
    """

    def __init__(self, device: Device) -> None:
        self._device = device
        size = _PAYLOADS + PACKETS * _PAYLOAD_BYTES
        self.address = device.memory.allocate(size, MemoryKind.PINNED, internal=True).address
        self.heap = DeviceHeap(device)
        # Read and written whole, as kernels use them at the same time.
        self._ready = MEMORY[self.address + _READY_STACK :][:8].cast("Q")
        self._dwords = MEMORY[self.address :][:_PAYLOADS].cast("I")
        self._changed = threading.Condition()
        self._in_flight: dict[Stream, int] = {}  # the number of its latest such launch
        self._lease = immortal(Lease())  # under which C repeats such launches in those streams
        self._leased_until: float | None = None
        self._closed = False
        self._served = 0
        self._messages: dict[int, bytearray] = {}
        self._message_numbers = count()
        self.restart()
        self._thread = threading.Thread(target=self._run, name="softwave hostcall", daemon=True)
        if not sys.is_finalizing():
            self._thread.start()

    def restart(self) -> None:
        """Frees every packet, for waves that were stopped hold theirs. No kernel is running."""
        with self._changed:
            base = self.address
            pointers = (base + _HEADERS, base + _PAYLOADS, base + _DOORBELL)
            host_memory.write(base, bytes(_PAYLOADS))
            _BUFFER.pack_into(MEMORY, base, *pointers, 1, 0, PACKETS - 1)
            links = MEMORY[base + _HEADERS : base + _PAYLOADS].cast("Q")[:: _HEADER.size // 8]
            # Packet 0 comes last, with a tag, since a pointer of zero ends a stack.
            chain = struct.pack(f"<{PACKETS}Q", 0, *range(2, PACKETS + 1))
            links[:] = memoryview(chain).cast("Q")
            self._served = 0
            self._messages.clear()

    def serve(self, stream: Stream) -> None:
        """Starts to poll for the launch that is being submitted."""
        if sys.is_finalizing():  # Python has ended its other threads
            while not stream.finished():
                top, served = self._ready[0], self._served
                self._served = top
                self._serve_packets(top, served)
                time.sleep(_NAP_STEP)
            return
        with self._changed:
            if not self._in_flight:
                self._changed.notify()
            self._in_flight[stream] = stream.submitted

    def serve_replays(self, stream: Stream) -> bytes:
        """Polls for a while, and returns the guard under which C may launch such kernels."""
        with self._changed:
            self._changed.notify()
            self._in_flight.setdefault(stream, -1)
            self._leased_until = time.monotonic() + _LEASE_SECONDS
            return self._lease.guard()

    def _forget_awaited(self) -> None:
        if self._leased_until is not None:
            if time.monotonic() < self._leased_until:
                return
            self._lease.revoke()
            if self._lease.is_in_use():
                return
            self._leased_until = None
            # Any command so far may be such a launch.
            self._in_flight = {s: max(n, s.submitted - 1) for s, n in self._in_flight.items()}
        self._in_flight = {s: n for s, n in self._in_flight.items() if s.awaited <= n}

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        if not sys.is_finalizing():
            self._thread.join()

    @blocked_until()
    def _run(self) -> None:
        # Most kernels that could call never do, so it polls eagerly only after a request.
        idle_polls = _BUSY_POLLS
        while True:
            idle_polls += 1
            quiet_polls = idle_polls - _BUSY_POLLS
            time.sleep(min(max(quiet_polls, 0) * _NAP_STEP, _LONGEST_NAP))
            with self._changed:
                while not (self._in_flight or self._closed):
                    self._changed.wait()
                if self._closed:
                    return
                # Waves push on top of what has been served, and nothing is ever popped. That
                # needs no atomic exchange with the device, which PCIe could not give.
                top, served = self._ready[0], self._served
                self._served = top
                if quiet_polls > 0:
                    self._forget_awaited()
            if top != served:
                self._serve_packets(top, served)
                idle_polls = 0

    def _serve_packets(self, pointer: int, end: int) -> None:
        packets: list[tuple[int, int, int, int]] = []
        while pointer not in (end, 0) and len(packets) < PACKETS:
            index = pointer % PACKETS
            header = _HEADERS + index * _HEADER.size
            pointer, lanes, service = _HEADER.unpack_from(MEMORY, self.address + header)
            packets.append((index, header, lanes, service))
        for index, header, lanes, service in reversed(packets):
            payload = self.address + _PAYLOADS + index * _PAYLOAD_BYTES
            slots = [payload + n * _SLOT.size for n in range(lanes.bit_length()) if lanes >> n & 1]
            try:
                self._serve(service, slots)
            except Exception as error:  # the wave must go on, or the program would hang
                self._print(f"softwave: a kernel's request to the host failed: {error}\n".encode())
            self._dwords[(header + _CONTROL) // 4] = 0

    def _print(self, text: bytes, to_stderr: bool = True) -> None:
        from softwave.runtime.printf import emit

        emit(self._device, text, to_stderr)

    def _serve(self, service: int, slots: list[int]) -> None:
        if service == _PRINTF:
            self._serve_printf(slots)
        elif service == _DEVICE_MEMORY:
            for slot in slots:
                address, size = _SLOT.unpack_from(MEMORY, slot)[:2]
                if address:
                    self.heap.free(address)
                else:
                    _WORD.pack_into(MEMORY, slot, self.heap.allocate(size))
        elif service == _FUNCTION_CALL:
            for slot in slots:
                _call_host_function(slot)
        else:
            raise ValueError(f"hostcall service {service} is not supported")

    def _serve_printf(self, slots: list[int]) -> None:
        """A message comes in parts of up to seven words, each after a descriptor."""
        from softwave.runtime.printf import format_message

        printed: tuple[list[bytes], list[bytes]] = ([], [])
        for slot in slots:
            (descriptor,) = _WORD.unpack_from(MEMORY, slot)
            if descriptor & _FIRST_PART:
                number = next(self._message_numbers)
                self._messages[number] = bytearray()
                _WORD.pack_into(MEMORY, slot, descriptor & 0xFE | number << 8)
            else:
                number = descriptor >> 8
            self._messages[number] += MEMORY[slot + 8 : slot + 8 + 8 * (descriptor >> 5 & 7)]
            if descriptor & _LAST_PART:
                message = bytes(self._messages.pop(number))
                text = format_message(message[8:])
                printed[message[0] & 1].append(text)
                _WORD.pack_into(MEMORY, slot, len(text))
        for to_stderr, texts in enumerate(printed):
            if texts:
                self._print(b"".join(texts), bool(to_stderr))


def listener_of(device: Device) -> HostcallListener:
    """Returns what serves the device's kernels when they print or allocate."""
    return device.service(HostcallListener)


def _call_host_function(slot: int) -> None:
    """Calls the first word, a `void f(uint64_t output[2], const uint64_t input[7])`."""
    import ctypes

    (function,) = _WORD.unpack_from(MEMORY, slot)
    output = host_memory.HostBuffer(16)
    ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(function)(output.address, slot + 8)
    host_memory.write(slot, bytes(output))
