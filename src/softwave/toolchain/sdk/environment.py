"""The variables that lead builds and programs to an SDK."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from softwave.components.installed import installed
from softwave.errors import SetupError

AUDIT_LIBRARY = "runtime/libsoftwave_audit.so"
"""Where an SDK has the library that `--rocm` puts in LD_AUDIT."""
LSAN_OPTIONS = "intercept_tls_get_addr=0"
"""Without it, LeakSanitizer guesses where each loaded library's TLS lies, and can crash at exit."""


def sdk_environment(prefix: Path, inherited: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables to set on top of the inherited ones."""
    return {
        **dict.fromkeys(("ROCM_PATH", "ROCM_HOME", "HIP_PATH"), str(prefix)),
        "HIP_CLANG_PATH": f"{prefix}/llvm/bin",
        # Makefiles expect hipcc here, and CMake refuses a compiler of that name.
        "HIPCXX": f"{prefix}/bin/hipcxx",
        "CMAKE_PREFIX_PATH": prepended(prefix, inherited.get("CMAKE_PREFIX_PATH")),
        "PATH": prepended(prefix / "bin", inherited.get("PATH") or os.defpath),
        "LD_LIBRARY_PATH": prepended(prefix / "lib", inherited.get("LD_LIBRARY_PATH")),
        **installed().environment(prefix),
        **runtime_environment(prefix, inherited),
    }


def runtime_environment(prefix: Path, inherited: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables that the runtime in an SDK needs, whichever compiler is used."""
    if ":" in str(prefix):
        raise SetupError(f"PATH cannot hold {prefix}: choose a folder with no ':' in its name")
    return {
        "HIP_PLATFORM": "amd",
        # Otherwise a target region that cannot run on the GPU runs on the host, without a word.
        "OMP_TARGET_OFFLOAD": inherited.get("OMP_TARGET_OFFLOAD") or "MANDATORY",
        "LSAN_OPTIONS": prepended(LSAN_OPTIONS, inherited.get("LSAN_OPTIONS")),
        "SOFTWAVE_PYTHON": sys.executable,
        "SOFTWAVE_LIBPYTHON": libpython(),
    }


def prepended(folder: Path | str, search_path: str | None) -> str:
    others = search_path.split(":") if search_path else []
    return ":".join([str(folder), *(each for each in others if each != str(folder))])


def libpython() -> str:
    """Returns the path of this Python's shared library, or "" if it has none."""
    import sysconfig

    version = sysconfig.get_config_var("LDVERSION")
    configured = sysconfig.get_config_var("LIBDIR") or ""
    multiarch = os.path.join(configured, sysconfig.get_config_var("MULTIARCH") or "")
    for folder in (os.path.join(sys.base_prefix, "lib"), configured, multiarch):
        for name in (f"libpython{version}.so.1.0", f"libpython{version}.so"):
            if os.path.exists(path := os.path.join(folder, name)):
                return path
    return ""
