"""How much of a dispatch's data its predecessors have left in the large caches."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from softwave.targets import Gpu

Warmth = tuple[tuple[str, float], ...]  # each cache that has some of the data, and the share

_REMEMBERED = 64  # commands
_PARTS = 8  # shares are rounded, so that dispatches which are alike share a simulation


class TouchedSpan(NamedTuple):
    """The part of an allocation that a dispatch used."""

    start: int
    end: int
    touched_bytes: int


def kept_share(distance: float, capacity: int) -> float:
    """Returns the hit rate at a reuse distance in bytes. Sets fill unevenly, so it falls slowly."""
    return min(max(3 - 2 * distance / capacity, 0), 1)


class CacheHistory:
    """Estimates reuse distances on one device, from its commands in the order of submission."""

    def __init__(self, gpu: Gpu) -> None:
        # A die's own L2 does not keep lines from one kernel to the next.
        self._caches = [cache for cache in gpu.caches if cache.shared_by == "device"]
        self._commands: deque[list[TouchedSpan]] = deque(maxlen=_REMEMBERED)  # newest first

    def use(self, spans: Sequence[TouchedSpan]) -> Warmth:
        """Adds a command, and returns how much of its data each cache still has."""
        total = sum(span.touched_bytes for span in spans)
        found: list[tuple[float, float]] = []  # bytes, and those used since
        since = total / 2
        for command in self._commands:
            size = sum(span.touched_bytes for span in command)
            for old in list(command):
                if shared := sum(_shared_bytes(old, span) for span in spans):
                    found.append((shared, since + size / 2))
                    command.remove(old)
                    if (left := round(old.touched_bytes - shared)) > 0:
                        command.append(old._replace(touched_bytes=left))
            since += sum(span.touched_bytes for span in command)
            if sum(shared for shared, _ in found) >= total:
                break
        if self._commands and not self._commands[0]:
            self._commands.popleft()
        self._commands.appendleft(list(spans))
        shares = (
            (cache.name, sum(n * kept_share(far, cache.size_bytes) for n, far in found) / total)
            for cache in (self._caches if found else ())
        )
        rounded = ((name, round(min(share, 1) * _PARTS) / _PARTS) for name, share in shares)
        return tuple((name, share) for name, share in rounded if share)


def _shared_bytes(old: TouchedSpan, new: TouchedSpan) -> float:
    overlap = min(old.end, new.end) - max(old.start, new.start)
    if overlap <= 0:
        return 0
    return overlap * min(span.touched_bytes / (span.end - span.start) for span in (old, new))
