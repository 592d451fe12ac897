"""AMD's own apt repository, or a mirror of it. This needs neither apt nor dpkg.

The key signs InRelease, which has the index's hash, which has each package's.
"""

import gzip
import hashlib
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from softwave.components.debs import read_entries
from softwave.components.downloads import (
    DownloadError,
    NotFound,
    download,
    read_url,
    without_password,
)
from softwave.components.host import Host
from softwave.components.installed import RELEASE
from softwave.components.packages import UBUNTU_GLIBC, Index, Package
from softwave.components.signatures import BadSignature, verified_text
from softwave.components.unpacking import Entry
from softwave.errors import SetupError
from softwave.progress import say
from softwave.release import ROCM_VERSION

URL = "https://repo.radeon.com/rocm"
FINGERPRINT = "CA8BB4727A47B4D09B4EE8969386B48A1A693C5C"
_INDEX = "main/binary-amd64/Packages"


class AmdRepository:
    def __init__(self, mirror: str | None, key: Path | None, host: Host, scratch: Path) -> None:
        """`mirror` is a URL or a folder. Without a `key`, AMD's is fetched from it."""
        url = mirror or URL
        url = (url if "://" in url else Path(url).absolute().as_uri()).rstrip("/")
        self.description = f"AMD's repository at {without_password(url)}"
        say(f"reading the index of {self.description}")
        try:
            self._base, suite, signed = self._find_release(url, host)
        except DownloadError as error:
            raise SetupError(
                f"{error}. Other sources can be given with --mirror or --from."
            ) from error
        key_url = re.sub(r"/apt/[^/]+$", "", url) + "/rocm.gpg.key"
        keys = key.read_bytes() if key else read_url(key_url)
        try:
            release = verified_text(signed, keys, None if key else FINGERPRINT, scratch)
        except BadSignature as error:
            raise SetupError(
                f"{self.description} cannot be trusted: {error}. "
                "If a mirror has a key of its own, give that with --key."
            ) from error
        self._index = self._read_index(f"{self._base}/dists/{suite}", release)

    def find(self, names: Sequence[str]) -> list[Package]:
        return self._index.find(names)

    def fetch(self, package: Package, downloads: Path) -> Iterator[Entry]:
        deb = downloads / "package.deb"
        download(f"{self._base}/{quote(package.location)}", package, deb)
        return read_entries(deb)

    def _find_release(self, url: str, host: Host) -> tuple[str, str, bytes]:
        """Each patch release is a repository, with builds for Ubuntu 22.04 and 24.04."""
        patches = range(int(ROCM_VERSION.rpartition(".")[2]), 0, -1)
        bases = [
            *(f"{url}/apt/{RELEASE}.{patch}" for patch in patches),
            f"{url}/apt/{RELEASE}",
            url,
        ]
        suites = ("jammy", "noble") if host.shortfall(UBUNTU_GLIBC["24.04"]) else ("noble", "jammy")
        for base in bases:
            for suite in suites:
                with suppress(NotFound):
                    return base, suite, read_url(f"{base}/dists/{suite}/InRelease")
        raise SetupError(
            f"{self.description} has no signed ROCm {RELEASE}: "
            f"there is no apt/{ROCM_VERSION}/dists/{suites[0]}/InRelease, nor an earlier one."
        )

    def _read_index(self, suite: str, release: str) -> Index:
        hashes = {
            name: digest
            for digest, name in re.findall(r"(?m)^ ([0-9a-f]{64}) +\d+ +(.+)$", release)
        }
        name = f"{_INDEX}.gz" if f"{_INDEX}.gz" in hashes else _INDEX
        data = read_url(f"{suite}/{name}")
        if hashlib.sha256(data).hexdigest() != hashes.get(name):
            raise SetupError(
                f"the index of {self.description} does not have the hash that is signed for it. "
                "If the repository is being updated, run the command again."
            )
        try:
            text = gzip.decompress(data) if name.endswith(".gz") else data
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise SetupError(f"the index of {self.description} is damaged: {error}") from error
        return Index(text.decode(errors="replace"))
