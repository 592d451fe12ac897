"""A Debian package as its control file or a repository's index describes it."""

import operator
import re
from collections.abc import Iterable, Iterator
from email.parser import HeaderParser
from typing import NamedTuple

from softwave.components.catalog import common_name
from softwave.errors import SetupError

GLIBC, LIBSTDCXX = "libc6", "libstdc++6"
_NAME = r"[a-z0-9][a-z0-9+.-]+"
_VERSION = r"[0-9][A-Za-z0-9.+~:-]{0,200}"
_FORMS = {
    "package": _NAME,
    "version": _VERSION,
    "size": r"[0-9]{1,18}",
    "installed-size": r"[0-9]{1,18}",
    "sha256": r"[0-9a-fA-F]*",
}
_RELATION = re.compile(rf"({_NAME})(?::\w+)? ?(?:\( ?(<<|<=|=|>=|>>) ?({_VERSION}) ?\))?")
_OPERATORS = {
    "<<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    ">=": operator.ge,
    ">>": operator.gt,
}
# AMD gives each library a version of its own, and appends ROCm's: 5.2.0.70200-43 is of 7.2.0.
_AMD_RELEASE = re.compile(r"\.(\d+)(\d\d)\d\d-")
# It also has each package under names such as rocblas7.2.0, so that releases can lie side by side.
_AMD_SUFFIX = re.compile(r"(-rpath)?\d+\.\d+\.\d+$")


class Requirement(NamedTuple):
    name: str
    operator: str = ""
    version: str = ""

    def allows(self, version: str) -> bool:
        if not self.operator:
            return True
        return bool(_OPERATORS[self.operator](version_order(version), version_order(self.version)))


# AMD's packages need not name a glibc, but their versions end in the Ubuntu that built them.
UBUNTU_GLIBC = {
    "22.04": Requirement(GLIBC, ">=", "2.35"),
    "24.04": Requirement(GLIBC, ">=", "2.39"),
}


class Package(NamedTuple):
    name: str
    version: str
    depends: tuple[tuple[Requirement, ...], ...] = ()
    """It needs one of each group."""
    download_size: int = 0
    unpacked_size: int = 0
    digest: str = ""
    """SHA-256, in hexadecimal."""
    location: str = ""
    """Where its source finds it."""
    stored_size: int = 0
    """Of its files in the data folder. Less than that shows damage."""

    @property
    def release(self) -> str:
        """The major and minor version of ROCm that it belongs to, if it is one of ROCm's."""
        if found := _AMD_RELEASE.search(self.version):
            return f"{found[1]}.{int(found[2])}"
        return ".".join(re.findall(r"\d+", self.version.split(":")[-1])[:2])

    @property
    def folder_name(self) -> str:
        return f"{common_name(self.name)}_{self.digest[:16]}"


class Index:
    """The packages of an index or of dpkg's status file. Only those asked for are parsed."""

    def __init__(self, text: str) -> None:
        self._stanzas: dict[str, list[str]] = {}
        for stanza in text.split("\n\n"):
            if found := re.search(r"^Package: *(\S+)", stanza, re.MULTILINE):
                self._stanzas.setdefault(found[1], []).append(stanza)

    def stanzas(self, name: str) -> list[str]:
        return self._stanzas.get(name, [])

    def find(self, names: Iterable[str]) -> list[Package]:
        stanzas = (stanza for name in names for stanza in self.stanzas(name))
        return newest_first(filter(None, map(parse_stanza, stanzas)))


def version_order(version: str) -> list[list[tuple[list[int], int]]]:
    """Returns a key that sorts versions as deb-version(7) does.

    Text and numbers are compared in turn. "~" sorts before the end of the text, then come letters.
    """

    def ranks(text: str) -> list[int]:
        return [*(-1 if c == "~" else ord(c) if c.isalpha() else ord(c) + 256 for c in text), 0]

    epoch, rest = version.split(":", 1) if ":" in version else ("0", version)
    upstream, revision = rest.rsplit("-", 1) if "-" in rest else (rest, "0")
    return [
        [(ranks(text), int(number or 0)) for text, number in re.findall(r"(\D*)(\d*)", part)]
        for part in (epoch, upstream, revision)
    ]


def newest_first(packages: Iterable[Package]) -> list[Package]:
    return sorted(packages, key=lambda package: version_order(package.version), reverse=True)


def parse_stanza(stanza: str) -> Package | None:
    """Returns None for a package of another architecture."""
    headers = HeaderParser().parsestr(stanza.lstrip("\n")).items()
    fields = {key.lower(): " ".join(str(value).split()) for key, value in headers}
    if fields.get("architecture", "all") not in ("amd64", "all"):
        return None
    fields = {"depends": "", "size": "0", "installed-size": "0", "sha256": "", **fields}
    try:
        for key, form in _FORMS.items():
            if not re.fullmatch(form, fields.get(key, "")):
                raise ValueError(f"its {key} field is not valid")
        version = fields["version"]
        groups = filter(str.strip, fields["depends"].split(","))
        depends = [tuple(_requirements(group, version)) for group in groups]
    except ValueError as error:
        name = fields.get("package")
        raise SetupError(f"the description of the package {name!r} is damaged: {error}") from error
    glibc = UBUNTU_GLIBC.get(version.rpartition("~")[2])
    if glibc and not any(group[0].name == GLIBC for group in depends):
        depends.append((glibc,))
    return Package(
        _plain_name(fields["package"], version),
        version,
        tuple(depends),
        int(fields["size"]),
        int(fields["installed-size"]) * 1024,
        fields["sha256"].lower(),
        fields.get("filename", ""),
    )


def _requirements(group: str, owner_version: str) -> Iterator[Requirement]:
    for text in map(str.strip, group.split("|")):
        if not (found := _RELATION.fullmatch(text)):
            raise ValueError(f"it depends on {text!r}")
        yield Requirement(_plain_name(found[1], owner_version), found[2] or "", found[3] or "")


def _plain_name(name: str, version: str) -> str:
    return _AMD_SUFFIX.sub("", name) if _AMD_RELEASE.search(version) else name
