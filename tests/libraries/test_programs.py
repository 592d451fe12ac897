"""Programs that build against our headers and CMake packages."""

import shutil
from pathlib import Path

import pytest


@pytest.mark.compiler
@pytest.mark.skipif(not all(map(shutil.which, ("cmake", "make", "gcc"))), reason="needs cmake")
def test_a_c_program_finds_every_package(softwave_cli, tmp_path):
    shutil.copytree(Path(__file__).with_name("project"), tmp_path, dirs_exist_ok=True)
    script = "cmake -B build && cmake --build build && build/app"
    assert softwave_cli("run", "sh", "-c", script, cwd=tmp_path).stdout.endswith("all created\n")


@pytest.mark.compiler
def test_a_call_that_our_header_lacks_leads_to_amds(softwave_cli, tmp_path):
    (tmp_path / "a.c").write_text("#include <rocblas/rocblas.h>\nint main() { rocblas_sgbmv(0); }")
    result = softwave_cli("cc", "-x", "c", "a.c", "-lrocblas", cwd=tmp_path, check=False)
    assert "rocblas_sgbmv" in result.stderr
    assert "softwave install" in result.stderr


@pytest.mark.compiler
def test_a_program_multiplies_matrices_with_rocblas(run_hip, backend):
    program = """#include <hip/hip_runtime.h>
        #include <rocblas/rocblas.h>
        int main() {
          const int n = 512;
          float *a, *c, one = 1, zero = 0;
          rocblas_handle handle;
          if (hipMallocManaged(&a, 4 * n * n) || hipMallocManaged(&c, 4 * n * n)) return 1;
          for (int i = 0; i < n * n; i++) a[i] = i % n;  // each element is its row's number
          rocblas_create_handle(&handle);
          rocblas_sgemm(handle, rocblas_operation_none, rocblas_operation_transpose, n, n, n,
                        &one, a, n, a, n, &zero, c, n);
          if (hipDeviceSynchronize()) return 1;
          printf("%g %g", c[3 + 5 * n], c[100 + 2 * n]);
          return rocblas_destroy_handle(handle);
        }"""
    output = run_hip(program, cflags="-lrocblas", backend=backend).stdout
    assert output == f"{512 * 3 * 5} {512 * 100 * 2}"


@pytest.mark.compiler
def test_a_header_implies_its_library_and_a_finding_names_the_call(softwave_cli, tmp_path):
    (tmp_path / "a.cpp").write_text("""#include <hipblas/hipblas.h>
        int main() {
          hipblasHandle_t handle;
          float *x, two = 2;
          if (hipblasCreate(&handle) || hipMalloc(&x, 40) || hipMemset(x, 0, 40)) return 1;
          hipblasSscal(handle, 11, &two, x, 1);
          return hipDeviceSynchronize();
        }""")
    found = softwave_cli("check", "a.cpp", cwd=tmp_path, check=False).stderr
    assert "a.cpp:6: error:" in found and "in operation hipblasSscal" in found
