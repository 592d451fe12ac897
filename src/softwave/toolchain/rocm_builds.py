"""Builds the source that `--rocm` is to run, with that ROCm's hipcc."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from softwave.cache import cache_key, cached_file
from softwave.errors import SetupError
from softwave.toolchain.cached import program_arguments
from softwave.toolchain.clang.includes import listed_dependencies
from softwave.toolchain.sdk.libraries import library_flags
from softwave.toolchain.sdk.rocm_install import find_rocm
from softwave.toolchain.tools import run_tool
from softwave.toolchain.workspace import cleaning_up_before_death, workspace


def compile_with_rocm(
    root: str, source: Path, target: str, flags: Sequence[str], variables: Mapping[str, str]
) -> Path:
    """Builds an executable each time, since what another compiler depends on is not known."""
    rocm = find_rocm(root)
    hipcc = rocm.root / "bin/hipcc"
    if not os.access(hipcc, os.X_OK):
        raise SetupError(f"{hipcc} is missing, and --rocm compiles {source} with it")
    command = [str(hipcc), *program_arguments(source, flags)]
    # clang does both by itself for HIP, but not for C.
    command += ["-D__HIP_PLATFORM_AMD__=1", "-idirafter", f"{rocm.root}/include"]
    if not any(flag.startswith(("--offload-arch", "--amdgpu-target")) for flag in flags):
        command.append(f"--offload-arch={target}")
    with cleaning_up_before_death(), workspace() as place:
        listing, output = place.folder / "listing", place.folder / "program"
        run_tool([*command, "-w", "-M", "-MF", listing], variables=variables, hints=False)
        read = listed_dependencies(listing)
        command += [f"-L{rocm.libraries}", *library_flags(read, rocm.libraries)]
        sys.stderr.write(run_tool([*command, "-o", output], variables=variables, hints=False))
        content = output.read_bytes()

    def write(path: Path) -> None:
        path.write_bytes(content)
        path.chmod(0o755)

    return cached_file("programs", cache_key(content), write)
