"""Changes after which a cached build is stale. Each program exits with 1 before, and 2 after."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from softwave.codeobject.bundle import find_code_objects
from softwave.toolchain import compile_code_object, compile_program, runtime_compile
from softwave.toolchain.clang.host import host_toolchain
from softwave.toolchain.driver import builds

pytestmark = pytest.mark.compiler
needs_gnu = pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")

CONFIGURED = '#include "cfg/v.h"'
PROBE = "\n#define V 2\n#else\n#define V 1\n#endif"
OLD_HEADER = "mkdir -p old/cfg; echo '#define V 1' > old/cfg/v.h"
# The start of the source, the flags, and shell commands for before and between the two builds.
HEADERS = {
    "beside the source": (CONFIGURED, "-Iold", OLD_HEADER, "header src"),
    "in a new folder": (CONFIGURED, "-I new -Iold", OLD_HEADER, "header new"),
    "in CPATH": (CONFIGURED, "-isystem old", OLD_HEADER, "header by-variable"),
    "over the system's": (
        "#include <errno.h>\n#define V EPERM",
        "-I.",
        "",
        "echo '#define EPERM 2' > errno.h",
    ),
    "probed": (f"#if __has_include(<cfg/v.h>){PROBE}", "-Inew", "", "header new"),
    "probed by a macro": (
        f'#define HAS(x) __has_include(x)\n#if HAS("cfg/v.h"){PROBE}',
        "",
        "",
        "header src",
    ),
    "probed by a built name": (
        f"#define S(x) #x\n#define H(x) S(x.h)\n#if __has_include(H(v)){PROBE}",
        "",
        "",
        "touch src/v.h",
    ),
    "embedded": ('int V =\n#embed "v"\n;', "-w", r"printf '\1' > src/v", r"printf '\2' > src/v"),
    "assembled in": (
        r'__asm__(".data; V: .incbin \"v\"; .text"); extern char V;',
        "",
        r"printf '\1' > v",
        r"printf '\2' > v",
    ),
    "in a nested response file": ("", "@a", "echo @b > a; echo -DV=1 > b", "echo -DV=2 > b"),
}
# The flags, and shell commands as above. lib/libf.a and f.o have been built.
LIBRARIES = {
    "in LIBRARY_PATH": ("-lf", "mv lib by-variable", "library 2; mv lib/* by-variable"),
    "in -Wl": ("-Wl,--whole-archive,lib/libf.a,--no-whole-archive", "", "library 2"),
    "by -Xlinker": ("-Xlinker -L -Xlinker lib -Xlinker --library=f", "", "library 2"),
    "in a response file": ("-Wl,@list", "echo f.o > list", "library 2"),
    "in a script": ("-L. -lg", "echo 'GROUP(lib/libf.a)' > libg.so", "library 2"),
    "in a thin archive": ("thin.a", "ar rcsT thin.a f.o", "library 2"),
    "hidden by another": ("-Llib -Lold -lf", "mv lib old", "library 2"),
}
FUNCTIONS = """
    header() { mkdir -p $1/cfg; echo '#define V 2' > $1/cfg/v.h; }
    library() {
      echo "int f() { return $1; }" | g++ -c -x c - -o f.o; mkdir -p lib; ar rcs lib/libf.a f.o
    }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("CPATH", "LIBRARY_PATH"):
        monkeypatch.setenv(name, str(tmp_path / "by-variable"))
    Path("src").mkdir()


def shell(commands):
    subprocess.run(["bash", "-ec", FUNCTIONS + commands], check=True)


def exit_code(gpu, start, flags=""):
    Path("src/main.c").write_text(f"{start}\nint main(void) {{ return V; }}\n")
    program = compile_program(Path("src/main.c"), gpu, shlex.split(flags))
    return subprocess.run(program, check=False).returncode


@pytest.mark.parametrize("case", HEADERS)
def test_a_header(gpu, case):
    start, flags, before, change = HEADERS[case]
    for commands, expected in ((before, 1), (change, 2)):
        shell(commands)
        assert exit_code(gpu, start, flags) == expected


@needs_gnu
@pytest.mark.parametrize("case", LIBRARIES)
def test_a_library(gpu, case):
    flags, before, change = LIBRARIES[case]
    for commands, expected in ((f"library 1; {before}", 1), (change, 2)):
        shell(commands)
        assert exit_code(gpu, "int f(void);\n#define V f()", flags) == expected


@needs_gnu
def test_another_host_compiler(gpu, monkeypatch):
    start = "extern char value[];\n#define V (long)value"
    real, wrapper = shutil.which("g++"), Path("src/g++")
    monkeypatch.setenv("PATH", f"{wrapper.parent.absolute()}:{os.environ['PATH']}")
    for value in ("1", "0x2"):
        wrapper.write_text(f'#!/bin/sh\nexec {real} "$@" -no-pie -Wl,--defsym,value={value}\n')
        wrapper.chmod(0o755)
        host_toolchain.cache_clear()
        try:
            assert exit_code(gpu, start, "-fno-pic") == int(value, 0)
        finally:
            host_toolchain.cache_clear()


@pytest.mark.parametrize("name", ["HIPCC_COMPILE_FLAGS_APPEND", "HIPCC_LINK_FLAGS_APPEND"])
def test_appended_flags(gpu, monkeypatch, name):
    for value in (1, 2):
        monkeypatch.setenv(name, f"-DV={value}")
        assert exit_code(gpu, "") == value


def test_a_hit_repeats_the_warnings_and_ignores_other_files(gpu, monkeypatch, capsys):
    start = "#include <stdio.h>\n#warning look here\n#define V 1"
    exit_code(gpu, start)
    warnings = capsys.readouterr().err
    shell("touch results.txt src/other.h")
    monkeypatch.delattr(builds, "program")
    assert exit_code(gpu, start) == 1
    assert capsys.readouterr().err == warnings
    assert "main.c:2:2: warning: look here" in warnings


def test_a_new_header_reaches_kernels_past_the_precompiled_header(gpu):
    source = """
        #include <hip/hip_runtime.h>
        #ifndef NAME
        #define NAME first
        #endif
        #ifdef __HIPCC_RTC__
        #include <stdint.h>
        #endif
        extern "C" __global__ void NAME() {}"""

    def names():
        codes = (compile_code_object(source, gpu), runtime_compile(source.encode(), gpu).code)
        return [name for code in codes for name in next(find_code_objects(code, gpu)).kernels]

    assert names() == ["first", "first"]
    Path("by-variable").mkdir()
    header = "#undef NAME\n#define NAME second\n#include_next <stdint.h>\n"
    Path("by-variable/stdint.h").write_text(header)
    assert names() == ["second", "second"]
