"""Which vector instructions the generated code may use."""

from __future__ import annotations

import os

from softwave.backends.cpu.native_library import native
from softwave.errors import SetupError
from softwave.settings import available_cores

_LEVELS = {"sse2": 1, "sse4": 2, "avx2": 3, "avx512": 4}


def host_level() -> int:
    """The x86-64 level: the host's own, or a lower one from SOFTWAVE_HOST_ISA."""
    limit = os.environ.get("SOFTWAVE_HOST_ISA") or "avx512"
    if limit not in _LEVELS:
        raise SetupError(f"SOFTWAVE_HOST_ISA is {limit!r}: choose from {', '.join(_LEVELS)}")
    return min(int(native().sw_host_level()), _LEVELS[limit])


def describe_host() -> str:
    cores = available_cores()
    return f"{cores} core{'s' * (cores > 1)}, {list(_LEVELS)[host_level() - 1].upper()}"
