"""Writes reports without replacing anyone else's file, and without losing them."""

import os
import re
import stat
import sys
import tempfile
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from softwave.errors import SetupError
from softwave.progress import say
from softwave.report.authorship import Author, author_of

Files = Mapping[Path, Callable[[], str]]

INCOMPLETE = 2  # the exit code, in place of 0, when a report is partial or had to go elsewhere
_DESCRIPTOR = re.compile(r"/(?:dev|proc/self)/fd/(\d+)")


def require_writable(paths: Collection[Path], *, makes_folders: bool = True) -> None:
    """Refuses paths that cannot take a report, before a run that may be long."""
    foreign = _foreign(paths)
    for path in paths:
        if _descriptor_of(path) is not None:
            continue
        if os.path.isdir(path):
            raise SetupError(f"cannot write {path}: it is a folder")
        if path in foreign:
            raise SetupError(
                f"{path} is not a report of softwave's, so it will not be replaced: "
                "move it, or name another place for the report"
            )
        folder = Path(os.path.realpath(path)).parent if os.path.islink(path) else path.parent
        if os.path.exists(path):
            if not os.access(path, os.W_OK):
                raise SetupError(f"cannot write {path}: it is read-only")
        elif makes_folders:
            require_folder(folder)
        elif not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
            raise SetupError(f"cannot write {path}: {folder} is missing or read-only")


def require_folder(folder: Path) -> None:
    """Refuses a folder that is neither writable nor possible to make."""
    existing = next(each for each in (folder, *folder.absolute().parents) if os.path.lexists(each))
    if not existing.is_dir():
        raise SetupError(f"cannot write the results to {folder}: {existing} is not a folder")
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise SetupError(f"cannot write the results to {folder}: {error.strerror}") from error


def write_files(files: Files) -> dict[Path, Path]:
    """Returns where each went: beside a file that has taken its place, or at worst to TMPDIR."""
    foreign, places = _foreign(files), {}
    rescue: Path | None = None
    for path, make in files.items():
        data = make().encode("utf-8", "backslashreplace")
        place, reason = path, "softwave did not write the file that is there now"
        try:
            _write(place := _beside(path) if path in foreign else path, data)
        except OSError as error:
            reason = str(error.strerror)
            try:
                rescue = rescue or Path(tempfile.mkdtemp(prefix="softwave-reports-"))
                _write(place := _beside(own) if (own := rescue / path.name).exists() else own, data)
            except OSError:
                raise SetupError(f"cannot write {path}: {reason}") from error
        if place != path:
            say(f"wrote {place} in place of {path}: {reason}")
        places[path] = place
    return places


def are_in_place(places: Mapping[Path, Path]) -> bool:
    return all(path == place for path, place in places.items())


def is_stream(path: Path) -> bool:
    """Whether it is a pipe, a device or an open descriptor, where writing replaces nothing."""
    with suppress(OSError):
        mode = path.stat().st_mode
        return stat.S_ISFIFO(mode) or stat.S_ISCHR(mode) or _descriptor_of(path) is not None
    return False


def _descriptor_of(path: Path) -> int | None:
    """Returns our descriptor for the path. Opening /dev/stdout anew would empty its file."""
    named = _DESCRIPTOR.fullmatch(str(path))
    for descriptor in [int(named[1])] if named else [1, 2]:
        with suppress(OSError, OverflowError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return descriptor
    return None


def _foreign(paths: Collection[Path]) -> set[Path]:
    """Returns the files of others. A table of rocprof's is ours only beside files of ours."""
    authors = {path: author_of(path) for path in paths if not is_stream(path)}
    trusted = {path.parent for path, author in authors.items() if author is Author.SOFTWAVE}
    return {
        path
        for path, author in authors.items()
        if author is Author.OTHER or (author is Author.ANY_ROCPROF and path.parent not in trusted)
    }


def _beside(path: Path) -> Path:
    names = (path.with_name(f"{path.stem}.softwave-{n}{path.suffix}") for n in count(1))
    return next(name for name in names if not os.path.lexists(name))


def _write(path: Path, data: bytes) -> None:
    if (descriptor := _descriptor_of(path)) is not None:
        sys.stderr.flush()
        with open(descriptor, "ab", closefd=False) as stream:
            stream.write(data)
        return
    real = Path(os.path.realpath(path))
    # Whoever made an empty file may be holding it open.
    if path.exists() and not (path.is_file() and path.stat().st_size and _is_replaceable(real)):
        path.write_bytes(data)
        return
    real.parent.mkdir(parents=True, exist_ok=True)
    draft = real.with_name(f".softwave-{os.urandom(8).hex()}")  # so that no report is cut short
    try:
        draft.write_bytes(data)
        with suppress(OSError):
            draft.chmod(stat.S_IMODE(real.stat().st_mode))
        draft.replace(real)
    finally:
        draft.unlink(missing_ok=True)


def _is_replaceable(file: Path) -> bool:
    """Whether a rename can replace it: not if it is mounted alone, as into a container."""
    return os.access(file.parent, os.W_OK) and file.stat().st_dev == file.parent.stat().st_dev
