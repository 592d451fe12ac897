"""Debian's archive and AMD's repository, as signed copies of their layouts on the loopback."""

import base64
import gzip
import os
import pty
import random
import shutil
import signal
import time
from contextlib import suppress

import pytest

from softwave.components import downloads
from softwave.components.host import Host
from softwave.components.installed import installed
from softwave.components.sources import amd as amd_source
from tests.components.archives import (
    AMD_PREFIX,
    Deb,
    amd,
    amd_headers,
    debian_headers,
    library,
    write_suite,
)

CODE = random.Random(3).randbytes(1 << 20)
PASSWORD = "Basic " + base64.b64encode(b"user:secret").decode()
AMD_RAND = amd(Deb("rocrand", {f"{AMD_PREFIX}/lib/librocrand.so.1.0": CODE}, "hip-runtime-amd"))
DEBIAN_RAND = library("librocrand1", "librocrand.so.1", "libamdhip64-7", CODE)
RAND_FILE = "rocrand*.deb"


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(downloads, "_PAUSES_SECONDS", (0,))


@pytest.fixture
def amds(server, signers):
    """Returns the options that name it."""
    write_suite(server.root / "apt/7.2.4", "jammy", [*amd_headers(), AMD_RAND], signers[0])
    shutil.copy(signers[0].key, server.root / "rocm.gpg.key")
    return ["--mirror", server.url, "--key", signers[0].key]


@pytest.fixture
def debians(server, signers, apt):
    if not shutil.which("apt-get"):
        pytest.skip("needs apt")
    write_suite(server.root, "experimental", [*debian_headers(), DEBIAN_RAND], signers[0])
    (apt / "sources.list").write_text(f"deb [signed-by={signers[0].key}] {server.url} sid main\n")
    return ["--source", "debian"]


@pytest.fixture(params=["amds", "debians"])
def either(request):
    return request.getfixturevalue(request.param)


def wait_for_half(server, data):
    assert server.stopped.wait(120)
    while not any(deb.stat().st_size > len(CODE) // 4 for deb in data.glob("**/rocrand_*/*.deb")):
        time.sleep(0.01)


def test_installs_and_keeps_no_download(install, either, files, data):
    assert "MB to download" in install("rocrand", *either)
    assert files()["lib/librocrand.so.1.0"] == CODE
    assert files()["amdgcn/bitcode/ocml.bc"] == b"ocml"
    assert not list(data.rglob("*.deb"))


def test_an_altered_package_is_refused(install, either, server):
    (deb,) = server.root.rglob(f"*{RAND_FILE}")
    deb.write_bytes(deb.read_bytes()[::-1])
    assert "hash" in install("rocrand", *either, code=2).lower()
    assert len(server.starts_of("rocrand")) == 1
    assert installed().components == ()


def test_an_altered_index_is_refused(install, either, server):
    (index,) = server.root.rglob("Packages")
    index.write_bytes(index.read_bytes().replace(b"a test", b"a jest"))
    index.with_suffix(".gz").write_bytes(gzip.compress(index.read_bytes()))
    install("headers", *either, code=2)
    assert not server.starts_of(".deb")


@pytest.mark.parametrize("forgery", ["altered", "stranger's", "unsigned"])
def test_a_bad_signature_is_refused(install, either, server, signers, forgery):
    (release,) = server.root.rglob("InRelease")
    text = release.read_text().partition("\n\n")[2].partition("-----BEGIN")[0]
    forgeries = {
        "altered": release.read_bytes().replace(b"Components: main", b"Components: main x"),
        "stranger's": signers[1].sign(text),
        "unsigned": text.encode(),
    }
    release.write_bytes(forgeries[forgery])
    assert "sign" in install("headers", *either, code=2).lower()
    assert not server.starts_of(".deb")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_install_goes_on(install, start, either, server, files, data, number):
    server.stops_in = "rocrand"
    process = start("rocrand", *either)
    wait_for_half(server, data)
    process.send_signal(number)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == -number
    assert installed().components == ()
    assert "An unfinished install holds" in install()

    assert "[1/1]" in install("rocrand", *either)
    assert files()["lib/librocrand.so.1.0"] == CODE
    if number == signal.SIGINT or "debian" not in either:  # apt needs notice to mark its place
        assert server.starts_of("rocrand")[-1] > 0


def test_removing_deletes_an_unfinished_install(install, amds, server, data):
    (deb,) = server.root.rglob(RAND_FILE)
    deb.unlink()
    assert "404" in install("rocrand", *amds, code=2)
    install("--remove", "rocrand")
    assert not list(data.rglob("*.h"))


def test_a_second_install_waits_for_the_first(start, amds, server, data):
    server.stops_in = "rocrand"
    first = start("rocrand", *amds)
    wait_for_half(server, data)
    second = start("rocrand", *amds)
    assert "waiting for another" in second.stderr.readline()
    server.go_on.set()
    assert "rocrand installed" in first.communicate()[0]
    second.communicate()
    assert (first.returncode, second.returncode) == (0, 0)
    assert len(server.starts_of("rocrand")) == 2  # the cut one, and its rest


def test_a_terminal_shows_progress(start, debians, server):
    server.stops_in = "rocrand"
    ours, theirs = pty.openpty()
    process = start("rocrand", *debians, stderr=theirs)
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while b"downloading: 0.5 MB of 1.0 MB" not in shown:
            shown += os.read(ours, 4096)
    process.terminate()
    process.wait()
    os.close(ours)
    assert b"downloading: 0.5 MB of 1.0 MB" in shown


@pytest.mark.parametrize("has_ranges", [True, False])
def test_amd_a_broken_connection_is_resumed(install, amds, server, files, has_ranges):
    server.stops_in, server.has_ranges = "rocrand", has_ranges
    server.go_on.set()
    install("rocrand", *amds)
    assert files()["lib/librocrand.so.1.0"] == CODE


def test_amd_is_the_default_without_a_debian_mirror(install, amds, server, signers, monkeypatch):
    monkeypatch.setattr(amd_source, "URL", server.url)
    printed = install("headers", code=2)
    assert f"{signers[0].fingerprint}, and not by {amd_source.FINGERPRINT}" in printed
    monkeypatch.setattr(amd_source, "FINGERPRINT", signers[0].fingerprint)
    install("headers")


def test_amd_a_mirror_in_a_folder_or_behind_a_password(install, amds, server, monkeypatch):
    monkeypatch.setenv("SOFTWAVE_AMD_KEY", str(amds[-1]))
    monkeypatch.setenv("SOFTWAVE_AMD_MIRROR", str(server.root / "apt/7.2.4"))
    install("headers")
    server.authorization = PASSWORD
    assert "401" in install("rocrand", "--mirror", server.url, code=2)
    url = server.url.replace("//", "//user:secret@")
    assert "secret" not in install("rocrand", "--mirror", url)


@pytest.mark.parametrize(("glibc", "suite"), [("2.35", "jammy"), ("2.41", "noble")])
def test_amd_the_newest_release_that_is_there_and_the_build_that_suits(
    install, server, signers, monkeypatch, glibc, suite
):
    monkeypatch.setattr(Host, "glibc", glibc)
    options = ["--mirror", server.url, "--key", signers[0].key]
    assert "has no signed ROCm 7.2" in install("headers", *options, code=2)
    for folder in ("7.2/jammy", "7.2.1/jammy", "7.2.1/noble"):
        version, name = folder.split("/")
        write_suite(server.root / "apt" / version, name, amd_headers(), signers[0])
    install("headers", *options)
    assert server.starts_of(f"/apt/7.2.1/dists/{suite}/main")


def test_amd_an_old_glibc_is_said_before_downloading(install, amds, server, monkeypatch):
    monkeypatch.setattr(Host, "glibc", "2.28")
    assert "needs glibc 2.35, and this system has 2.28" in install("rocrand", *amds, code=2)
    assert not server.starts_of(".deb")
    install("headers", *amds)


def test_amd_without_gpgv(install, amds, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "needs the program gpgv" in install("headers", *amds, code=2)


@pytest.mark.parametrize("form", ["stanzas", "mirror list", "password"])
def test_debian_apts_configuration_applies(install, debians, server, signers, apt, form):
    (apt / "sources.list").unlink()
    uri, key = server.url, signers[0].key.read_text().replace("\n\n", "\n.\n").replace("\n", "\n ")
    if form == "mirror list":
        (apt / "mirrors.txt").write_text(f"{server.url}\n")
        uri = f"mirror+file:{apt}/mirrors.txt"
    if form == "password":
        server.authorization = PASSWORD
        (apt / "auth.conf").write_text(f"machine {server.url} login user password secret\n")
    (apt / "sources.list.d/debian.sources").write_text(
        f"# A comment\n\nTypes: deb\nURIs: {server.url}/other\nSuites: nodistro\nComponents: main\n"
        f"\nTypes: deb\n# Another\nURIs: {uri}\nSuites: sid\nComponents: main contrib\n"
        f"Signed-By:\n {key.rstrip()}\n"
    )
    hook = f'APT::Update::Pre-Invoke {{"touch {apt}/hooked";}};\n'
    (apt / "apt.conf.d/hook").write_text(hook)
    install("headers")
    assert not server.starts_of("/other")
    assert not (apt / "hooked").exists()


def test_debian_whichever_suite_has_the_release(install, debians, server, signers):
    write_suite(server.root, "experimental", debian_headers("7.3.0-1~exp1"), signers[0])
    write_suite(server.root, "testing", debian_headers("6.4.4-2"), signers[0])
    printed = install("headers", code=2)
    assert "libamdhip64-dev of ROCm 6.4 and 7.3, and this softwave is ROCm 7.2" in printed
    write_suite(server.root, "unstable", debian_headers("7.2.9+dfsg-3"), signers[0])
    assert "libamdhip64-dev 7.2.9+dfsg-3" in install("headers")


def test_debian_an_old_glibc_is_said_before_downloading(install, debians, server, signers):
    rand = library("librocrand1", "librocrand.so.1", "libc6 (>= 2.999)")
    write_suite(server.root, "experimental", [*debian_headers(), rand], signers[0])
    assert "needs glibc 2.999" in install("rocrand", code=2)
    assert not server.starts_of(".deb")


def test_debian_without_a_mirror(install):
    assert "apt has no Debian mirror" in install("headers", "--source", "debian", code=2)
