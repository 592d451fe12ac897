"""Where packages come from: Debian's archive, AMD's repository, a folder of them, or a ROCm."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from softwave.components.packages import Package
from softwave.components.unpacking import Entry


class Source(Protocol):
    @property
    def description(self) -> str: ...

    def find(self, names: Sequence[str]) -> Iterable[Package]:
        """Returns the packages that have one of the names, the most preferred first."""

    def fetch(self, package: Package, downloads: Path) -> Iterator[Entry]:
        """Returns the package's files. The folder is for it alone, and outlasts an interruption."""
