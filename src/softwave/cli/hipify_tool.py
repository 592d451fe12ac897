"""The SDK's hipify-perl."""

import os
import shutil
import sys
from argparse import ArgumentParser
from itertools import chain, count
from pathlib import Path

from softwave.errors import SetupError
from softwave.toolchain.sdk.hipify import hipify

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
        source = file.read_bytes()
        text, unknown = hipify(source.decode(*_CODING))
        for name, line in () if given.quiet_warnings else unknown.items():
            print(f"{file}:{line}: warning: no HIP name for {name}", file=sys.stderr)
        if given.no_output:
            continue
        translation = text.encode(*_CODING)
        if given.inplace:
            _keep_original(file, is_changed=translation != source)
            file.write_bytes(translation)
        elif given.output:
            _refuse_if_source(given.output, file)
            given.output.write_bytes(translation)
        else:
            sys.stdout.buffer.write(translation)


def _keep_original(file: Path, *, is_changed: bool) -> None:
    """Copies the file to FILE.prehip, or to a numbered name if that holds an older version."""
    for name in chain([f"{file}.prehip"], (f"{file}.prehip.{n}" for n in count(1))):
        if not os.path.lexists(name):
            shutil.copy2(file, name)
            return
        if not is_changed or (
            os.path.isfile(name) and Path(name).read_bytes() == file.read_bytes()
        ):
            return


def _refuse_if_source(output: Path, file: Path) -> None:
    """Lets -o replace an earlier output, which has nothing left to translate, but no source."""
    if output.is_file():
        text = output.read_bytes().decode(*_CODING)
        if output.samefile(file) or hipify(text)[0] != text:
            raise SetupError(
                f"{output} is CUDA source, so -o will not replace it: name another file, "
                "or use -inplace, which keeps the original"
            )
