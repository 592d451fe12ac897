"""The constant data that nodes carry beside their operands.

Attributes that refer to other nodes or functions are in graph.py.
"""

from __future__ import annotations

from enum import Enum, IntEnum, StrEnum, auto
from typing import NamedTuple

from softwave.ir.types import Type


class Space(IntEnum):
    """An address space."""

    GLOBAL = 0
    LDS = 1
    SCRATCH = 2
    FLAT = 3

    @property
    def is_local(self) -> bool:
        """Whether addresses have 32 bits, and count from the start of a segment."""
        return self in (Space.LDS, Space.SCRATCH)


class Fence(Enum):
    RELEASE = auto()  # earlier stores have landed
    GROUP_ACQUIRE = auto()
    DEVICE_ACQUIRE = auto()


class Rmw(StrEnum):
    """The atomic updates that LLVM has an instruction for, as it spells them."""

    XCHG = auto()
    CMPXCHG = auto()  # its operands are the new value, then the expected one
    ADD = auto()
    SUB = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    MIN = auto()
    MAX = auto()
    UMIN = auto()
    UMAX = auto()
    UINC_WRAP = auto()
    UDEC_WRAP = auto()
    FADD = auto()


class FloatTest(StrEnum):
    """The predicates of LLVM's `fcmp`. With a NaN, an ordered one fails and the others hold."""

    OEQ = auto()
    ONE = auto()
    OLT = auto()
    OLE = auto()
    OGT = auto()
    OGE = auto()
    ORD = auto()
    UEQ = auto()
    UNE = auto()
    ULT = auto()
    ULE = auto()
    UGT = auto()
    UGE = auto()
    UNO = auto()
    FALSE = auto()
    TRUE = auto()


class Input(NamedTuple):
    """A uniform value that a back end hands to a wave."""

    name: str
    type: Type
    bits: int  # those that can be 1


class Affine(NamedTuple):
    """An affine address: in each of `runs` equal runs of lanes, a uniform base plus constants.

    The node that has one also has the operands `guard` and `bases`.
    """

    runs: int
    offsets: tuple[int, ...]  # of each lane from its run's base
    in_bounds: bool = False  # whatever the launch


class Probe(NamedTuple):
    """A call into an observer's native library, as backends/cpu/native/probes.h describes.

    Only the active lanes of the address and the data are meaningful. The node's own value, unless
    void, is the function's result. Its `part` at 4 * n is row n of the workgroup's data.
    """

    function: str
    site: int  # any 32 bits that the observer wants back
    has_address: bool = False
    # Each operand fills one row: 64 bits, which must be uniform, or else a dword for each lane.
    whole_rows: bool = False
    guarded: bool = False  # the call is left out where the first datum is 0, as it mostly is
    memoised: bool = False  # the call is left out where it repeats the observer's trace
    packed: bool = False  # operands and parts are uniform 64-bit words, one after another
    affine: Affine | None = None
