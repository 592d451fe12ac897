"""What the maths libraries share in reading their arguments and refusing them."""

from __future__ import annotations

import struct
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import cast

from softwave.api.hip.handles import find_stream
from softwave.api.hip.thread import Thread, hip
from softwave.kernels.operands import BF16, C64, C128, F16, F32, F64, I8, I32, Number, Scalar
from softwave.kernels.workspaces import Owner
from softwave.runtime import host_memory
from softwave.runtime.stream import Stream

HIP_DATA_TYPES = {0: F32, 1: F64, 2: F16, 3: I8, 4: C64, 5: C128, 10: I32, 14: BF16}


class Failure(Enum):
    """The kinds of refusal, for each of which every library has a status of its own."""

    HANDLE = auto()
    POINTER = auto()
    SIZE = auto()
    VALUE = auto()
    ENUMERATION = auto()
    UNSUPPORTED = auto()  # also told on stderr
    MEMORY = auto()
    EXECUTION = auto()


class Refusal(Exception):
    def __init__(self, failure: Failure, reason: str) -> None:
        super().__init__(reason)
        self.failure = failure


class AmdRefusal(Exception):
    """A call that AMD's library refuses, though it could be carried out. It is told on stderr."""

    def __init__(self, status: str | Failure, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def require_as_amd(condition: object, status: str | Failure, reason: str) -> None:
    """Refuses a call as AMD's library does, with its `status` (less the prefix) and a remedy."""
    if not condition:
        raise AmdRefusal(status, reason)


def require(condition: object, reason: str, failure: Failure = Failure.VALUE) -> None:
    if not condition:
        raise Refusal(failure, reason)


def require_support(condition: object, otherwise: str) -> None:
    """Refuses a call unless it holds. `otherwise` ends "The call is not supported with"."""
    require(condition, otherwise, Failure.UNSUPPORTED)


def require_pointers(*addresses: int) -> None:
    require(all(addresses), "a pointer is null", Failure.POINTER)


def current_thread() -> Thread:
    thread = cast(Thread, hip.caller())
    thread.per_thread = False
    return thread


def read_host(address: int, code: str) -> tuple[float, ...]:
    size = struct.calcsize(code)
    platform = current_thread().process.platform
    found = platform.address_space.find(address)
    if found and address + size <= found.end:  # a card with a large BAR allows device memory too
        return struct.unpack(code, platform.device_of(found).memory.read(address, size))
    require_host(address, size)
    return struct.unpack(code, host_memory.read(address, size))


def read_integers(address: int, count: int, code: str = "i") -> tuple[int, ...]:
    return tuple(map(int, read_host(address, f"{count}{code}")))


def require_host(address: int, size: int) -> None:
    reason = f"the program has no memory at {address:#x}"
    require(host_memory.is_mapped(address, size), reason, Failure.POINTER)


def write_host(address: int, code: str, *values: float | bytes) -> None:
    require_host(address, struct.calcsize(code))
    host_memory.write(address, struct.pack(code, *values))


@dataclass(eq=False)
class Handle:
    stream_handle: int = 0
    pointer_mode: int = 0  # 1 if scalars lie in device memory
    workspaces: Owner = field(default_factory=Owner)

    @property
    def stream(self) -> Stream:
        return find_stream(current_thread(), self.stream_handle)

    def set_stream(self, stream: int) -> None:
        find_stream(current_thread(), stream)
        self.stream_handle = stream

    def scalar(self, address: int, number: Number) -> Scalar:
        require_pointers(address)
        if self.pointer_mode:
            return Scalar(0, address, number)
        return Scalar(complex(*read_host(address, number.code)))
