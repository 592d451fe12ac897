"""Precompiles the headers that every HIP source starts with, which is most of a small one's time.

A precompiled header stands in for them only where that cannot change what the source means. Flags
that the headers cannot see stay out of its key, so one serves many projects.
"""

import functools
import json
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from softwave.cache import cached_bytes, cached_file
from softwave.errors import SoftwaveError
from softwave.toolchain.clang.includes import (
    header_inputs,
    listed_dependencies,
    listing_flags,
    variable_folders,
)
from softwave.toolchain.clang.options import STANDARD_INPUT, Source
from softwave.toolchain.dependencies import (
    SEARCH_VARIABLES,
    Built,
    FileSearch,
    Inputs,
    cached_with_dependencies,
    compilation_key,
)
from softwave.toolchain.tools import run_tool
from softwave.toolchain.workspace import ToolStopped, workspace

REFUSAL = re.compile(r"PCH|precompiled|AST file|PLEASE submit|killed by signal")
"""Matches what clang says when the fault may be the precompiled header's."""

_RUNTIME = "hip/hip_runtime.h"
_FOLDER_FLAGS = ("-I", "-isystem", "-iquote", "-idirafter")
_OPAQUE = re.compile(r"-(i|X|H$|Wp,|Wsystem-headers|fmodules|fpch|ftime|save|-sysroot|-include)")
_UNSEEN = re.compile(r"-(W|w$|g|R|mllvm=|fdebug-|fcolor-|fdiagnostics-|cuid=|fuse-cuid=)")
_MEANT_FOR_HEADERS = re.compile(r"_|HIP|NDEBUG\b")
_COMMENT = rb"//(?:\\\r?\n|[^\n])*+|/\*.*?\*/"
_FIRST_INCLUDE = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:\s+|%b|#\s*pragma\s+once\b|#line [^\n]*)*+" % _COMMENT
    + rb'#\s*include\s*([<"])([^\0\n>"]+)[>"]',
    re.DOTALL,
)
_MOST_NESTED_HEADERS = 4


class _Flags(NamedTuple):
    """The flags to precompile with, and the macros and folders that the other flags name."""

    kept: list[str]
    macros: list[str]
    folders: list[str]


def precompiled_flags(
    clang: Sequence[str], flags: Sequence[str], system_folders: Sequence[str], source: Source
) -> list[str]:
    """Returns the flags to add to a pass: none, if no precompiled header is sure to fit."""
    if (sorted_flags := _sort_flags(flags)) is None:
        return []
    kept, macros, folders = sorted_flags
    try:
        if _RUNTIME not in kept and _starts_with_runtime(source):
            kept += ["-include", _RUNTIME]
        path, headers, names = _precompile([*clang, *kept], system_folders)
        if _mention_any(headers, macros) or _are_hidden(
            headers, FileSearch([".", *folders], names)
        ):
            return []
    except ToolStopped:
        raise
    except (SoftwaveError, OSError):  # the pass itself says what is wrong, if anything is
        return []
    return ["-Xclang", "-include-pch", "-Xclang", str(path)]


def _sort_flags(flags: Sequence[str]) -> _Flags | None:
    result, words = _Flags([], [], []), iter(flags)
    for word in words:
        if word in _FOLDER_FLAGS:
            result.folders.append(next(words))
        elif word == "-mllvm":
            next(words)
        elif word == "-include":
            if not (header := next(words)).startswith(("hip/", "softwave/", "__clang_hip")):
                return None
            result.kept.extend((word, header))
        elif word.startswith("-D"):
            definition = word[2:] or next(words)
            if _MEANT_FOR_HEADERS.match(definition):
                result.kept.append(f"-D{definition}")
            else:
                result.macros.append(re.split("[=(]", definition)[0])
        elif _OPAQUE.match(word):
            return None
        elif not _UNSEEN.match(word):
            result.kept.append(word)
    return result


def _starts_with_runtime(source: Source) -> bool:
    """Whether a source first of all includes hip_runtime.h, itself or through its first header."""
    path = Path(source.path)
    if source.path != STANDARD_INPUT and not path.is_file():  # a pipe can be read only once
        return False
    text = source.text if source.path == STANDARD_INPUT else path.read_bytes()
    for _ in range(_MOST_NESTED_HEADERS):
        if not (first := _FIRST_INCLUDE.match(text)):
            break
        path = path.parent / (name := os.fsdecode(first[2]))
        if first[1] == b"<" or not path.is_file():
            return name == _RUNTIME
        text = path.read_bytes()
    return False


def _precompile(clang: list[str], folders: Sequence[str]) -> tuple[Path, list[str], list[str]]:
    """Returns the precompiled file, the headers in it, and the names that were looked for."""
    command = [*clang, *(word for folder in folders for word in ("-isystem", folder))]

    @functools.cache
    def build() -> Built:
        with workspace() as place:
            scratch = place.new_folder()
            output, listing = scratch / "pch", scratch / "listing"
            action = ["-w", "-S", "-Xclang", "-emit-pch", *listing_flags(listing)]
            run_tool([*command, *action, "-x", "hip", STANDARD_INPUT, "-o", output])
            read = listed_dependencies(listing)
            (search,) = header_inputs(read, (), (), folders, b"")[1].searches
            search.folders.extend(variable_folders(*SEARCH_VARIABLES))
            # clang too knows each header by its size and time.
            return Built(output.read_bytes(), Inputs([], []), Inputs(sorted(read), [search]))

    def describe() -> bytes:
        headers, (search,) = build().system
        return json.dumps([headers, search.names]).encode()

    def store(key: str, content: Callable[[], bytes]) -> tuple[Path, list[str], list[str]]:
        def write(path: Path) -> None:
            path.write_bytes(content())

        headers, names = json.loads(cached_bytes("precompiled", f"{key}-headers", describe))
        return cached_file("precompiled", key, write), headers, names

    return cached_with_dependencies(compilation_key("precompiled", *command), build, store)


def _mention_any(headers: Sequence[str], macros: Sequence[str]) -> bool:
    names = list(map(os.fsencode, macros))
    for header in headers if names else ():
        text = Path(header).read_bytes()
        if suspects := [re.escape(name) for name in names if name in text]:
            code = re.sub(rb'("(?:\\.|[^"\\\n])*")|' + _COMMENT, rb" \1", text, flags=re.DOTALL)
            if re.search(rb"\b(?:%b)\b" % b"|".join(suspects), code):
                return True
    return False


def _are_hidden(headers: Sequence[str], search: FileSearch) -> bool:
    """Whether a search of the user's folders would find a file that is none of the headers."""
    found = set(map(os.path.realpath, search.matches()))
    return bool(found and found - set(map(os.path.realpath, headers)))
