"""Files in memory, through which processes share. Each name says what its file holds."""

from __future__ import annotations

import fcntl
import os
import resource
from contextlib import suppress

from softwave.errors import OutOfMemoryError, SoftwaveError


class ForeignDescriptor(SoftwaveError):
    """A descriptor is closed, or is not what this back end exports."""


def with_room_to_spare(descriptor: int) -> int:
    """Returns a descriptor that is to stay open, having raised the limit on them if that is near.

    A program may hold thousands of handles, and the usual soft limit is 1,024.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if descriptor > soft // 2:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(4 * soft, hard), hard))
    return descriptor


def create_file(name: str, size: int) -> int:
    """Returns a descriptor of zeros, whose size no process can change."""
    descriptor = None
    try:
        descriptor = os.memfd_create(f"softwave {name}", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        os.fchmod(descriptor, 0o600)
        os.ftruncate(descriptor, size)
        fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW)
    except OSError as error:
        if descriptor is not None:
            os.close(descriptor)
        raise OutOfMemoryError(f"cannot make {size:,} shared bytes: {error.strerror}") from error
    return with_room_to_spare(descriptor)


def create_record(name: str, content: bytes) -> int:
    """Returns a descriptor of a file that holds these bytes."""
    descriptor = create_file(name, len(content))
    os.pwrite(descriptor, content, 0)
    return descriptor


def size_of(descriptor: int, name: str) -> int:
    """Returns the size of a file that was created with this name, in any process."""
    with suppress(OSError):
        if os.readlink(f"/proc/self/fd/{descriptor}") == f"/memfd:softwave {name} (deleted)":
            return os.fstat(descriptor).st_size
    raise ForeignDescriptor(f"descriptor {descriptor} does not stand for {name}")


def read_record(descriptor: int, name: str) -> bytes:
    return os.pread(descriptor, size_of(descriptor, name), 0)
