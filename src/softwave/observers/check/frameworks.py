"""Tells the user's own files from those of a framework, such as Kokkos, rocPRIM or Triton."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

_VENDORED = re.compile(
    r"_?deps|extern(als?)?|(third|3rd)[-_]?party|tpls?|vendor|(site|dist)-packages", re.IGNORECASE
)
_PROJECT_FILES = (".git", "licence", "license", "copying")


@cache
def _is_package(folder: Path) -> bool:
    """Returns whether a folder is the top of a project, of a copy of one, or of an install."""
    if any(map(_VENDORED.fullmatch, folder.parts[-2:])):
        return True
    try:
        names = {name.lower() for name in os.listdir(folder)}
    except OSError:
        return False
    is_prefix = "include" in names and bool(names & {"lib", "lib64", "share"})
    return is_prefix or any(name.startswith(_PROJECT_FILES) for name in names)


def is_frameworks(file: str, own_files: Sequence[str]) -> bool:
    """Returns whether a file lies in a package apart from `own_files` and the working folder."""
    with suppress(OSError):  # the working folder may be gone
        anchors = [Path.cwd(), *(Path(os.path.abspath(each)) for each in own_files)]
        for folder in Path(os.path.abspath(file)).parents:
            if any(anchor.is_relative_to(folder) for anchor in anchors):
                break
            if _is_package(folder):
                return True
    return False
