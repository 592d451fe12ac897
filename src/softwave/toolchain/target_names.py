"""All that the toolchain knows of target IDs, such as `gfx90a:xnack-`.

clang compiles for more processors than softwave simulates, so the facts here come from the name
and not from `softwave.targets`.
"""

import re

from softwave.errors import CompileError

OPENMP_EXAMPLES = ("gfx1151", "gfx90a")
"""Processors to suggest, for which LLVM 19 has an OpenMP device runtime."""

_TARGET_ID = re.compile(r"gfx[0-9a-f]{3,4}(:\w+[+-])*|gfx\d+(-\d+)?-generic(:\w+[+-])*")
_FIRST_WAVE32_ISA = 10000
# LLVM 19 generates code for these, but ships no OpenMP runtime for them. Its runtimes are one
# program, and differ only in their attributes and wave size.
_OPENMP_RUNTIME_DONORS = {"gfx1200": "gfx1100", "gfx1201": "gfx1100"}


def is_target_id(name: str) -> bool:
    return bool(_TARGET_ID.fullmatch(name))


def processor_of(target: str) -> str:
    return target.partition(":")[0]


def llvm_features(target: str) -> list[str]:
    """Returns the target's features as -mattr spells them, with the sign first."""
    return [feature[-1] + feature[:-1] for feature in target.split(":")[1:]]


def isa_version(target: str) -> int:
    """Returns the number by which AMD's device libraries know a target.

    It is 11501 for gfx1151, 9010 for gfx90a, and the family's lowest for gfx10-3-generic.
    """
    processor = processor_of(target).removeprefix("gfx")
    if processor.endswith("-generic"):
        major, _, minor = processor.removesuffix("-generic").partition("-")
        return int(major) * 1000 + int(minor or 0) * 100
    if not processor[:-1].isdecimal():
        raise CompileError(f"{target!r} is not an AMD GPU target")
    return int(processor[:-2]) * 1000 + int(processor[-2]) * 100 + int(processor[-1], 16)


def default_wave_size(target: str) -> int:
    return 32 if isa_version(target) >= _FIRST_WAVE32_ISA else 64


def openmp_runtime_processor(target: str) -> str:
    """Returns the processor whose OpenMP device runtime serves the target."""
    processor = processor_of(target)
    return _OPENMP_RUNTIME_DONORS.get(processor, processor)
