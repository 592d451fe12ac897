"""What the IR may assume about a launch. The launch path imports this, so it is kept light."""

from typing import NamedTuple

# Where LDS and scratch appear among flat addresses. No host pointer has these upper halves.
SHARED_BASE = 0x1000_0000_0000_0000
PRIVATE_BASE = 0x2000_0000_0000_0000


class LaunchFacts(NamedTuple):
    """What a translation may assume about the launch block: the packet, then the arguments."""

    size: int = 0
    constants: tuple[tuple[int, int], ...] = ()  # offset and dword
    aligned: tuple[int, ...] = ()  # offsets of values that are multiples of 16
