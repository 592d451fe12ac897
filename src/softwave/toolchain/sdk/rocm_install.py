"""`--rocm`: a ROCm install keeps its compiler and libraries, and only its runtime is replaced."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from softwave.errors import SetupError
from softwave.toolchain.sdk.environment import AUDIT_LIBRARY, prepended, runtime_environment
from softwave.toolchain.sdk.prefixes import is_sdk

_LIBRARY_FOLDERS = ("lib", "lib64", f"lib/{os.uname().machine}-linux-gnu")
_SDK_PLACES = ("ROCM_PATH", "HIP_CLANG_PATH", "HIPCXX", "MIOPEN_SYSTEM_DB_PATH")
# Under LD_AUDIT the loader sizes static TLS before it has seen the program's libraries, and those
# of allocators and sanitizers do not fit in its default.
_MORE_STATIC_TLS = "glibc.rtld.optional_static_tls=32768"


class RocmInstall(NamedTuple):
    root: Path
    libraries: Path

    def environment(self, prefix: Path, inherited: Mapping[str, str]) -> dict[str, str]:
        """Returns the variables for the SDK in `prefix`. They undo an earlier `softwave env`."""
        exports = {name: "" for name in _SDK_PLACES if _is_in_sdk(inherited.get(name, ""))}
        exports |= dict.fromkeys(("ROCM_HOME", "HIP_PATH"), str(self.root))
        # With ROCM_PATH, clang looks for the device libraries only there. Debian's lie elsewhere.
        if (self.root / "amdgcn/bitcode").exists():
            exports["ROCM_PATH"] = str(self.root)
        search_paths = {
            "PATH": self.root / "bin",
            "LD_LIBRARY_PATH": self.libraries,
            "CMAKE_PREFIX_PATH": self.root,
        }
        for name, folder in search_paths.items():
            kept = _without_sdks(inherited.get(name) or (os.defpath if name == "PATH" else ""))
            # The system's own folders are searched anyway, and must not pass the user's.
            exports[name] = kept if self.root == Path("/usr") else prepended(folder, kept)
        return exports | {
            **runtime_environment(prefix, inherited),
            "PATH": prepended(prefix / "runtime/bin", exports["PATH"]),
            "LD_AUDIT": prepended(
                prefix / AUDIT_LIBRARY, _without_sdks(inherited.get("LD_AUDIT", ""))
            ),
            "GLIBC_TUNABLES": prepended(_MORE_STATIC_TLS, inherited.get("GLIBC_TUNABLES")),
        }


def find_rocm(path: str) -> RocmInstall:
    """Checks that a folder is laid out as /opt/rocm is, or as /usr is by a distribution."""
    root = Path(os.path.abspath(os.path.expanduser(path)))
    reason = (
        "it has no libamdhip64.so in lib. Name the folder above that, such as /opt/rocm or /usr"
    )
    if not os.path.isdir(root):
        reason = "there is no such folder"
    elif is_sdk(root):
        reason = "it is softwave's own SDK, which needs no option"
    elif ":" in str(root):
        reason = "PATH cannot hold a name with ':'"
    else:
        for folder in _LIBRARY_FOLDERS:
            if any((root / folder).glob("libamdhip64.so*")):
                return RocmInstall(root, root / folder)
    raise SetupError(f"--rocm (SOFTWAVE_ROCM) cannot use {root} as a ROCm install: {reason}")


def _without_sdks(search_path: str) -> str:
    return ":".join(each for each in search_path.split(":") if not _is_in_sdk(each))


def _is_in_sdk(path: str) -> bool:
    return os.path.isabs(path) and any(map(is_sdk, (Path(path), *Path(path).parents[:3])))
