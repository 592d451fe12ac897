"""Finding and running clang, the linker and the archiver, all of which are inside zig."""

import functools
import os
import re
import signal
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
_LIBRARIES = "(roc|hip)(blas|fft|rand|solver|sparse)|rccl|(?i:miopen)"
_HINTS = {
    r"'(rocprim|hipcub|thrust)/\S+' file not found": (
        "rocPRIM, hipCUB and rocThrust work from a copy of your own. "
        "Name the folder that holds it with -I or CPLUS_INCLUDE_PATH."
    ),
    rf"'({_LIBRARIES})\S+' file not found|(find -l|library ')({_LIBRARIES})": (
        "the SDK lacks this part of ROCm's libraries. docs/libraries.md lists what it has."
    ),
    rf"(undeclared \w+|unknown type name|undefined \w+( to|:)) .?({_LIBRARIES})": (
        "docs/libraries.md lists the calls that the SDK's libraries have, and how to link them."
    ),
    r"undefined (reference to|symbol:) .?__kmpc_": (
        "this OpenMP construct needs LLVM's library: install libomp-dev and build again."
    ),
    r"undefined (reference to|symbol:) .?main\b": (
        "a program needs a main(). `softwave inspect FILE` shows a file's kernels without one."
    ),
    r"'cuda(_\w+)?\.h' file not found": (
        "this is CUDA. Translate it with `softwave run hipify-perl FILE -o FILE.hip`."
    ),
}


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
    with workspace() as place:
        try:
            tool = place.start(command, variables or {})
        except OSError as error:
            raise SetupError(f"cannot run {command[0]}: {error.strerror}") from error
        with tool:
            try:
                printed = tool.communicate(stdin)[0]
            except BaseException:
                place.stop()
                raise
        if -tool.returncode in _STOP_SIGNALS:
            place.stop()
            raise ToolStopped(
                f"{command[0]} was stopped by {signal.Signals(-tool.returncode).name}"
            )
    output = re.sub("(?m)^zig:", "clang:", printed.decode(errors="replace"))
    if tool.returncode < 0:
        output += f"{command[0]} was killed by signal {-tool.returncode}"
    if tool.returncode:
        hints = [hint for pattern, hint in _HINTS.items() if re.search(pattern, output)]
        raise CompileError("\nsoftwave: ".join([output.rstrip(), *hints]))
    return output
