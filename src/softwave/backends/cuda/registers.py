"""Keeps cold code, such as `assert` and `printf`, from setting a kernel's count of registers."""

from __future__ import annotations

from softwave.arithmetic import align_up
from softwave.backends.llvm.emitter import LEAVES
from softwave.ir.flow import loops
from softwave.ir.graph import Block, Node
from softwave.ir.ops import ACCESSES

_FEWEST, _MOST = 40, 255
_REGISTER_FILE = 1 << 16  # of a multiprocessor
_FOR_SCHEDULING = 16  # and for addresses, unrolled loops and the insides of routines


def most_live_dwords(placed: dict[Block, list[Node]], width: int) -> int:
    """Returns the register pressure of the blocks that are not cold, by liveness among them."""
    hot = [block for block in placed if not block.is_cold]
    live_in: dict[Block, set[Node]] = {}
    most, settled = 0, False

    def dwords(node: Node) -> int:
        return (
            (node.op not in LEAVES) * (node.type.bits + 24) // 32 * (width if node.varying else 1)
        )

    while not settled:
        settled = True
        for block in reversed(hot):
            live = set().union(*(live_in.get(each, ()) for each in block.successors))
            live.update(
                x.incoming(phi, block) for x in block.successors if not x.is_cold for phi in x.phis
            )
            pressure = sum(map(dwords, live))
            for node in reversed(placed[block]):
                most = max(most, pressure)
                born = set(node.args) - live
                pressure += sum(map(dwords, born)) - (node in live) * dwords(node)
                live |= born
                live.discard(node)
            live.difference_update(block.phis)
            settled &= live_in.get(block) == live
            live_in[block] = live
    return most


def register_limit(placed: dict[Block, list[Node]], width: int, threads: int) -> int | None:
    """Returns a limit under which only cold code should spill, if a block of threads needs one.

    There is none where a hot loop holds cold code, as the driver would spill the loop's own values.
    """
    cold = {x for x in placed if x.is_cold and any(node.op in ACCESSES for node in placed[x])}
    if not cold or any(cold & body for x, body in loops(list(placed)).items() if not x.is_cold):
        return None
    limit = max(align_up(most_live_dwords(placed, width) * 5 // 4 + _FOR_SCHEDULING, 8), _FEWEST)
    return limit if limit <= min(_MOST, _REGISTER_FILE // align_up(threads, 128)) else None
