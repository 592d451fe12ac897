"""The LLVM programs that builds call to make code objects and fat binaries by hand.

zig holds only clang, lld and ar, so each of the others covers its common use through those.
"""

import os
import subprocess
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from pathlib import Path

from softwave.codeobject.bundle import read_container, target_of_entry
from softwave.codeobject.reading import naming
from softwave.errors import SetupError, SoftwaveError
from softwave.toolchain.bundles import binary_bundle, device_entry
from softwave.toolchain.tools import DEVICE_TRIPLE, HOST_TRIPLE, zig


def _zig_tool(name: str, arguments: list[str]) -> None:
    os.execv(zig(), [zig(), name, *arguments])


def _option(parser: ArgumentParser, name: str, **settings: object) -> None:
    """Adds an option with both one dash and two, as LLVM takes either."""
    parser.add_argument(f"-{name}", f"--{name}", **settings)  # type: ignore[arg-type]


def _parser(tool: str, description: str) -> ArgumentParser:
    parser = ArgumentParser(prog=tool, description=description, allow_abbrev=False)
    parser.add_argument("input", nargs="?", default="-")
    parser.add_argument("-o", dest="output")
    return parser


def _clang(flags: list[str], language: str, source: str, output: str) -> None:
    command = [zig(), "clang", "-nogpulib", "-Qunused-arguments", *flags]
    if subprocess.run([*command, "-x", language, source, "-o", output], check=False).returncode:
        raise SoftwaveError(f"cannot convert {source}")  # of bitcode, clang does not name the file


def _assembler(arguments: list[str]) -> None:
    parser = _parser("llvm-mc", "Assemble to an object file.")
    _option(parser, "filetype", choices=["obj"], required=True)
    _option(parser, "triple")
    _option(parser, "arch", choices=["amdgcn"])
    _option(parser, "mcpu")
    parser.add_argument("-I", action="append", default=[], dest="folders")
    given = parser.parse_args(arguments)
    flags = ["-c", f"--target={given.triple or (DEVICE_TRIPLE if given.arch else HOST_TRIPLE)}"]
    flags += [f"-mcpu={given.mcpu}"] if given.mcpu else []
    flags += [f"-I{folder}" for folder in given.folders]
    _clang(flags, "assembler", given.input, given.output or "-")


def _convert_ir(tool: str, action: str, suffix: str, arguments: list[str]) -> None:
    given = _parser(tool, f"Write a module of device code as {suffix}.").parse_args(arguments)
    default = "-" if given.input == "-" else str(Path(given.input).with_suffix(suffix))
    is_host = given.input != "-" and DEVICE_TRIPLE.encode() not in Path(given.input).read_bytes()
    flags = [f"--target={HOST_TRIPLE if is_host else DEVICE_TRIPLE}", action, "-emit-llvm"]
    _clang([*flags, "-Xclang", "-disable-llvm-passes"], "ir", given.input, given.output or default)


def _bundler(arguments: list[str]) -> None:
    parser = ArgumentParser(prog="clang-offload-bundler", allow_abbrev=False)
    _option(parser, "type", choices=["o", "bc"], required=True)
    for name in ("targets", "inputs", "outputs"):
        _option(parser, name, action="extend", type=lambda text: text.split(","), default=[])
    for name in ("input", "output"):
        _option(parser, name, action="append", dest=f"{name}s")
    _option(parser, "bundle-align", type=int, default=1)
    for name in ("unbundle", "list"):
        _option(parser, name, action="store_true")
    given = parser.parse_args(arguments)
    bundles, parts = (given.inputs, given.outputs)
    if not (given.unbundle or given.list):
        bundles, parts = parts, bundles
    if len(bundles) != 1 or len(parts) != len(given.targets) or given.bundle_align < 1:
        parser.error("give one bundle, a positive alignment, and one other file for each target")
    files = dict(zip(given.targets, map(Path, parts), strict=True))
    if not (given.unbundle or given.list):
        entries = {name: path.read_bytes() for name, path in files.items()}
        Path(bundles[0]).write_bytes(binary_bundle(entries, given.bundle_align))
        return
    with naming(bundles[0]):
        code = read_container(Path(bundles[0]).read_bytes())
    if given.list:
        print(*(device_entry(target, linked=True) for target in code), sep="\n")
    for name, path in files.items():
        target = target_of_entry(name)
        if target not in code and not name.startswith("host-"):
            raise SetupError(f"{bundles[0]} has no {name}; it has code for {', '.join(code)}")
        path.write_bytes(code.get(target, b""))


TOOLS: dict[str, Callable[[list[str]], None]] = {
    "ld.lld": partial(_zig_tool, "ld.lld"),
    "llvm-ar": partial(_zig_tool, "ar"),
    "llvm-ranlib": partial(_zig_tool, "ranlib"),
    "llvm-mc": _assembler,
    "llvm-as": partial(_convert_ir, "llvm-as", "-c", ".bc"),
    "llvm-dis": partial(_convert_ir, "llvm-dis", "-S", ".ll"),
    "clang-offload-bundler": _bundler,
}
