"""Vector clocks over the queues. ordering.py says how they advance."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import chain, count
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from softwave.observers.check.host_sites import HostSite

VectorClock = dict[int, int]
_gate_numbers = count()


def joined(*clocks: VectorClock) -> VectorClock:
    whole: VectorClock = {}
    for queue, serial in chain.from_iterable(clock.items() for clock in clocks):
        whole[queue] = max(serial, whole.get(queue, 0))
    return whole


class Gate:
    """A stream's wait for a value in memory, or for another process's event."""

    def __init__(self, stream: int, address: int, site: HostSite) -> None:
        self.stream, self.address, self.site = stream, address, site
        self.number = next(_gate_numbers)
        self.clock: VectorClock | None = None  # once it has opened, with those of earlier gates


class Point(NamedTuple):
    """What is ordered before some point of a queue."""

    clock: VectorClock
    era: int
    gates: Mapping[int, Gate] = {}  # the latest of each queue, if it was closed at the time
    latest: int = -1  # the number of the operation that ends here, if one does

    @staticmethod
    def after(points: Iterable[Point], era: int) -> Point:
        """Joins points, and the clocks of their gates that have opened."""
        clocks, gates = [], dict[int, Gate]()
        for point in points:
            clocks.append(point.clock)
            for queue, gate in point.gates.items():
                if gate.clock is not None:
                    clocks.append(gate.clock)
                elif queue not in gates or gates[queue].number < gate.number:
                    gates[queue] = gate
        return Point(joined(*clocks), era, gates)

    def follows(self, earlier: Point, queue: int) -> bool:
        """Returns whether it comes after a point of that queue."""
        if earlier.era != self.era:
            return earlier.era < self.era
        return Point.after([self], self.era).clock.get(queue, 0) >= earlier.clock[queue]
