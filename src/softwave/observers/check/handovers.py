"""Orders between two operations that only memory makes, and that the native half cannot know.

A stream may wait for a value, and a kernel may poll a flag that a copy or the host sets.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING

from softwave.observers.check.sites import Flags

if TYPE_CHECKING:
    from softwave.observers.check.library import Party
    from softwave.observers.check.ordering import HappensBefore
    from softwave.observers.check.work import CheckedWork

_FLAG_BYTES = 8
_MOST_SEARCHED = 4096  # of the latest operations


def is_ordered(first: Party, second: Party, order: HappensBefore) -> bool:
    """Returns whether a race that the probes have seen between two operations is none."""
    one, other = order.works.get(first.operation), order.works.get(second.operation)
    if not one or not other or one is other:
        return False
    if one.follows(other) or other.follows(one):
        return True
    return any(
        _share_a_flag(work, party, partner, its) or _has_polled(work, partner, order)
        for work, party, partner, its in ((one, first, other, second), (other, second, one, first))
    )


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


def _has_polled(kernel: CheckedWork, other: CheckedWork, order: HappensBefore) -> bool:
    """Returns whether a kernel may have waited for a flag that was set after the other work."""
    sites = kernel.program.sites if kernel.program else ()
    if not any(site.flags & (Flags.POLLS | Flags.WRITES) == Flags.POLLS for site in sites):
        return False
    if order.is_outstanding(kernel) and not order.is_outstanding(other):
        return True  # the host has waited for that, and may then have set the flag
    return any(
        each is not other and each.follows(other) and not _in_sequence(each, kernel)
        for each in _flag_transfers(list(order.works.values()))
    )


def _in_sequence(one: CheckedWork, other: CheckedWork) -> bool:
    return one.follows(other) or other.follows(one)


def _flag_transfers(works: list[CheckedWork]) -> Iterable[CheckedWork]:
    latest = islice(reversed(works), _MOST_SEARCHED)
    return (each for each in latest if 0 < each.size <= _FLAG_BYTES)
