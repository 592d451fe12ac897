"""Reads .deb files: ar archives that hold a control and a data tarball, as deb(5) describes."""

import gzip
import hashlib
import io
import lzma
import os
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import zstandard

from softwave.components.unpacking import Entry, Kind, member_path
from softwave.errors import SetupError

_AR_MAGIC = b"!<arch>\n"
_AR_HEADER_BYTES = 60
_CHUNK_BYTES = 1 << 20
_MAX_CONTROL_BYTES = 64 << 20
_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    "": lambda stream: stream,
    ".gz": gzip.open,
    ".xz": lzma.open,
    ".zst": lambda stream: zstandard.open(stream),
}
_DAMAGE = (
    EOFError,
    ValueError,
    gzip.BadGzipFile,
    lzma.LZMAError,
    tarfile.TarError,
    zlib.error,
    zstandard.ZstdError,
)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_control(deb: Path) -> dict[str, str]:
    """Returns the files `control` and, if the package has it, `md5sums`."""
    files = {}
    with _tarball(deb, "control.tar") as tar:
        for member in tar:
            name = member.name.removeprefix("./")
            if name in ("control", "md5sums") and member.isfile():
                text = _contents(tar, member).read(_MAX_CONTROL_BYTES)
                files[name] = text.decode(errors="surrogateescape")
        if "control" not in files:
            raise ValueError("it has no control file")
    return files


def check_length(deb: Path) -> None:
    """Finds a package that is cut short, without unpacking it."""
    with deb.open("rb") as file, _reporting_damage(deb):
        _seek_member(file, "data.tar")


def read_entries(deb: Path) -> Iterator[Entry]:
    """Yields the package's files and links, and checks each file against its own list of hashes."""
    lines = (line.partition("  ") for line in read_control(deb).get("md5sums", "").splitlines())
    hashes = {name.removeprefix("./"): digest for digest, _, name in lines}
    with _tarball(deb, "data.tar") as tar:
        for member in tar:
            path = member_path(member.name)
            if member.isfile():
                chunks = _checked_chunks(deb, _contents(tar, member), path, hashes.get(path))
                yield Entry(path, Kind.PROGRAM if member.mode & 0o100 else Kind.FILE, chunks)
            elif member.issym():
                yield Entry(path, Kind.SYMLINK, target=member.linkname)
            elif member.islnk():
                yield Entry(path, Kind.HARD_LINK, target=member_path(member.linkname))
            elif not member.isdir():
                raise ValueError(f"{member.name} is a device or a pipe")


def _checked_chunks(deb: Path, file: IO[bytes], path: str, md5: str | None) -> Iterator[bytes]:
    digest = hashlib.md5(usedforsecurity=False)
    with _reporting_damage(deb):
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
            yield chunk
        if md5 not in (None, digest.hexdigest()):
            raise ValueError(f"{path} does not have the hash that the package gives for it")


def _contents(tar: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    file = tar.extractfile(member)
    assert file is not None
    return file


@contextmanager
def _reporting_damage(deb: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise SetupError(f"{deb} is damaged, or is no Debian package: {error}") from error


@contextmanager
def _tarball(deb: Path, stem: str) -> Iterator[tarfile.TarFile]:
    with deb.open("rb") as file, _reporting_damage(deb):
        name, size = _seek_member(file, stem)
        if (decompress := _DECOMPRESSORS.get(name.removeprefix(stem))) is None:
            raise ValueError(f"{name} has an unknown compression")
        stream = decompress(io.BufferedReader(_Member(file, size)))
        with tarfile.open(fileobj=stream, mode="r|", bufsize=_CHUNK_BYTES // 8) as tar:
            yield tar
        while stream.read(_CHUNK_BYTES):  # the decompressor checks its sum only at the end
            pass


def _seek_member(file: IO[bytes], stem: str) -> tuple[str, int]:
    if file.read(len(_AR_MAGIC)) != _AR_MAGIC:
        raise ValueError("it is no ar archive")
    while len(header := file.read(_AR_HEADER_BYTES)) == _AR_HEADER_BYTES:
        name, size = header[:16].decode().rstrip(" /"), header[48:58].strip()
        if not size.isdigit():
            break
        if file.tell() + int(size) > os.fstat(file.fileno()).st_size:
            raise ValueError("it ends early")
        if name.startswith(stem):
            return name, int(size)
        file.seek(int(size) + int(size) % 2, io.SEEK_CUR)
    raise ValueError(f"it has no {stem}")


class _Member(io.RawIOBase):
    """The next `size` bytes of a file, so that a decompressor does not read on past them."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file, self._left = file, size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(min(len(buffer), self._left))
        buffer[: len(data)] = data
        self._left -= len(data)
        return len(data)
