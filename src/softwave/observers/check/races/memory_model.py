"""Mirrors the enumerations of native/ordering.h, which explains each member."""

from __future__ import annotations

from enum import IntEnum, IntFlag, auto


class Coherence(IntFlag):
    """The upper bits of a site's flags."""

    CACHED = 1 << 16
    WRITES_THROUGH = 1 << 17
    WITHIN_WAVE = 1 << 18
    WITHIN_GROUP = 1 << 19
    WITHIN_DEVICE = 1 << 20
    REWRITES = 1 << 21
    MAY_BE_HOISTED = 1 << 22
    FEEDS_STORE = 1 << 23
    IS_AWAITED = 1 << 24
    MAY_DUMP = 1 << 25
    COUNTS = 1 << 26
    STAYS_ON_DEVICE = 1 << 27
    BESIDE_DEVICE_FENCE = 1 << 28
    BESIDE_SYSTEM_FENCE = 1 << 29
    AMONG_FLAGS = 1 << 30


class FenceEffects(IntFlag):
    RELEASES_TO_GROUP = 1
    DRAINS = 2
    RELEASES_TO_DEVICE = 4
    RELEASES_TO_SYSTEM = 8
    INVALIDATES = 16


class Lack(IntEnum):
    LACKS_NOTHING = 0
    LACKS_RELEASE = auto()
    LACKS_SYSTEM_RELEASE = auto()
    LACKS_BARRIER_BEFORE_FLAG = auto()
    LACKS_BARRIER_AFTER_FLAG = auto()
    LACKS_ACQUIRE = auto()
