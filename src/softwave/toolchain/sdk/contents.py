"""Every file that an SDK holds."""

import os
import shlex
import sys
from pathlib import Path

from softwave.components.installed import data_directory
from softwave.native import BUILT_DIRECTORY
from softwave.release import HIP_VERSION, ROCM_VERSION
from softwave.toolchain.sdk.cmake_packages import cmake_packages
from softwave.toolchain.sdk.environment import AUDIT_LIBRARY, libpython
from softwave.toolchain.sdk.overlay import Overlay

Content = bytes | Path
"""A file's bytes, or a symbolic link's target."""

_COMPILERS = ("amdclang", "amdclang++", "amdclang-cpp")
# ROCm's own need the kernel's driver, so `--rocm` replaces these too.
_RUNTIME_TOOLS = (
    *("rocminfo", "rocm_agent_enumerator", "amdgpu-arch", "offload-arch"),
    *("rocprof", "rocprofv3"),
)
_ROCM_TOOLS = ("hipcc", "hipcxx", *_COMPILERS, "hipconfig", "hipify-perl", *_RUNTIME_TOOLS)
_LLVM_TOOLS = (
    *("clang", "clang++", "clang-cpp", *_COMPILERS, "amdgpu-arch", "offload-arch"),
    *("clang-offload-bundler", "ld.lld", "llvm-ar", "llvm-ranlib"),
    *("llvm-as", "llvm-dis", "llvm-mc"),
)


def sdk_contents(prefix: Path, overlay: Overlay) -> dict[str, Content]:
    numbers = zip(("MAJOR", "MINOR", "PATCH"), HIP_VERSION.split("."), strict=True)
    hip_version = "".join(f"HIP_VERSION_{part}={number}\n" for part, number in numbers)
    files: dict[str, Content] = {
        ".info/version": f"{ROCM_VERSION}\n".encode(),
        ".info/version-dev": f"{ROCM_VERSION}\n".encode(),
        "bin/.hipVersion": Path("../share/hip/version"),
        "share/hip/version": f"{hip_version}HIP_VERSION_GITHASH=softwave\n".encode(),
        "lib/llvm": Path("../llvm"),
        "lib/softwave-python.txt": os.fsencode(f"{sys.executable}\n{libpython()}\n"),
        # hiprtc has taken in these two, but builds still name them on the link line.
        "lib/libamd_comgr.so": Path("libhiprtc.so"),
        "lib/libhiprtc-builtins.so": Path("libhiprtc.so"),
    }
    files |= {f"bin/{tool}": _launcher(prefix, tool) for tool in _ROCM_TOOLS}
    files |= {f"llvm/bin/{tool}": _launcher(prefix, tool) for tool in _LLVM_TOOLS}
    files |= {f"runtime/bin/{tool}": Path(f"../../bin/{tool}") for tool in _RUNTIME_TOOLS}
    files[AUDIT_LIBRARY] = BUILT_DIRECTORY / Path(AUDIT_LIBRARY).name
    files |= overlay.links()
    return files | cmake_packages(overlay, files)


def _launcher(prefix: Path, tool: str) -> bytes:
    # -P keeps a project's own Python files, in the working folder, from shadowing our imports.
    command = shlex.join([sys.executable, "-P", "-m", "softwave.cli.sdk_tools", str(prefix), tool])
    # A prefix belongs to one data folder, whichever the caller's is.
    data = shlex.quote(str(data_directory()))
    return os.fsencode(f'#!/bin/sh\nSOFTWAVE_DATA_DIR={data} exec {command} "$@"\n')
