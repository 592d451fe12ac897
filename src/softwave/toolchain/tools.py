"""Finding and running clang, the linker and the archiver, all of which are inside zig."""

import functools
import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from softwave.errors import CompileError, SetupError

MACHINE = os.uname().machine
HOST_TRIPLE = f"{MACHINE}-unknown-linux-gnu"
DEVICE_TRIPLE = "amdgcn-amd-amdhsa"
GLIBC_MINOR = 28
ZIG_TARGET = f"{MACHINE}-linux-gnu.2.{GLIBC_MINOR}"


@functools.cache
def zig() -> str:
    import importlib.util

    package = importlib.util.find_spec("ziglang")
    if package is None or package.origin is None:
        raise SetupError("compiling needs clang from ziglang: run `pip install ziglang==0.17.1`")
    return str(Path(package.origin).with_name("zig"))


def zig_library() -> Path:
    return Path(zig()).with_name("lib")


def run_tool(
    command: Sequence[str | Path], stdin: bytes = b"", variables: Mapping[str, str] | None = None
) -> str:
    """Returns what the tool printed. If it fails, that is the message of the CompileError."""
    try:
        result = subprocess.run(
            command,
            input=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, **(variables or {})},
            check=False,
        )
    except OSError as error:
        raise SetupError(f"cannot run {command[0]}: {error.strerror}") from error
    output = result.stdout.decode(errors="replace")
    if result.returncode < 0:
        output += f"{command[0]} was killed by signal {-result.returncode}"
    if result.returncode:
        raise CompileError(output.rstrip())
    return output
