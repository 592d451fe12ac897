"""clang's sanitizers, for the host's side. zig lacks their runtimes, so the machine's serve."""

import functools
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from softwave.errors import SetupError, UnsupportedError
from softwave.toolchain.clang.options import Options
from softwave.toolchain.tools import MACHINE, run_tool

# Each runtime's name in GCC and in LLVM.
_RUNTIMES = {
    "address": ("asan", "asan"),
    "leak": ("lsan", "asan"),
    "undefined": ("ubsan", "ubsan_standalone"),
}
# ThreadSanitizer has no shadow for the addresses of device memory, and the rest have no runtime.
_UNSUPPORTED = (
    "thread",
    "memory",
    "dataflow",
    "fuzzer",
    "hwaddress",
    "numerical",
    "realtime",
    "type",
)


class Runtime(NamedTuple):
    libraries: list[Path]
    headers: Path
    """The folder of <sanitizer/...>."""
    is_gnu: bool


def host_runtime(options: Options) -> Runtime | None:
    """Returns what sanitized host code needs, or None if it is not sanitized."""
    checks = _checks(options, "-Xarch_device", "sanitize")
    trapped = _checks(options, "-Xarch_device", "sanitize-trap")
    if refused := checks.intersection(_UNSUPPORTED):
        raise UnsupportedError(
            f"-fsanitize={min(refused)} is not supported: "
            "address, leak and the checks of undefined are"
        )
    # AddressSanitizer has LeakSanitizer in it.
    names = sorted(checks & {"address", "leak"})[:1]
    undefined = checks - {"address", "leak", "pointer-compare", "pointer-subtract"}
    if undefined - trapped and not trapped & {"all", "undefined"}:
        names.append("undefined")
    return _find_runtime(tuple(names)) if names else None


def refuse_device_sanitizer(options: Options, target: str) -> None:
    """Refuses where ROCm would instrument kernels. For other targets clang warns, as there."""
    is_asked_for = "address" in _checks(options, "-Xarch_host", "sanitize")
    if is_asked_for and "xnack+" in target and options.enabled("-fgpu-sanitize", default=True):
        raise UnsupportedError(
            f"AddressSanitizer for kernels ({target}) is not supported: `softwave check` finds "
            "the same faults, with no special build. Add -fno-gpu-sanitize to sanitize the host"
        )


def with_advice(warnings: str) -> str:
    """Adds where to turn, if clang has said that it leaves the kernels unsanitized."""
    if "Use it with an offload arch containing 'xnack+'" not in warnings:
        return warnings
    return f"{warnings}softwave: only the host is sanitized. `softwave check` checks kernels.\n"


def _checks(options: Options, other_side: str, flag: str) -> set[str]:
    """Returns what -fFLAG= and -fno-FLAG= leave enabled, apart from those for the other side."""
    checks: set[str] = set()
    words = iter(options.compile_flags)
    for word in words:
        name, _, values = word.partition("=")
        given = set((values or "all").split(","))
        if word == other_side:
            next(words)
        elif name == f"-f{flag}":
            checks |= given
        elif name == f"-fno-{flag}":
            checks = set() if "all" in given else checks - given
    return checks


@functools.cache
def _find_runtime(names: tuple[str, ...]) -> Runtime:
    """GCC's comes first: it is what g++ links into the rest of a project."""
    for runtime in _candidates(names):
        if all(path.is_absolute() and path.exists() for path in runtime.libraries):
            return runtime
    raise SetupError(
        f"-fsanitize={','.join(names)} needs a sanitizer runtime: install g++ (Debian, Ubuntu), "
        f"gcc-c++ and lib{_RUNTIMES[names[0]][0]} (Fedora), or compiler-rt (conda-forge)"
    )


def _candidates(names: tuple[str, ...]) -> Iterator[Runtime]:
    if compiler := shutil.which("g++"):
        files = ["include/sanitizer", *(f"lib{_RUNTIMES[name][0]}.so" for name in names)]
        found = (run_tool([compiler, f"-print-file-name={file}"]).strip() for file in files)
        headers, *libraries = map(Path, found)
        yield Runtime(libraries, headers, is_gnu=True)
    stem = f"libclang_rt.{_RUNTIMES[names[0]][1]}"  # each of LLVM's has UBSan in it
    versioned = sorted(Path("/usr/lib").glob("llvm-[0-9]*"), reverse=True)
    for prefix in (*versioned, Path("/usr"), Path(sys.prefix)):
        for pattern in (f"linux/{stem}-{MACHINE}.so", f"{MACHINE}-*/{stem}.so"):
            for path in prefix.glob(f"lib*/clang/*/lib/{pattern}"):
                yield Runtime([path], path.parents[2] / "include/sanitizer", is_gnu=False)
