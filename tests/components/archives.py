"""Builds small packages, and signed repositories of them, and serves those on the loopback."""

import gzip
import hashlib
import http.server
import io
import lzma
import subprocess
import tarfile
import threading
from dataclasses import dataclass, field, replace
from email.utils import formatdate
from pathlib import Path
from urllib.parse import unquote

import zstandard

from softwave.components.catalog import DEVICE_LIBRARIES, HIP, PROJECTS

DEBIAN_VERSION = "7.2.4-1~exp1"
AMD_VERSION = "5.2.0.70204-93~22.04"
LIB = "usr/lib/x86_64-linux-gnu"
AMD_PREFIX = "opt/rocm-7.2.4"
_COMPRESSORS = {"": bytes, ".gz": gzip.compress, ".xz": lzma.compress, ".zst": zstandard.compress}


@dataclass
class Special:
    """A member of a tarball that is no plain file."""

    type: bytes
    target: str = ""


def symlink(target):
    return Special(tarfile.SYMTYPE, target)


@dataclass
class Deb:
    name: str
    files: dict = field(default_factory=dict)
    depends: str = ""
    version: str = DEBIAN_VERSION
    compression: str = ".gz"
    kibibytes: int = 1
    md5sums: str = ""
    architecture: str = "amd64"

    @property
    def control(self):
        depends = f"Depends: {self.depends}\n" if self.depends else ""
        return (
            f"Package: {self.name}\nVersion: {self.version}\nArchitecture: {self.architecture}\n"
            f"Installed-Size: {self.kibibytes}\n{depends}Description: a test\n of two lines\n"
        )

    def write(self, folder: Path) -> Path:
        control = {"control": self.control.encode(), "md5sums": self.md5sums.encode()}
        compress = _COMPRESSORS[self.compression]
        members = {
            "debian-binary": b"2.0\n",
            f"control.tar{self.compression}": compress(_tarball(control)),
            f"data.tar{self.compression}": compress(_tarball(self.files)),
        }
        archive = b"!<arch>\n"
        for name, data in members.items():
            header = f"{name:16}{0:<12}{0:<6}{0:<6}{100644:<8}{len(data):<10}`\n"
            archive += header.encode() + data + b"\n" * (len(data) % 2)
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{self.name}_{self.version}_{self.architecture}.deb"
        path.write_bytes(archive)
        return path


def _tarball(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name if name.startswith("/") else f"./{name}")
            if isinstance(content, Special):
                member.type, member.linkname = content.type, content.target
                tar.addfile(member)
            else:
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def debian_headers(version=DEBIAN_VERSION):
    """HIP's headers and the device libraries, with Debian's names and paths."""
    bitcode = "usr/lib/llvm-22/lib/clang/22/amdgcn/bitcode/ocml.bc"
    return [
        Deb("libamdhip64-dev", {"usr/include/hip/hip_runtime.h": b"hip"}, "libamdhip64-7", version),
        Deb("rocm-device-libs-22", {bitcode: b"ocml"}, version=version),
    ]


def all_debian_headers():
    others = [p for p in PROJECTS if p.header_packages and p not in (HIP, DEVICE_LIBRARIES)]
    return [*debian_headers(), *(Deb(project.header_packages[-1]) for project in others)]


def amd_headers():
    bitcode = f"{AMD_PREFIX}/lib/llvm/lib/clang/22/lib/amdgcn/bitcode/ocml.bc"
    files = {bitcode: b"ocml", f"{AMD_PREFIX}/amdgcn": symlink("lib/llvm/lib/clang/22/lib/amdgcn")}
    return [
        amd(Deb("hip-dev", {f"{AMD_PREFIX}/include/hip/hip_runtime.h": b"hip"}, "perl")),
        amd(Deb("rocm-device-libs", files)),
    ]


def amd(deb):
    return replace(deb, version=AMD_VERSION)


def library(package, soname, depends="", content=b"code", **fields):
    files = {f"{LIB}/{soname}.0": content, f"{LIB}/{soname}": symlink(f"{soname}.0")}
    return Deb(package, files, depends, **fields)


def write_all(folder, debs):
    for deb in debs:
        deb.write(folder)
    return folder


class Signer:
    def __init__(self, home: Path, name: str):
        self._gpg = ["gpg", "--homedir", home, "--batch", "--quiet", "--passphrase", ""]
        self._run("--quick-generate-key", name, "ed25519", "sign", "never")
        self._gpg += ["--local-user", name]
        self.key = home / f"{name}.asc"
        self.key.write_bytes(self._run("--armor", "--export", name))
        records = self._run("--with-colons", "--list-keys", name).decode().splitlines()
        self.fingerprint = next(line for line in records if line.startswith("fpr")).split(":")[9]

    def sign(self, text: str) -> bytes:
        return self._run("--clearsign", stdin=text.encode())

    def _run(self, *words, stdin=b""):
        return subprocess.check_output([*self._gpg, *words], input=stdin)


def write_suite(root: Path, suite: str, debs, signer: Signer) -> None:
    """Lays out dists/ and pool/ as both Debian's archive and each of AMD's releases do."""
    stanzas = []
    for deb in debs:
        path = deb.write(root / "pool/main" / deb.name[0] / deb.name)
        data = path.read_bytes()
        stanzas.append(
            f"{deb.control}Filename: {path.relative_to(root)}\nSize: {len(data)}\n"
            f"SHA256: {hashlib.sha256(data).hexdigest()}\n"
        )
    folder = root / "dists" / suite
    (folder / "main/binary-amd64").mkdir(parents=True, exist_ok=True)
    release = (
        f"Suite: {suite}\nDate: {formatdate(0, usegmt=True)}\n"
        "Architectures: amd64\nComponents: main\nSHA256:\n"
    )
    index = "\n".join(stanzas).encode()
    for name, data in {"Packages": index, "Packages.gz": gzip.compress(index)}.items():
        (folder / "main/binary-amd64" / name).write_bytes(data)
        release += f" {hashlib.sha256(data).hexdigest()} {len(data):>8} main/binary-amd64/{name}\n"
    (folder / "InRelease").write_bytes(signer.sign(release))


class Server(http.server.ThreadingHTTPServer):
    """Serves a folder, with ranges. It can stop once, half-way through a file."""

    def __init__(self, root: Path):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.url = root, f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        """The path and the first byte of each."""
        self.authorization = None
        self.has_ranges = True
        self.stops_in = None
        """Part of a file's name. Its connection is closed once `go_on` is set."""
        self.stopped, self.go_on = threading.Event(), threading.Event()

    def starts_of(self, part):
        return [start for path, start in self.requests if part in path]

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, unquote(self.path)
        wanted = self.headers["Range"] if server.has_ranges else None
        start = int(wanted.removeprefix("bytes=").rstrip("-")) if wanted else 0
        date = formatdate(86400, usegmt=True)
        if self.headers["If-Range"] not in (None, date):
            start = 0
        server.requests.append((name, start))
        if server.authorization not in (None, self.headers["Authorization"]):
            return self.send_error(401)
        if not (path := server.root / name.lstrip("/")).is_file():
            return self.send_error(404)
        data = path.read_bytes()
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(data) - start))
        self.send_header("Last-Modified", date)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(data) - 1}/{len(data)}")
        self.end_headers()
        if server.stops_in and server.stops_in in name:
            server.stops_in = None
            self.wfile.write(data[: len(data) // 2])
            server.stopped.set()
            server.go_on.wait()
        else:
            self.wfile.write(data[start:])

    def log_message(self, *_):
        pass
