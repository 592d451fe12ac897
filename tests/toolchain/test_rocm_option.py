"""`--rocm`, on small trees whose runtime and tools find no GPU, as ROCm's would here."""

import os
import shutil

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")

FILES = {
    "runtime.c": "int hipGetDeviceCount(int* count) { *count = 0; return 100; }",
    "blas.c": "int hipGetDeviceCount(int*);\n"
    "int their_count(void) { int count; hipGetDeviceCount(&count); return count; }",
    "main.c": "#include <stdio.h>\n#include <rocblas/rocblas.h>\n"
    'int main() { printf("%s %d\\n", COMPILER, their_count()); }',
    "tool.c": "int main() { return 1; }",
    "rocm/include/rocblas/rocblas.h": "int their_count(void);",
    "rocm/bin/rocm_agent_enumerator": "#!/usr/bin/env sh\nexit 1",
    "rocm/bin/hipcc": """#!/bin/bash
        for word; do [[ $word = --offload-arch=* || $word = -gline* || $word = -fdebug* ]] ||
          words+=("$word"); done
        exec gcc -DCOMPILER='"theirs"' "${words[@]}"
    """,
}
BUILD = """
    lib=$PWD/rocm/{0} && mkdir -p "$lib" rocm/llvm/bin {1}
    gcc -shared -fPIC runtime.c -Wl,-soname,libamdhip64.so.7 -o "$lib/libamdhip64.so.7.2.1"
    ln -s libamdhip64.so.7.2.1 "$lib/libamdhip64.so.7"
    ln -s libamdhip64.so.7 "$lib/libamdhip64.so"
    rpath=(-Wl,--disable-new-dtags -Xlinker -rpath -Xlinker "$lib" -L"$lib")
    gcc -shared -fPIC blas.c "${{rpath[@]}}" -lamdhip64 -o "$lib/librocblas.so"
    gcc -DCOMPILER='"prebuilt"' -Irocm/include main.c "${{rpath[@]}}" -lrocblas -o prebuilt
    gcc tool.c -o rocm/llvm/bin/amdgpu-arch
"""


@pytest.fixture
def project(project):
    project.write(FILES)
    return project


def test_amds_layout(project):
    project.succeeds(BUILD.format("lib", "rocm/amdgcn/bitcode"))
    script = "import ctypes; count = ctypes.c_int()\n"
    script += "ctypes.CDLL('rocm/lib/libamdhip64.so').hipGetDeviceCount(ctypes.byref(count))\n"
    project.write({"load.py": script + "print(count.value)"})
    output = project.succeeds("""
        ./prebuilt
        softwave run --rocm rocm --devices 2 main.c
        SOFTWAVE_ROCM=rocm softwave run load.py
        eval "$(softwave env --rocm rocm --devices 3 --gpu gfx90a)"
        ./prebuilt
        "$ROCM_PATH/llvm/bin/amdgpu-arch" | uniq
        "$ROCM_PATH/bin/rocm_agent_enumerator" -t CPU
        rocminfo | grep -o -m 1 'gfx.*'
        [ "$(command -v hipcc)" = "$PWD/rocm/bin/hipcc" ] && [ -z "$HIPCXX" ]
    """)
    lines = ["prebuilt 0", "theirs 2", "1", "prebuilt 3", "gfx90a", "gfx000", "gfx90a"]
    assert output.splitlines() == lines


def test_debians_layout_under_the_sanitizer(project):
    project.succeeds(BUILD.format(f"lib/{os.uname().machine}-linux-gnu", ""))
    assert project.succeeds("softwave check --rocm rocm main.c") == "theirs 1\n"
    # With it, Debian's clang would not find its device libraries.
    assert project.succeeds("softwave run --rocm rocm sh -c 'echo $ROCM_PATH'") == "\n"
    assert "bin/hipcc is missing" in project.fails(
        "rm rocm/bin/hipcc; softwave run --rocm rocm main.c"
    )


@pytest.mark.parametrize(
    ("path", "reason"),
    [("absent", "no such folder"), (".", "no libamdhip64.so"), ('"$ROCM_PATH"', "softwave's own")],
)
def test_a_path_that_is_no_rocm(project, path, reason):
    assert reason in project.fails(f"softwave env --rocm {path}")
