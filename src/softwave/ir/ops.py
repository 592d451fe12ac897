"""The operations of the IR, each with the signature that `verify` holds its nodes to."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple


class Accepts(Enum):
    """The types that an operand or a result may have."""

    VOID = auto()
    BOOL = auto()
    I32 = auto()
    I64 = auto()
    MASK = auto()  # an integer with a bit for each lane
    INTEGER = auto()
    FLOAT = auto()
    VALUE = auto()  # any but void
    ANY = auto()
    RESULT = auto()  # the result's
    FIRST = auto()  # the first operand's
    NARROWER = auto()  # of the result's kind, integer or float, with fewer bits
    WIDER = auto()  # of the result's kind, with more bits
    SAME_WIDTH = auto()  # any with as many bits as the result


class AttributeKind(Enum):
    """What a node's attribute holds. Each is read through the property of `Node` of that name."""

    NONE = auto()
    VALUE = auto()
    VALUES = auto()
    INPUT = auto()
    POSITION = auto()
    PREDICATE = auto()
    IN_RANGE = auto()
    ROUTINE = auto()
    ACCESS = auto()
    FENCE = auto()
    CYCLES = auto()
    REGISTER = auto()
    OFFSETS = auto()
    PROBE = auto()
    REGION = auto()


class Uniformity(Enum):
    """Whether a node's value varies from lane to lane."""

    INHERITED = auto()  # it does if an operand does
    VARYING = auto()
    UNIFORM = auto()
    DECLARED = auto()  # whoever makes the node says


class Signature(NamedTuple):
    result: Accepts
    operands: tuple[Accepts, ...] = ()
    rest: Accepts | None = None  # any number of further operands
    attribute: AttributeKind = AttributeKind.NONE
    uniformity: Uniformity = Uniformity.INHERITED
    uniform_operands: tuple[int, ...] = ()  # the positions of those that may not vary
    is_effect: bool = False  # it keeps its place among effects; all else is pure and cannot trap
    crosses_lanes: bool = False
    commutes: bool = False  # in its first two operands


_VOID, _BOOL, _I32, _I64 = Accepts.VOID, Accepts.BOOL, Accepts.I32, Accepts.I64
_INTEGER, _FLOAT, _VALUE, _RESULT = Accepts.INTEGER, Accepts.FLOAT, Accepts.VALUE, Accepts.RESULT
_VARYING, _UNIFORM, _DECLARED = Uniformity.VARYING, Uniformity.UNIFORM, Uniformity.DECLARED


def _source(result: Accepts, attribute: AttributeKind, uniformity: Uniformity) -> Signature:
    return Signature(result, attribute=attribute, uniformity=uniformity)


def _arithmetic(type: Accepts, operands: int, commutes: bool = False) -> Signature:
    return Signature(type, (_RESULT,) * operands, commutes=commutes)


def _comparison(commutes: bool = False) -> Signature:
    return Signature(_BOOL, (_INTEGER, Accepts.FIRST), commutes=commutes)


def _across_lanes(
    result: Accepts, *operands: Accepts, gives: Uniformity, uniform: tuple[int, ...] = ()
) -> Signature:
    return Signature(
        result, operands, uniformity=gives, uniform_operands=uniform, crosses_lanes=True
    )


def _effect(
    result: Accepts, attribute: AttributeKind, *operands: Accepts, rest: Accepts | None = None
) -> Signature:
    return Signature(result, operands, rest, attribute, _DECLARED, is_effect=True)


class Op(Enum):
    """An operation. Its value is its name in dumps. Those named as in LLVM mean the same."""

    _value_: str
    signature: Signature

    # Ops are keys on the hottest paths, and Enum's own hash is a Python function.
    __hash__ = object.__hash__

    def __new__(cls, text: str, signature: Signature) -> Op:
        member = object.__new__(cls)
        member._value_ = text
        member.signature = signature
        return member

    CONST = "const", _source(_VALUE, AttributeKind.VALUE, _UNIFORM)
    LANES = "lanes", _source(_VALUE, AttributeKind.VALUES, _VARYING)  # a constant for each lane
    LANE = "lane", _source(_I32, AttributeKind.NONE, _VARYING)  # the lane's number
    UNDEF = "undef", _source(_VALUE, AttributeKind.NONE, _UNIFORM)
    INPUT = "input", _source(_INTEGER, AttributeKind.INPUT, _UNIFORM)
    LAUNCH_WORD = "launch_word", _source(_INTEGER, AttributeKind.POSITION, _UNIFORM)
    PARAM = "param", _source(_VALUE, AttributeKind.POSITION, _VARYING)  # of a routine

    ADD = "add", _arithmetic(_INTEGER, 2, commutes=True)
    SUB = "sub", _arithmetic(_INTEGER, 2)
    MUL = "mul", _arithmetic(_INTEGER, 2, commutes=True)
    UDIV = "udiv", _arithmetic(_INTEGER, 2)  # by something that is never 0
    AND = "and", _arithmetic(_INTEGER, 2, commutes=True)
    OR = "or", _arithmetic(_INTEGER, 2, commutes=True)
    XOR = "xor", _arithmetic(_INTEGER, 2, commutes=True)
    SHL = "shl", _arithmetic(_INTEGER, 2)  # shift counts are below the width
    LSHR = "lshr", _arithmetic(_INTEGER, 2)
    ASHR = "ashr", _arithmetic(_INTEGER, 2)
    UMIN = "umin", _arithmetic(_INTEGER, 2, commutes=True)
    UMAX = "umax", _arithmetic(_INTEGER, 2, commutes=True)
    SMIN = "smin", _arithmetic(_INTEGER, 2, commutes=True)
    SMAX = "smax", _arithmetic(_INTEGER, 2, commutes=True)
    CTPOP = "ctpop", _arithmetic(_INTEGER, 1)
    CTLZ = "ctlz", _arithmetic(_INTEGER, 1)
    CTTZ = "cttz", _arithmetic(_INTEGER, 1)
    BITREVERSE = "bitreverse", _arithmetic(_INTEGER, 1)
    # The sum of the products of two dwords' bytes: signed, unsigned, or signed in the first only.
    SDOT4 = "sdot4", _arithmetic(_I32, 2, commutes=True)
    UDOT4 = "udot4", _arithmetic(_I32, 2, commutes=True)
    SUDOT4 = "sudot4", _arithmetic(_I32, 2)
    EQ = "eq", _comparison(commutes=True)
    ULT = "ult", _comparison()
    SLT = "slt", _comparison()
    ZEXT = "zext", Signature(_INTEGER, (Accepts.NARROWER,))
    SEXT = "sext", Signature(_INTEGER, (Accepts.NARROWER,))
    TRUNC = "trunc", Signature(_INTEGER, (Accepts.WIDER,))

    # Machine code holds 64-bit values in pairs of registers, and adds them in two steps.
    PACK = "pack", Signature(_I64, (_I32, _I32))  # the low half, then the high
    HIGH = "high", Signature(_I32, (_I64,))
    CARRY = "carry", Signature(_BOOL, (_I32, _I32))
    BORROW = "borrow", Signature(_BOOL, (_I32, _I32))
    ADD_HIGH = "add_high", Signature(_I32, (_I32, _I32, _BOOL))  # with a carry in
    SUB_HIGH = "sub_high", Signature(_I32, (_I32, _I32, _BOOL))  # with a borrow in

    # Floats are IEEE's, and round to nearest even.
    FADD = "fadd", _arithmetic(_FLOAT, 2, commutes=True)
    FSUB = "fsub", _arithmetic(_FLOAT, 2)
    FMUL = "fmul", _arithmetic(_FLOAT, 2, commutes=True)
    FDIV = "fdiv", _arithmetic(_FLOAT, 2)
    FMA = "fma", _arithmetic(_FLOAT, 3, commutes=True)
    FMIN = "fmin", _arithmetic(_FLOAT, 2)  # a NaN loses
    FMAX = "fmax", _arithmetic(_FLOAT, 2)
    FNEG = "fneg", _arithmetic(_FLOAT, 1)
    FABS = "fabs", _arithmetic(_FLOAT, 1)
    SQRT = "sqrt", _arithmetic(_FLOAT, 1)
    LDEXP = "ldexp", Signature(_FLOAT, (_RESULT, _I32))
    FLOOR = "floor", _arithmetic(_FLOAT, 1)
    CEIL = "ceil", _arithmetic(_FLOAT, 1)
    FTRUNC = "ftrunc", _arithmetic(_FLOAT, 1)
    RINT = "rint", _arithmetic(_FLOAT, 1)
    FLUSH = "flush", _arithmetic(_FLOAT, 1)  # turns a denormal into a zero of its sign
    QUIET = "quiet", _arithmetic(_FLOAT, 1)  # turns a signalling NaN into a quiet one
    SIGNALLING = "signalling", Signature(_BOOL, (_FLOAT,))  # whether it is a signalling NaN
    FCLASS = "fclass", Signature(_BOOL, (_FLOAT, _I32))  # as `llvm.is.fpclass`
    FCMP = "fcmp", Signature(_BOOL, (_FLOAT, Accepts.FIRST), attribute=AttributeKind.PREDICATE)
    FPEXT = "fpext", Signature(_FLOAT, (Accepts.NARROWER,))
    FPTRUNC = "fptrunc", Signature(_FLOAT, (Accepts.WIDER,))
    SITOFP = "sitofp", Signature(_FLOAT, (_INTEGER,))
    UITOFP = "uitofp", Signature(_FLOAT, (_INTEGER,))
    FPTOSI = "fptosi", Signature(_INTEGER, (_FLOAT,), attribute=AttributeKind.IN_RANGE)
    FPTOUI = "fptoui", Signature(_INTEGER, (_FLOAT,), attribute=AttributeKind.IN_RANGE)

    # A card's approximations, in f32 or f64. A back end need only keep within AMD's bounds, which
    # for f32 are 1 ulp. There a denormal operand or result is a zero.
    APPROX_RCP = "approx_rcp", _arithmetic(_FLOAT, 1)
    APPROX_SQRT = "approx_sqrt", _arithmetic(_FLOAT, 1)
    APPROX_RSQRT = "approx_rsqrt", _arithmetic(_FLOAT, 1)

    SELECT = "select", Signature(_VALUE, (_BOOL, _RESULT, _RESULT))
    BITCAST = "bitcast", Signature(_VALUE, (Accepts.SAME_WIDTH,))
    COPY = "copy", _arithmetic(_VALUE, 1)  # left by a pass for the next rebuild to remove
    PHI = "phi", Signature(_VALUE, rest=_RESULT, uniformity=_DECLARED)
    CALL = "call", Signature(_VOID, (), _VALUE, AttributeKind.ROUTINE, _VARYING)
    # One result of a load, a probe, a call or a region.
    PART = "part", Signature(_VALUE, (Accepts.ANY,), attribute=AttributeKind.POSITION)

    BALLOT = "ballot", _across_lanes(Accepts.MASK, _BOOL, gives=_UNIFORM)
    # The inverse of a ballot: each lane's own bit of a mask.
    LANEBIT = "lanebit", _across_lanes(_BOOL, Accepts.MASK, gives=_VARYING, uniform=(0,))
    ANY = "any", _across_lanes(_BOOL, _BOOL, gives=_UNIFORM)
    # A value, and the lane to read it from.
    PERMUTE = "permute", _across_lanes(_VALUE, _RESULT, _I32, gives=Uniformity.INHERITED)
    READ_LANE = "read_lane", _across_lanes(_VALUE, _RESULT, _I32, gives=_UNIFORM, uniform=(1,))
    # A value, what one of its lanes is to become, and that lane.
    WRITE_LANE = (
        "write_lane",
        _across_lanes(_VALUE, _RESULT, _RESULT, _I32, gives=_VARYING, uniform=(1, 2)),
    )

    # These four have an address, the active lanes and data. A load has data only to read ahead.
    LOAD = "load", _effect(_VOID, AttributeKind.ACCESS, _INTEGER, _BOOL, rest=_INTEGER)
    STORE = "store", _effect(_VOID, AttributeKind.ACCESS, _INTEGER, _BOOL, rest=_INTEGER)
    ATOMIC = "atomic", _effect(_INTEGER, AttributeKind.ACCESS, _INTEGER, _BOOL, rest=_INTEGER)
    PROBE = "probe", _effect(Accepts.ANY, AttributeKind.PROBE, _INTEGER, _BOOL, rest=_INTEGER)
    PREFETCH = "prefetch", _effect(_VOID, AttributeKind.OFFSETS, _I64)
    FENCE = "fence", _effect(_VOID, AttributeKind.FENCE)
    CLOCK = "clock", _effect(_I64, AttributeKind.NONE)  # in nanoseconds
    SLEEP = "sleep", _effect(_VOID, AttributeKind.CYCLES)
    # Registers that are kept in memory. Both nodes have the register's type and uniformity.
    GET = "get", _effect(_VALUE, AttributeKind.REGISTER)
    SET = "set", _effect(_VALUE, AttributeKind.REGISTER, _RESULT)
    # A value that the baseline tier left at this offset of the wave's frame.
    RESTORE = "restore", _effect(_VALUE, AttributeKind.POSITION)
    # Runs a narrower function for each sub-wave that has one of these lanes, on the other operands.
    REGION = "region", _effect(_VOID, AttributeKind.REGION, _BOOL, rest=_VALUE)


# Whether the bytes of each operand are signed.
BYTE_DOTS = {Op.SDOT4: (True, True), Op.UDOT4: (False, False), Op.SUDOT4: (True, False)}
ACCESSES = frozenset({Op.LOAD, Op.STORE, Op.ATOMIC})
EFFECTS = frozenset(op for op in Op if op.signature.is_effect)
PINNED = EFFECTS | {Op.PHI}  # they belong to their block, while all others float
ACROSS_LANES = frozenset(op for op in Op if op.signature.crosses_lanes)
APPROXIMATIONS = frozenset({Op.APPROX_RCP, Op.APPROX_SQRT, Op.APPROX_RSQRT})
