"""A device's streams, indexed so that no call's cost grows with the number of idle ones."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from softwave.runtime.capture import Capture
    from softwave.runtime.stream import Stream

OrderedSet = dict["Stream", None]


class StreamSets:
    """Submissions add to `busy` and `unfollowed` freely. Readers hold the device's lock."""

    def __init__(self) -> None:
        self.open: OrderedSet = {}
        self.closing: OrderedSet = {}  # closed, with commands still to run
        self.busy: OrderedSet = {}  # with commands that the host has not synchronised with
        self.unfollowed: OrderedSet = {}  # blocking, with commands that the null stream must follow
        self.capturing: OrderedSet = {}

    def blocking_capture(self) -> Capture | None:
        """Returns the capture of a stream that the null stream would have to wait for."""
        for stream in list(self.capturing):
            if stream.blocking and not stream.null and (capture := stream.capture):
                return capture
        return None
