"""Tracks the work that may wait for the host or for a later launch.

The driver loads code, grows a stack or frees memory only once all of the context's work has ended.
Beside such work that might be never.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from threading import RLock

from softwave.backends.leases import Lease, immortal

# Most kernels that could wait end soon, and going round them costs a context.
_PATIENT_SECONDS, _NAP_SECONDS = 1, 0.0005
_FEW_HOLDERS = 16


class Holds:
    def __init__(self) -> None:
        self.lock = RLock()  # held from a test of `is_held` to the end of the call that it allows
        self.lease = immortal(Lease())  # under which C adds to the work of a holder
        self._ended: dict[object, Callable[[], bool]] = {}
        self._next_sweep = _FEW_HOLDERS
        self._deadline: float | None = None
        self._postponed: list[Callable[[], object]] = []

    def add(self, holder: object, has_ended: Callable[[], bool]) -> None:
        with self.lock:
            if len(self._ended) >= self._next_sweep:  # or closed queues would pile up
                self.is_held()
                self._next_sweep = 2 * len(self._ended) + _FEW_HOLDERS
            self._ended[holder] = has_ended

    def __contains__(self, holder: object) -> bool:
        return holder in self._ended

    def is_held(self) -> bool:
        with self.lock:
            self.lease.revoke()
            if self.lease.is_in_use():
                return True
            self._ended = {holder: ended for holder, ended in self._ended.items() if not ended()}
            if not self._ended:
                self._deadline = None
            return bool(self._ended)

    def stays_held(self) -> bool:
        """Whether the context is still held once its work has had a moment to end."""
        while self.is_held():
            self._deadline = self._deadline or time.monotonic() + _PATIENT_SECONDS
            if time.monotonic() > self._deadline:
                return True
            time.sleep(_NAP_SECONDS)
        return False

    def when_free(self, *calls: Callable[[], object]) -> None:
        """Makes these calls and the postponed ones now, or else postpones them."""
        with self.lock:
            self._postponed += calls
            if self._postponed and not self.is_held():
                while self._postponed:
                    self._postponed.pop()()
