"""The places in a kernel that probes stand for. Kept light, as a cached translation needs this."""

from __future__ import annotations

from enum import IntFlag
from typing import NamedTuple

UNBOUNDED = 0xFFFF_FFFF


class Flags(IntFlag):
    """What is known of an access. `site_flags` in native/sites.h explains each."""

    WRITES = 1
    UPDATES = 2
    SYNCHRONISES = 4
    ACCUMULATES = 8
    TOLERANT = 16
    POLLS = 32
    SCALAR = 64
    OVERWRITES = 128
    MAY_SIGNAL = 256
    ALWAYS_FENCED = 512
    PLAIN_IN_LDS = 1024
    HAS_LOCALS = 2048
    WIDENED = 4096
    STAMPS = 1 << 15


class ArrayInfo(NamedTuple):
    """An array, as a finding describes it."""

    kind: str  # local, register, shared or global
    name: str
    size: int | None  # in bytes, but for one in registers. None for dynamic LDS
    shape: tuple[int, ...]


class CheckSite(NamedTuple):
    """A place that a probe stands for.

    It is cached as JSON. The native library sees `low`, `high`, `size` and `flags`.
    """

    pc: int
    role: str  # access, barrier, what an undefined value is used as, or the kind of a finding
    low: int = 0
    high: int = UNBOUNDED
    size: int = 0
    flags: int = 0
    other_pc: int | None = None  # the first instruction of a hazard
    advice: str = ""
    lines: tuple[tuple[str, int], ...] = ()  # where the line table has lost them, innermost first
    array: ArrayInfo | None = None  # of a site that only describes one
    arguments: tuple[int, ...] = ()  # the offsets of those from which its address may derive
    calls: tuple[int, ...] = ()  # the addresses of those that lead to it, innermost first
