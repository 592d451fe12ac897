"""Bit manipulation that the scalar and vector references share."""

from tests.instructions.reference.formats import signed

LOGIC = {
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "xor": lambda a, b: a ^ b,
    "nand": lambda a, b: ~(a & b),
    "nor": lambda a, b: ~(a | b),
    "xnor": lambda a, b: ~(a ^ b),
    "and_not0": lambda a, b: ~a & b,
    "or_not0": lambda a, b: ~a | b,
    "and_not1": lambda a, b: a & ~b,
    "or_not1": lambda a, b: a | ~b,
}


def ones(count: int) -> int:
    return (1 << count) - 1


def reverse(x: int, width: int) -> int:
    return int(f"{x:0{width}b}"[::-1], 2)


def leading_zeros(x: int, width: int) -> int:
    return width - x.bit_length() if x else -1


def trailing_zeros(x: int) -> int:
    return (x & -x).bit_length() - 1


def leading_signs(x: int, width: int) -> int:
    return leading_zeros(~x if x < 0 else x, width)


def signed_field(x: int, offset: int, width: int) -> int:
    return signed(x >> offset, width) if width else 0


def unsigned_field(x: int, offset: int, width: int) -> int:
    return x >> offset & ones(width)


def with_carry(total: int, width: int = 32) -> tuple[int, bool]:
    """An unsigned sum or difference, and whether it left the range."""
    return total, total >> width != 0
