"""Orders between two operations that only memory makes, and that the native half cannot know.

A stream may wait for a value, and a kernel may poll a flag that a copy, the host or another kernel
sets. Which flag a kernel has polled is not recorded, so any that it might have counts.
"""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING

from softwave.observers.check.sites import Flags

if TYPE_CHECKING:
    from softwave.observers.check.allocations import Allocations, MemoryBlock
    from softwave.observers.check.library import Detection, Party
    from softwave.observers.check.ordering import HappensBefore
    from softwave.observers.check.work import CheckedWork

_FLAG_BYTES = 8
_MOST_SEARCHED, _MOST_POLLERS = 4096, 8  # of the latest operations


def is_ordered(race: Detection, order: HappensBefore, allocations: Allocations) -> bool:
    """Returns whether a race that the probes have seen between two operations is none."""
    one, other = order.works.get(race.party.operation), order.works.get(race.other.operation)
    if not one or not other or one is other:
        return False
    return (
        _in_sequence(one, other)
        or _share_a_flag(one, race.party, other, race.other)
        or _share_a_flag(other, race.other, one, race.party)
        or _follows_poll(one, other, order, allocations, race.region)
    )


def _in_sequence(one: CheckedWork, other: CheckedWork) -> bool:
    return one.follows(other) or other.follows(one)


def _share_a_flag(transfer: CheckedWork, own: Party, other: CheckedWork, party: Party) -> bool:
    if transfer.program:
        return False
    flags = other.flags_at(party)
    if transfer.writes_value:
        return other.writes_value or bool(flags & (Flags.SYNCHRONISES | Flags.POLLS))
    if not transfer.flags_at(own) & Flags.WRITES:  # the host polls by copying
        return transfer.size <= _FLAG_BYTES and other.signals(party)
    if flags & Flags.UPDATES:  # a fill beside a compare-and-swap loop is a common bug
        return bool(flags & Flags.POLLS) and not transfer.is_fill
    return bool(flags & (Flags.SYNCHRONISES | Flags.POLLS) and not flags & Flags.WRITES)


def _follows_poll(
    later: CheckedWork,
    earlier: CheckedWork,
    order: HappensBefore,
    allocations: Allocations,
    raced: int,
) -> bool:
    """Returns whether work is or follows a kernel that may have polled for the other's end."""
    recent = list(order.works.values())[: -_MOST_SEARCHED - 1 : -1]
    pollers = (
        each for each in recent if each.program and each.program.polls and later.follows(each)
    )

    def reached_by(kernel: CheckedWork) -> set[MemoryBlock]:
        blocks = filter(None, map(allocations.holding, kernel.pointers()))
        return {
            each for each in blocks if each.is_the_programs and each.region.contents.number != raced
        }

    def may_release(setter: CheckedWork, poller: CheckedWork) -> bool:
        if not setter.program:
            return setter is not earlier and setter.size <= _FLAG_BYTES
        # Between two kernels alone, the probes follow the flag.
        is_indirect = setter is not earlier or poller is not later
        return (
            setter.program.signals and is_indirect and bool(reached_by(setter) & reached_by(poller))
        )

    for poller in islice(pollers, _MOST_POLLERS):
        if order.is_outstanding(poller) and not order.is_outstanding(earlier):
            return True  # the host has waited for that, and may then have set the flag
        setters = (each for each in recent if each.follows(earlier))
        if any(may_release(each, poller) and not _in_sequence(each, poller) for each in setters):
            return True
    return False
