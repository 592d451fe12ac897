"""What instructions compute, written without sight of `softwave.lift`.

The sources are IEEE 754, LLVM's AMDGPU documents, constant folder and instruction selection,
Mesa's notes on the instruction set, and AMD's machine-readable description of it.
"""

from tests.instructions.reference import (
    scalar,
    transcendental,
    vector_float,
    vector_integer,
)
from tests.instructions.reference.operations import OPERATIONS

__all__ = [
    "OPERATIONS",
    "scalar",
    "transcendental",
    "vector_float",
    "vector_integer",
]
