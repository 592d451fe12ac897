"""Which lane a lane reads, for DPP and ds_swizzle, after LLVM's guide to their syntax."""

from collections.abc import Callable
from itertools import product

from tests.instructions.reference.bits import reverse

Route = Callable[[int], int | None]  # None is outside the row or wave


def _in_groups(size: int, position: Callable[[int], int]) -> Route:
    def route(lane: int) -> int | None:
        at = position(lane % size)
        return lane - lane % size + at if 0 <= at < size else None

    return route


def selected(choices: tuple[int, ...]) -> Route:
    """quad_perm and dpp8: each lane of a group has its own choice."""
    return _in_groups(len(choices), choices.__getitem__)


def _counted(name: str, first: int, position: Callable[[int, int], int]) -> dict[str, Route]:
    return {
        f"{name}:{n}": _in_groups(16, lambda at, n=n: position(at, n)) for n in range(first, 16)
    }


DPP_CONTROLS: dict[str, dict[str, Route]] = {
    "quad_perm": {
        f"quad_perm:{list(four)}": selected(four) for four in product(range(4), repeat=4)
    },
    "row_shl": _counted("row_shl", 1, lambda at, n: at + n),
    "row_shr": _counted("row_shr", 1, lambda at, n: at - n),
    "row_ror": _counted("row_ror", 1, lambda at, n: (at - n) % 16),
    "row_mirror": {"row_mirror": _in_groups(16, lambda at: 15 - at)},
    "row_half_mirror": {"row_half_mirror": _in_groups(8, lambda at: 7 - at)},
    "row_share": _counted("row_share", 0, lambda at, n: n),
    "row_newbcast": _counted("row_newbcast", 0, lambda at, n: n),
    "wave_shift": {
        "wave_shl:1": _in_groups(64, lambda at: at + 1),
        "wave_shr:1": _in_groups(64, lambda at: at - 1),
        "wave_rol:1": lambda lane: (lane + 1) % 64,
        "wave_ror:1": lambda lane: (lane - 1) % 64,
    },
    "row_bcast": {"row_bcast:15": lambda lane: lane - lane % 16 - 1, "row_bcast:31": lambda _: 31},
    "row_xmask": _counted("row_xmask", 0, lambda at, n: at ^ n),
}


def _bit_pattern(pattern: str) -> Route:
    def position(at: int) -> int:
        bits = zip(pattern, f"{at:05b}", strict=True)
        return int("".join({"p": b, "i": "10"[int(b)]}.get(rule, rule) for rule, b in bits), 2)

    return _in_groups(32, position)


SWIZZLES: dict[str, Route] = {
    "QUAD_PERM,2,0,3,3": selected((2, 0, 3, 3)),
    'BITMASK_PERM,"01pip"': _bit_pattern("01pip"),
    'BITMASK_PERM,"ip0i1"': _bit_pattern("ip0i1"),
    "BROADCAST,8,5": _in_groups(8, lambda at: 5),
    "BROADCAST,32,17": _in_groups(32, lambda at: 17),
    "SWAP,1": lambda lane: lane ^ 1,
    "SWAP,16": lambda lane: lane ^ 16,
    "REVERSE,4": _in_groups(4, lambda at: 3 - at),
    "REVERSE,32": _in_groups(32, lambda at: 31 - at),
    "ROTATE,0,5": _in_groups(32, lambda at: (at + 5) % 32),
    "ROTATE,1,11": _in_groups(32, lambda at: (at - 11) % 32),
    "FFT,0": _in_groups(32, lambda at: reverse(at, 5)),
    "FFT,16": _in_groups(16, lambda at: reverse(at, 4)),
    "FFT,28": _in_groups(4, lambda at: reverse(at, 2)),
}
