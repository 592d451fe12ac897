"""The events in a profiled process's journal.

Queues, markers and dispatches take their numbers from one series. A code is a translation of a
kernel, and codes have a series of their own.
"""

from typing import NamedTuple

from msgspec import Struct

from softwave.codeobject.source_texts import SourceText
from softwave.record.probes import Probes
from softwave.runtime.mapping import Mapping
from softwave.timing.transfers import Side

EVENTS, RESULTS = ".events", ".results"  # the suffixes of a process's two logs


class _Event(Struct, array_like=True):
    """An event is stored as a list that starts with its tag."""


class NewQueue(_Event, tag="queue"):
    number: int
    gpu_selector: str
    device: int
    stream: int


class NewCode(_Event, tag="code"):
    number: int
    gpu_selector: str
    digest: str  # of the code object
    folder: str  # the working one, for relative paths of sources
    probes: Probes
    source: SourceText | None  # if it was compiled from a string


class LaunchEvent(_Event, tag="launch"):
    queue: int
    number: int
    code: int
    grid: tuple[int, ...]
    block: tuple[int, ...]
    lds_bytes: int
    scratch_bytes: int


class CopyEvent(_Event, tag="copy"):
    queue: int
    size: int
    mapping: Mapping | None
    source: Side
    to: Side


class FillEvent(_Event, tag="fill"):
    queue: int
    size: int
    to: Side


class OperationName(_Event, tag="operation"):
    """Names the library call or PyTorch operation behind the thread's next command."""

    name: str


class Mark(_Event, tag="mark"):
    queue: int
    marker: int


class QueueWait(_Event, tag="wait"):
    queue: int
    marker: int


class HostWait(_Event, tag="await"):
    number: int  # of a queue or a marker


class CallEvent(_Event, tag="call"):
    """A call of a C library. It is written on return, and so after the events within it."""

    name: str


class Roctx(_Event, tag="roctx"):
    function: str
    subject: str | int | None  # its argument: a message, or a range's ID
    result: int | None


_QueueEvent = NewQueue | LaunchEvent | CopyEvent | FillEvent | Mark | QueueWait
Event = _QueueEvent | NewCode | OperationName | HostWait | CallEvent | Roctx


class JournalEntry(NamedTuple):
    """One line of the log of events."""

    thread: int
    start: int  # the host's clock before the event, and after it
    end: int
    event: Event
