"""Integer rounding that every layer needs."""


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def align_up(value: int, alignment: int) -> int:
    return value + -value % alignment
