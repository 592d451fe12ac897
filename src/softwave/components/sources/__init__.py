"""Where packages come from: Debian's archive, AMD's repository, a folder of them, or a ROCm."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol

from softwave.components.packages import Package
from softwave.components.unpacking import Entry


class Source(Protocol):
    @property
    def description(self) -> str: ...

    def find(self, name: str) -> Iterable[Package]:
        """Returns the packages of this name, the most preferred first."""

    def fetch(self, package: Package, download: Path) -> Iterator[Entry]:
        """Returns a verified package's files. It may download to the path, or resume there."""
