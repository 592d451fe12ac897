"""Pointer provenance: finds the kernel arguments from which the addresses of its stores derive.

A load from any other array cannot race within its dispatch, which native/stamps.c makes use
of. A wrong answer can only hide a race.
"""

from __future__ import annotations

from softwave.ir.flow import reverse_post_order
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.inputs import IMAGE
from softwave.ir.ops import ACCESSES, PINNED, Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.types import INT64
from softwave.observers.check.sites import CheckSite, Flags

_THE_IMAGE = -1  # in place of a position in the launch block
_PASSING_ON = frozenset(
    {Op.ADD, Op.SUB, Op.AND, Op.OR, Op.XOR, Op.PHI, Op.COPY, Op.BITCAST, Op.HIGH, Op.WRITE_LANE}
    | {Op.UMIN, Op.UMAX, Op.SMIN, Op.SMAX, Op.ADD_HIGH, Op.SUB_HIGH}
)
_LOADING = frozenset({Op.PART, Op.LOAD, Op.ATOMIC})
_NOT_PLAIN = Flags.SYNCHRONISES | Flags.POLLS
_OF_GLOBAL_MEMORY = ("check_read_global", "check_write_global")


def _bases_of(address: Node, through_loads: bool = False) -> set[int] | None:
    """Returns the positions of the pointers that an address may add to, or None if unknown.

    Where a pointer is taken apart, only its high half is followed.
    """
    bases, pending, seen = set(), [address], {address}
    for node in pending:
        operands: tuple[Node, ...] = ()
        if node.op is Op.LAUNCH_WORD:
            bases.add(node.position if node.type is INT64 else max(node.position - 4, 0))
        elif node.op is Op.INPUT and node.input is IMAGE:
            bases.add(_THE_IMAGE)
        elif node.op in _PASSING_ON:
            operands = node.args
        elif node.op in (Op.SELECT, Op.PACK):
            operands = node.args[1:]
        elif node.op in (Op.READ_LANE, Op.PERMUTE) or (through_loads and node.op in _LOADING):
            operands = node.args[:1]
        elif node.op is Op.PART or node.op in PINNED:
            return None
        pending += (each for each in operands if each not in seen)
        seen.update(operands)
    return bases or None


def _calls_host(function: Function, access: Node) -> bool:
    return _bases_of(access.address, through_loads=True) == {function.hostcall_position}


def library_accesses(function: Function) -> set[Node]:
    """Returns the accesses by which `printf` and `assert` talk to the host, which need no check.

    They are not the stores of what is printed, which may be undefined, unless the wave is to fail.
    Then the loads of its message are among them too.
    """
    if function.hostcall_position is None:
        return set()
    end, ending = Block(0), [block for block in function.blocks if block.exit is Exit.END]
    may_end = set(reverse_post_order(end, lambda x: ending if x is end else x.predecessors))
    found = set()
    for block in (each for each in function.blocks if each.is_cold):
        for node in (each for each in block.nodes if each.op in ACCESSES):
            if node.access.space.is_local:
                continue
            if _calls_host(function, node):
                is_needless = node.op is not Op.STORE or block not in may_end
            else:
                is_text = node.op is Op.LOAD and not node.access.coherent and block not in may_end
                is_needless = is_text and _bases_of(node.address) == {_THE_IMAGE}
            if is_needless:
                found.add(node)
    return found


def _written_pointers(function: Function) -> set[int] | None:
    written: set[int] = set()
    for node in function.nodes():
        if node.op in (Op.STORE, Op.ATOMIC) and not node.access.space.is_local:
            if bases := _bases_of(node.address):
                written |= bases
            elif not _calls_host(function, node):
                return None
    return written


@ir_pass("check-provenance")
def allow_stamps(function: Function, sites: list[CheckSite]) -> None:
    """Adds a site for each pointer, and tells the global stores and plain loads of those."""
    if (written := _written_pointers(function)) is None:
        return
    loads = (node for node in function.nodes() if node.op is Op.LOAD)
    read = (_bases_of(load.address) or () for load in loads if not load.access.space.is_local)
    first = len(sites)
    for position in sorted(written.union(*read)):
        size = 0 if position == _THE_IMAGE else 8
        flags = int(Flags.WRITES) if position in written else 0
        sites.append(CheckSite(0, "pointer", max(position, 0), size=size, flags=flags))
    for node in function.nodes():
        if node.op is Op.PROBE and node.probe.function in _OF_GLOBAL_MEMORY:
            site = sites[node.probe.site]
            if site.flags & Flags.WRITES or not site.flags & _NOT_PLAIN:
                flags = site.flags | int(Flags.STAMPS)
                sites[node.probe.site] = site._replace(low=first, high=len(sites), flags=flags)
