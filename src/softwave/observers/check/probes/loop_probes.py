"""Probes the loops that may wait for another wave, so that a deadlock can be told from progress."""

from __future__ import annotations

from collections.abc import Sequence

from softwave.ir.graph import Function
from softwave.ir.ops import Op
from softwave.ir.simplifier import SimplifyingBuilder
from softwave.ir.types import INT1, INT32
from softwave.observers.check.probes.probing import add_probe, dwords_of
from softwave.observers.check.probes.waiting import WaitingLoop, latches_around

_ODD_FACTOR = 0x9E3779B1


def probe_loops(function: Function, loops: Sequence[WaitingLoop]) -> None:
    counted = [loop for loop in loops if not loop.may_time_out]
    for loop in counted:
        _count_iterations(function, loop)
    for latch in latches_around(function, counted):
        b = SimplifyingBuilder(function, latch)
        add_probe(b, "check_advance", latch.pc, b.const(INT1, 1))


def _count_iterations(function: Function, loop: WaitingLoop) -> None:
    """Ends each iteration with a hash of the loop's variables, to tell if it makes progress."""
    for latch in loop.latches:
        # A new builder, as another may know an equal node that is listed in a later block.
        b = SimplifyingBuilder(function, latch)
        digest = b.const(INT32, 0)
        for phi in loop.variables:
            for dword in dwords_of(b, loop.header.incoming(phi, latch)):
                digest = b.binary(Op.MUL, b.binary(Op.XOR, digest, dword), _ODD_FACTOR)
                digest = b.binary(Op.XOR, digest, b.binary(Op.LSHR, digest, 15))
        add_probe(b, "check_iteration", latch.pc, b.const(INT1, 1), digest)
