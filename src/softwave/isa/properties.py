"""The record of what is known of an opcode without running it, after LLVM's `MCInstrDesc`.

The `opcodes` package has one for each. What also depends on an instruction's operands, or on the
generation, is asked of the `Instruction`.
"""

from __future__ import annotations

from enum import Enum, Flag, IntFlag, StrEnum, auto
from typing import NamedTuple

from softwave.isa.waits import Counter, WaitLayout


class Unit(StrEnum):
    """Where an instruction issues."""

    VALU = auto()
    MATRIX = auto()
    SALU = auto()
    SMEM = auto()
    VMEM = auto()
    LDS = auto()
    EXPORT = auto()
    BRANCH = auto()
    BARRIER = auto()
    WAIT = auto()
    OTHER = auto()  # the sequencer handles it alone


class Operation(StrEnum):
    """The class of work, as far as some analysis tells classes apart."""

    PLAIN = auto()  # nothing more is said than the unit

    ADD = auto()  # these three are of floats
    MULTIPLY = auto()
    FMA = auto()
    TRANSCENDENTAL = auto()
    DOT = auto()
    CONVERT = auto()
    WIDE_MULTIPLY = auto()  # of whole 32-bit integers
    OR = auto()  # these two are scalar: on EXEC they rejoin lanes, and turn to an `else`
    XOR = auto()
    LANE_RANK = auto()  # counts a mask's bits below each lane
    MFMA = auto()
    WMMA = auto()

    LOAD = auto()
    STORE = auto()
    ATOMIC = auto()
    PERMUTE = auto()  # uses the LDS crossbar, but not its memory
    CACHE_CONTROL = auto()
    PREFETCH = auto()

    NOP = auto()
    HINT = auto()  # for the sequencer; it takes no time to issue
    SLEEP = auto()
    MESSAGE = auto()
    CLOCK = auto()
    READ_HARDWARE_REGISTER = auto()
    WRITE_HARDWARE_REGISTER = auto()
    WAIT_COUNTS = auto()
    WAIT_IDLE = auto()


class Flow(Enum):
    """Where control goes after an instruction."""

    NEXT = auto()
    JUMP = auto()
    BRANCH = auto()
    BARRIER = auto()
    END = auto()
    TRAP = auto()
    CALL = auto()
    SET_PC = auto()  # a long jump, a tail call or a return
    NO_CODE = auto()


class Segment(StrEnum):
    """How a memory instruction names its memory."""

    GLOBAL = auto()
    FLAT = auto()  # global memory, LDS or scratch, by the address
    SCRATCH = auto()
    BUFFER = auto()
    IMAGE = auto()
    LDS = auto()
    GDS = auto()


class Element(StrEnum):
    """The type of the numbers that an instruction computes on."""

    F64 = auto()
    F32 = auto()
    XF32 = auto()
    F16 = auto()
    BF16 = auto()
    FP8 = auto()
    BF8 = auto()
    I32 = auto()
    I8 = auto()
    I4 = auto()


class Implicit(IntFlag):
    """Registers that an opcode touches without naming them. A mask is as wide as the wave."""

    NONE = 0
    EXEC = auto()
    VCC = auto()
    SCC = auto()
    M0 = auto()
    MODE = auto()
    EXEC_LO = auto()  # these two halves, whatever the wave's size
    EXEC_HI = auto()


class Destination(Enum):
    """What happens to the register in `Instruction.dst`."""

    WRITTEN = auto()
    TIED = auto()  # it is a source too
    READ = auto()  # it is only a source: SOPK has no other field for one
    SWAPPED = auto()  # it and the first source are both read and written


class Ordering(Flag):
    """The part that an instruction plays in a fence."""

    NONE = 0
    ACQUIRE = auto()
    RELEASE = auto()


class CrossLane(Enum):
    """How an opcode moves data between lanes."""

    ONE_LANE = auto()  # between one lane and an SGPR
    PATTERN = auto()  # by a pattern within rows or halves of the wave
    GATHER = auto()  # each lane names any source
    GATHER_ACTIVE = auto()  # likewise, but an inactive source gives 0
    SCATTER = auto()


class DualIssue(Enum):
    """Which half of a VOPD pair an opcode can be, on a GPU that has VOPD."""

    EITHER = auto()
    SECOND = auto()


class Width(NamedTuple):
    """What a load, store or atomic moves for each lane, or for the wave if it is scalar."""

    size: int | None  # bytes at each address; None where a format or a mask decides
    addresses: int = 1
    d16: bool = False  # each value takes half of a register
    high: bool = False  # and that is bits 31:16


class Matrix(NamedTuple):
    """The shape of D = A B + C, for `blocks` independent products of m x k by k x n."""

    m: int
    n: int
    k: int
    blocks: int
    a: Element
    b: Element
    result: Element
    sparse: bool


class Properties(NamedTuple):
    unit: Unit
    operation: Operation = Operation.PLAIN
    flow: Flow = Flow.NEXT

    reads: Implicit = Implicit.NONE
    writes: Implicit = Implicit.NONE
    destination: Destination = Destination.WRITTEN

    segment: Segment | None = None  # also of cache control that is encoded like an access
    width: Width | None = None  # None unless it is a load, a store or an atomic
    compares: bool = False  # an atomic compare-and-swap
    through_lds: bool = False  # a vector memory access whose data lies in LDS, not in VGPRs
    ordering: Ordering = Ordering.NONE
    # Those that it raises on RDNA 4, if it returns nothing. See `Instruction.counters`.
    counters: tuple[Counter, ...] = ()
    wait_layout: WaitLayout | None = None  # of WAIT_COUNTS; None if the generation decides

    # F16, F32 or F64: the widest float among the operands, or F16 for any narrower dot product.
    precision: Element | None = None
    # Additions and multiplications: of floats for each lane, or of any type for a whole matrix.
    flops: int = 0
    packed: bool = False  # it computes two results in each lane
    narrow: bool = False  # some operand of a VALU instruction has 16 bits or fewer
    takes_lane_mask: bool = False  # as its last source: a condition or a carry
    matrix: Matrix | None = None
    cross_lane: CrossLane | None = None  # DPP is not the opcode's: see `Instruction.has_dpp`
    dual_issue: DualIssue | None = None

    @property
    def completes_in_order(self) -> bool:
        """Whether it lowers its counters after all earlier operations of its kind have."""
        return Counter.KM not in self.counters
