"""What `softwave install` has added takes the place of softwave's own files."""

import shutil

import pytest

from softwave.components.installed import release_directory
from softwave.toolchain.dependencies import compilation_key
from softwave.toolchain.sdk import default_sdk, install_sdk, refresh_sdks

needs_gxx = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Returns a function that makes its packages, each a dict of files, the installed ones."""
    monkeypatch.setenv("SOFTWAVE_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("SOFTWAVE_CACHE_DIR", str(tmp_path / "cache"))

    def install(**packages):
        root = release_directory()
        root.mkdir(parents=True, exist_ok=True)
        for package, files in packages.items():
            for name, content in files.items():
                (path := root / "packages" / package / name).parent.mkdir(
                    parents=True, exist_ok=True
                )
                path.write_bytes(content)
        (root / "installed").write_text("".join(f"{name} headers\n" for name in packages))

    return install


def snapshot(sdk):
    files = (path for path in sdk.rglob("[!.]*"))
    return {path: path.readlink() if path.is_symlink() else path.is_dir() for path in files}


@pytest.mark.parametrize("is_prefix", [False, True])
def test_an_install_and_a_removal_reach_an_sdk_that_is_in_use(install, tmp_path, is_prefix):
    sdk = install_sdk(tmp_path / "prefix") if is_prefix else default_sdk()
    before, ours = snapshot(sdk), (sdk / "include/hip").resolve()
    install(
        one={"include/hip/hip_runtime.h": b"one", "lib/rocblas/library/a": b"data"},
        two={"include/hip/other.h": b"two", "lib/librocblas.so.5": b"real"},
    )
    refresh_sdks()
    assert sorted(path.read_text() for path in (sdk / "include/hip").iterdir()) == ["one", "two"]
    assert (sdk / "lib/librocblas.so").read_text() == "real"
    assert (sdk / "lib/rocblas/library/a").exists()
    assert (sdk / "include/hsa/hsa.h").exists()
    assert not (ours / "other.h").exists()
    install()
    refresh_sdks()
    assert snapshot(sdk) == before


def test_links_in_a_shared_folder_are_not_followed(install):
    install(one={"include/a/one.h": b""}, two={"include/a/two.h": b""})
    for package in ("one", "two"):
        (release_directory() / "packages" / package / "include/a/a").symlink_to(".")
    assert (default_sdk() / "include/a/a").is_symlink()


def test_each_data_folder_has_its_own_sdk_and_compilations(install, tmp_path, monkeypatch):
    key = compilation_key()
    install(one={"include/rocprim/rocprim.hpp": b""})
    sdk = default_sdk()
    assert compilation_key() != key
    monkeypatch.setenv("SOFTWAVE_DATA_DIR", str(tmp_path / "other"))
    assert compilation_key() == key
    assert not (default_sdk() / "include/rocprim").exists()
    assert (sdk / "include/rocprim").exists()


def test_a_header_is_found_as_soon_as_it_is_installed(project, install, tmp_path):
    project.use_data_folder(tmp_path / "data")
    project.write({"main.c": "#include <rocprim/answer.h>\nint main() { return ANSWER - 42; }"})
    install(one={"include/rocprim/answer.h": b"#define ANSWER 42"})
    # The SDK's programs keep to its data folder.
    project.succeeds("SOFTWAVE_DATA_DIR=/none hipcc main.c && ./a.out && softwave run main.c")
    install()
    assert "`softwave install headers`" in project.fails("softwave run main.c")


@needs_gxx
def test_a_program_finds_what_installed_libraries_need(project, install, tmp_path):
    project.use_data_folder(tmp_path / "data")
    project.write(
        {
            "inner.c": "int inner(void) { return 42; }",
            "outer.c": "int inner(void); int outer(void) { return inner(); }",
            "main.c": '#include "own.h"\nint main() { return outer() - 42; }',
            "own.h": "#include <hipsolver/hipsolver.h>",
        }
    )
    project.succeeds("""
        gcc -shared -fPIC inner.c -Wl,-soname,librocsolver.so.0 -o inner.so
        gcc -shared -fPIC outer.c inner.so -Wl,-soname,libhipsolver.so.1 -o outer.so
    """)
    files = {"lib/librocsolver.so.0": "inner.so", "lib/libhipsolver.so.1": "outer.so"}
    install(
        libraries={name: (project.folder / built).read_bytes() for name, built in files.items()},
        headers={"include/hipsolver/hipsolver.h": b"int outer(void);"},
    )
    project.succeeds("softwave run main.c && hipcc main.c -lhipsolver && env -i ./a.out")


def test_amds_headers_and_device_libraries_serve_the_sanitizer_at_o0(project, amd_headers):
    project.use_data_folder(amd_headers)
    source = """
        #include <hip/hip_runtime.h>
        #include <hip/hip_ext_ocp.h>
        __global__ void overrun(float* out, int index) {
          __shared__ float first[4], second[4];
          second[0] = sinf(*out);
          first[index] = second[0];
        }
        int main() {
          float* out;
          hipMalloc(&out, 4), hipMemset(out, 0, 4);
          overrun<<<1, 1>>>(out, 4);
          hipDeviceSynchronize();
        }
    """
    project.write({"overrun.hip": source})
    report = project.succeeds("softwave check --cflags -O0 overrun.hip 2>&1 || [ $? = 66 ]")
    assert "first" in report
    assert "overrun.hip:7" in report


def test_our_library_and_its_kernels_under_amds_headers(project, amd_headers):
    project.use_data_folder(amd_headers)
    source = """
        #include <hipblas/hipblas.h>
        #include <stdio.h>
        int main() {
          float *x, result;
          hipblasHandle_t handle;
          if (hipMallocManaged((void**)&x, 8, hipMemAttachGlobal)) return 1;
          x[0] = 3, x[1] = 4;
          if (hipblasCreate(&handle) || hipblasSnrm2(handle, 2, x, 1, &result)) return 1;
          printf("%g", result);
        }
    """
    project.write({"norm.c": source})
    assert project.succeeds("softwave run norm.c") == "5"
