"""Changes the data folder, in steps that can each be cut short. `installed` has its layout.

A download goes to downloads/, is unpacked in scratch/, and moves to packages/ when whole. What an
install has finished stays, so that the same command goes on from there.
"""

import errno
import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from softwave.cache.folders import locked
from softwave.components.catalog import COMPONENTS
from softwave.components.installed import read_users, release_directory
from softwave.components.meter import megabytes, metered, size_of
from softwave.components.packages import Package
from softwave.components.sources import Source
from softwave.components.unpacking import unpack
from softwave.errors import SetupError
from softwave.progress import say

_DESCRIPTION = "package.json"
_RESERVE_BYTES = 64 << 10
_SYNC_THREADS = 16
_NO_ROOM = {errno.EDQUOT, errno.EFBIG, errno.ENOSPC}
_NOT_ALLOWED = {errno.EACCES, errno.EPERM, errno.EROFS}
_REMEDY = "Set SOFTWAVE_DATA_DIR to a folder that you can write to, and that has room."


class Contents(NamedTuple):
    """The installed packages, each with the components that need it."""

    whole: dict[Package, set[str]]
    damaged: dict[str, set[str]]
    """By the names of their folders, which have lost files or are gone."""

    def is_damaged(self, component: str) -> bool:
        return any(component in users for users in self.damaged.values())


class Store:
    def __init__(self) -> None:
        self.root = release_directory()
        self.scratch = self.root / "scratch"
        self._packages, self._downloads = self.root / "packages", self.root / "downloads"
        self._reserve = self.root / "reserve"

    def folder_of(self, package: Package) -> Path:
        return self._packages / package.folder_name

    def users(self) -> dict[str, set[str]]:
        """Returns the name of each installed package's folder, with the components that need it."""
        return {name: COMPONENTS.keys() & users for name, users in read_users(self.root).items()}

    def read(self) -> Contents:
        contents = Contents({}, {})
        for name, components in self.users().items():
            if package := self._whole_package(name):
                contents.whole[package] = components
            else:
                contents.damaged[name] = components
        return contents

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Keeps other commands that change the folder waiting. Readers need no lock."""
        try:
            with ExitStack() as stack:
                self._make_folders()
                try:
                    stack.enter_context(locked(self.root / "lock", wait=False))
                except BlockingIOError:
                    say(f"waiting for another `softwave install` to finish with {self.root}")
                    stack.enter_context(locked(self.root / "lock"))
                self._reserve.unlink(missing_ok=True)
                stack.callback(self._reserve_room)
                shutil.rmtree(self.scratch, ignore_errors=True)
                stack.callback(shutil.rmtree, self.scratch, ignore_errors=True)
                self.scratch.mkdir()
                yield
        except OSError as error:
            is_inside = Path(error.filename or "").is_relative_to(self.root)
            if not (error.errno in _NO_ROOM or (error.errno in _NOT_ALLOWED and is_inside)):
                raise
            raise SetupError(
                f"cannot write to {self.root}: {error.strerror}. Nothing has changed. {_REMEDY}"
            ) from error

    def is_unpacked(self, package: Package) -> bool:
        return self._whole_package(package.folder_name) is not None

    def check_room(self, packages: Collection[Package]) -> None:
        """Each download is deleted once it is unpacked, so only the largest counts."""
        needed = sum(package.unpacked_size for package in packages)
        needed += max((package.download_size for package in packages), default=0)
        free = shutil.disk_usage(self.root).free
        free += size_of(self._downloads)
        if needed > free:
            raise SetupError(
                f"this needs {megabytes(needed)} in {self.root}, which has {megabytes(free)} free. "
                f"{_REMEDY}"
            )

    def add(self, package: Package, source: Source) -> None:
        """Unpacks a package, which does not count as installed before `commit`."""
        downloads = self._downloads / package.folder_name
        downloads.mkdir(exist_ok=True)
        folder = self.scratch / package.folder_name
        folder.mkdir()
        entries = source.fetch(package, downloads)
        with metered("unpacking", package.unpacked_size) as meter:
            try:
                unpack(entries, folder, meter.advance)
            except (FileExistsError, IsADirectoryError, NotADirectoryError) as error:
                place = os.path.relpath(error.filename, folder)
                raise SetupError(f"{package.name} is damaged: it has {place} twice") from error
        # The location may hold a mirror's password.
        stored = package._replace(location="", stored_size=size_of(folder))
        (folder / _DESCRIPTION).write_bytes(msgspec.json.encode(stored))
        with ThreadPoolExecutor(_SYNC_THREADS) as pool:  # so that they share the journal's commits
            list(pool.map(_sync, [folder, *(p for p in folder.rglob("*") if not p.is_symlink())]))
        self._discard(self.folder_of(package))
        folder.rename(self.folder_of(package))
        shutil.rmtree(downloads)

    def commit(self, users: Mapping[str, set[str]]) -> None:
        """Replaces what `users` returns, in one step that also outlasts a loss of power."""
        lines = [" ".join([folder, *sorted(names)]) for folder, names in users.items() if names]
        draft = self.scratch / "installed"
        draft.write_text("".join(f"{line}\n" for line in sorted(lines)), "utf-8")
        _sync(self._packages)
        _sync(draft)
        draft.replace(self.root / "installed")
        _sync(self.root)

    def sweep(self, wanted: Collection[Package] = ()) -> None:
        """Deletes the downloads and packages that are neither installed nor `wanted`.

        A package that a newer one has replaced stays as long as that does: running programs, and
        the builds that were configured before, still read its files.
        """
        names = {package.folder_name for package in wanted}
        for folder in self._spare_folders():
            if folder.name not in names:
                self._discard(folder)

    def unfinished_size(self) -> int:
        return sum(map(size_of, [*self._spare_folders(), self.scratch]))

    def _whole_package(self, name: str) -> Package | None:
        folder = self._packages / name
        with suppress(OSError, ValueError, msgspec.DecodeError):
            description = (folder / _DESCRIPTION).read_bytes()
            package = msgspec.json.decode(description, type=Package)
            if size_of(folder) - len(description) >= package.stored_size:
                return package
        return None

    def _reserve_room(self) -> None:
        """Even a removal has to write, and it is most wanted when the disk is full."""
        if read_users(self.root):
            with suppress(OSError):
                self._reserve.write_bytes(os.urandom(_RESERVE_BYTES))  # zeros might be compressed

    def _spare_folders(self) -> list[Path]:
        installed = {name.rpartition("_")[0] for name in read_users(self.root)}
        unpacked = self._packages.glob("*")
        unused = (folder for folder in unpacked if folder.name.rpartition("_")[0] not in installed)
        return [*unused, *self._downloads.glob("*")]

    def _discard(self, folder: Path) -> None:
        """Its description goes first, so that a half-deleted package is never taken for whole."""
        if folder.is_dir():
            (folder / _DESCRIPTION).unlink(missing_ok=True)
            shutil.rmtree(folder)

    def _make_folders(self) -> None:
        try:
            for folder in (self._packages, self._downloads):
                folder.mkdir(0o755, parents=True, exist_ok=True)
        except OSError as error:
            raise SetupError(f"cannot make {self.root}: {error.strerror}. {_REMEDY}") from error


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
