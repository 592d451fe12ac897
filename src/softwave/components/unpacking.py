"""Writes a package's files into one folder, laid out as ROCm is.

Nothing can reach outside the folder. Names have no "..", and symbolic links are made only after
every file and folder, so nothing is written through one. Their targets are worked out anew, from
the two ends' places in the folder.
"""

import enum
import os
import posixpath
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from softwave.components.catalog import REPLACED_LIBRARIES, link_name
from softwave.errors import SetupError

_MAX_NAME_LENGTH = 1000
_PREFIX = re.compile(r"opt/rocm[^/]*/|usr/")
# The first pattern that matches a whole path, less its prefix, gives its place. None drops it.
_PLACES = (
    (r"(?:.*/)?(amdgcn/bitcode/.+)", r"\1"),
    (r"(?:lib(?:64)?/(?:.*/)?|share/)cmake/(.+)", r"lib/cmake/\1"),
    (r"(?:lib/llvm|share/(?:bug|lintian|man)/|.*/pkgconfig/).*|.*\.a", None),
    (r"lib(?:64|/x86_64-linux-gnu)?/(.+)", r"lib/\1"),
    (r"(?:include|share)/.+", r"\g<0>"),
)


class Kind(enum.Enum):
    FILE = enum.auto()
    PROGRAM = enum.auto()
    SYMLINK = enum.auto()
    HARD_LINK = enum.auto()


class Entry(NamedTuple):
    path: str
    """From the system's root, as `member_path` returns it."""
    kind: Kind
    chunks: Iterable[bytes] = ()
    target: str = ""


def member_path(name: str) -> str:
    """Returns the normal form of a name in an archive. Raises ValueError if it leads outside."""
    if name.startswith("/") or ".." in name.split("/"):
        raise ValueError(f"{name} would lie outside the folder")
    # An SDK lists its files one to a line.
    if "\0" in name or name.splitlines() != [name] or len(name) > _MAX_NAME_LENGTH:
        raise ValueError(f"{name[:80]!r} is no valid name")
    return posixpath.normpath(name)


def place_of(path: str) -> str | None:
    """Returns where a packaged file goes in a ROCm tree, or None if it is not wanted."""
    prefix = _PREFIX.match(path)
    path, name = path[prefix.end() if prefix else 0 :], posixpath.basename(path)
    if ".so" in name and link_name(name) in REPLACED_LIBRARIES:
        return None
    for pattern, place in _PLACES:
        if found := re.fullmatch(pattern, path):
            return place and found.expand(place)
    return None


def unpack(entries: Iterable[Entry], folder: Path, advance: Callable[[int], None]) -> None:
    """Fills an empty folder, and calls `advance` with the size of each piece written."""
    links: dict[Path, Path] = {}
    for entry in entries:
        if (place := place_of(entry.path)) is None:
            continue
        path = folder / place
        path.parent.mkdir(parents=True, exist_ok=True)
        if entry.kind is Kind.SYMLINK:
            whole = posixpath.join("/", posixpath.dirname(entry.path), entry.target)
            if target := place_of(posixpath.normpath(whole).lstrip("/")):
                links[path] = folder / target
        elif entry.kind is Kind.HARD_LINK:
            if not (target := place_of(entry.target)) or not (folder / target).is_file():
                raise SetupError(f"{entry.path} is a hard link to {entry.target}, which is absent")
            path.hardlink_to(folder / target)
        else:
            _write(path, entry, advance)
    _make_links(links)


def _write(path: Path, entry: Entry, advance: Callable[[int], None]) -> None:
    mode = 0o755 if entry.kind is Kind.PROGRAM else 0o644
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        for chunk in entry.chunks:
            advance(file.write(chunk))


def _make_links(links: dict[Path, Path]) -> None:
    """Leaves out those that lead nowhere, as a development package's libX.so does."""
    while ready := [p for p, target in links.items() if target.exists() and not p.exists()]:
        for path in ready:
            path.symlink_to(os.path.relpath(links.pop(path), path.parent))
