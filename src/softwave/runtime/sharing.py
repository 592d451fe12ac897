"""How an IPC handle leads to a file in another process's memory.

The exporter keeps a memfd open, and the importer opens it again through /proc/PID/fd. Linux allows
that to the same user, whatever Yama or seccomp say about ptrace. There is no server and no name in
any file system, so the exporter may be busy or stopped, and nothing outlasts the processes.
"""

from __future__ import annotations

import os
import struct
from typing import NamedTuple

from softwave.errors import SoftwaveError

_LAYOUT = struct.Struct("<IIQ")
TICKET_BYTES = _LAYOUT.size


class StaleTicket(SoftwaveError):
    """The file is closed, its process has ended or is out of reach, or there never was one."""


def _own_process() -> int:
    return int(os.readlink("/proc/self"))  # as /proc numbers it, whatever the PID namespace


class Ticket(NamedTuple):
    """Names a memfd whose name begins with "softwave", for as long as its descriptor stays open."""

    process: int
    descriptor: int
    inode: int  # tells the file from a later one with the same numbers

    @classmethod
    def of(cls, descriptor: int) -> Ticket:
        return cls(_own_process(), descriptor, os.fstat(descriptor).st_ino)

    @classmethod
    def unpack(cls, data: bytes) -> Ticket:
        return cls._make(_LAYOUT.unpack_from(data))

    def pack(self) -> bytes:
        return _LAYOUT.pack(*self)

    @property
    def is_own(self) -> bool:
        return self.process == _own_process()

    @property
    def is_live(self) -> bool:
        """Whether its process still has the file open."""
        try:
            return os.stat(f"/proc/{self.process}/fd/{self.descriptor}").st_ino == self.inode
        except OSError:
            return False

    def open(self) -> int:
        """Returns a new descriptor for reading and writing, or raises `StaleTicket`."""
        try:
            # O_PATH holds on to the file without opening it, as it may be anything by now.
            place = os.open(f"/proc/{self.process}/fd/{self.descriptor}", os.O_PATH)
            try:
                path = f"/proc/self/fd/{place}"
                is_ours = os.readlink(path).startswith("/memfd:softwave")
                if is_ours and os.fstat(place).st_ino == self.inode:
                    return os.open(path, os.O_RDWR)
            finally:
                os.close(place)
            reason = "it has been freed"
        except OSError as error:
            reason = error.strerror or ""
        raise StaleTicket(f"cannot open what process {self.process} has exported: {reason}")
