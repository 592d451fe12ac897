"""Finding and running clang, the linker and the archiver, all of which are inside zig."""

import functools
import os
import re
import signal
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from softwave.errors import CompileError, SetupError
from softwave.toolchain.workspace import ToolStopped, workspace

MACHINE = os.uname().machine
HOST_TRIPLE = f"{MACHINE}-unknown-linux-gnu"
DEVICE_TRIPLE = "amdgcn-amd-amdhsa"
GLIBC_MINOR = 28
ZIG_TARGET = f"{MACHINE}-linux-gnu.2.{GLIBC_MINOR}"

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGKILL)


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
    command: Sequence[str | Path],
    stdin: bytes = b"",
    variables: Mapping[str, str] | None = None,
    *,
    hints: bool = True,
) -> str:
    """Returns what the tool printed. If it fails, that is the message of the CompileError.

    `hints` adds the remedies that hold for softwave's own SDK.
    """
    # LLVM writes its dumps a word at a time, and through a pipe each would wake this thread.
    with workspace() as place, tempfile.TemporaryFile("a+b", dir=place.folder) as file:
        try:
            tool = place.start(command, variables or {}, file)
        except OSError as error:
            raise SetupError(f"cannot run {command[0]}: {error.strerror}") from error
        with tool:
            try:
                tool.communicate(stdin)
            except BaseException:
                place.stop()
                raise
        if -tool.returncode in _STOP_SIGNALS:
            place.stop()
            raise ToolStopped(
                f"{command[0]} was stopped by {signal.Signals(-tool.returncode).name}"
            )
        file.seek(0)
        printed = file.read()
    output = re.sub("(?m)^zig:", "clang:", printed.decode(errors="replace"))
    if tool.returncode < 0:
        output += f"{command[0]} was killed by signal {-tool.returncode}"
    if tool.returncode:
        from softwave.toolchain.hints import hints_for

        raise CompileError(
            "\nsoftwave: ".join([output.rstrip(), *(hints_for(output) if hints else ())])
        )
    return output
