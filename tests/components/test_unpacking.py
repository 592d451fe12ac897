"""Damaged packages are refused by name, and none can write outside its folder."""

import itertools
import random
import resource
import shutil
import subprocess
import sys
import tarfile

import pytest

from softwave.components.installed import installed
from softwave.components.packages import version_order
from tests.components.archives import Deb, Special, debian_headers, symlink, write_all

HEADER = "usr/include/rocprim/rocprim.hpp"


@pytest.fixture
def debs(tmp_path):
    return write_all(tmp_path / "debs", debian_headers())


@pytest.mark.parametrize("compression", ["", ".gz", ".xz", ".zst"])
def test_every_compression(install, debs, files, compression):
    Deb("librocprim-dev", {HEADER: b"prim"}, compression=compression).write(debs)
    install("headers", "--from", debs)
    assert files()["include/rocprim/rocprim.hpp"] == b"prim"


@pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="needs dpkg")
def test_a_package_that_dpkg_built(install, debs, files, tmp_path):
    root = tmp_path / "root"
    for name, text in {"DEBIAN/control": Deb("librocprim-dev").control, HEADER: "prim"}.items():
        (root / name).parent.mkdir(0o755, parents=True)
        (root / name).write_text(text)
    (root / HEADER).chmod(0o4755)
    (root / "usr/include/rocprim/same.hpp").hardlink_to(root / HEADER)
    (root / "usr/include/rocprim/né link.hpp").symlink_to(f"/{HEADER}")
    subprocess.run(["dpkg-deb", "--build", root, debs / "prim.deb"], check=True)
    install("headers", "--from", debs)
    assert files()["include/rocprim/same.hpp"] == b"prim"
    assert files()["include/rocprim/né link.hpp"] == "rocprim.hpp"
    (header,) = (path for folder in installed().folders for path in folder.rglob("rocprim.hpp"))
    assert header.stat().st_mode & 0o7100 == 0o100


@pytest.mark.parametrize(
    "kind",
    ["dots", "absolute", "hard link", "hard link to nothing", "device", "pipe", "twice", "lines"],
)
def test_a_package_that_reaches_outside_is_refused(install, debs, tmp_path, kind):
    outside = tmp_path / "outside"
    members = {
        "dots": {"usr/include/../../../../../outside": b"x"},
        "absolute": {str(outside): b"x"},
        "hard link": {HEADER: Special(tarfile.LNKTYPE, str(debs))},
        "hard link to nothing": {HEADER: Special(tarfile.LNKTYPE, "usr/include/absent")},
        "device": {HEADER: Special(tarfile.CHRTYPE)},
        "pipe": {HEADER: Special(tarfile.FIFOTYPE)},
        "lines": {"usr/include/a\nb": b"x"},
        "twice": {HEADER: b"x", f"{HEADER}/below": b"x"},
    }
    Deb("librocprim-dev", members[kind]).write(debs)
    assert "rocprim" in install("headers", "--from", debs, code=2)
    assert not outside.exists()
    assert installed().components == ()


def test_symbolic_links_lead_nowhere_outside(install, debs, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    members = {
        "usr/include/absolute": symlink(str(outside)),
        "usr/include/absolute/written": b"x",
        "usr/include/relative": symlink("../../../../../outside"),
        "usr/include/a/b/up": symlink("../../a"),
        "usr/include/a/b/further": symlink("up/../../../../../../outside"),
        "usr/include/loop": symlink("loop"),
    }
    Deb("librocprim-dev", members).write(debs)
    install("headers", "--from", debs)
    assert not any(outside.iterdir())
    for folder in installed().folders:
        assert all(path.resolve().is_relative_to(folder) for path in folder.rglob("*"))


def test_a_file_must_have_the_hash_that_its_package_lists(install, debs):
    Deb("librocprim-dev", {HEADER: b"prim"}, md5sums=f"{'0' * 32}  {HEADER}\n").write(debs)
    assert f"{HEADER} does not have the hash" in install("headers", "--from", debs, code=2)


@pytest.mark.parametrize("compression", [".gz", ".xz"])
def test_a_cut_or_altered_package_is_refused(install, debs, compression):
    generator = random.Random(1)
    deb = Deb("librocprim-dev", {HEADER: generator.randbytes(4000)}, compression=compression)
    path = deb.write(debs)
    whole = path.read_bytes()
    for cut in [0, 4, 70, 200, len(whole) // 2, len(whole) - 2]:
        path.write_bytes(whole[:cut])
        assert f"{path} is damaged" in install("headers", "--from", debs, code=2)
    path.write_bytes(whole[:-1000] + bytes([whole[-1000] ^ 1]) + whole[-999:])
    assert f"{path} is damaged" in install("headers", "--from", debs, code=2)


@pytest.mark.parametrize("fields", [{"version": "new"}, {"depends": "libc6 (~ 2)"}])
def test_a_damaged_description_is_refused(install, debs, fields):
    Deb("librocprim-dev", **fields).write(debs)
    assert "'librocprim-dev' is damaged" in install("headers", "--from", debs, code=2)


def test_too_little_room_is_said_beforehand(install, debs):
    Deb("librocprim-dev", kibibytes=1 << 50).write(debs)
    printed = install("headers", "--from", debs, code=2)
    assert "free. Set SOFTWAVE_DATA_DIR" in printed
    assert "[1/" not in printed


def test_a_disk_that_fills_up_changes_nothing(install, start, debs, files, data):
    install("headers", "--from", debs)
    before = files()
    Deb("librocprim-dev", {HEADER: bytes(1 << 20)}).write(debs)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 19, 1 << 19))

    process = start("headers", "--from", debs, preexec_fn=limit)
    assert "Nothing has changed. Set SOFTWAVE_DATA_DIR" in process.communicate()[1]
    assert process.returncode == 2
    assert files() == before
    assert not list(data.rglob("rocprim.hpp"))
    install("headers", "--from", debs)


def test_a_component_can_be_removed_from_a_full_disk(debs, data):
    data.mkdir()
    mount = 'mount -t tmpfs -o size=1m none "$SOFTWAVE_DATA_DIR"'
    shell = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.run([*shell, mount]).returncode:
        pytest.skip("needs a file system of its own")
    Deb("librocrand1", {"usr/lib/librocrand.so.1": b"rand"}).write(debs)
    install = '"$0" -m softwave.cli install rocrand'
    fill = '! cat /dev/zero >"$SOFTWAVE_DATA_DIR/filler"'
    script = f'{mount} && {install} --from "$1" && {fill} && {install} --remove'
    assert b"rocrand removed" in subprocess.check_output([*shell, script, sys.executable, debs])


@pytest.mark.skipif(not shutil.which("dpkg"), reason="needs dpkg")
def test_versions_are_ordered_as_by_dpkg():
    generator = random.Random(2)
    pieces = ["0", "1", "01", "10", "2", ".", "~", "+", "a", "Z", "-1", "-0", "~exp"]
    versions = [
        generator.choice(["7", "7", "7.2", "1:7"]) + "".join(generator.choices(pieces, k=length))
        for length in [0, 1, 2, 3, 4] * 30
    ]
    for low, high in itertools.pairwise(sorted(set(versions), key=version_order)):
        relation = "eq" if version_order(low) == version_order(high) else "lt"
        subprocess.run(["dpkg", "--compare-versions", low, relation, high], check=True)
