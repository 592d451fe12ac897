"""Counted references that a graph can hold, with a destructor of the program's."""

import threading
import weakref

from softwave.abi.handles import Handles
from softwave.abi.parameters import Address, OutPointer, Pointer, Unsigned
from softwave.api.hip.graphs import GraphHandle
from softwave.api.hip.handles import refusal
from softwave.api.hip.status import Status, require
from softwave.api.hip.streams import HostFunction
from softwave.api.hip.thread import Thread, hip

_NO_DESTRUCTOR_SYNC = _MOVE = 1
_counting = threading.RLock()


class UserObject:
    def __init__(self, destructor: HostFunction, references: int) -> None:
        self._destructor = destructor
        self._references = references

    def change(self, count: int) -> None:
        with _counting:
            if not self._references or self._references + count < 0:
                return  # ROCm ignores a release of more than there is
            self._references += count
            ends = not self._references
        if ends:
            _objects.discard(self)
            self._destructor.call()


class _Hold:
    """A graph's references to an object. They end with its last clone and unfinished launch."""

    def __init__(self, held: UserObject, count: int) -> None:
        self.held, self.count = held, count
        weakref.finalize(self, held.change, -count).atexit = False


_objects = Handles[UserObject](refusal("user object", Status.InvalidValue))


def _check(count: int) -> None:
    require(0 < count < 2**31, "the count must be positive")


@hip.entry
def hipUserObjectCreate(
    thread: Thread,
    created: OutPointer,
    data: Address,
    destructor: Pointer,
    count: Unsigned,
    flags: Unsigned,
) -> None:
    _check(count)
    require(flags == _NO_DESTRUCTOR_SYNC, "unknown flags")
    created.set(_objects.of(UserObject(HostFunction(destructor, data), count)))


@hip.entry
def hipUserObjectRetain(thread: Thread, handle: Pointer, count: Unsigned) -> None:
    """Adds references. Like ROCm, retaining and releasing ignore an object that has ended."""
    _check(count)
    if held := _objects.find(handle):
        held.change(count)


@hip.entry
def hipUserObjectRelease(thread: Thread, handle: Pointer, count: Unsigned) -> None:
    _check(count)
    if held := _objects.find(handle):
        held.change(-count)


@hip.entry
def hipGraphRetainUserObject(
    thread: Thread, graph: GraphHandle, handle: Pointer, count: Unsigned, flags: Unsigned
) -> None:
    _check(count)
    require(flags <= _MOVE, "unknown flags")
    if held := _objects.find(handle):
        if not flags:
            held.change(count)
        graph.resources = [*graph.resources, _Hold(held, count)]


@hip.entry
def hipGraphReleaseUserObject(
    thread: Thread, graph: GraphHandle, handle: Pointer, count: Unsigned
) -> None:
    _check(count)
    held = _objects.find(handle)
    holds = [each for each in graph.resources if isinstance(each, _Hold) and each.held is held]
    others = [each for each in graph.resources if each not in holds]
    left = sum(hold.count for hold in holds) - count
    if held and left > 0:
        held.change(left)
        others.append(_Hold(held, left))
    graph.resources = others
