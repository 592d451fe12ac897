"""The one disk cache.

An entry is the file KIND/KEY. Beside it, KEY.sum holds its digest and is also the lock that its
builder takes. An entry counts only while the two agree, so neither a kill nor a damaged disk can
hand out a wrong one.
"""

import errno
import fcntl
import functools
import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from softwave.errors import SetupError

_T = TypeVar("_T")
_PACKAGE = Path(__file__).parent
_CANNOT_WRITE = {errno.EACCES, errno.EDQUOT, errno.EFBIG, errno.ENOSPC, errno.EPERM, errno.EROFS}


class _Unwritable(SetupError):
    """A folder cannot take new entries."""


def cache_key(*parts: str | bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(data)
    return digest.hexdigest()[:40]


@functools.cache
def source_version(*subpackages: str) -> str:
    """A digest of our own files under each name ("lift", "backends.cpu"), wherever they lie."""
    parts: list[str | bytes] = []
    for name in subpackages:
        top = _PACKAGE / name.replace(".", "/")
        files = top.rglob("*") if top.is_dir() else [top.with_suffix(".py")]
        for file in sorted(files):
            if "__pycache__" not in file.parts and file.is_file():
                parts += [str(file.relative_to(_PACKAGE)), file.read_bytes()]
    return cache_key(*parts)


def cache_directory() -> Path:
    if chosen := os.environ.get("SOFTWAVE_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("softwave")


def cached_bytes(kind: str, key: str, build: Callable[[], bytes]) -> bytes:
    """The entry's content. With nowhere to store it, it is built each time."""
    if (data := _read_entry(cache_directory() / kind / key)) is not None:
        return data
    build_once = functools.cache(build)

    def write(path: Path) -> None:
        path.write_bytes(build_once())

    try:
        return cached_file(kind, key, write).read_bytes()
    except _Unwritable:
        return build_once()


def cached_file(kind: str, key: str, build: Callable[[Path], None]) -> Path:
    """The entry's path. On a miss, one process calls `build` with a path to write to."""
    entry = cache_directory() / kind / key
    if _read_entry(entry) is not None:
        return entry
    return in_writable_folder(kind, lambda folder: _build_entry(folder / key, build))


def in_writable_folder(kind: str, work: Callable[[Path], _T]) -> _T:
    """Call `work` with the cache's folder for `kind`, or a temporary one if that refuses writes."""
    try:
        return _work_in(cache_directory(), kind, work)
    except _Unwritable as error:
        result = _work_in(_spare_directory(), kind, work)
        _warn_once(f"softwave: {error} Using {_spare_directory()} for now.")
        return result


@contextmanager
def locked(path: Path) -> Iterator[int]:
    """Exclude other threads and processes. The lock ends with its holder, even a killed one."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o644)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        # Closing alone would leave the lock with a child forked meanwhile.
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def _work_in(root: Path, kind: str, work: Callable[[Path], _T]) -> _T:
    def unwritable(error: OSError) -> _Unwritable:
        return _Unwritable(
            f"cannot write to the cache at {root}: {error.strerror}. "
            "Set SOFTWAVE_CACHE_DIR to a writable folder with free space."
        )

    try:
        root.mkdir(0o700, parents=True, exist_ok=True)
        (root / kind).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise unwritable(error) from error
    try:
        return work(root / kind)
    except OSError as error:
        if error.errno in _CANNOT_WRITE:
            raise unwritable(error) from error
        raise


def _spare_directory() -> Path:
    spare = Path(os.environ.get("TMPDIR") or "/tmp").absolute() / f"softwave-cache-{os.getuid()}"
    with suppress(OSError):
        spare.mkdir(0o700)
    # Entries get executed, so a folder that somebody else made here must not be trusted.
    if os.path.lexists(spare) and spare.lstat().st_uid != os.getuid():
        raise _Unwritable(f"{spare} belongs to another user. Set SOFTWAVE_CACHE_DIR.")
    return spare


@functools.cache
def _warn_once(message: str) -> None:
    print(message, file=sys.stderr)


def _beside(entry: Path, suffix: str) -> Path:
    return entry.with_name(entry.name + suffix)


def _read_entry(entry: Path) -> bytes | None:
    try:
        expected, data = _beside(entry, ".sum").read_bytes(), entry.read_bytes()
    except OSError:
        return None
    return data if hashlib.sha256(data).digest() == expected else None


def _build_entry(entry: Path, build: Callable[[Path], None]) -> Path:
    with locked(_beside(entry, ".sum")) as checksum:
        if _read_entry(entry) is not None:
            return entry
        partial = _beside(entry, ".partial")
        try:
            partial.unlink(missing_ok=True)
            build(partial)
            digest = hashlib.sha256(partial.read_bytes()).digest()
            os.ftruncate(checksum, 0)
            os.write(checksum, digest)
            partial.replace(entry)
        finally:
            partial.unlink(missing_ok=True)
    return entry
