"""ROCm's libraries as builds know them: by CMake package, header and link name."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from softwave.release import LIBRARY_VERSIONS


class Library(NamedTuple):
    package: str
    """What find_package calls it."""
    version: str
    """Its version in the ROCm release that softwave stands in for."""
    target: str
    header: str = ""
    """The package exists if this header does. Empty if it always exists."""
    link_name: str = ""
    """The X of libX.so. Empty if it is all headers."""
    links: tuple[str, ...] = ("hip::host",)
    """The CMake targets that come with `target`."""
    needs: tuple[str, ...] = ("hip",)
    """The packages that finding this one also finds."""


def _maths(name: str, namespace: str = "roc", *uses: str) -> Library:
    """Describes a library whose names all follow from one. `uses` are other packages."""
    links = (*(f"roc::{each}" for each in uses), "hip::host")
    target, header = f"{namespace}::{name}", f"{name}/{name}.h"
    return Library(name, LIBRARY_VERSIONS[name], target, header, name, links, ("hip", *uses))


def _on_rocprim(name: str, version: str, target: str, header: str) -> Library:
    return Library(name, version, target, header, "", ("roc::rocprim_hip",), ("rocprim",))


_ROCTX = "rocprofiler-sdk-roctx"

LIBRARIES = (
    Library("rocprim", "4.2.0", "roc::rocprim", "rocprim/rocprim.hpp", links=()),
    _on_rocprim("hipcub", "4.2.0", "hip::hipcub", "hipcub/hipcub.hpp"),
    _on_rocprim("rocthrust", "4.2.0", "roc::rocthrust", "thrust/version.h"),
    Library("rocwmma", "2.2.0", "roc::rocwmma", "rocwmma/rocwmma.hpp", links=("hip::device",)),
    Library("hipblas-common", "1.4.0", "roc::hipblas-common", links=(), needs=()),
    _maths("rocblas"),
    _maths("hipblas", "roc", "hipblas-common"),
    _maths("hipblaslt", "roc", "hipblas-common"),
    _maths("rocsolver", "roc", "rocblas"),
    _maths("hipsolver"),
    _maths("rocsparse"),
    _maths("hipsparse"),
    _maths("hipsparselt"),
    _maths("rocfft"),
    _maths("hipfft", "hip"),
    _maths("rocrand"),
    _maths("hiprand", "hip", "rocrand"),
    _maths("rccl"),
    Library("MIOpen", LIBRARY_VERSIONS["MIOpen"], "MIOpen", "miopen/miopen.h", "MIOpen"),
    Library("rocm_smi", "7.8.0", "rocm_smi64", "rocm_smi/rocm_smi.h", "rocm_smi64", (), ()),
    Library("amd_comgr", "3.0.0", "amd_comgr", "", "amd_comgr", (), ()),
    Library("hsa-runtime64", "1.18.0", "hsa-runtime64::hsa-runtime64", "", "hsa-runtime64", (), ()),
    Library(_ROCTX, "1.1.0", f"{_ROCTX}::{_ROCTX}", f"{_ROCTX}/roctx.h", _ROCTX, (), ()),
)

LINK_NAMES = {
    **{each.header.partition("/")[0]: each.link_name for each in LIBRARIES if each.header},
    "hip/hiprtc.h": "hiprtc",
    "hsa": "hsa-runtime64",
    "roctracer/roctx.h": "roctx64",
    "rocm-core": "rocm-core",
    "amd_comgr": "amd_comgr",
}
"""The library that goes with a header, or with each header of a folder."""


def library_flags(files_read: Iterable[str], libraries: Path) -> list[str]:
    """Returns the flags that link each library in a folder that a source has a header of."""
    headers = {(path.parent.name, path.name) for path in map(Path, files_read)}
    names = {LINK_NAMES.get(f"{top}/{file}") or LINK_NAMES.get(top) for top, file in headers}
    flags = sorted(f"-l{name}" for name in names if name and (libraries / f"lib{name}.so").exists())
    return ["-Wl,--as-needed", *flags, "-Wl,--no-as-needed"] if flags else []
