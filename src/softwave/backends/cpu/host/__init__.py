"""The processor that the CPU back end generates code for.

`Host` is all that the code generator knows of it. Each architecture is a subclass in a module of
its own, with a line in `_ARCHITECTURES`.
"""

from __future__ import annotations

import os

from softwave.backends.cpu.host.target import Host
from softwave.backends.cpu.host.x86 import X86Host
from softwave.errors import SetupError
from softwave.settings import available_cores

__all__ = ["Host", "describe_host", "find_host"]

_ARCHITECTURES: dict[str, type[Host]] = {"x86_64": X86Host}


def find_host(isa_limit: str = "") -> Host:
    """Returns this machine's processor, with no extensions beyond `isa_limit` if that is given."""
    machine = os.uname().machine
    if machine not in _ARCHITECTURES:
        raise SetupError(f"the CPU back end runs on {', '.join(_ARCHITECTURES)}, not on {machine}")
    return _ARCHITECTURES[machine].detect(isa_limit)


def describe_host(isa_limit: str) -> str:
    cores = available_cores()
    return f"{cores} {'core' if cores == 1 else 'cores'}, {find_host(isa_limit).isa.upper()}"
