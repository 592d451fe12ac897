"""Known bits of phis, which show an address in a loop to be aligned and in range.

A counter is bounded by its trip count. Alignment is optimistic: each phi is taken to be a multiple
of 16, and loses low zeros until its inputs agree.
"""

from __future__ import annotations

from softwave.ir.analyses.trip_counts import counter_bits
from softwave.ir.graph import Function
from softwave.ir.known_bits import low_zeros, possible_bits
from softwave.ir.ops import Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.types import INT32, INT64


@ir_pass("known-bits")
def infer_known_bits(function: Function) -> None:
    home = function.phis()
    phis = [phi for phi in home if phi.type in (INT32, INT64)]
    if not phis:
        return
    for phi in phis:
        if (bits := counter_bits(home[phi], phi)) is not None:
            phi.bits &= bits
    before = {node: node.bits for node in function.nodes()}
    for phi in phis:
        phi.bits &= -16
    derived = [node for node in before if node.args and node not in home]
    while True:
        for node in derived:
            node.bits = before[node] & possible_bits(node)
        settled = True
        for phi in phis:
            zeros = min(low_zeros(arg.bits) for arg in (phi, *phi.args) if arg.op is not Op.UNDEF)
            # The phi may already be known to have more low zeros than its inputs show.
            if (bits := before[phi] >> zeros << zeros) & ~phi.bits:
                phi.bits, settled = bits, False
        if settled:
            return
