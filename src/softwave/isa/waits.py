"""The counters of a wave's outstanding operations, and the instructions that wait for them.

An operation that does not finish at once raises a counter, and lowers it when it is done. A wait
stalls the wave until counters are at most the given values.
"""

from __future__ import annotations

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from softwave.isa.encoding import Bits


class Counter(StrEnum):
    """RDNA 4's counters. As in LLVM, an older and wider one goes by its first part's name."""

    LOAD = "loadcnt"  # also vmcnt
    STORE = "storecnt"  # also vscnt
    SAMPLE = "samplecnt"
    BVH = "bvhcnt"
    DS = "dscnt"  # also lgkmcnt
    KM = "kmcnt"  # scalar memory and messages
    EXPORT = "expcnt"


# Where an immediate holds each count. A count in several pieces has its low bits first.
WaitLayout = Mapping[Counter, tuple[Bits, ...]]


def counts_in(immediate: int, layout: WaitLayout) -> dict[Counter, int]:
    """Returns every count of the layout, also those that wait for nothing."""
    counts = {}
    for counter, pieces in layout.items():
        count = 0
        for bits in reversed(pieces):
            count = count << bits.width | bits.read(immediate)
        counts[counter] = count
    return counts


def limits_in(immediate: int, layout: WaitLayout) -> dict[Counter, int]:
    """Leaves out each count whose bits are all set, since a counter never exceeds that."""
    return {
        counter: count
        for counter, count in counts_in(immediate, layout).items()
        if any(~immediate & bits.mask for bits in layout[counter])
    }


class WaitCounters(NamedTuple):
    """The counters that one generation has."""

    merged: Mapping[Counter, Counter]  # each that it lacks, and the one that counts instead
    waitcnt: WaitLayout  # of `s_waitcnt`; empty where that waits for everything

    def counting(self, counter: Counter) -> Counter:
        return self.merged.get(counter, counter)

    def capacity(self, counter: Counter) -> int:
        """Returns the most that it holds. The wave stalls sooner than have more outstanding."""
        pieces = self.waitcnt.get(counter)
        return (1 << sum(bits.width for bits in pieces)) - 1 if pieces else _LARGEST_COUNT

    def idle(self) -> dict[Counter, int]:
        """Returns the limits of a wait for everything."""
        return {counter: 0 for counter in Counter if counter not in self.merged}

    def drain_text(self, counter: Counter) -> str:
        """Returns the assembly that waits until the counter is 0."""
        if not self.waitcnt:
            return f"s_wait_{counter} 0"
        if counter in self.waitcnt:
            return f"s_waitcnt {_OLDER_NAMES[counter]}(0)"
        return f"s_waitcnt_{_OLDER_NAMES[counter]} null, 0"


def waitcnt_text(layout: WaitLayout, immediate: int) -> str:
    """Writes the operand of `s_waitcnt` as LLVM does."""
    counts = limits_in(immediate, layout) or counts_in(immediate, layout)
    return " ".join(f"{_OLDER_NAMES[counter]}({count})" for counter, count in counts.items())


def nops_for(wait_states: int) -> list[str]:
    """Returns the assembly that lets that many wait states pass."""
    remaining = range(wait_states, 0, -_LONGEST_NOP)
    return [f"s_nop {min(each, _LONGEST_NOP) - 1}" for each in remaining]


VECTOR_NOP = "v_nop"
VECTOR_SELF_MOVE = "v_mov_b32 v0, v0"  # which, unlike `v_nop`, is never dropped
_LARGEST_COUNT = 63
_LONGEST_NOP = 16  # in wait states
MERGED_BEFORE_GFX12 = {
    Counter.SAMPLE: Counter.LOAD,
    Counter.BVH: Counter.LOAD,
    Counter.KM: Counter.DS,
}
_OLDER_NAMES = {
    Counter.LOAD: "vmcnt",
    Counter.STORE: "vscnt",
    Counter.DS: "lgkmcnt",
    Counter.EXPORT: "expcnt",
}
