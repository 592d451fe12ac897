"""Choosing, listing and removing components, from folders of packages with Debian's names."""

import os
import shutil
import subprocess
import sys

import pytest

from softwave.cli import main
from softwave.components import catalog
from softwave.components.host import Host
from softwave.components.installed import data_directory, installed
from tests.components.archives import (
    AMD_PREFIX,
    LIB,
    Deb,
    all_debian_headers,
    amd,
    amd_headers,
    debian_headers,
    library,
    symlink,
    write_all,
)

BLAS = [
    library("librocblas5", "librocblas.so.5", "libamdhip64-7 (>= 7.2.0~), libc6 (>= 2.17)"),
    library("libhipblas3", "libhipblas.so.3", "librocblas5 (>= 7.2.0~), librocsolver0"),
    library("librocsolver0", "librocsolver.so.0", "librocblas5, libtestfmt11 | libtestother1"),
    library("libhipsolver1", "libhipsolver.so.1", "librocblas5, librocsolver0"),
    library("libtestfmt11", "libtestfmt.so.11", version="11.1.1+ds1-2"),
    library("libamdhip64-7", "libamdhip64.so.7"),
    library("libc6", "libc.so.6", version="2.99-1"),
]


@pytest.fixture
def debs(tmp_path):
    return write_all(tmp_path / "dé bs", [*all_debian_headers(), *BLAS])


def sonames(files):
    return {name.removeprefix("lib/") for name, link in files().items() if isinstance(link, str)}


def test_the_list_shows_sizes_and_state_and_writes_nothing(install, debs, data):
    rows = [line.split() for line in install().splitlines()]
    assert [(row[0], row[2], row[5]) for row in rows[1:9]] == [
        (name, "MB", "no") for name in catalog.COMPONENTS
    ]
    assert not data.exists()
    install("headers", "--from", debs)
    assert install().splitlines()[1].split()[5] == "yes,"


def test_a_library_brings_headers_wrappers_and_needs_but_no_runtime(install, debs, files):
    assert "headers installed\nrocblas installed\n" in install("rocBLAS", "--from", debs)
    assert installed().components == ("headers", "rocblas")
    expected = {"librocblas.so.5", "libhipblas.so.3", "librocsolver.so.0", "libtestfmt.so.11"}
    assert sonames(files) == expected


def test_debians_layout_becomes_rocms(install, debs, files):
    wanted = {
        "usr/include/rocblas/rocblas.h": "include/rocblas/rocblas.h",
        f"{LIB}/cmake/rocblas/rocblas-config.cmake": "lib/cmake/rocblas/rocblas-config.cmake",
        "usr/share/cmake/rocprim/rocprim-config.cmake": "lib/cmake/rocprim/rocprim-config.cmake",
        f"{LIB}/rocblas/5/library/Kernels.hsaco": "lib/rocblas/5/library/Kernels.hsaco",
        "usr/share/rocm/cmake/ROCMConfig.cmake": "share/rocm/cmake/ROCMConfig.cmake",
        "usr/share/doc/librocblas-dev/copyright": "share/doc/librocblas-dev/copyright",
    }
    unwanted = ["usr/bin/hipcc", "etc/ld.so.conf", f"{LIB}/libhiprtc.so.7", f"{LIB}/pkgconfig/a.pc"]
    contents = dict.fromkeys([*wanted, *unwanted], b"x")
    Deb("librocblas-dev", {**contents, f"{LIB}/librocblas.so": symlink("librocblas.so.5")}).write(
        debs
    )
    install("headers", "--from", debs)
    assert files().keys() == {
        *wanted.values(),
        "include/hip/hip_runtime.h",
        "amdgcn/bitcode/ocml.bc",
    }


def test_what_the_system_has_is_not_taken(install, debs, files, tmp_path, monkeypatch):
    status = tmp_path / "status"
    status.write_text(
        "Package: libtestother1\nStatus: install ok installed\nArchitecture: amd64\nVersion: 1\n"
    )
    monkeypatch.setattr("softwave.components.host._DPKG_STATUS", status)
    install("rocsolver", "--from", debs)
    assert "libtestfmt.so.11" not in sonames(files)


def test_installing_again_asks_no_source(install, debs):
    install("rocblas", "--from", debs)
    shutil.rmtree(debs)
    assert install("rocblas", "headers") == (
        "rocblas is already installed\nheaders is already installed\n"
    )
    assert "--from takes a folder" in install("rocblas", "--from", debs, code=2)


def test_shared_packages_stay_while_a_component_needs_them(install, debs, files, data):
    install("rocblas", "rocsolver", "--from", debs)
    assert install("--remove", "rocblas") == "rocblas removed\n"
    assert "libhipblas.so.3" not in sonames(files)
    assert {"librocblas.so.5", "librocsolver.so.0", "libhipsolver.so.1"} <= sonames(files)
    assert "softwave install --remove headers rocsolver" in install("--remove", "headers", code=2)
    assert "rocfft was not installed" in install("--remove", "headers", "rocsolver", "rocfft")
    assert installed() == ((), ())
    assert sum(path.stat().st_size for path in data.rglob("*") if path.is_file()) == 0


def test_what_a_source_lacks_is_named_and_can_be_added_later(install, debs, tmp_path):
    few = write_all(tmp_path / "few", debian_headers())
    assert "rocprim-dev is left out" in install("headers", "--from", few)
    assert "rocprim-dev" in install().partition("headers lacks")[2]
    assert "headers installed" in install("headers", "--from", debs)
    assert "headers lacks" not in install()


def test_a_newer_package_replaces_one_only_if_needed_and_the_old_files_stay(install, debs, files):
    install("rocblas", "--from", debs)
    before = installed().folders
    library("librocblas5", "librocblas.so.5", "libtestnew1", b"new", version="7.2.5-1").write(debs)
    library("libtestnew1", "libtestnew.so.1").write(debs)
    install("rocsolver", "--from", debs)
    assert set(before) < set(installed().folders)

    library("libmiopen1", "libMIOpen.so.1", "librocblas5 (>= 7.2.5~)").write(debs)
    install("miopen", "--from", debs)
    install("--remove", "miopen")
    assert files()["lib/librocblas.so.5.0"] == b"new"
    assert "libtestnew.so.1" in sonames(files)
    assert all(folder.exists() for folder in before)
    install("--remove", "rocblas", "rocsolver")
    assert not any(folder.exists() for folder in before if folder not in installed().folders)


def folder_of(name):
    return next(folder for folder in installed().folders if folder.name.startswith(f"{name}_"))


@pytest.mark.parametrize("package", ["hip-dev", "rocblas", "libtestfmt11"])
@pytest.mark.parametrize("damage", ["no folder", "no file", "empty file", "no description"])
def test_a_damaged_package_is_shown_and_repaired(install, debs, files, package, damage):
    install("rocblas", "--from", debs)
    before, folder = files(), folder_of(package)
    file = next(path for path in folder.glob("*/**/*") if path.is_file())
    if damage == "no folder":
        shutil.rmtree(folder)
        assert folder not in installed().folders
    elif damage == "empty file":
        file.write_bytes(b"")
    else:
        (file if damage == "no file" else folder / "package.json").unlink()
    assert "has lost files" in install()
    assert "[1/1]" in install("rocblas", "--from", debs)
    assert files() == before
    assert "has lost files" not in install()


def test_damage_outlasts_other_changes_and_can_be_removed(install, debs):
    library("librocrand1", "librocrand.so.1").write(debs)
    install("rocblas", "--from", debs)
    shutil.rmtree(folder_of("libtestfmt11"))
    install("rocrand", "--from", debs)
    install("--remove", "rocrand")
    assert "rocblas has lost files" in install()
    assert install("--remove", "rocblas") == "rocblas removed\n"
    assert "has lost files" not in install()


@pytest.mark.parametrize("text", [b"", bytes(99), b"\xff\0 junk\n\nhip", b"/usr headers\n"])
def test_a_damaged_list_of_packages_is_repaired(install, debs, files, data, text):
    install("headers", "--from", debs)
    before = files()
    (data / "rocm-7.2/installed").write_bytes(text)
    assert installed() == ((), ())
    install()
    assert "headers installed" in install("headers", "--from", debs)
    assert files() == before
    install("--remove", "headers")


def test_installing_again_brings_the_sdks_up_to_date(install, debs, monkeypatch):
    """The first command may have been killed before it came to them."""
    install("headers", "--from", debs)
    calls = []
    monkeypatch.setattr("softwave.cli.install.refresh_sdks", lambda: calls.append(1))
    install("headers")
    assert calls


def test_files_reach_the_disk_before_they_count(install, debs, monkeypatch):
    synced = set()

    def fsync(descriptor):
        if not installed().folders:
            synced.add(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", fsync)
    install("headers", "--from", debs)
    assert {path.stat().st_ino for path in folder_of("hip-dev").rglob("*")} <= synced


def test_foreign_broken_and_duplicate_files_in_the_folder_are_passed_over(install, debs, files):
    (debs / "._librocblas5.deb").write_bytes(b"\0\5\26\7")
    Deb("editor", version="v1").write(debs)
    library("librocblas5", "librocblas.so.5", content=b"arm", architecture="arm64").write(debs)
    library("librocblas5", "librocblas.so.5", content=b"next", version="7.3.0-1").write(debs)
    BLAS[0].write(debs / "copy")
    cut = BLAS[0].write(debs / "a cut copy")
    cut.write_bytes(cut.read_bytes()[:-20])
    printed = install("rocblas", "--from", debs)
    assert printed.count("skipping") == 4
    assert "_arm64.deb: it is for another architecture" in printed
    assert files()["lib/librocblas.so.5.0"] == b"code"


def test_hips_headers_serve_without_the_device_libraries(install, tmp_path):
    folder = write_all(tmp_path / "debs", debian_headers()[:1])
    assert "rocm-device-libs is left out" in install("headers", "--from", folder)


def test_only_debians_miopen_avoids_its_assembly_kernels(install, debs, tmp_path, monkeypatch):
    variable = "MIOPEN_DEBUG_GCN_ASM_KERNELS"
    monkeypatch.delenv(variable, raising=False)
    amds = amd(Deb("miopen-hip", {f"{AMD_PREFIX}/share/doc/miopen-hip/LICENSE.md": b"MIT"}))
    install("miopen", "--from", write_all(tmp_path / "amds", [*amd_headers(), amds]))
    assert installed().environment(tmp_path).keys() == {"MIOPEN_SYSTEM_DB_PATH"}
    install("--remove", "miopen")
    Deb("libmiopen1", {"usr/share/doc/libmiopen1/copyright": b"MIT"}).write(debs)
    install("miopen", "--from", debs)
    assert installed().environment(tmp_path)[variable] == "0"
    monkeypatch.setenv(variable, "1")
    assert installed().environment(tmp_path)[variable] == "1"


def test_clearing_the_cache_spares_the_data_even_inside_it(install, debs, files, data, monkeypatch):
    monkeypatch.setenv("SOFTWAVE_CACHE_DIR", str(data))
    monkeypatch.setenv("TMPDIR", str(data))
    install("rocblas", "--from", debs)
    before = files()
    assert main(["cache", "--clear"]) == 0
    assert files() == before


@pytest.mark.parametrize(("version", "release"), [("6.4.4-1", "6.4"), ("7.20.0-1", "7.20")])
def test_another_release_is_refused(install, tmp_path, version, release):
    folder = write_all(tmp_path / "debs", debian_headers(version))
    printed = install("headers", "--from", folder, code=2)
    assert f"libamdhip64-dev of ROCm {release}, and this softwave is ROCm 7.2" in printed


def test_amds_packages_for_several_releases_side_by_side_serve(install, tmp_path, files):
    blas = Deb("rocblas7.2.4", {f"{AMD_PREFIX}/lib/librocblas.so.5": b"blas"}, "hipblaslt7.2.4")
    light = Deb("hipblaslt7.2.4", {f"{AMD_PREFIX}/lib/libhipblaslt.so.1": b"light"})
    folder = write_all(tmp_path / "debs", [*amd_headers(), amd(blas), amd(light)])
    install("rocblas", "--from", folder)
    assert {"lib/librocblas.so.5", "lib/libhipblaslt.so.1"} < files().keys()


@pytest.mark.parametrize(
    ("depends", "complaint"),
    [
        ("libc6 (>= 2.38)", "needs glibc 2.38, and this system has 2.36"),
        ("libstdc++6 (>= 13.1)", "needs the libstdc++ of GCC 13, and this system has GCC 12's"),
    ],
)
def test_an_old_system_is_told_before_anything_is_unpacked(
    install, debs, monkeypatch, depends, complaint
):
    monkeypatch.setattr(Host, "glibc", "2.36")
    monkeypatch.setattr(Host, "gcc", 12)
    library("librocsolver0", "librocsolver.so.0", depends).write(debs)
    printed = install("rocsolver", "--from", debs, code=2)
    assert complaint in printed
    assert "--source amd" in printed
    assert "[1/" not in printed

    printed = install("rocblas", "--from", debs)
    assert f"hipblas is left out: librocsolver0 7.2.4-1~exp1 {complaint}" in printed
    assert "rocblas installed" in printed


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["blas"], "there is no component 'blas'. There are headers, rocblas"),
        (["hipsparse"], "It is part of rocsparse"),
        (["rocthrust"], "It is part of headers"),
        (["--remove"], "name one or more components"),
        (["--from", "."], "name one or more components"),
        (["headers", "--remove", "--from", "."], "--remove takes no source"),
        (["headers", "--from", ".", "--source", "amd"], "--from does not go with"),
        (["headers", "--source", "debian", "--mirror", "."], "are for AMD's repository"),
        (["headers", "--from", "absent"], "--from takes a folder"),
        (["headers", "--from", ""], "--from takes a folder"),
        (["headers", "--from", "."], "holds neither .deb packages nor a ROCm"),
        (["headers", "--key", "absent"], "the key absent is no file"),
    ],
)
def test_bad_arguments(install, tmp_path, monkeypatch, words, complaint):
    monkeypatch.chdir(tmp_path)
    assert complaint in install(*words, code=2)


def test_a_data_folder_that_cannot_be_made(install, debs, data):
    data.touch()
    assert "Set SOFTWAVE_DATA_DIR" in install("headers", "--from", debs, code=2)
    assert installed() == ((), ())


@pytest.mark.parametrize("xdg", ["", "/elsewhere"])
def test_the_default_folder_is_the_users_data_folder(monkeypatch, xdg):
    import platformdirs

    monkeypatch.delenv("SOFTWAVE_DATA_DIR")
    monkeypatch.setenv("XDG_DATA_HOME", xdg)
    assert data_directory() == platformdirs.user_data_path("softwave")


def test_the_real_packages_hold_what_the_catalog_says(amd_headers, monkeypatch):
    monkeypatch.setenv("SOFTWAVE_DATA_DIR", str(amd_headers))
    folders = {folder.name.rpartition("_")[0]: folder for folder in installed().folders}
    assert (folders["rocm-device-libs"] / "amdgcn/bitcode/ocml.bc").is_file()
    assert {"hip-dev", "rocprim-dev", "hipcub-dev", "rocthrust-dev"} < folders.keys()
    for project in catalog.PROJECTS:
        if project.includes and (folder := folders.get(project.header_packages[0])):
            assert (folder / "include" / project.includes[0]).is_dir()
            assert all((folder / "lib/cmake" / name).is_dir() for name in project.cmake)


def test_the_catalog_names_suppliers():
    assert catalog.component_of_header("thrust/sort.h") == "headers"
    assert catalog.component_of_header("vector") is None
    assert catalog.component_of_cmake_package("ROCPRIM") == "headers"
    assert catalog.component_of_library("libhipsolver.so.1") == "rocsolver"
    assert catalog.component_of_library("MIOpen") == "miopen"
    assert catalog.component_of_library("rccl") is None


def test_asking_what_is_installed_imports_little():
    program = (
        "import sys; from softwave.components import catalog, installed; installed.installed();"
        "print(*{'msgspec', 'json', 'platformdirs', 'subprocess', 'tarfile'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "\n"
