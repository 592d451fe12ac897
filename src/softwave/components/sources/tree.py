"""An existing ROCm, such as /opt/rocm, whose files are divided into packages again and copied."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from softwave.components.catalog import PROJECTS, REPLACED_LIBRARIES, link_name, project_of_library
from softwave.components.host import Host, is_our_lib_folder, needs_of
from softwave.components.installed import RELEASE
from softwave.components.packages import Package, Requirement
from softwave.components.unpacking import Entry, Kind
from softwave.errors import SetupError

_CHUNK_BYTES = 1 << 20
_SONAME = re.compile(r"lib[\w+.-]+\.so[.\d]*", re.ASCII)
# Where a distribution's ROCm, in /usr, has what AMD's has in these folders.
_ALSO_IN = {
    "lib/": ("lib/x86_64-linux-gnu/", "lib64/"),
    "lib/cmake/": ("share/cmake/",),
    "amdgcn/": ("lib/llvm*/lib/clang/*/amdgcn/", "lib*/clang/*/lib/amdgcn/"),
}


def version_of_tree(folder: Path) -> str | None:
    """Returns None if the folder is no ROCm."""
    for name, pattern in (
        (".info/version", r"(\d+)\.(\d+)\.(\d+)"),
        ("include/hip/hip_version.h", r"(?s)VERSION_MAJOR +(\d+).*?VERSION_MINOR +(\d+)"),
    ):
        path = folder / name
        if path.is_file() and (found := re.search(pattern, path.read_text("utf-8", "replace"))):
            return ".".join(found.groups())
    return None


class Tree:
    def __init__(self, root: Path, version: str, host: Host) -> None:
        self.description = str(root)
        self._root, self._version, self._host = root, version, host
        if Package("", version).release != RELEASE:
            raise SetupError(f"{root} is ROCm {version}, and this softwave is ROCm {RELEASE}")
        if is_our_lib_folder(root / "lib"):
            raise SetupError(f"{root} is softwave's own SDK, and not AMD's ROCm")

    def find(self, names: Sequence[str]) -> Iterator[Package]:
        name = names[0]  # AMD's
        files = [path for path, first in self._walk(name) if path == first]
        if not files:
            return
        states = [(path.relative_to(self._root), path.stat()) for path in files]
        listing = repr([(path, state.st_size, state.st_mtime_ns) for path, state in states])
        libraries = [path for path in files if _SONAME.fullmatch(path.name)]
        yield Package(
            name,
            self._version,
            depends=tuple((r,) for library in libraries for r in self._requirements(library)),
            unpacked_size=sum(state.st_size for _, state in states),
            digest=hashlib.sha256(listing.encode()).hexdigest(),
        )

    def fetch(self, package: Package, downloads: Path) -> Iterator[Entry]:
        for path, first in self._walk(package.name):
            name = f"usr/{path.relative_to(self._root)}"
            if path != first:
                yield Entry(name, Kind.SYMLINK, target=f"/usr/{first.relative_to(self._root)}")
            else:
                kind = Kind.PROGRAM if path.stat().st_mode & 0o100 else Kind.FILE
                yield Entry(name, kind, _chunks(path))

    def _requirements(self, library: Path) -> Iterator[Requirement]:
        needs = needs_of(library)
        yield from needs.versions
        for soname in needs.sonames:
            if project := project_of_library(soname):
                yield Requirement(project.library_packages[0])
            elif link_name(soname) not in REPLACED_LIBRARIES and not self._host.find_library(
                soname
            ):
                yield Requirement(soname)

    def _walk(self, package: str) -> Iterator[tuple[Path, Path]]:
        """Yields each file, and each second name of a file or folder, with its first name.

        Links are followed, as some package managers make whole trees of them.
        """
        seen: dict[Path, Path] = {}

        def visit(paths: Iterable[Path]) -> Iterator[tuple[Path, Path]]:
            for path in sorted(filter(os.path.exists, paths), key=lambda p: (p.is_symlink(), p)):
                first = seen.setdefault(path.resolve(), path)
                if path != first or path.is_file():
                    yield path, first
                elif path.is_dir():
                    yield from visit(path.iterdir())

        patterns = list(_patterns(package))
        patterns += [
            other + pattern.removeprefix(folder)
            for pattern in patterns
            for folder, others in _ALSO_IN.items()
            for other in others
            if pattern.startswith(folder)
        ]
        found = {path for pattern in patterns for path in self._root.glob(pattern)}
        # A folder that is a link, as lib64 often is, would give everything twice.
        return visit({path.parent.resolve() / path.name: path for path in sorted(found)}.values())


def _patterns(package: str) -> Iterator[str]:
    """A library that belongs to no project is a package of its own, named by its soname."""
    if _SONAME.fullmatch(package):
        yield f"lib/{package}"
    for project in PROJECTS:
        if project.header_packages[:1] == (package,):
            yield from (f"include/{name}" for name in project.includes)
            yield from (f"lib/cmake/{name}" for name in project.cmake)
            yield from () if project.component else project.data
        elif project.library_packages[:1] == (package,):
            yield from (f"lib/lib{name}.so*" for name in project.libraries)
            yield from project.data


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
