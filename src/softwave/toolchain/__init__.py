"""The compiler driver and the ROCm-shaped SDK. Nothing here needs a compiler until a cache miss.

`cached` and `rtc` look in the cache, and call `driver` on a miss. Each package imports only those
after it: `driver`, `openmp`, `clang`, and then `errata`, `notes` and `sdk`.
"""

from softwave.toolchain.cached import (
    SOURCE_SUFFIXES,
    assemble,
    compile_code_object,
    compile_program,
)
from softwave.toolchain.rtc import precompiled_header, runtime_compile, runtime_link
from softwave.toolchain.rtc_records import RuntimeProgram

__all__ = [
    "SOURCE_SUFFIXES",
    "RuntimeProgram",
    "assemble",
    "compile_code_object",
    "compile_program",
    "precompiled_header",
    "runtime_compile",
    "runtime_link",
]
