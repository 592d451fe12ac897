"""What one lane's load, store or atomic does, in any address space."""

import operator
from collections.abc import Callable
from typing import NamedTuple

from tests.instructions.reference import arithmetic
from tests.instructions.reference.bits import ones
from tests.instructions.reference.expected import Expected, join, split, with_half
from tests.instructions.reference.formats import Format, Mode, format_named, signed


class Access(NamedTuple):
    size: int  # bytes
    # From the bits in memory and the result register's old bits, to its new ones.
    read: Callable[[int, int], Expected] | None
    # From the bits in memory and the data operands, joined, to the new bits in memory.
    write: Callable[[int, int], int] | None
    operands: int = 1  # of data
    format: Format = format_named("b32")  # for choosing the inputs
    kinds: tuple[str | None, str | None] = (None, None)  # of memory, and of data
    commutes: bool = False
    register_dwords: int = 0  # where they are not those of `size`

    @property
    def dwords(self) -> int:
        return self.register_dwords or max(self.size // 4, 1)

    @property
    def is_atomic(self) -> bool:
        return bool(self.read and self.write)


def load(type: str, half: str | None = None) -> Access:
    width = int(type[1:])

    def read(bits: int, old: int) -> Expected:
        value = signed(bits, width) & ones(32) if type[0] == "i" else bits
        return with_half(old, value & 0xFFFF, half == "high") if half else value

    return Access(width // 8, read, None, operands=0)


def _store(width: int, shift: int = 0) -> Access:
    return Access(width // 8, None, lambda _, data: data >> shift & ones(width))


def _atomic(type: str, compute: Callable, operands: int = 1, **options) -> Access:
    format = format_named(type)

    def write(bits: int, data: int) -> int:
        values = map(format.decode, (bits, *split(data, format.bits, operands)))
        return format.encode(compute(*values))

    return Access(format.bits // 8, lambda bits, _: bits, write, operands, format, **options)


def _compare_and_swap(type: str) -> Access:
    format = format_named(type)

    def write(bits: int, data: int) -> int:
        new, compared = split(data, format.bits, 2)
        return new if format.decode(bits) == format.decode(compared) else bits

    return _atomic(type, max, 2, **_FEW)._replace(write=write)


def _packed_sum(type: str) -> Access:
    half = _atomic(type, arithmetic.add, kinds=("modest", "modest"))

    def write(bits: int, data: int) -> int:
        return join(list(map(half.write, split(bits, 16, 2), split(data, 16, 2))), 16)

    return half._replace(size=4, write=write)


def _exchange_flagged(bits: int, data: int) -> int:
    halves = zip(split(bits, 32, 2), split(data, 32, 2), strict=True)
    return join([new & ones(31) if new >> 31 else old for old, new in halves], 32)


_FEW, _COMMUTES = {"kinds": ("few", "few")}, {"commutes": True}
_WIDE = (32, 64, 96, 128)

# By the name after `global_`, `flat_`, `scratch_` or `buffer_`.
TRANSFERS: dict[str, Access] = {
    **{f"load_{type}": load(type) for type in ("u8", "i8", "u16", "i16")},
    **{f"load_b{width}": load(f"b{width}") for width in _WIDE},
    **{f"load_d16_{type}": load(type, "low") for type in ("u8", "i8", "b16")},
    **{f"load_d16_hi_{type}": load(type, "high") for type in ("u8", "i8", "b16")},
    **{f"store_b{width}": _store(width) for width in (8, 16, *_WIDE)},
    **{f"store_d16_hi_b{width}": _store(width, 16) for width in (8, 16)},
}

# By the name after `atomic_`.
ATOMICS: dict[str, Access] = {
    "add_f32": _atomic("f32", arithmetic.add, kinds=("finite", "finite")),
    "add_f64": _atomic("f64", arithmetic.add, kinds=("finite", "finite")),
    "pk_add_f16": _packed_sum("f16"),
    "pk_add_bf16": _packed_sum("bf16"),
    "cond_sub_u32": _atomic("u32", lambda old, x: old - x if old >= x else old),
    "csub_u32": _atomic("u32", lambda old, x: max(old - x, 0)),
    "wrap_b32": _atomic("u32", lambda old, a, b: old - a if old >= a else old + b, 2),
    "condxchg32_b64": _atomic("u64", _exchange_flagged),
}
for n in (32, 64):
    u = f"u{n}"
    ATOMICS |= {
        f"swap_b{n}": _atomic(u, lambda old, x: x),
        f"cmpswap_b{n}": _compare_and_swap(u),
        f"cmpswap_f{n}": _compare_and_swap(f"f{n}"),
        f"add_{u}": _atomic(u, operator.add, **_COMMUTES),
        f"sub_{u}": _atomic(u, operator.sub, **_COMMUTES),
        f"rsub_{u}": _atomic(u, lambda old, x: x - old),
        f"inc_{u}": _atomic(u, lambda old, top: 0 if old >= top else old + 1, **_FEW),
        f"dec_{u}": _atomic(u, lambda old, top: old - 1 if 0 < old <= top else top, **_FEW),
        f"and_b{n}": _atomic(u, operator.and_, **_COMMUTES),
        f"or_b{n}": _atomic(u, operator.or_, **_COMMUTES),
        f"xor_b{n}": _atomic(u, operator.xor, **_COMMUTES),
        f"mskor_b{n}": _atomic(u, lambda old, mask, x: old & ~mask | x, 2),
    }
    for name, choose, choose_float in (
        ("min", min, arithmetic.minimum),
        ("max", max, arithmetic.maximum),
    ):
        for type in (f"i{n}", u):
            ATOMICS[f"{name}_{type}"] = _atomic(type, choose, **_COMMUTES)
        ATOMICS[f"{name}_f{n}"] = _atomic(
            f"f{n}",
            lambda old, x, choose=choose_float: choose(old, x, Mode()),
            kinds=("number", "quiet"),
            **_COMMUTES,
        )


FLUSHING = Mode(float_denorm_mode_32=0, float_denorm_mode_16_64=0)


def in_mode(name: str, mode: Mode) -> Access:
    """The float atomic of that name, where it follows the mode's rule for denormals."""
    access = ATOMICS[name]
    verb, format = name.partition("_")[0], access.format

    def write(bits: int, data: int) -> int:
        operands = split(data, format.bits, access.operands)
        old, *values = (format.decode(each, mode) for each in (bits, *operands))
        if verb == "cmpswap":  # it stores its operand unflushed (rocjitsu, on gfx1100)
            return operands[0] if old == values[1] else bits
        if verb == "add":
            return format.encode(arithmetic.add(old, *values), mode)
        return access.write(*map(format.round, (old, *values)))

    return access._replace(write=write, kinds=("tiny", "tiny"))
