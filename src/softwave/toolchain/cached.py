"""Compilation through the cache.

Keys hold no path of this machine's tools, and paths below the working folder are made relative,
so a cache filled on one machine serves one with no compiler.
A hit loads neither the driver nor zig.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from softwave.cache import cached_bytes, cached_file
from softwave.errors import CompileError
from softwave.progress import long_step
from softwave.settings import split_flags
from softwave.toolchain.dependencies import Built, cached_with_dependencies, compilation_key

if TYPE_CHECKING:
    from softwave.targets import Gpu

SOURCE_SUFFIXES = (".hip", ".cu", ".cpp", ".cc", ".cxx", ".c++", ".c")

_LINE_TABLES = ("-gline-tables-only", "-fdebug-compilation-dir=.")
# Each HIP call whose status is ignored would draw a warning, and bury the program's own output.
_QUIET = ("-Wno-unused-value", "-Wno-unused-result")
_LENGTH_BYTES = 8
TEXT_NAME = "<source>"


def compile_code_object(source: str | Path, gpu: Gpu, flags: Sequence[str] = ()) -> bytes:
    """Compiles HIP at -O3 with line tables. A str is source text; hip_runtime.h is implied."""
    arguments = ["-O3", *_LINE_TABLES, "-include", "hip/hip_runtime.h", *flags, "-x", "hip"]
    if isinstance(source, str):
        text = f'#line 1 "{TEXT_NAME}"\n' + source.removeprefix("\ufeff")
        return _code_object([*arguments, "-"], gpu, text)
    return _code_object([*arguments, _checked(source)], gpu, "")


def assemble(text: str, gpu: Gpu, flags: Sequence[str] = ()) -> bytes:
    """Assembles and links a code object."""
    arguments = ["--target=amdgcn-amd-amdhsa", *flags, "-x", "assembler", "-"]
    return _code_object(arguments, gpu, text.removeprefix("\ufeff"))


def compile_program(source: Path, gpu: Gpu, flags: Sequence[str] = ()) -> Path:
    """Builds an executable, which needs the SDK's environment, and prints clang's warnings."""
    arguments = program_arguments(source, [*flags, *appended_flags(compiles=True, links=True)])

    def build() -> Built:
        from softwave.toolchain.driver.builds import program

        built, warnings = program(arguments, gpu.target)
        # The loader ignores what follows an executable.
        text = warnings.encode()
        return built._replace(content=built.content + text + len(text).to_bytes(_LENGTH_BYTES))

    def store(key: str, content: Callable[[], bytes]) -> Path:
        def write(path: Path) -> None:
            path.write_bytes(content())
            path.chmod(0o755)

        return cached_file("programs", key, write)

    key = compilation_key("program", os.uname().machine, gpu.target, *arguments)
    path = cached_with_dependencies(key, build, store)
    with path.open("rb") as file:
        end = file.seek(-_LENGTH_BYTES, os.SEEK_END)
        file.seek(end - (length := int.from_bytes(file.read())))
        sys.stderr.write(file.read(length).decode())
    return path


def program_arguments(source: Path, flags: Sequence[str]) -> list[str]:
    """Returns hipcc's arguments for a source that is to be run."""
    arguments = _portable(["-O3", *_LINE_TABLES, *_QUIET, _checked(source), *flags])
    # With -x among the flags, the source must come after it; with -l, before.
    if "-x" in flags[:-1]:
        arguments[:0] = ["-x", flags[flags.index("-x") + 1]]
    return arguments


def appended_flags(*, compiles: bool, links: bool) -> list[str]:
    """Returns what hipcc adds to a command line from the environment."""
    uses = {"HIPCC_COMPILE_FLAGS_APPEND": compiles, "HIPCC_LINK_FLAGS_APPEND": links}
    names = [name for name, is_used in uses.items() if is_used]
    return [word for name in names for word in split_flags(os.environ.get(name, ""), name)]


def _code_object(arguments: list[str], gpu: Gpu, text: str) -> bytes:
    arguments = _portable(arguments)
    stdin = text.encode(errors="surrogateescape")

    def build() -> Built:
        from softwave.toolchain.driver.builds import code_object

        with long_step("compiling kernels" if text else f"compiling {arguments[-1]}"):
            return code_object(arguments, gpu.target, stdin)

    key = compilation_key("code object", gpu.target, stdin, *arguments)
    return cached_with_dependencies(key, build, partial(cached_bytes, "code-objects"))


def _checked(source: Path) -> str:
    try:
        with open(source, "rb") as file:
            start = file.read(2)
    except OSError as error:
        raise CompileError(f"cannot read {source}: {error.strerror}") from error
    if start in (b"\xff\xfe", b"\xfe\xff"):
        raise CompileError(f"{source} is UTF-16, which clang cannot read: save it as UTF-8")
    name = os.fspath(source)
    return f"./{name}" if name.startswith(("-", "@")) else name


def _portable(arguments: list[str]) -> list[str]:
    here = os.getcwd()

    def relative(word: str) -> str:
        flag = word[:2] if word.startswith(("-I", "-L")) else ""
        path = word[len(flag) :]
        if path != here and not path.startswith(f"{here}/"):
            return word
        path = os.path.relpath(path)
        return flag + (f"./{path}" if path.startswith(("-", "@")) else path)

    return [relative(word) for word in arguments]
