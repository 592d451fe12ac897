"""What this system offers to AMD's binaries: its glibc, its libstdc++ and its other libraries."""

import os
import re
import subprocess
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection

from softwave.components.packages import GLIBC, LIBSTDCXX, Index, Requirement, parse_stanza
from softwave.errors import SetupError

_DPKG_STATUS = Path("/var/lib/dpkg/status")


class Needs(NamedTuple):
    sonames: list[str]
    versions: list[Requirement]
    """Of glibc and libstdc++, as a package's Depends would give them."""


class Host:
    @cached_property
    def glibc(self) -> str:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "0").split()[-1]

    @cached_property
    def gcc(self) -> int:
        """The release of GCC that libstdc++ is from, or 0 without one."""
        path = self.find_library("libstdc++.so.6")
        found = path and re.search(r"\.so\.6\.0\.(\d+)$", os.path.realpath(path))
        return _gcc_release(int(found[1])) if found else 0

    def shortfall(self, requirement: Requirement) -> str | None:
        """Says how glibc or libstdc++ falls short of a requirement, if it does."""
        wanted = [int(number) for number in re.findall(r"\d+", requirement.version)]
        if not requirement.operator.startswith(">"):
            return None
        if requirement.name == GLIBC and wanted[:2] > [*map(int, self.glibc.split(".")[:2])]:
            return f"glibc {requirement.version}, and this system has {self.glibc}"
        if requirement.name == LIBSTDCXX and wanted[0] > self.gcc:
            present = f"GCC {self.gcc}'s" if self.gcc else "none"
            return f"the libstdc++ of GCC {wanted[0]}, and this system has {present}"
        return None

    def has_package(self, requirement: Requirement) -> bool:
        stanzas = self._packages.stanzas(requirement.name)
        present = (parse_stanza(stanza) for stanza in stanzas if " ok installed\n" in stanza)
        return any(package and requirement.allows(package.version) for package in present)

    def find_library(self, soname: str) -> str | None:
        """Searches as the loader does, but not in softwave's SDK."""
        for folder in map(Path, filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))):
            if os.path.exists(folder / soname) and not is_our_lib_folder(folder):
                return str(folder / soname)
        return self._libraries.get(soname)

    @cached_property
    def _packages(self) -> Index:
        return Index(_DPKG_STATUS.read_text("utf-8", "replace") if _DPKG_STATUS.exists() else "")

    @cached_property
    def _libraries(self) -> dict[str, str]:
        listing = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, check=False).stdout
        found = re.findall(r"(\S+) \(libc6,x86-64.*\) => (.+)", os.fsdecode(listing))
        return dict(reversed(found))  # the loader takes the first


def is_our_lib_folder(folder: Path) -> bool:
    return os.path.lexists(folder / "libsoftwave_bridge.so")


def shared_libraries(folder: Path) -> Iterator[Path]:
    return (
        path for path in sorted(folder.glob("*.so*")) if path.is_file() and not path.is_symlink()
    )


def needs_of(library: Path) -> Needs:
    """Returns what the loader will ask for. A file that is no ELF file asks for nothing."""
    needs = Needs([], [])
    with library.open("rb") as file:
        if file.read(4) != b"\x7fELF":
            return needs
        try:
            for section in ELFFile(file).iter_sections():
                if isinstance(section, DynamicSection):
                    needs.sonames.extend(vars(t)["needed"] for t in section.iter_tags("DT_NEEDED"))
                elif isinstance(section, GNUVerNeedSection):
                    names = [aux.name for _, group in section.iter_versions() for aux in group]
                    needs.versions.extend(_requirements(" ".join(names)))
        except (ELFError, OverflowError, ValueError) as error:
            raise SetupError(f"{library} is damaged: {error}") from error
    return needs


def _requirements(symbol_versions: str) -> Iterator[Requirement]:
    if minors := re.findall(r"GLIBC_2\.(\d+)", symbol_versions):
        yield Requirement(GLIBC, ">=", f"2.{max(map(int, minors))}")
    if revisions := re.findall(r"GLIBCXX_3\.4\.(\d+)", symbol_versions):
        yield Requirement(LIBSTDCXX, ">=", str(_gcc_release(max(map(int, revisions)))))


def _gcc_release(revision: int) -> int:
    """For the N of libstdc++.so.6.0.N and GLIBCXX_3.4.N. GCC 10 has 28, and 13 took 31 and 32."""
    return max(revision - 18 if revision < 32 else revision - 19, 1)
