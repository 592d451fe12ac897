"""A folder of .deb files, which the user vouches for."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from softwave.components.debs import check_length, read_control, read_entries, sha256_of
from softwave.components.packages import Package, newest_first, parse_stanza
from softwave.components.unpacking import Entry
from softwave.errors import SetupError
from softwave.progress import say


class Folder:
    """Other files may lie there too, so one that cannot be used is an error only if needed."""

    def __init__(self, folder: Path) -> None:
        self.description = str(folder)
        if not (debs := sorted(filter(Path.is_file, folder.rglob("*.deb")))):
            raise SetupError(f"{folder} holds neither .deb packages nor a ROCm")
        self._packages: list[Package] = []
        self._damaged: dict[str, Path] = {}
        for deb in debs:
            try:
                check_length(deb)
                package = parse_stanza(read_control(deb)["control"])
            except (SetupError, OSError) as error:
                say(f"skipping {deb.name}: {error}")
                self._damaged[deb.stem.partition("_")[0]] = deb
                continue
            if package:
                self._packages.append(package._replace(location=str(deb), download_size=0))
            else:
                say(f"skipping {deb.name}: it is for another architecture than amd64")

    def find(self, names: Sequence[str]) -> Iterator[Package]:
        for package in newest_first(p for p in self._packages if p.name in names):
            yield package._replace(digest=sha256_of(Path(package.location)))
        for deb in filter(None, map(self._damaged.get, names)):
            raise SetupError(f"{deb} is damaged, and is needed. Replace it with a whole copy.")

    def fetch(self, package: Package, downloads: Path) -> Iterator[Entry]:
        return read_entries(Path(package.location))
