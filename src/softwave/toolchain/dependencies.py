"""Caches what depends on files that only the build itself discovers, such as headers.

A build depends on the files that it read, and on there being no others where it looked first.
"""

import functools
import json
import os
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import NamedTuple, TypeVar

from softwave.cache import cache_key, cached_bytes, source_version
from softwave.components.installed import installed

# All of our code that can change what a compilation makes.
TOOLCHAIN = (
    *("toolchain", "codeobject", "components.catalog", "components.installed"),
    *("arithmetic", "native", "release"),
)
SEARCH_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
ANY_HEADER = "*"
"""Stands among a search's names for one that the preprocessor computes."""

_T = TypeVar("_T")
# What hipcc, clang, g++ and the linker take from the environment.
_VARIABLES = (
    *(*SEARCH_VARIABLES, "LIBRARY_PATH", "LD_RUN_PATH"),
    *("COMPILER_PATH", "GCC_EXEC_PREFIX", "CCC_OVERRIDE_OPTIONS", "SOURCE_DATE_EPOCH"),
    "HIP_COMPILE_CXX_AS_HIP",
)
_HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".def")
_MOST_BYTES_HASHED = 8 << 20


class FileSearch(NamedTuple):
    """A search for files: any of the names may have been looked for in any of the folders."""

    folders: list[str]
    names: list[str]

    def matches(self) -> Iterator[str]:
        names = {name: name.partition("/")[0] for name in self.names}
        for folder in self.folders:
            try:
                entries = {"", ".", "..", *os.listdir(folder)}
            except OSError:
                continue
            likely = [name for name, first in names.items() if first in entries]
            if ANY_HEADER in names:
                likely += sorted(each for each in entries if each.endswith(_HEADER_SUFFIXES))
            yield from filter(os.path.isfile, (os.path.join(folder, name) for name in likely))


class Inputs(NamedTuple):
    """The files that a build read, and the searches that found them."""

    files: list[str]
    searches: list[FileSearch]

    def __or__(self, other: "Inputs") -> "Inputs":
        return Inputs(sorted({*self.files, *other.files}), [*self.searches, *other.searches])

    def digest(self, describe: Callable[[str], str | bytes]) -> str:
        found = (path for search in self.searches for path in search.matches())
        return cache_key(*(part for file in self.files for part in (file, describe(file))), *found)


class Built(NamedTuple):
    content: bytes
    project: Inputs
    """The user's files, which are known by content, so that a copy of the project is as good."""
    system: Inputs
    """The files of the machine's own tools, which are known by size and time."""


def compilation_key(*parts: str | bytes) -> str:
    """Extends `parts` with the toolchain's version, AMD's packages and the tools' variables."""
    packages = " ".join(folder.name for folder in installed().folders)
    variables = (os.environ.get(name, "") for name in _VARIABLES)
    return cache_key(source_version(*TOOLCHAIN), packages, *variables, *parts)


def cached_with_dependencies(
    key: str, build: Callable[[], Built], store: Callable[[str, Callable[[], bytes]], _T]
) -> _T:
    """Extends `key` with the state of all that the build depends on, then calls `store`.

    Entries never change, so each key leads to a manifest of inputs, and their state to the next
    key, until a manifest repeats the one before.
    """
    build_once = functools.cache(lambda: _build_undisturbed(build))

    store_once = functools.cache(lambda key: store(key, lambda: build_once().content))
    states: dict[str, str] = {}

    def system_state(system: Inputs) -> str:
        """Looks at the system's thousand files once, though a build passes here four times."""
        if (listed := repr(system)) not in states:
            states[listed] = _system_state(system)
        return states[listed]

    def follow(key: str, previous: bytes, manifest: bytes) -> _T:
        if manifest == previous:
            return store_once(key)
        project, system, as_built = _decoded(manifest)
        # A machine without a compiler takes what another has built.
        tools = system_state(system) if find_spec("ziglang") else as_built
        return look_up(cache_key(key, project.digest(_content), tools), manifest)

    def look_up(key: str, previous: bytes) -> _T:
        def write_manifest() -> bytes:
            _, project, system = build_once()
            manifest = json.dumps([project, system, system_state(system)]).encode()
            # Storing the result before the manifest is seen keeps those who wait from building too.
            follow(key, previous, manifest)
            return manifest

        return follow(key, previous, cached_bytes("includes", key, write_manifest))

    return look_up(key, b"")


@functools.lru_cache(1)
def _decoded(manifest: bytes) -> tuple[Inputs, Inputs, str]:
    *inputs, system_state = json.loads(manifest)
    project, system = (
        Inputs(files, [FileSearch(*each) for each in lists]) for files, lists in inputs
    )
    return project, system, system_state


def _system_state(system: Inputs) -> str:
    compilers = (os.path.join(folder, "g++") for folder in os.get_exec_path())
    compiler = next((path for path in compilers if os.access(path, os.X_OK)), "")
    return system.digest(_stamp) + _stamp(compiler)


def _stamp(file: str) -> str:
    try:
        status = os.stat(file)
    except OSError:
        return "-"
    return f"{status.st_size} {status.st_mtime_ns}"


def _content(file: str) -> str | bytes:
    try:
        if (status := os.stat(file)).st_size > _MOST_BYTES_HASHED:
            return f"{_stamp(file)} {status.st_ctime_ns}"
        with open(file, "rb") as opened:
            return b"+" + opened.read()
    except OSError:
        return "-"


def _build_undisturbed(build: Callable[[], Built]) -> Built:
    """Builds again if a file was saved meanwhile, or old code would be stored under new content."""
    for _ in range(2):
        started = time.time()
        built = build()
        found = (path for search in built.project.searches for path in search.matches())
        files = filter(os.path.exists, (*built.project.files, *found))
        if not any(started < os.path.getctime(file) <= time.time() for file in files):
            return built
    return build()
