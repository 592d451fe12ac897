"""The host side's C++ library and linker: g++'s where it is installed, or else zig's own."""

import functools
import os
import re
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path

from softwave.cache import in_writable_folder
from softwave.errors import CompileError, SetupError
from softwave.toolchain.tools import GLIBC_MINOR, MACHINE, ZIG_TARGET, run_tool, zig, zig_library

# zig has no __config_site. These must match the libc++ that `zig c++` builds and links.
_LIBCXX_CONFIGURATION = (
    "_LIBCPP_ABI_VERSION=1",
    "_LIBCPP_ABI_NAMESPACE=__1",
    "_LIBCPP_HAS_THREADS=1",
    "_LIBCPP_HAS_MONOTONIC_CLOCK",
    "_LIBCPP_HAS_TERMINAL",
    "_LIBCPP_HAS_MUSL_LIBC=0",
    "_LIBCXXABI_DISABLE_VISIBILITY_ANNOTATIONS",
    "_LIBCPP_DISABLE_VISIBILITY_ANNOTATIONS",
    "_LIBCPP_HAS_VENDOR_AVAILABILITY_ANNOTATIONS=0",
    "_LIBCPP_HAS_FILESYSTEM=1",
    "_LIBCPP_HAS_RANDOM_DEVICE",
    "_LIBCPP_HAS_LOCALIZATION",
    "_LIBCPP_HAS_UNICODE",
    "_LIBCPP_HAS_WIDE_CHARACTERS",
    "_LIBCPP_HAS_NO_STD_MODULES",
    "_LIBCPP_HAS_TIME_ZONE_DATABASE",
    "_LIBCPP_PSTL_BACKEND_SERIAL",
    "_LIBCPP_HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE",
    "_LIBCPP_ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE",
    f"__GLIBC_MINOR__={GLIBC_MINOR}",
)
# The user's search paths would pass for the system's.
_PLAIN_SEARCH = {"LC_ALL": "C", "CPATH": "", "CPLUS_INCLUDE_PATH": "", "LIBRARY_PATH": "/usr/lib"}
_LD_FOLDERS = (f"/usr/local/lib/{MACHINE}-linux-gnu", "/usr/local/lib64", "/usr/local/lib")


@dataclass(frozen=True)
class HostToolchain:
    cxx_includes: list[str]
    c_includes: list[str]
    linker: list[str]
    definitions: list[str] = field(default_factory=list)
    is_zig: bool = False

    def library_folders(self) -> list[str]:
        if self.is_zig:
            return []
        listing = run_tool([*self.linker, "-print-search-dirs"], variables=_PLAIN_SEARCH)
        folders = listing.partition("libraries: =")[2].strip().split(":")
        return list(dict.fromkeys(map(os.path.normpath, [*filter(None, folders), *_LD_FOLDERS])))

    def link(self, arguments: list[str]) -> str:
        if not self.is_zig:
            return run_tool([*self.linker, *arguments])
        zig_cache = in_writable_folder("zig", _checked_writable)
        if not any(zig_cache.glob("o/*/libc++.a")):
            print(
                "softwave: building the C++ library. This happens once and takes about two "
                "minutes; with g++ installed it is not needed.",
                file=sys.stderr,
            )
        variables = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(zig_cache))
        return run_tool([*self.linker, *arguments], variables=variables)


@functools.cache
def host_toolchain(libcxx: bool) -> HostToolchain:
    return (None if libcxx else _gnu_toolchain()) or _zig_toolchain()


def _checked_writable(folder: Path) -> Path:
    (folder / "tmp").mkdir(exist_ok=True)
    (folder / "tmp/probe").write_bytes(b"probe")
    return folder


def _gnu_toolchain() -> HostToolchain | None:
    if (compiler := shutil.which("g++")) is None:
        return None
    try:
        output = run_tool([compiler, "-E", "-v", "-x", "c++", "-"], variables=_PLAIN_SEARCH)
    except CompileError:
        return None
    listing = output.partition("<...> search starts here:\n")[2].partition("End of search list")[0]
    folders = [os.path.normpath(line.strip()) for line in listing.splitlines()]
    cxx = [folder for folder in folders if "c++" in Path(folder).parts]
    # GCC's own stddef.h and intrinsics give way to clang's.
    c = [f for f in folders if f not in cxx and not re.search(r"/gcc/.*/include(-fixed)?$", f)]
    return HostToolchain(cxx, c, [compiler]) if cxx else None


def _zig_toolchain() -> HostToolchain:
    library = zig_library()
    family = "x86" if MACHINE == "x86_64" else MACHINE
    libc = (f"{family}-linux-gnu", "generic-glibc", f"{family}-linux-any", "any-linux-any")
    return HostToolchain(
        cxx_includes=[f"{library}/libcxx/include", f"{library}/libcxxabi/include"],
        c_includes=[f"{library}/libc/include/{name}" for name in libc],
        # zig builds its libc++ again for each -O level, so every link uses one. The system's
        # libraries may need a newer glibc than the one that zig links against.
        linker=[zig(), "c++", "-target", ZIG_TARGET, "-O2", "-g", "-Wl,--allow-shlib-undefined"],
        definitions=[f"-D{definition}" for definition in _LIBCXX_CONFIGURATION],
        is_zig=True,
    )


@dataclass(frozen=True)
class OpenMp:
    header: Path
    library: Path
    is_gnu: bool = False


@functools.cache
def system_openmp(name: str) -> OpenMp:
    """Finds the library for -fopenmp=NAME. LLVM's comes first, as it has every construct."""
    found = (None if name == "libgomp" else _llvm_openmp()) or _gnu_openmp()
    if found is None:
        raise SetupError(
            "-fopenmp needs an OpenMP library: install g++, or libomp-dev (Debian, Ubuntu), "
            "libomp-devel (Fedora) or llvm-openmp (conda-forge)"
        )
    return found


def _llvm_openmp() -> OpenMp | None:
    versioned = sorted(Path("/usr/lib").glob("llvm-[0-9]*"), reverse=True)
    for prefix in (*versioned, Path("/usr"), Path("/usr/local"), Path(sys.prefix)):
        headers = [*prefix.glob("lib*/clang/*/include/omp.h"), *prefix.glob("include/omp.h")]
        libraries = list(prefix.glob("lib*/libomp.so"))
        if headers and libraries:
            return OpenMp(headers[0], libraries[0])
    return None


def _gnu_openmp() -> OpenMp | None:
    if (compiler := shutil.which("g++")) is None:
        return None
    header, library = (
        Path(run_tool([compiler, f"-print-file-name={name}"]).strip())
        for name in ("include/omp.h", "libgomp.so")
    )
    return OpenMp(header, library, is_gnu=True) if header.is_absolute() else None
