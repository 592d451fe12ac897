"""AMD's device libraries as LLVM 19 can read them. They were built by a later LLVM."""

import re
from pathlib import Path

from softwave.cache import cache_key, cached_file
from softwave.native import built_path
from softwave.toolchain.tools import DEVICE_TRIPLE, run_tool, zig

_AS_IT_IS = (f"--target={DEVICE_TRIPLE}", "-nogpulib", "-w", "-Xclang", "-disable-llvm-passes")
# All that LLVM 19 cannot parse in them is promises to the optimiser, and it has its own layout.
_TOO_NEW = re.compile(
    r" (samesign|nocreateundeforpoison|captures\(none\))|, target_mem\d: none"
    r"|^.*@llvm\.lifetime\..*|^target datalayout.*",
    re.MULTILINE,
)


def older_device_libraries(clang: Path) -> list[Path]:
    """Returns softwave's own copies, even if AMD's are installed: only these are known to fit."""
    return [_converted(built_path(f"bitcode/{name}.bc"), clang) for name in ("ocml", "ockl")]


def _converted(library: Path, clang: Path) -> Path:
    def build(path: Path) -> None:
        flags = [*_AS_IT_IS, "-emit-llvm", "-x", "ir"]
        text = _TOO_NEW.sub("", run_tool([zig(), "clang", *flags, "-S", library, "-o", "-"]))
        run_tool([clang, *flags, "-c", "-", "-o", path], text.encode())

    return cached_file("bitcode", cache_key(library.read_bytes(), _TOO_NEW.pattern), build)
