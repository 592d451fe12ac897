"""Leases, under which C repeats a decision of Python's for as long as that stays true.

A lease holds a ticket, and revoking it gives it one that no lease has had. Neither side ever waits
for the other, as a call in C may be blocked on work that only Python can release:

- Python takes a `guard`, which names the lease and its ticket, and only then looks at the state
  that it decides by. Whoever changes that state revokes the lease afterwards.
- C counts itself among the lease's users, and only then compares the ticket with its guard's.

So once a revoked lease is not in use, all that was done under it can be seen.
"""

from __future__ import annotations

import ctypes
import struct
from itertools import count
from threading import Lock
from typing import TypeVar

from softwave.native import fields_of

S = TypeVar("S", bound=ctypes.Structure)

GUARD = struct.Struct("<QQ")
_tickets = count(1)


class Lease(ctypes.Structure):
    _fields_ = fields_of(ctypes.c_uint64, "ticket users")

    def guard(self) -> bytes:
        return GUARD.pack(ctypes.addressof(self), self.ticket)

    def revoke(self) -> None:
        self.ticket = next(_tickets)

    def is_in_use(self) -> bool:
        Lock().acquire()  # a fence, which keeps the load behind the store of a revocation
        return bool(self.users)


def immortal(structure: S) -> S:
    """Keeps a structure that holds leases from being freed, as a stale guard still points there."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(structure))
    return structure


EVERYTHING = immortal(Lease())
"""For rare changes: a module goes, a capture or an observer comes, a device opens or is reset."""
WAITS = immortal(Lease())
"""For which streams there are, and for whether a wait has anything to free afterwards."""
ADDRESSES = immortal(Lease())
"""For what lies at each address."""
