"""What a memory node says about itself, beside its operands."""

from __future__ import annotations

from enum import Enum, IntEnum, auto
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from softwave.ir.routine import Routine


class Space(IntEnum):
    GLOBAL = 0
    LDS = 1
    SCRATCH = 2
    FLAT = 3

    @property
    def is_local(self) -> bool:
        """Addresses have 32 bits, and count from the start of a segment."""
        return self in (Space.LDS, Space.SCRATCH)


class Fence(Enum):
    RELEASE = auto()  # earlier stores have landed
    GROUP_ACQUIRE = auto()
    DEVICE_ACQUIRE = auto()


class Atomic(NamedTuple):
    update: Routine  # from the old value and the operands to the new value, all as integers
    native: str | None  # the same as an LLVM `atomicrmw` operation, or "cmpxchg" (new, expected)


class Access(NamedTuple):
    space: Space
    size: int  # bytes for each lane
    pc: int
    coherent: bool = False  # bypasses the caches, so it may be polling
    rare: bool = False  # usually has no active lane, and deserves no fast path
    atomic: Atomic | None = None
    second: bool = False  # of an LDS instruction's two addresses
