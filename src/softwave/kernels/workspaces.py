"""Device memory for an operation's temporary arrays.

A workspace lasts until its owner or its stream is destroyed, or a larger one replaces it. The owner
is the library handle that the thread is calling, or else the thread. In a stream capture, the graph
and its copies are the only owners.
"""

from __future__ import annotations

import threading
import weakref
from typing import TYPE_CHECKING

from softwave.runtime.capture import Capture

if TYPE_CHECKING:
    from softwave.runtime.device import Device
    from softwave.runtime.stream import Stream

_SMALLEST = 1 << 16


class _Workspace:
    """Scratch memory. Once nothing refers to it, it is freed when the device is next idle."""

    def __init__(self, device: Device, size: int) -> None:
        device.memory.release_abandoned()
        self.size = max(1 << (size - 1).bit_length(), _SMALLEST)
        allocation = device.memory.allocate(self.size, internal=True)
        self.address = allocation.address
        weakref.finalize(self, device.memory.abandon, allocation).atexit = False


class Owner:
    """An owner of workspaces. Inside `with` the thread uses these, and other threads wait."""

    def __init__(self) -> None:
        self.streams = weakref.WeakSet["Stream"]()
        self.captured = weakref.WeakValueDictionary[tuple[int, int, str], _Workspace]()
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        self._lock.acquire()
        _current.owner = self

    def __exit__(self, *_: object) -> None:
        _current.owner = _current.thread
        self._lock.release()

    def free(self) -> None:
        """Waits for each device on which there is something to free, as hipFree does."""
        used = {stream.device for stream in self.streams if stream.workspaces.pop(self, None)}
        for device in used:
            device.drain()
            device.memory.release_abandoned()


class _Current(threading.local):
    def __init__(self) -> None:
        self.owner = self.thread = Owner()


_current = _Current()


def workspace(stream: Stream, size: int, purpose: str = "work") -> int:
    """Returns memory that is the caller's until it next asks this stream for the same purpose."""
    owner, capture = _current.owner, Capture.of(stream)
    if capture is not None:  # the graph may outlive the stream and the owner, or run beside them
        key = capture.number, stream.number, purpose
        found = owner.captured.get(key)
        if found is None or found.size < size:
            found = owner.captured[key] = _Workspace(stream.device, size)
            capture.graph.resources.append(found)
        return found.address
    with stream.device.lock:
        held: dict[str, _Workspace] = stream.workspaces.setdefault(owner, {})
    if purpose not in held or held[purpose].size < size:
        held.pop(purpose, None)
        held[purpose] = _Workspace(stream.device, size)
        owner.streams.add(stream)
    return held[purpose].address
