"""`softwave cc`, and the SDK's hipcc and clang."""

import os
import sys
from itertools import pairwise
from pathlib import Path
from typing import TextIO

from softwave.release import HIP_VERSION
from softwave.settings import Settings
from softwave.targets import selected_gpu
from softwave.toolchain.cached import appended_flags
from softwave.toolchain.clang.host import host_toolchain
from softwave.toolchain.clang.options import Stage, parse_options
from softwave.toolchain.driver.commands import run_driver
from softwave.toolchain.sdk import default_sdk
from softwave.toolchain.tools import HOST_TRIPLE, run_tool, zig

_HELP = """\
usage: softwave cc [FLAGS] FILE...

Compile and link, with hipcc's flags. .hip, .cu and .cpp files are HIP, and -O3 is the default.
Flags not listed here go to clang.

  -c, -S, -E, -emit-llvm   stop at an object, assembly, preprocessed text or LLVM IR
  --offload-arch=LIST      the targets (default and `native`: the simulated GPU)
  --genco                  device code alone, for hipModuleLoad
  --offload-device-only, --offload-host-only
  -fgpu-rdc                let device code call across files
  -shared, --emit-static-lib
  -save-temps              keep each side's preprocessed text, bitcode, assembly and object
  -v                       show each command

examples:
  softwave cc vector_add.hip -o vector_add && ./vector_add
  softwave cc -S --offload-device-only vector_add.hip -o -
"""
_OWN_FLAGS = {"--cxxflags": " -O3", "--ldflags": "--driver-mode=g++ -O3 --hip-link"}
_QUERIES = ("-print-", "--print-", "-dumpversion", "-dumpmachine", "-dumpfullversion")


def softwave_cc(arguments: list[str]) -> int:
    return compile_command(default_sdk(), arguments, hipcc=True)


def compile_command(sdk: Path, arguments: list[str], *, hipcc: bool) -> int:
    if {"-h", "--help"} & set(arguments):
        print(_HELP, end="")
        return 0
    if "--version" in arguments or arguments == ["-v"]:
        _print_version(sdk, hipcc, sys.stdout if "--version" in arguments else sys.stderr)
        return 0
    if "--short-version" in arguments:
        print(f"{HIP_VERSION}-softwave")
        return 0
    if hipcc and (asked := [_OWN_FLAGS[word] for word in arguments if word in _OWN_FLAGS]):
        print(*asked, end="")
        return 0
    if "-Wl,--version" in arguments:  # how Meson and libtool tell linkers apart
        print(run_tool([*host_toolchain(libcxx=False).linker, "-Wl,--version"]), end="")
        return 0
    if queries := _queries(arguments):
        if "-v" in arguments:
            _print_version(sdk, hipcc, sys.stderr)
        print(run_tool([zig(), "clang", f"--target={HOST_TRIPLE}", *queries]), end="")
        return 0
    target = selected_gpu(Settings.from_environment()).target
    options = parse_options(arguments, target, hipcc=hipcc)
    if hipcc:
        extra = appended_flags(compiles=bool(options.sources), links=options.stage == Stage.LINK)
        if not options.names_targets and (targets := os.environ.get("HCC_AMDGPU_TARGET")):
            extra.append(f"--offload-arch={targets}")
        options = parse_options([*arguments, *extra], target)
    if sys.stderr.isatty():
        options.compile_flags.insert(0, "-fcolor-diagnostics")
    run_driver(options, sdk)
    return 0


def _queries(arguments: list[str]) -> list[str]:
    """Returns the flags that ask about the compiler. After -mllvm, -print-... is LLVM's own."""
    return [
        word
        for previous, word in pairwise(["", *arguments])
        if word.startswith(_QUERIES) and previous not in ("-mllvm", "-Xclang")
    ]


def _print_version(sdk: Path, hipcc: bool, stream: TextIO) -> None:
    clang = run_tool([zig(), "clang", "--version"]).splitlines()[0]
    lines = [f"HIP version: {HIP_VERSION}-softwave"] if hipcc else []
    lines += [clang, f"Target: {HOST_TRIPLE}", "Thread model: posix"]
    lines += [
        f"InstalledDir: {sdk}/llvm/bin",
        f"Found HIP installation: {sdk}, version {HIP_VERSION}",
    ]
    print(*lines, sep="\n", file=stream)
