"""Known bits of phis."""

from __future__ import annotations

from softwave.ir.analyses.counters import counter_bits
from softwave.ir.graph import Function, Node
from softwave.ir.known_bits import low_zeros, possible_bits
from softwave.ir.ops import Op
from softwave.ir.passes.phis import blocks_of_phis
from softwave.ir.types import INT32, INT64


def infer_known_bits(function: Function) -> None:
    """Finds the bits that stay 0 around loops, which make an address aligned and in range."""
    home = blocks_of_phis(function)
    phis = [phi for phi in home if phi.type in (INT32, INT64)]
    if not phis:
        return
    for phi in phis:
        if (bits := counter_bits(home[phi], phi)) is not None:
            phi.bits &= bits
    before = {node: node.bits for node in function.nodes()}
    for phi in phis:
        phi.bits &= -16
    while True:
        for node in before:
            if node.op is not Op.PHI and node.args:
                node.bits = before[node] & _bits_afresh(node)
        settled = True
        for phi in phis:
            zeros = min(low_zeros(arg.bits) for arg in (phi, *phi.args) if arg.op is not Op.UNDEF)
            if zeros < low_zeros(phi.bits):
                phi.bits, settled = before[phi] >> zeros << zeros, False
        if settled:
            return


def _bits_afresh(node: Node) -> int:
    node.bits = node.type.mask
    return possible_bits(node)
