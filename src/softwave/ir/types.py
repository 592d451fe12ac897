"""The scalar types of the IR. Each exists once, so they are compared with `is`."""


class Type:
    """The type of one lane's value. Whether lanes differ is a flag of the node."""

    __slots__ = ("bits", "is_float", "mask", "name")

    def __init__(self, name: str, bits: int, is_float: bool = False) -> None:
        self.name = name  # as LLVM spells it
        self.bits = bits
        self.is_float = is_float
        self.mask = (1 << bits) - 1

    def __repr__(self) -> str:
        return self.name


VOID = Type("void", 0)
INT1, INT8, INT16, INT32, INT64 = (Type(f"i{bits}", bits) for bits in (1, 8, 16, 32, 64))
HALF, FLOAT, DOUBLE = Type("half", 16, True), Type("float", 32, True), Type("double", 64, True)
INTEGER_OF_WIDTH = {each.bits: each for each in (INT1, INT8, INT16, INT32, INT64)}
