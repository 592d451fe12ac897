"""A folder laid out like a ROCm install, and the environment that leads builds to it."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from softwave.cache import cache_directory, cache_key, in_writable_folder, locked
from softwave.errors import SetupError
from softwave.native import BUILT_DIRECTORY, built_path

HIP_VERSION = "7.0.51831"
ROCM_VERSION = "7.0.0"
ROCM_TOOLS = (
    *("hipcc", "hipcxx", "amdclang", "amdclang++", "hipconfig", "hipify-perl"),
    *("rocminfo", "rocm_agent_enumerator", "amdgpu-arch", "offload-arch"),
    *("rocprof", "rocprofv3"),
)
LLVM_TOOLS = (
    *("clang", "clang++", "amdclang", "amdclang++", "amdgpu-arch", "offload-arch"),
    *("clang-offload-bundler", "ld.lld", "llvm-ar", "llvm-ranlib"),
    *("llvm-as", "llvm-dis", "llvm-mc"),
)
# Lists each file that softwave wrote, with a digest, so that it never replaces anyone else's.
_MANIFEST = ".softwave-sdk"
_CMAKE_PACKAGES = Path(__file__).with_name("cmake")
# Each library's CMake target and version.
MATHS_LIBRARIES = {
    "rocblas": ("roc::rocblas", "5.0.0"),
    "hipblas": ("roc::hipblas", "3.0.0"),
    "hiprand": ("hip::hiprand", "3.0.0"),
    "hipfft": ("hip::hipfft", "1.0.20"),
    "hipsparse": ("roc::hipsparse", "4.0.0"),
    "MIOpen": ("MIOpen", "3.5.0"),
}

_Content = bytes | Path
"""A file's bytes, or a symbolic link's target."""


def default_sdk() -> Path:
    """Returns the SDK in the cache. Its path is stable, because built programs remember it."""
    name = cache_key(sys.executable, str(BUILT_DIRECTORY))[:12]
    with suppress(OSError):
        if _is_current(prefix := cache_directory() / "sdk" / name, _files(prefix)):
            return prefix
    return in_writable_folder("sdk", lambda folder: _lay_out(folder / name, ours=True))


def install_sdk(prefix: Path) -> Path:
    prefix = Path(os.path.abspath(prefix.expanduser()))
    try:
        return _lay_out(prefix, ours=False)
    except OSError as error:
        raise SetupError(f"cannot lay out the SDK in {prefix}: {error.strerror}") from error


def sdk_environment(prefix: Path, inherited: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables to set on top of the inherited ones."""
    if ":" in str(prefix):
        raise SetupError(f"PATH cannot hold {prefix}: choose a folder with no ':' in its name")
    return {
        **dict.fromkeys(("ROCM_PATH", "ROCM_HOME", "HIP_PATH"), str(prefix)),
        "HIP_PLATFORM": "amd",
        "HIP_CLANG_PATH": f"{prefix}/llvm/bin",
        # Makefiles expect hipcc here, and CMake refuses a compiler of that name.
        "HIPCXX": f"{prefix}/bin/hipcxx",
        "PATH": prepended(prefix / "bin", inherited.get("PATH") or os.defpath),
        "LD_LIBRARY_PATH": prepended(prefix / "lib", inherited.get("LD_LIBRARY_PATH")),
        "CMAKE_PREFIX_PATH": prepended(prefix, inherited.get("CMAKE_PREFIX_PATH")),
        # Otherwise a target region that cannot run on the GPU runs on the host, without a word.
        "OMP_TARGET_OFFLOAD": inherited.get("OMP_TARGET_OFFLOAD") or "MANDATORY",
        "SOFTWAVE_PYTHON": sys.executable,
        "SOFTWAVE_LIBPYTHON": _libpython(),
    }


def prepended(folder: Path | str, search_path: str | None) -> str:
    others = search_path.split(":") if search_path else []
    return ":".join([str(folder), *(each for each in others if each != str(folder))])


def _libpython() -> str:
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


def _files(prefix: Path) -> dict[str, _Content]:
    files: dict[str, _Content] = {
        ".info/version": f"{ROCM_VERSION}\n".encode(),
        "lib/llvm": Path("../llvm"),
        "lib/softwave-python.txt": os.fsencode(f"{sys.executable}\n{_libpython()}\n"),
        # hiprtc has taken in both, but older builds still name them on the link line.
        "lib/libamd_comgr.so": b"INPUT(AS_NEEDED(-lhiprtc))\n",
        "lib/libhiprtc-builtins.so": b"INPUT(AS_NEEDED(-lhiprtc))\n",
    }
    files |= {f"bin/{tool}": _launcher(prefix, tool) for tool in ROCM_TOOLS}
    files |= {f"llvm/bin/{tool}": _launcher(prefix, tool) for tool in LLVM_TOOLS}
    for kind in ("include", "lib"):
        files |= {f"{kind}/{path.name}": path for path in sorted(built_path(kind).iterdir())}
    cmake = {f"{path.parent.name}/{path.name}": path for path in _CMAKE_PACKAGES.glob("*/*.cmake")}
    for package in ("hip", "hip-lang", "hiprtc"):
        cmake[f"{package}/{package}-config-version.cmake"] = _CMAKE_PACKAGES / "version.cmake"
    for name, path in sorted(cmake.items()):
        text = path.read_bytes().replace(b"@HIP_VERSION@", HIP_VERSION.encode())
        files[f"lib/cmake/{name}"] = text
    return files | _maths_packages()


def _maths_packages() -> dict[str, _Content]:
    config, check = ((_CMAKE_PACKAGES / f"{n}.cmake").read_text() for n in ("maths", "version"))
    files: dict[str, _Content] = {}
    for library, (target, version) in MATHS_LIBRARIES.items():
        package = library.lower()
        text = config.replace("@PACKAGE@", package).replace("@LIBRARY@", library)
        stem = f"lib/cmake/{package}/{package}-config"
        files[f"{stem}.cmake"] = text.replace("@TARGET@", target).encode()
        files[f"{stem}-version.cmake"] = check.replace("@HIP_VERSION@", version).encode()
    return files


def _launcher(prefix: Path, tool: str) -> bytes:
    import shlex

    # -P keeps a project's own Python files, in the working folder, from shadowing our imports.
    command = shlex.join([sys.executable, "-P", "-m", "softwave.cli.sdk_tools", str(prefix), tool])
    return os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n')


def _digest(content: _Content) -> str:
    return cache_key("link", str(content)) if isinstance(content, Path) else cache_key(content)


def _on_disk(path: Path) -> _Content | None:
    try:
        return path.readlink() if path.is_symlink() else path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except IsADirectoryError:
        return b"a folder"


def _is_current(prefix: Path, files: Mapping[str, _Content]) -> bool:
    return all(_on_disk(prefix / name) == content for name, content in files.items())


def _lay_out(prefix: Path, *, ours: bool) -> Path:
    """Writes the SDK. With `ours`, the folder is softwave's alone, and any damage is repaired."""
    files = _files(prefix)
    if _is_current(prefix, files):
        return prefix
    manifest = prefix / _MANIFEST
    if not ours and not manifest.exists():
        _refuse_foreign_files(prefix, files, set())  # before the lock leaves a file there
    prefix.mkdir(parents=True, exist_ok=True)
    with locked(manifest):
        lines = manifest.read_text(errors="replace").splitlines()
        written = {(line[41:], line[:40]) for line in lines}
        if not ours:
            _refuse_foreign_files(prefix, files, written)
        for name, content in files.items():
            if _on_disk(prefix / name) != content:
                _replace(prefix / name, content)
        for name, digest in written:
            if name not in files and _digest(_on_disk(prefix / name) or b"") == digest:
                (prefix / name).unlink(missing_ok=True)
        manifest.write_text("".join(f"{_digest(c)} {name}\n" for name, c in files.items()))
    return prefix


def _refuse_foreign_files(
    prefix: Path, files: Mapping[str, _Content], written: set[tuple[str, str]]
) -> None:
    for name, content in files.items():
        found = _on_disk(prefix / name)
        if found is not None and found != content and (name, _digest(found)) not in written:
            raise SetupError(
                f"{prefix / name} is not softwave's, so nothing was written. "
                "Choose another --prefix, or move that file away."
            )


def _replace(path: Path, content: _Content) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    partial.unlink(missing_ok=True)
    if isinstance(content, Path):
        partial.symlink_to(content)
    else:
        partial.touch(0o777 if content.startswith(b"#!") else 0o666)
        partial.write_bytes(content)
    partial.replace(path)
