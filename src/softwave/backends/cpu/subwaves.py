"""Runs long stretches of arithmetic for one sub-wave after another, so that they spill less.

A wave's value takes up to 16 of the host's registers, so as whole vectors nearly every operation
would load its operands from the stack and store its result there. A stretch is as much code as has
one entry and one exit, and nothing that needs the whole wave (regions.py). The stores between
stretches remain the wave's, and keep its lanes in lockstep.

Narrower is not always faster: a wave's many registers are independent chains, which hide each
other's latency. So a stretch is only narrowed as far as it has parallelism of its own.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from softwave.backends.cpu.host import Host
from softwave.backends.cpu.region_copies import RegionCopy
from softwave.backends.cpu.regions import (
    Outline,
    Votes,
    dependent_on,
    lane_indices,
    split_block,
)
from softwave.ir.analyses.slices import backward_slice
from softwave.ir.flow import loops
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.ops import EFFECTS, Op
from softwave.ir.types import INT1

_PLAIN_EXITS = (Exit.JUMP, Exit.BRANCH, Exit.SWITCH)
_FREE = frozenset({Op.PART, Op.BITCAST, Op.TRUNC})
_LEAST_WORK, _WORK_PER_ROW = (
    30,
    8,
)  # in operations: with fewer, passing values costs more than is saved
_NARROWEST = 16
_OVERFLOW = 2  # some spills cost less than a second pass over the uniform work
_OPERATIONS_IN_FLIGHT = 15  # a latency of four cycles, in nearly four pipelines
_MOST_REGIONS = 32  # outlining one walks the whole function
_ITERATIONS = 8  # a guess for any loop


class _Stretch(NamedTuple):
    """Consecutive blocks, with the nodes of each that belong to it."""

    blocks: list[Block]
    nodes: list[list[Node]]


def _pieces(block: Block, needs_wave: Callable[[Node], bool]) -> list[list[Node]]:
    """Cuts a block at the nodes that need the whole wave, which are the pieces at odd positions.

    A pure node goes into the first piece that has its operands.
    """
    pieces: list[list[Node]] = [[]]
    place: dict[Node, int] = {}
    for node in block.nodes:
        if needs_wave(node):
            pieces += [[], []]
            place[node] = len(pieces) - 2
        elif node.op in EFFECTS:
            place[node] = len(pieces) - 1
        else:
            latest = max((place.get(arg, 0) for arg in node.args), default=0)
            place[node] = latest if node.op is Op.PART else latest + latest % 2
        pieces[place[node]].append(node)
    return pieces


def _next_join(blocks: list[Block], first: Block, is_plain: set[Block]) -> Block | None:
    """Returns the nearest block at which all ways from the end of the first meet again."""
    reach = first.index
    for block in blocks[first.index :]:
        if block is not first:
            sources = [each.index for each in block.predecessors]
            if min(sources) < first.index:
                return None
            if block.index >= reach and max(sources) < block.index:
                return block
            if block not in is_plain:
                return None
            reach = max(reach, max(sources) + 1)
        if block.exit not in _PLAIN_EXITS or any(x.index <= first.index for x in block.successors):
            return None
        reach = max(reach, *(each.index for each in block.successors))
    return None


def _stretches(
    function: Function, pieces: dict[Block, list[list[Node]]], excluded: set[Block]
) -> Iterator[_Stretch]:
    is_plain = {block for block in pieces if len(pieces[block]) == 1} - excluded
    blocks, index, taken = function.blocks, 0, 0  # how many of that block's pieces are done
    while index < len(blocks):
        block = blocks[index]
        own = [] if block in excluded else pieces[block][taken::2]
        yield from (_Stretch([block], [piece]) for piece in own[:-1])
        last = block
        while own and (join := _next_join(blocks, last, is_plain)) and join not in excluded:
            last = join
            if join not in is_plain:
                break
        rest = blocks[index + 1 : last.index + 1]
        if own:
            yield _Stretch([block, *rest], [own[-1], *(pieces[each][0] for each in rest)])
        index, taken = (last.index, 2) if rest else (index + 1, 0)


def _is_arithmetic(node: Node) -> bool:
    """A uniform choice does not count: it mostly indexes registers, and becomes a switch."""
    is_free = node.op in _FREE or (node.op is Op.SELECT and not node.condition.varying)
    return node.varying and node.type.bits > 1 and not is_free


def _pressure(nodes: list[Node]) -> int:
    """Returns the most bits of a lane that are live at once, as far as these nodes show."""
    used = {arg for node in nodes for arg in node.args}
    live = {node for node in nodes if node not in used and node.varying}
    bits = most = sum(node.type.bits for node in live)
    for node in reversed(nodes):
        born = {arg for arg in node.args if arg.varying} - live
        bits += sum(arg.type.bits for arg in born) - (node.type.bits if node in live else 0)
        live |= born
        most = max(most, bits)
    return most


def _parallelism(nodes: list[Node]) -> float:
    """Returns how many bits of a lane are computed for each step of the longest chain."""
    length: dict[Node, int] = {}
    for node in nodes:
        before = max((length.get(arg, 0) for arg in node.args), default=0)
        length[node] = before + _is_arithmetic(node)
    return sum(node.type.bits for node in nodes if _is_arithmetic(node)) / max(length.values())


def _best_width(
    stretch: _Stretch, work: set[Node], depth: Counter[Block], lanes: int, host: Host
) -> int:
    """Halves the width while the hottest block spills, and would still hide its latencies."""
    base = min(depth[block] for block in stretch.blocks)
    weighed = (
        (sum(map(_is_arithmetic, own)) * _ITERATIONS ** (depth[block] - base), own)
        for block, nodes in zip(stretch.blocks, stretch.nodes, strict=True)
        for own in [[node for node in nodes if node in work]]
    )
    weight, hottest = max(weighed, key=lambda pair: pair[0])
    if weight < _LEAST_WORK:
        return lanes
    live, busy = (each(hottest) / host.vector_bits for each in (_pressure, _parallelism))
    while (
        lanes > _NARROWEST
        and lanes * live > _OVERFLOW * host.vector_registers
        and lanes // 2 * busy >= _OPERATIONS_IN_FLIGHT
    ):
        lanes //= 2
    return lanes


def _owes_nothing_to_loads(value: Node) -> bool:
    sources = backward_slice([value], lambda node: node.varying and node.op not in EFFECTS)
    return value.varying and not any(node.varying and node.op in EFFECTS for node in sources)


def _spoils_accesses(region: Outline, looping: set[Block], indices: set[Node]) -> bool:
    """Returns whether sub-waves would make regular accesses slower.

    In a loop, each would skip through memory that the wave reads in order. And an address that may
    yet prove to be affine cannot once it has passed through a row.
    """
    inside = region.inside
    loads = (node for block in looping for node in block.nodes if node.op is Op.LOAD)
    streamed = [node.address for node in loads if not node.access.space.is_local]
    addresses = (node.address for node in inside if node.op in EFFECTS)
    sources = backward_slice(addresses, lambda node: node in inside and node.op not in EFFECTS)
    passed = [node for node in sources if node not in inside and node not in indices]
    return any(map(_owes_nothing_to_loads, streamed + passed))


def _is_worth_outlining(
    function: Function, region: Outline, votes: Votes, indices: set[Node]
) -> bool:
    inside, looping = region.inside, set().union(*loops(region.blocks).values())
    operands = {arg for node in inside for arg in node.args if arg.varying} - inside - indices
    rows = len(operands) + len(region.used_after(function, votes))
    work = sum(
        _ITERATIONS if block in looping else 1
        for block in region.blocks
        for node in block.nodes
        if node in inside and _is_arithmetic(node)
    )
    has_work = work >= _WORK_PER_ROW * rows
    return has_work and not _spoils_accesses(region, looping, indices)


def _isolate(function: Function, stretch: _Stretch, votes: Votes, work: set[Node]) -> Outline:
    """Gives the stretch blocks of its own. Its first and last must list their nodes by pieces."""

    def split(block: Block, start: int) -> Block:
        tail = split_block(block, start)
        if block in votes:
            votes[tail] = votes.pop(block)
        after = block.index + 1
        function.set_blocks([*function.blocks[:after], tail, *function.blocks[after:]])
        return tail

    (source, *_, last), (head, *_, end) = stretch.blocks * 2, stretch.nodes * 2
    join = split(last, last.nodes.index(end[-1]) + 1 if end else 0)
    split(source, source.nodes.index(head[0]) if head else len(source.nodes))
    blocks = function.blocks[source.index + 1 : join.index]
    inside = dependent_on(blocks, work)
    return Outline(source, blocks, join, inside)


def _has_uniform_results(function: Function, region: Outline, votes: Votes) -> bool:
    """Returns whether a uniform value leaves it that may depend on a sub-wave's votes."""
    uniform = [node for node in region.used_after(function, votes) if not node.varying]
    sources = backward_slice(uniform, region.inside.__contains__)
    chosen = any(node.op is Op.PHI and node in region.inside for node in sources)
    return chosen and any(block in votes for block in region.blocks)


def outline_stretches(
    function: Function,
    votes: Votes,
    needs_wave: Callable[[Node], bool],
    excluded: set[Block],
    host: Host,
) -> list[RegionCopy]:
    """Returns the narrower functions, whose votes have yet to be restored."""
    indices, lanes = lane_indices(function), function.wave_size
    work = {x for x in function.nodes() if x.varying and x.args and not x.crosses_lanes} - indices
    depth = Counter(block for body in loops(function.blocks).values() for block in body)
    pieces = {block: _pieces(block, needs_wave) for block in function.blocks}
    widths = [
        (stretch, _best_width(stretch, work, depth, lanes, host))
        for stretch in _stretches(function, pieces, excluded)
    ]
    chosen = [(stretch, width) for stretch, width in widths if width < lanes][:_MOST_REGIONS]
    for block in {stretch.blocks[end] for stretch, _ in chosen for end in (0, -1)}:
        block.nodes = [node for piece in pieces[block] for node in piece]
    copies = []
    for stretch, width in reversed(chosen):  # splitting a block leaves its earlier pieces in it
        region = _isolate(function, stretch, votes, work)
        is_wanted = _is_worth_outlining(function, region, votes, indices)
        if not is_wanted or _has_uniform_results(function, region, votes):
            continue
        source, blocks, join, inside = region
        region.close(function, votes)
        copies.append(copy := RegionCopy(function, width, indices))
        copy.copy(region, votes)
        source.nodes += [node for block in blocks for node in block.nodes if node not in inside]
        source.nodes.append(everywhere := function.draft(Op.CONST, INT1, attr=1))
        for phi, value in copy.run_in(source, everywhere).items():
            function.edit(phi, Op.COPY, value)
        source.successors, join.predecessors = [join], [source]
        function.set_blocks([*function.blocks[: source.index + 1], *function.blocks[join.index :]])
        for block in blocks:
            votes.pop(block, None)
    return copies
