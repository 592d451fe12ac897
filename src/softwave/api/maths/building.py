"""The maths libraries' files: what each exports, and its header."""

import pkgutil
import shutil
import struct
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from softwave.api import maths
from softwave.api.maths import hipfft, hiprand, hipsparse
from softwave.api.maths.blas.flavours import hipblas, rocblas
from softwave.api.maths.library import MathLibrary
from softwave.api.maths.miopen import descriptors as miopen
from softwave.kernels.random import jump_polynomials

_HEADERS = Path(__file__).with_name("include")


class Product(NamedTuple):
    name: str
    library: MathLibrary

    @property
    def header(self) -> str:
        return f"{self.name}/{self.name}.h".lower()


def products() -> list[Product]:
    for module in pkgutil.walk_packages(maths.__path__, f"{maths.__name__}."):
        import_module(module.name)
    return [
        Product("rocblas", rocblas.library),
        Product("hipblas", hipblas.library),
        Product("hiprand", hiprand.library),
        Product("hipfft", hipfft.library),
        Product("hipsparse", hipsparse.library),
        Product("MIOpen", miopen.library),
    ]


def write_maths_headers(out: Path) -> None:
    shutil.copytree(_HEADERS, out)
    for product in products():
        library, header = product.library, out / product.header
        lines = [*library.definitions, "#ifdef __cplusplus", 'extern "C" {', "#endif"]
        lines += [*library.prototypes.values(), "#ifdef __cplusplus", "}", "#endif"]
        header.write_text(header.read_text().replace("@DECLARATIONS@", "\n".join(lines)))
        # Before ROCm 6, the headers had no folders.
        (out / header.name).write_text(f"#include <{product.header}>\n")
    _write_device_generators(out)


def _write_device_generators(out: Path) -> None:
    header = out / "hiprand/hiprand_kernel.h"
    rows = (struct.unpack("<5I", each.to_bytes(20, "little")) for each in jump_polynomials())
    table = "\n".join(f"  {{{', '.join(map(hex, row))}}}," for row in rows)
    header.write_text(header.read_text().replace("@JUMPS@", table))
    (out / header.name).write_text("#include <hiprand/hiprand_kernel.h>\n")
