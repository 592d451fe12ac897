"""A folder of .deb files, which the user vouches for."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from softwave.components.debs import read_control, read_entries, sha256_of
from softwave.components.packages import Package, newest_first, parse_stanza
from softwave.components.unpacking import Entry
from softwave.errors import SetupError


class Folder:
    def __init__(self, folder: Path) -> None:
        self.description = str(folder)
        if not (debs := sorted(filter(Path.is_file, folder.rglob("*.deb")))):
            raise SetupError(f"{folder} holds neither .deb packages nor a ROCm")
        self._packages = [
            package._replace(location=str(deb))
            for deb in debs
            if (package := parse_stanza(read_control(deb)["control"]))
        ]

    def find(self, names: Sequence[str]) -> Iterator[Package]:
        for package in newest_first(p for p in self._packages if p.name in names):
            yield package._replace(digest=sha256_of(Path(package.location)), download_size=0)

    def fetch(self, package: Package, downloads: Path) -> Iterator[Entry]:
        return read_entries(Path(package.location))
