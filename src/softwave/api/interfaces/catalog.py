"""AMD's libraries: their sonames, and how each says that it does not support a call."""

from collections.abc import Mapping
from typing import NamedTuple

from softwave.components.catalog import component_of_library
from softwave.release import HIP_VERSIONS, LIBRARY_VERSIONS

NEWEST_RELEASE = max(HIP_VERSIONS)
_ALWAYS = tuple(HIP_VERSIONS)


class Interface(NamedTuple):
    title: str
    majors: Mapping[int, tuple[int, ...]]  # of its sonames, with the releases of ROCm that had each
    not_supported: int  # its status, or where it has none of that meaning, the closest
    is_only_interface: bool = False
    # Under these sonames, AMD's library takes every call if the loader's path has one at all.
    last_resorts: tuple[int, ...] = ()

    def remedy(self, name: str, major: int) -> str:
        """Returns the sentence that tells how to get what softwave's library lacks."""
        component = component_of_library(name)
        if component is None:
            return f"`softwave install` does not offer AMD's {self.title}."
        command = f"`softwave install {component}`"
        if NEWEST_RELEASE in self.majors[major]:
            return f"{command} brings AMD's {self.title}."
        return (
            f"Put AMD's lib{name}.so.{major} first in LD_LIBRARY_PATH, "
            f"or run {command} and build the program again."
        )


def _only(title: str, majors: Mapping[int, tuple[int, ...]], not_supported: int) -> Interface:
    return Interface(title, majors, not_supported, True, tuple(majors))


# By the name after `-l`.
INTERFACES = {
    "rocblas": Interface("rocBLAS", {0: (5,), 3: (5,), 4: (6,), 5: (7,)}, 2, last_resorts=(0, 3)),
    "hipblas": Interface("hipBLAS", {0: (5,), 1: (5,), 2: (6,), 3: (7,)}, 7, last_resorts=(0, 1)),
    "hipblaslt": _only("hipBLASLt", {0: (5, 6), 1: (7,)}, 7),
    "rocsolver": _only("rocSOLVER", {0: _ALWAYS}, 2),
    "hipsolver": _only("hipSOLVER", {0: (5, 6), 1: (7,)}, 7),
    "rocsparse": _only("rocSPARSE", {0: (5,), 1: (6, 7)}, 2),
    "hipsparse": Interface("hipSPARSE", {0: (5,), 1: (6,), 4: (7,)}, 10, last_resorts=(0,)),
    "hipsparselt": _only("hipSPARSELt", {0: _ALWAYS}, 10),
    "rocfft": _only("rocFFT", {0: _ALWAYS}, 1),  # rocfft_status_failure
    "hipfft": Interface("hipFFT", {0: _ALWAYS}, 16),
    "rocrand": Interface("rocRAND", {1: _ALWAYS}, 108, last_resorts=(1,)),  # INTERNAL_ERROR
    "hiprand": Interface("hipRAND", {1: _ALWAYS}, 1000),
    "MIOpen": Interface("MIOpen", {1: _ALWAYS}, 6),
    "rccl": _only("RCCL", {1: _ALWAYS}, 5),  # ncclInvalidUsage
    "hiprtc": Interface("hiprtc", {5: (5,), 6: (6,), 7: (7,)}, 11),
    "roctx64": Interface("roctx", {4: _ALWAYS}, -1),
    "roctracer64": Interface("roctracer", {4: _ALWAYS}, -8, is_only_interface=True),
    "rocprofiler-sdk-roctx": Interface("rocprofiler-sdk-roctx", {0: (6,), 1: (7,)}, -1),
}
# The last versions under older sonames, of the libraries that report theirs.
_OLDER_VERSIONS = {
    "rocblas": {0: "2.47.0", 3: "3.1.0", 4: "4.4.1"},
    "hipsparse": {0: "2.3.8", 1: "3.2.0"},
    "rocsparse": {0: "2.5.4"},
    "hipblaslt": {0: "0.12.1"},
}


def library_version(name: str, major: int | None = None) -> tuple[int, ...]:
    """Returns the version of a library under one of its sonames, by default the newest."""
    older = _OLDER_VERSIONS.get(name, {})
    return tuple(map(int, (older[major] if major in older else LIBRARY_VERSIONS[name]).split(".")))
