"""Generates and compiles the C libraries."""

import os
import re
import shutil
import subprocess
import tempfile
import zlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from softwave.abi.entries import Entry
from softwave.native import BRIDGE

_NATIVE = Path(__file__).with_name("native")
_INCLUDES = (f"-I{_NATIVE}", f"-I{Path(__file__).parents[1] / 'backends/native'}")
_FLAGS = (
    *("-std=gnu11", "-O2", "-s", "-Wall", "-Wno-unused-variable", "-shared", "-fPIC", "-pthread"),
    "-fvisibility=hidden",
    "-Wl,-z,nodelete",  # Python's threads and our exit handlers outlive any dlclose
)

# Once Python has gone, and with it all work, these have nothing left to do.
_WINDING_DOWN = re.compile(
    r"(?i)(?!.*node).*(free|destroy|cleanup|unload|unregister|release|synchronize|query$|lasterror"
    r"|setdevice$|ctxsetcurrent|ctxpushcurrent)"
)
# Destructors put these around their work. Each has one result, of so many bytes.
_CURRENT = {"hipGetDevice": 4, "hipCtxGetDevice": 4, "hipCtxGetCurrent": 8, "hipCtxPopCurrent": 8}


class Export(NamedTuple):
    name: str
    entry: Entry
    per_thread: bool = False
    local_name: str = ""  # of a static function, to which the library's own C text leads the export


class SharedLibrary(NamedTuple):
    name: str  # such as libamdhip64.so, which is also made, as a copy of the last of that name
    major: int
    exports: Sequence[Export]
    symbol_versions: Mapping[str, Sequence[str]] | None = None  # None exports all, unversioned
    c_text: str = ""  # functions that are not written in Python
    needs: Sequence[str] = ()  # sonames

    @property
    def soname(self) -> str:
        return f"{self.name}.{self.major}"


def _result_bytes_at_end(export: Export) -> int:
    """Returns `struct entry`'s field of that name."""
    name = export.entry.name
    return _CURRENT.get(name, 0 if _WINDING_DOWN.match(name) else -1)


def trampoline(export: Export) -> str:
    name, entry, per_thread, local_name = export
    parameters = list(entry.parameters().values())
    declarations = ", ".join(p.declaration.format(f"a{n}") for n, p in enumerate(parameters))
    values = "".join(f", {p.values.format(f'a{n}')}" for n, p in enumerate(parameters))
    formats = "".join(parameter.format for parameter in parameters)
    texts = f'"{name}", "{entry.function.__module__}", "{entry.name}", "({formats})"'
    failure = entry.api.failure if entry.returns_status else 0
    linkage = "__attribute__((used)) static" if local_name else "EXPORT"
    replayer = entry.api.replayer
    declaration = f"static replayer {replayer};\n" if replayer else ""
    return (
        f"{declaration}"
        "__attribute__((optnone))\n"  # it only passes its arguments on, and builds twice as fast
        f"{linkage} uint64_t {local_name or name}({declarations or 'void'}) {{\n"
        f"  static struct entry entry = {{LAYOUT, {texts}, MAJOR, {int(per_thread)}, {failure},\n"
        f"                               {_result_bytes_at_end(export)}, {replayer or 0}}};\n"
        f"  return softwave_call(&entry{values});\n}}\n"
    )


def version_script(symbol_versions: Mapping[str, Sequence[str]]) -> str:
    return "".join(
        f"{version} {{ global: {''.join(f'{name}; ' for name in names)}local: *; }};\n"
        for version, names in symbol_versions.items()
    )


def _count_needs(library: SharedLibrary) -> int:
    return len(library.needs)


def compile_libraries(
    libraries: Sequence[SharedLibrary], out: Path, compiler: Sequence[str]
) -> None:
    layout = zlib.crc32(b"".join(map(Path.read_bytes, sorted(_NATIVE.glob("*.h")))))

    def compile_library(soname: str, *arguments: str | Path) -> None:
        output = ("-o", out / soname, f"-Wl,-soname,{soname}")
        flags = (*_FLAGS, *_INCLUDES, f"-DLAYOUT={layout}u")
        subprocess.run([*compiler, *flags, *arguments, *output], check=True)

    compile_library(BRIDGE, *sorted(_NATIVE.glob("*.c")), "-ldl")

    def build(library: SharedLibrary) -> None:
        with tempfile.TemporaryDirectory() as folder:
            source, script = Path(folder, "exports.c"), Path(folder, "versions.map")
            trampolines = "".join(map(trampoline, library.exports))
            source.write_text(f'#include "bridge.h"\n{trampolines}{library.c_text}')
            flags = ["-D_GNU_SOURCE=", f"-DMAJOR={library.major}"]
            flags += [f"-L{out}", "-lsoftwave_bridge", "-Wl,-rpath,$ORIGIN"]
            flags += ["-Wl,--no-as-needed", *(str(out / soname) for soname in library.needs)]
            if library.symbol_versions:
                script.write_text(version_script(library.symbol_versions))
                flags.append(f"-Wl,--version-script={script}")
            compile_library(library.soname, source, *flags)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        # A library needs only those that have fewer needs.
        for _, batch in groupby(sorted(libraries, key=_count_needs), _count_needs):
            list(pool.map(build, batch))
    for name, soname in {library.name: library.soname for library in libraries}.items():
        shutil.copyfile(out / soname, out / name)  # a wheel cannot hold links
