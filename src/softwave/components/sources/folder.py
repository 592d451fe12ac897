"""A folder of .deb files, which the user vouches for."""

from collections.abc import Iterator
from pathlib import Path

from softwave.components.debs import read_control, read_entries, sha256_of
from softwave.components.packages import Package, newest_first, parse_stanza
from softwave.components.unpacking import Entry


class Folder:
    def __init__(self, folder: Path) -> None:
        self.description = str(folder)
        self._packages = [
            package._replace(location=str(deb))
            for deb in sorted(folder.rglob("*.deb"))
            if (package := parse_stanza(read_control(deb)["control"]))
        ]

    def find(self, name: str) -> Iterator[Package]:
        for package in newest_first(p for p in self._packages if p.name == name):
            yield package._replace(digest=sha256_of(Path(package.location)), download_size=0)

    def fetch(self, package: Package, download: Path) -> Iterator[Entry]:
        return read_entries(Path(package.location))
