"""The IR as text, for dumps and for the verifier's messages.

    block 1 at 0x1a4, from 0, 1:
      %7 = phi i32 %3, %9 ; bits 0xfc
      %8 = add varying i32 %2, %7
      branch %10 to 1, 2

A node shows its known bits where it has any.
"""

from __future__ import annotations

from collections.abc import Iterator

from softwave.ir.attributes import Fence, Input, Probe
from softwave.ir.graph import Access, Block, Function, Node, RegionBody
from softwave.ir.ops import Op


def _names(nodes: tuple[Node, ...]) -> str:
    return ", ".join(f"%{node.serial}" for node in nodes)


def _attribute_words(node: Node) -> Iterator[str]:
    match node.attr:
        case None | RegionBody():
            pass
        case Access() as access:
            yield f"{access.space.name.lower()}, {access.size} bytes, at {access.pc:#x}"
            if access.coherent:
                yield "coherent"
            if access.rare:
                yield "rare"
            if access.in_frame:
                yield "in frame"
            if access.atomic:
                yield access.atomic.update.name
        case Probe(function, site):
            yield f"{function}, site {site}"
        case Input() | Fence() as named:
            yield named.name.lower()
        case int(bits) if node.op is Op.CONST:
            yield hex(bits)
        case other:
            yield str(other)
    if affine := node.affine:
        yield f"affine {affine.offsets}"


def node_text(node: Node) -> str:
    words = [f"%{node.serial} =", node.op.value]
    if node.varying:
        words.append("varying")
    words += [node.type.name, _names(node.args)]
    if attribute := ", ".join(_attribute_words(node)):
        words.append(f"[{attribute}]")
    if node.bits != node.type.mask and node.op not in (Op.CONST, Op.LANES):
        words.append(f"; bits {node.bits:#x}")
    return " ".join(filter(None, words))


def _numbers(blocks: list[Block]) -> str:
    return ", ".join(str(block.index) for block in blocks)


def _block_lines(block: Block) -> Iterator[str]:
    sources = f", from {_numbers(block.predecessors)}" if block.predecessors else ""
    yield f"block {block.index} at {block.pc:#x}{sources}:"
    for node in (*block.phis, *block.nodes):
        yield f"  {node_text(node)}"
        if isinstance(node.attr, RegionBody):
            yield from (f"    {line}" for line in function_text(node.attr.function).splitlines())
    condition = f" %{block.condition.serial}" if block.condition else ""
    cases = f" [{', '.join(map(hex, block.cases))}]" if block.cases else ""
    targets = f" to {_numbers(block.successors)}" if block.successors else ""
    yield f"  {block.exit.name.lower()}{condition}{cases}{targets}"


def function_text(function: Function) -> str:
    lines = [f"function {function.name}, wave{function.wave_size}"]
    for block in function.blocks:
        lines += _block_lines(block)
    if function.results:
        lines.append(f"  results {_names(function.results)}")
    return "\n".join(lines)
