"""Where the cache lies. Entries get executed, so its folders are their user's alone."""

import errno
import fcntl
import functools
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from softwave.errors import SetupError

_T = TypeVar("_T")
_CANNOT_WRITE = {errno.EACCES, errno.EDQUOT, errno.EFBIG, errno.ENOSPC, errno.EPERM, errno.EROFS}


class Unwritable(SetupError):
    """A folder cannot take new entries."""


def cache_directory() -> Path:
    if chosen := os.environ.get("SOFTWAVE_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("softwave")


def spare_directory() -> Path:
    """Returns the folder that stands in for a cache that cannot be written."""
    return Path(os.environ.get("TMPDIR") or "/tmp").absolute() / f"softwave-cache-{os.getuid()}"


def is_trusted(folder: Path) -> bool:
    """Whether nobody but this user and root can have put files there."""
    status = folder.stat()
    return status.st_uid in (0, os.getuid()) and not status.st_mode & 0o002


def in_writable_folder(kind: str, work: Callable[[Path], _T]) -> _T:
    """Call `work` with the cache's folder for `kind`, or a temporary one if that refuses writes."""
    try:
        return _work_in(cache_directory(), kind, work)
    except Unwritable as error:
        spare = spare_directory()
        with suppress(OSError):
            spare.mkdir(0o700)
        if os.path.lexists(spare) and spare.lstat().st_uid != os.getuid():
            raise Unwritable(f"{error} {spare} belongs to another user.") from error
        result = _work_in(spare, kind, work)
        _warn_once(f"softwave: {error} Using {spare} for now.")
        return result


@contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[int]:
    """Exclude other threads and processes. The lock ends with its holder, even a killed one."""
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o644)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            if os.fstat(descriptor).st_nlink:  # otherwise its last holder has removed it
                yield descriptor
                return
        finally:
            # Closing alone would leave the lock with a child forked meanwhile.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)


def _work_in(root: Path, kind: str, work: Callable[[Path], _T]) -> _T:
    def unwritable(reason: str | None) -> Unwritable:
        return Unwritable(
            f"cannot write to the cache at {root}: {reason}. "
            "Set SOFTWAVE_CACHE_DIR to a writable folder of your own with free space."
        )

    try:
        root.mkdir(0o700, parents=True, exist_ok=True)
        (root / kind).mkdir(0o700, parents=True, exist_ok=True)
        if not is_trusted(root / kind):
            raise unwritable(f"another user owns {kind}/, or may write there")
    except OSError as error:
        raise unwritable(error.strerror) from error
    try:
        return work(root / kind)
    except OSError as error:
        if error.errno in _CANNOT_WRITE:
            raise unwritable(error.strerror) from error
        raise


@functools.cache
def _warn_once(message: str) -> None:
    print(message, file=sys.stderr)
