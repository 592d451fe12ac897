"""clang's sanitizers on the host's side. What each flag means is from ROCm's clang."""

import os
import re
import shutil

import pytest

from softwave.errors import SetupError, UnsupportedError
from softwave.toolchain.clang import sanitizers
from softwave.toolchain.clang.options import parse_options

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")

PROGRAM = """
#include <hip/hip_runtime.h>
#include <sanitizer/asan_interface.h>
__global__ void store(int* p) { *p = 42; }
int main(int count, char** words) {
  int *device, *volatile host = new int[4];
  if (hipMalloc(&device, 64)) return 3;
  store<<<1, 1>>>(device);
  if (hipMemcpy(host, device, *words[1] == 'c' ? 20 : 16, hipMemcpyDeviceToHost)) return 3;
  if (*words[1] == 'w') host[count + 2] = 0;
  if (*words[1] == 'u') host[0] += 0x7fffffff;
  printf("%d\\n", host[0]);
  delete[] host;
  return hipFree(device);
}
"""


def options(flags):
    return parse_options(flags.split(), "gfx90a")


def test_a_clean_run_and_each_fault(project):
    project.write({"app.hip": PROGRAM})
    flags = "-O1 -g -fsanitize=address,undefined -shared-libasan"
    assert "`softwave check`" in project.succeeds(f"hipcc {flags} -MD -c app.hip 2>&1")
    assert all(map(os.path.exists, (w for w in project.read("app.d").split() if w[0] == "/")))
    project.succeeds("hipcc -Xarch_host -fsanitize=address,undefined app.o")
    assert project.succeeds("./a.out none 2>&1") == "42\n"
    flags = project.succeeds("LSAN_OPTIONS= ASAN_OPTIONS=help=1 ./a.out none 2>&1")
    assert re.search(r"intercept_tls_get_addr\n.*Current Value: false", flags)
    assert "heap-buffer-overflow" in project.fails("./a.out write")
    assert "WRITE of size 20" in project.fails("./a.out copy")
    assert "signed integer overflow" in project.succeeds("./a.out undefined 2>&1")


@pytest.mark.parametrize(
    ("flags", "libraries"),
    [
        ("-Xarch_host -fsanitize=address", ["libasan.so"]),
        ("-fsanitize=address,leak,null", ["libasan.so", "libubsan.so"]),
        ("-Xarch_device -fsanitize=address", []),
        ("-fsanitize=address -fno-sanitize=all", []),
        ("-fsanitize=undefined -fsanitize-trap", []),
    ],
)
def test_the_runtimes_that_flags_call_for(flags, libraries):
    runtime = sanitizers.host_runtime(options(flags))
    assert [path.name for path in (runtime.libraries if runtime else ())] == libraries


def test_kernels_are_referred_to_check_where_rocm_would_instrument_them():
    with pytest.raises(UnsupportedError, match="softwave check"):
        sanitizers.refuse_device_sanitizer(options("-fsanitize=address"), "gfx90a:xnack+")
    for flags in ("-fsanitize=address -fno-gpu-sanitize", "-Xarch_host -fsanitize=address"):
        sanitizers.refuse_device_sanitizer(options(flags), "gfx90a:xnack+")


def test_a_machine_with_no_runtime_is_told_what_to_install(monkeypatch):
    monkeypatch.setattr(sanitizers, "_candidates", lambda _: ())
    with pytest.raises(SetupError, match="install g"):
        sanitizers.host_runtime(options("-fsanitize=leak"))


def test_a_sanitizer_that_cannot_work_is_refused():
    with pytest.raises(UnsupportedError, match="-fsanitize=thread"):
        sanitizers.host_runtime(options("-fsanitize=thread"))
