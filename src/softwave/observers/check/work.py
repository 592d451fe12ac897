"""Dispatches and transfers, as findings describe them."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from softwave.observers.check.clocks import Point
from softwave.observers.check.races.memory_model import Coherence
from softwave.observers.check.sites import Flags
from softwave.runtime.operations import WRITE_VALUE

if TYPE_CHECKING:
    from ctypes import Array, c_uint32

    from softwave.backends.interface import Dispatch
    from softwave.observers.check.host_sites import HostSite
    from softwave.observers.check.library import Party
    from softwave.observers.check.sites import CheckSite
    from softwave.targets import Gpu


class CheckedKernel(NamedTuple):
    """One translation of a kernel."""

    number: int
    gpu: Gpu
    sites: list[CheckSite]
    native_sites: Array[c_uint32]
    polls: bool = False
    signals: bool = False  # it has a store or an atomic that may set a flag
    reads_flags: bool = False  # by a volatile or atomic load


def uses_of_flags(sites: list[CheckSite]) -> tuple[bool, bool, bool]:
    """Returns `CheckedKernel.polls`, `signals` and `reads_flags`."""
    flags = {site.flags for site in sites}
    polls = any(each & Flags.POLLS and not each & Flags.WRITES for each in flags)
    writes = {bool(each & Flags.WRITES) for each in flags if each & Flags.SYNCHRONISES}
    return polls, True in writes, False in writes


def words_of(arguments: bytes) -> list[int]:
    return list(memoryview(arguments[: len(arguments) & -8]).cast("Q"))


def _sets_flag(flags: int) -> bool:
    is_store = flags & Flags.WRITES and (flags & Flags.OVERWRITES or not flags & Flags.UPDATES)
    return bool(is_store and flags & Flags.SYNCHRONISES)


class CheckedWork(NamedTuple):
    """A dispatch, or without one a transfer."""

    stream: int
    site: HostSite
    program: CheckedKernel | None = None
    dispatch: Dispatch | None = None
    is_fill: bool = False
    in_graph: bool = False
    size: int = 0  # of a transfer
    queue: int = 0
    point: Point = Point({}, 0)  # its own end

    @property
    def writes_value(self) -> bool:
        """Whether it is a stream's write of a flag."""
        return self.site.operation == WRITE_VALUE

    def pointers(self) -> list[int]:
        """Returns the words of its arguments, all of which are kept if the kernel uses flags."""
        return words_of(self.dispatch.arguments) if self.dispatch else []

    @property
    def may_signal(self) -> bool:
        sites = self.program.sites if self.program and self.program.signals else ()
        return any(_sets_flag(site.flags) for site in sites)

    @property
    def keeps_stores_on_device(self) -> bool:
        """Whether it has plain stores that none of its flags can hand to the host."""
        sites = self.program.sites if self.program else ()
        return any(site.flags & Coherence.STAYS_ON_DEVICE for site in sites)

    def follows(self, earlier: CheckedWork) -> bool:
        return self.point.follows(earlier.point, earlier.queue)

    def flags_at(self, party: Party) -> int:
        """Returns what is known of one of its accesses."""
        if not self.program:
            return Flags.WRITES if party.site else 0
        sites = self.program.sites
        return sites[party.site].flags if party.site < len(sites) else Flags.SYNCHRONISES

    def signals(self, party: Party) -> bool:
        """Returns whether an access sets a flag, as an atomic or volatile store does."""
        return self.writes_value or _sets_flag(self.flags_at(party))
