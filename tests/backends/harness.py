"""Looks into the IR and the code of kernels, without running them."""

import functools
from pathlib import Path

from softwave.codeobject.bundle import find_code_objects
from softwave.codeobject.code_object import Kernel
from softwave.ir.folding import fold
from softwave.ir.graph import Function, Node
from softwave.ir.ops import Op
from softwave.lift.lifter import lift
from softwave.lift.variant import variant_for
from softwave.targets import find_gpu
from softwave.toolchain import compile_code_object

GPU = find_gpu("gfx1151")
BLOCK = (64, 1, 1)


def nodes_of(function: Function, op: Op) -> list[Node]:
    return [node for node in function.nodes() if node.op is op]


def evaluate(node: Node, given: dict[Node, int]) -> int:
    """Returns the value of a uniform integer that depends only on the given nodes."""
    if node in given:
        return given[node]
    if node.op is Op.CONST:
        return node.value
    args = tuple(Node(Op.CONST, x.type, (), evaluate(x, given), False, 0) for x in node.args)
    return fold(node.op, node.type, args, 1)


@functools.cache
def kernel_named(name: str, level: str = "-O3") -> Kernel:
    """Returns one of kernels.hip."""
    source = Path(__file__).with_name("kernels.hip").read_text()
    (compiled,) = find_code_objects(compile_code_object(source, GPU, [level]), GPU)
    return compiled.kernels[name]


def lifted(name: str, level: str = "-O3") -> Function:
    kernel = kernel_named(name, level)
    return lift(kernel, GPU, variant_for(kernel, BLOCK, kernel.descriptor.kernarg_bytes))
