"""Uniformity (divergence) analysis of phis, which the lifter makes varying for every VGPR.

It is optimistic: a value varies only if it depends on a source of divergence. Branches are uniform,
so data dependence is all that counts. The rebuild afterwards makes the phis' users uniform too.
"""

from __future__ import annotations

from softwave.ir.analyses.slices import forward_slice
from softwave.ir.graph import Function
from softwave.ir.ops import EFFECTS, Op, Uniformity
from softwave.ir.passes.manager import ir_pass

SOURCES_OF_DIVERGENCE = EFFECTS | {op for op in Op if op.signature.uniformity is Uniformity.VARYING}


@ir_pass("uniformity")
def infer_uniformity(function: Function) -> None:
    nodes = [node for node in function.nodes() if node.varying]
    varying = forward_slice((node for node in nodes if node.op in SOURCES_OF_DIVERGENCE), nodes)
    for phi in function.phis():
        if phi.varying and phi not in varying:
            phi.varying = False
            function.edited.add(phi)
