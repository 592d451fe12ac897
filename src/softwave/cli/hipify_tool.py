"""The SDK's hipify-perl."""

import shutil
import sys
from argparse import ArgumentParser
from pathlib import Path

from softwave.toolchain.hipify import hipify

_CODING = ("utf-8", "surrogateescape")


def hipify_command(arguments: list[str]) -> None:
    parser = ArgumentParser(prog="hipify-perl", description="Translate CUDA source to HIP.")
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("-o", "--o", dest="output", type=Path, help="write here, not to stdout")
    switches = {
        "inplace": "change each file, and keep the original as FILE.prehip",
        "no-output": "only warn",
        "quiet-warnings": "say nothing of the names that stay untranslated",
    }
    for name, text in switches.items():
        parser.add_argument(f"-{name}", f"--{name}", action="store_true", help=text)
    given = parser.parse_intermixed_args(arguments)
    if given.output and (given.inplace or len(given.files) > 1):
        parser.error("-o takes one file, and does not go with -inplace")
    for file in given.files:
        text, unknown = hipify(file.read_bytes().decode(*_CODING))
        for name, line in () if given.quiet_warnings else unknown.items():
            print(f"{file}:{line}: warning: no HIP name for {name}", file=sys.stderr)
        if given.no_output:
            continue
        if given.inplace and not (original := Path(f"{file}.prehip")).exists():
            shutil.copy2(file, original)
        output = file if given.inplace else given.output
        (output.write_bytes if output else sys.stdout.buffer.write)(text.encode(*_CODING))
