"""An existing ROCm as the source, and what real ELF libraries ask of the system."""

import shutil
import subprocess

import pytest

from softwave.components.host import Host
from softwave.components.installed import installed
from tests.components.archives import debian_headers, library, write_all

VERSION_HEADER = b"#define HIP_VERSION_MAJOR 7\n#define HIP_VERSION_MINOR 2\n"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """librocsolver needs librocblas, which needs the runtime, a helper, and glibc 2.25."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    folder = tmp_path_factory.mktemp("libraries")
    (folder / "a.c").write_text(
        "int getentropy(void *, long); int f() { return getentropy(0, 0); }"
    )
    needs = {
        "libamdhip64.so.7": [],
        "libtest_helper.so.1": [],
        "librocblas.so.5": ["libamdhip64.so.7", "libtest_helper.so.1"],
        "librocsolver.so.0": ["librocblas.so.5"],
    }
    for name, others in needs.items():
        flags = ["-shared", "-fPIC", f"-Wl,--no-as-needed,-soname,{name}"]
        subprocess.run(["cc", *flags, "-o", name, "a.c", *others], cwd=folder, check=True)
    return {name: (folder / name).read_bytes() for name in needs}


def lay_out(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            (root / name).symlink_to(content)
        else:
            (root / name).write_bytes(content)
    return root


@pytest.fixture
def rocm(tmp_path, built):
    files = {
        ".info/version": b"7.2.0-43\n",
        "include/hip/hip_version.h": VERSION_HEADER,
        "include/hsa/hsa.h": b"hsa",
        "include/hsa/hsa": ".",
        "include/stdio.h": b"not ROCm's",
        "lib/llvm/lib/clang/22/lib/amdgcn/bitcode/ocml.bc": b"ocml",
        "amdgcn": "lib/llvm/lib/clang/22/lib/amdgcn",
        "lib64": "lib",
        "lib/librocblas.so": "librocblas.so.5",
        "lib/rocblas/library/Kernels.hsaco": b"kernels",
        **{f"lib/{name}.1": content for name, content in built.items()},
        **{f"lib/{name}": f"{name}.1" for name in built},
    }
    return lay_out(tmp_path / "röcm 7", files)


def test_a_rocm_is_copied_without_its_runtime(install, rocm, files, built):
    install("rocsolver", "--from", rocm)
    shutil.rmtree(rocm)
    assert files() == {
        "include/hip/hip_version.h": VERSION_HEADER,
        "include/hsa/hsa.h": b"hsa",
        "include/hsa/hsa": ".",
        "amdgcn/bitcode/ocml.bc": b"ocml",
        "lib/librocsolver.so.0.1": built["librocsolver.so.0"],
        "lib/librocsolver.so.0": "librocsolver.so.0.1",
        "lib/librocblas.so.5.1": built["librocblas.so.5"],
        "lib/librocblas.so.5": "librocblas.so.5.1",
        "lib/librocblas.so": "librocblas.so.5.1",
        "lib/rocblas/library/Kernels.hsaco": b"kernels",
        "lib/libtest_helper.so.1": built["libtest_helper.so.1"],
    }


def test_a_distributions_rocm_in_usr(install, tmp_path, files):
    contents = {
        "include/hip/hip_version.h": VERSION_HEADER,
        "lib/llvm-22/lib/clang/22/amdgcn/bitcode/ocml.bc": b"ocml",
        "share/cmake/rocprim/rocprim-config.cmake": b"prim",
        "lib/x86_64-linux-gnu/librocrand.so.1": b"rand",
    }
    install("rocrand", "--from", lay_out(tmp_path / "usr", contents))
    assert files().keys() == {
        "include/hip/hip_version.h",
        "amdgcn/bitcode/ocml.bc",
        "lib/cmake/rocprim/rocprim-config.cmake",
        "lib/librocrand.so.1",
    }


def test_debians_miopen_is_known_in_usr_too(install, tmp_path):
    contents = {
        "include/hip/hip_version.h": VERSION_HEADER,
        "lib/x86_64-linux-gnu/libMIOpen.so.1": b"code",
        "share/doc/libmiopen1/copyright": b"MIT",
    }
    install("miopen", "--from", lay_out(tmp_path / "usr", contents))
    assert "MIOPEN_DEBUG_GCN_ASM_KERNELS" in installed().environment(tmp_path)


def test_another_release_is_refused(install, rocm):
    (rocm / ".info/version").write_text("6.4.1-83\n")
    printed = install("headers", "--from", rocm, code=2)
    assert "is ROCm 6.4.1, and this softwave is ROCm 7.2" in printed


def test_our_own_sdk_is_refused(install, softwave_cli, tmp_path):
    softwave_cli("env", "--prefix", tmp_path / "sdk")
    assert "softwave's own SDK" in install("headers", "--from", tmp_path / "sdk", code=2)


def test_the_glibc_that_a_rocm_needs_is_read_from_its_libraries(install, rocm, monkeypatch):
    monkeypatch.setattr(Host, "glibc", "2.17")
    printed = install("rocblas", "--from", rocm, code=2)
    assert "needs glibc 2.25, and this system has 2.17" in printed
    assert "[1/" not in printed


def test_a_library_that_could_not_load_is_not_installed(install, tmp_path, built):
    blas = library("librocblas5", "librocblas.so.5", "libtest-helper1", built["librocblas.so.5"])
    debs = write_all(tmp_path / "debs", [*debian_headers(), blas])
    printed = install("rocblas", "--from", debs, code=2)
    assert "needs libtest_helper.so.1, which neither this system nor the source has" in printed
    assert installed().components == ()
    library("libtest-helper1", "libtest_helper.so.1").write(debs)
    assert "[1/1] libtest-helper1" in install("rocblas", "--from", debs)
