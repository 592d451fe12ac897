"""Debian's archive, on the mirror that this system's apt is configured with.

apt does the fetching and checks the signatures, so its proxies, passwords, mirror lists and keys
all apply. It keeps its state in a scratch folder, and runs none of the system's hooks.
"""

import ctypes
import errno
import os
import platform
import re
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from email.parser import HeaderParser
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from softwave.components.debs import read_entries
from softwave.components.downloads import is_whole, without_password
from softwave.components.meter import metered, size_of
from softwave.components.packages import Index, Package
from softwave.components.unpacking import Entry
from softwave.errors import SetupError
from softwave.progress import say

# A release of ROCm enters the first and moves on through the others. The system's own comes last.
_SUITES = ("experimental", "unstable", "testing")
_HELPER = "/usr/lib/apt/apt-helper"
_PR_SET_PDEATHSIG = 1
_POLL_SECONDS = 0.1
_CONFIGURATION = """\
#clear APT::Update;
APT::Update::Error-Mode "any";
Acquire::AllowInsecureRepositories "false";
pkgCacheFile::Generate "false";
"""


class Mirror(NamedTuple):
    uri: str
    suite: str
    signed_by: str
    """Empty if apt's own keyrings vouch for it."""


def configured_mirrors() -> list[Mirror]:
    """Returns apt's sources of Debian's main archive, the likeliest first."""
    if not shutil.which("apt-get"):
        return []
    # Other repositories borrow the names of Debian's suites, "stable" above all.
    system = platform.freedesktop_os_release()
    suites = [system.get("DEBIAN_CODENAME"), "sid", "unstable", "experimental"]
    if system["ID"] == "debian":
        suites = [system.get("VERSION_CODENAME"), *suites, "testing", "stable", "oldstable"]
    fields = "$(REPO_URI)\t$(RELEASE)\t$(SOURCESENTRY)"
    arguments = ["--no-release-info", "--format", fields, "Created-By: Packages", "Component: main"]
    listing = _run(["apt-get", "indextargets", *arguments])
    if listing.returncode:
        raise SetupError(f"apt cannot read this system's sources:{_complaint(listing)}")
    entries = [line.split("\t") for line in listing.stdout.splitlines() if line.count("\t") == 2]
    mirrors: dict[str, Mirror] = {}
    for wanted in suites:
        for uri, suite, entry in entries:
            if suite == wanted and not uri.startswith("cdrom:"):
                mirrors.setdefault(uri, Mirror(uri, suite, _signed_by(entry)))
    return list(mirrors.values())


def _signed_by(entry: str) -> str:
    """`entry` is a file's name and the number of a line in it, or of a stanza."""
    path, _, number = entry.rpartition(":")
    text = Path(path).read_text("utf-8", "surrogateescape")
    if not path.endswith(".sources"):
        line = text.split("\n")[int(number) - 1].partition("#")[0]
        found = re.search(r"signed-by=([^\s\]]+)", line)
        return found[1] if found else ""
    stanzas = re.split(r"\n\n+", re.sub(r"(?m)^#.*\n?", "", text).strip("\n"))
    return str(HeaderParser().parsestr(stanzas[int(number) - 1]).get("Signed-By", ""))


class DebianArchive:
    def __init__(self, mirrors: Sequence[Mirror], scratch: Path) -> None:
        self.description = f"Debian's archive at {without_password(mirrors[0].uri)}"
        self._mirrors, self._scratch = mirrors, scratch
        own = "unstable" if mirrors[0].suite == "sid" else mirrors[0].suite
        self._suites = tuple(dict.fromkeys([*_SUITES, own]))
        self._indexes: dict[str, tuple[str, Index]] = {}

    def find(self, names: Sequence[str]) -> Iterator[Package]:
        """Reads a suite's index only once the earlier suites have not served."""
        for suite in self._suites:
            if suite not in self._indexes:
                self._indexes[suite] = self._read_index(suite)
            uri, index = self._indexes[suite]
            for package in index.find(names):
                yield package._replace(location=f"{uri.rstrip('/')}/{quote(package.location)}")

    def fetch(self, package: Package, downloads: Path) -> Iterator[Entry]:
        deb = downloads / "package.deb"
        # Unlike `apt-get download`, this goes on from a partial file.
        command = [_HELPER, "download-file", package.location, str(deb), f"SHA256:{package.digest}"]
        if not is_whole(deb, package):
            with metered("downloading", package.download_size) as meter:
                result = _run(command, lambda: meter.reach(size_of(downloads)))
            if not is_whole(deb, package):
                raise SetupError(
                    f"cannot download {package.name} {package.version}:{_complaint(result)}\n"
                    "If the archive is being updated, run the command again."
                )
        return read_entries(deb)

    def _read_index(self, suite: str) -> tuple[str, Index]:
        """Returns the first mirror that carries the suite, and its packages. There may be none."""
        say(f"reading the index of Debian {suite}")
        folder, complaints = self._scratch / "apt", []
        for mirror in self._mirrors:
            shutil.rmtree(folder, ignore_errors=True)
            result = _run(["apt-get", *_configure(folder, mirror._replace(suite=suite)), "update"])
            if not result.returncode:
                lists = map(str, (folder / "lists").glob("*_Packages*"))
                return mirror.uri, Index(_run([_HELPER, "cat-file", *lists]).stdout)
            if "does not have a Release file" not in result.stderr:
                complaints.append(f"{without_password(mirror.uri)}:{_complaint(result)}")
        if complaints:
            raise SetupError(f"cannot read Debian {suite} from {complaints[0]}")
        say(f"the mirror does not carry {suite}")
        return "", Index("")


def _configure(folder: Path, mirror: Mirror) -> list[str]:
    """Returns the options that confine apt-get to the folder, and to this one source."""
    for name in ("sources", "lists/partial"):
        (folder / name).mkdir(parents=True)
    (folder / "apt.conf").write_text(_CONFIGURATION)
    stanza = (
        f"Types: deb\nURIs: {mirror.uri}\nSuites: {mirror.suite}\n"
        "Components: main\nArchitectures: amd64\nTargets: Packages\n"
    )
    if mirror.signed_by:
        stanza += f"Signed-By: {mirror.signed_by}\n"
    sources = folder / "sources/debian.sources"
    sources.touch(0o600)  # the URI may hold a password
    sources.write_text(stanza, "utf-8", "surrogateescape")
    places = {
        "Dir::Etc::SourceList": os.devnull,
        "Dir::Etc::SourceParts": folder / "sources",
        "Dir::State::Lists": folder / "lists",
        "Dir::Cache": folder,
    }
    options = [word for name, place in places.items() for word in ("-o", f"{name}={place}")]
    return ["-c", str(folder / "apt.conf"), *options]


def _run(
    command: list[str], poll: Callable[[], None] = lambda: None
) -> subprocess.CompletedProcess[str]:
    """Runs one of apt's programs, which ends with this process even if that is killed."""
    prctl = ctypes.CDLL(None).prctl
    with subprocess.Popen(
        command,
        env={**os.environ, "LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="surrogateescape",
        process_group=0,
        preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),
    ) as process:
        try:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    output, errors = process.communicate(timeout=_POLL_SECONDS)
                    break
                poll()
        except BaseException:
            # On this signal its HTTP client dates the partial file, so that the next can resume it.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
            raise
    if process.returncode and os.strerror(errno.ENOSPC) in errors:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    return subprocess.CompletedProcess(command, process.returncode, output, errors)


def _complaint(result: subprocess.CompletedProcess[str]) -> str:
    lines = [line for line in result.stderr.splitlines() if "unsandboxed" not in line]
    return without_password("".join(f"\n  {line}" for line in lines))
