"""Remedies to add to what the compiler and the linker say."""

import re
from collections.abc import Iterator

from softwave.components.catalog import HEADERS, component_of_header, component_of_library
from softwave.components.installed import installed
from softwave.toolchain.sdk.libraries import LINK_NAMES
from softwave.toolchain.sdk.overlay import overlay

_UNDEFINED = r"undefined (?:reference to|symbol:) [`']?"
_FIXED = {
    rf"{_UNDEFINED}__kmpc_": (
        "this OpenMP construct needs LLVM's library: install libomp-dev and build again."
    ),
    rf"{_UNDEFINED}main\b": (
        "a program needs a main(). `softwave inspect FILE` shows a file's kernels without one."
    ),
    r"undeclared identifier '__AMDGCN_WAVEFRONT_SIZE": (
        "ROCm 7.2 has removed this macro. Use warpSize in device code. To build the source as it "
        "is, define the macro with -D: 64 for an Instinct, 32 for a Radeon."
    ),
    r"'cuda(_\w+)?\.h' file not found": (
        "this is CUDA. Translate it with `softwave run hipify-perl FILE -o FILE.hip`."
    ),
}
# How the names of each library's functions begin. The longest that fits wins.
_PREFIXES = {name.lower(): name for name in LINK_NAMES.values() if name} | {
    "hsa_": "hsa-runtime64",
    "nccl": "rccl",
    "roctx": "roctx64",
    "rsmi_": "rocm_smi64",
}
_HIP_NAME = "(?:__)?hip[A-Z_]|HIP_"
_ROCM_LIBRARY = "(roc|hip)(blas|fft|rand|solver|sparse|alution|tensor|decode|jpeg|prof|m)|amd[_h]"
_UNDECLARED = re.compile(
    r"(?:undeclared (?:identifier|function)|unknown type name|no (?:member|template|type) named) "
    rf"'((?:{_HIP_NAME}|(?i:{'|'.join(_PREFIXES)}))\w*)'"
)


def hints_for(output: str) -> list[str]:
    """Returns a sentence for each failure in a tool's output that softwave knows a remedy for."""
    hints = [hint for pattern, hint in _FIXED.items() if re.search(pattern, output)]
    return list(dict.fromkeys([*hints, *_for_headers(output), *_for_libraries(output)]))


def _for_headers(output: str) -> Iterator[str]:
    in_force = overlay()
    for name in re.findall(r"'(\S+)' file not found", output):
        top, stem = re.split("[._]", name)[0], name.partition(".")[0]
        moved = f"{top}/{name}"
        is_rocms = in_force.header(moved) or (top == stem and component_of_header(moved))
        if "/" not in name and is_rocms:
            yield f"in ROCm 7 the name is <{moved}>."
            name = "" if in_force.header(moved) else moved
        if component_of_header(name) and not in_force.has_amds_headers:
            yield f"`softwave install {HEADERS}` adds ROCm's other headers."
    if (found := _UNDECLARED.search(output)) and not in_force.has_amds_headers:
        yield f"if ROCm declares {found[1]}, `softwave install {HEADERS}` adds it."


def _for_libraries(output: str) -> Iterator[str]:
    for name in re.findall(r"(?:find (?:library )?-l|system library ')([\w+-]+)", output):
        if component := component_of_library(name):
            yield f"`softwave install {component}` adds lib{name}."
        elif re.match(_ROCM_LIBRARY, name):
            yield f"softwave has no lib{name}. `--rocm PATH` uses the libraries of a ROCm install."
    for symbol in re.findall(rf"{_UNDEFINED}(\w+)", output):
        if prefixes := [each for each in _PREFIXES if symbol.lower().startswith(each)]:
            name = _PREFIXES[max(prefixes, key=len)]
            hint, component = f"link with -l{name}.", component_of_library(name)
            if component and component not in installed().components:
                hint += f" If that is not enough, `softwave install {component}` adds AMD's own."
            yield hint
        elif re.match(_HIP_NAME, symbol) and not symbol.startswith("__hip_"):
            yield "link with -lamdhip64."
