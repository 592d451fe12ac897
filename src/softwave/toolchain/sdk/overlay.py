"""Which headers and libraries are in force: those that `softwave install` added, or else ours.

Each of AMD's folders, such as include/hip, replaces ours whole, so that no source sees a mixture.
Ours that AMD's packages lack stay.
"""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from softwave.components.installed import installed
from softwave.native import built_path

# The SDK writes these itself, as AMD's hold the paths of the system that they were packaged for.
_GENERATED = ("lib/cmake", "share/cmake", "share/hip")


class Overlay(NamedTuple):
    folders: tuple[Path, ...]
    """The installed packages, each laid out as ROCm is. A later one wins."""

    @property
    def has_amds_headers(self) -> bool:
        return bool(self.installed_paths("include/hip/hip_runtime.h"))

    @property
    def has_amds_libraries(self) -> bool:
        return bool(self._sonames())

    @property
    def bitcode(self) -> Path:
        """The folder of the device libraries."""
        return (self.installed_paths("amdgcn/bitcode") or [built_path("bitcode")])[-1]

    def installed_paths(self, name: str) -> list[Path]:
        return [folder / name for folder in self.folders if (folder / name).exists()]

    def header(self, name: str) -> Path | None:
        """Returns the file that `#include <name>` finds in the SDK."""
        top = name.partition("/")[0]
        homes = [path.parent for path in self.installed_paths(f"include/{top}")]
        if not homes and self._keeps(top):
            homes = [built_path("include")]
        return next((home / name for home in reversed(homes) if (home / name).is_file()), None)

    def links(self) -> dict[str, Path]:
        """Returns the SDK's symbolic links to headers, libraries and their data, by name."""
        from softwave.components.catalog import project_of_library

        links = {f"lib/{path.name}": path for path in built_path("lib").iterdir()}
        for path in built_path("include").iterdir():
            if self._keeps(path.name) and not self.installed_paths(f"include/{path.name}"):
                links[f"include/{path.name}"] = path
        for top in ("include", "lib", "share"):
            for entry in _names_in(self.installed_paths(top)):
                if (name := f"{top}/{entry}") not in _GENERATED:
                    links |= _merged(name, self.installed_paths(name))
        # Libraries from outside ROCm get no link name, as their headers are not here.
        for soname in self._sonames():
            if project_of_library(soname) or soname.startswith("libamd_comgr."):
                links[f"lib/{soname.rpartition('.')[0]}"] = links[f"lib/{soname}"]
        return links | {"amdgcn/bitcode": self.bitcode}

    def _sonames(self) -> list[str]:
        names = _names_in(self.installed_paths("lib"))
        return [name for name in names if re.fullmatch(r"lib.+\.so\.\d+", name)]

    def _keeps(self, entry: str) -> bool:
        """Whether an entry of our include folder stays. Loose headers only lead to our own."""
        return not (entry.endswith(".h") and self.has_amds_headers)


def overlay() -> Overlay:
    return Overlay(installed().folders)


def _names_in(folders: Iterable[Path]) -> list[str]:
    return sorted({name for folder in folders for name in os.listdir(folder)})


def _merged(name: str, paths: Sequence[Path]) -> dict[str, Path]:
    """Returns one link, or one for each entry of a folder that several packages share."""
    if len(paths) == 1 or any(path.is_symlink() or not path.is_dir() for path in paths):
        return {name: paths[-1]}
    links: dict[str, Path] = {}
    for entry in _names_in(paths):
        present = [path / entry for path in paths if os.path.lexists(path / entry)]
        links |= _merged(f"{name}/{entry}", present)
    return links
