"""Gathers the maths libraries' declarations, and writes the headers of those that have one."""

import pkgutil
import shutil
import struct
from importlib import import_module
from pathlib import Path

from softwave.api import maths
from softwave.api.interfaces.catalog import library_version
from softwave.api.maths.library import LIBRARIES, MathLibrary
from softwave.kernels.random import jump_polynomials

_HEADERS = Path(__file__).with_name("include")


def maths_libraries() -> list[MathLibrary]:
    for module in pkgutil.walk_packages(maths.__path__, f"{maths.__name__}."):
        import_module(module.name)
    return LIBRARIES


def header_of(library: MathLibrary) -> str:
    return f"{library.name}/{library.name}.h".lower()


def write_maths_headers(out: Path) -> None:
    shutil.copytree(_HEADERS, out)
    for library in maths_libraries():
        for header in out.glob(f"{library.name.lower()}/*.h"):
            header.write_text(_filled_in(header.read_text(), library))
    _write_device_generators(out)


def _filled_in(template: str, library: MathLibrary) -> str:
    lines = [*library.definitions, "#ifdef __cplusplus", 'extern "C" {', "#endif"]
    lines += [*library.prototypes.values(), "#ifdef __cplusplus", "}", "#endif"]
    for part, number in zip(
        ("MAJOR", "MINOR", "PATCH"), library_version(library.name), strict=True
    ):
        template = template.replace(f"@{part}@", str(number))
    return template.replace("@DECLARATIONS@", "\n".join(lines))


def _write_device_generators(out: Path) -> None:
    header = out / "hiprand/hiprand_kernel.h"
    rows = (struct.unpack("<5I", each.to_bytes(20, "little")) for each in jump_polynomials())
    table = "\n".join(f"  {{{', '.join(map(hex, row))}}}," for row in rows)
    header.write_text(header.read_text().replace("@JUMPS@", table))
