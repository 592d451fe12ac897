"""Atomics: the addresses are checked for the wave, and a function for each update does the rest.

That function finds each lane's offset and operands in the group, and leaves the old values there.
Lanes that share an address update it in the order of their numbers. A locked instruction costs
some twenty plain ones, so in memory that other threads may reach they do so together: their updates
are applied in turn to one loaded value, and one compare-and-swap stores the result. If that is what
was loaded, as after a failed comparison or for most minima, the load was the whole atomic.
"""

from __future__ import annotations

from enum import Enum

from softwave.backends.cpu.accesses import WaveAccess, rematerialise_address
from softwave.backends.cpu.bounds import within_bounds
from softwave.backends.cpu.native_library import MAX_LANES
from softwave.backends.cpu.records import LaneAddresses
from softwave.backends.cpu.vectors import VectorEmitter
from softwave.backends.cpu.waves import GROUP, ROW_ALIGNMENT, WaveEmitter, data_row, group_member
from softwave.backends.llvm.values import (
    FALSE,
    I32,
    I64,
    NO_VALUE,
    PTR,
    TRUE,
    LlvmValue,
    scalar_type,
    vector,
)
from softwave.ir.attributes import Space
from softwave.ir.graph import Atomic, Node

_BASE, _MASK = PTR.local("base"), I64.local("mask")
_RESULT_ROW = 4  # after two operands of 64 bits


class _Addresses(Enum):
    """What the group holds for each lane."""

    POINTERS = "pointers"
    OFFSETS = "offsets"  # from the base
    NOTHING = "uniform"  # all use the base


def _without_first(out: VectorEmitter, lanes: LlvmValue) -> LlvmValue:
    return out.binary("and", lanes, out.binary("sub", lanes, 1))


class _UpdateWriter:
    """Writes the function for one update."""

    def __init__(self, out: VectorEmitter, atomic: Atomic, lanes: int, form: _Addresses) -> None:
        self._out, self._atomic, self._lanes, self._form = out, atomic, lanes, form
        self._type = scalar_type(atomic.update.parameters[0])

    def _element(self, row: LlvmValue, lane: LlvmValue, size: int) -> LlvmValue:
        return self._out.offset(row, self._out.binary("mul", lane, size))

    def _operands(self, lane: LlvmValue) -> list[LlvmValue]:
        out, size = self._out, self._type.bits // 8
        first = self._element(data_row(out, 0), lane, size)
        rows = range(len(self._atomic.update.parameters) - 1)
        return [out.load(self._type, out.offset(first, row * size * MAX_LANES)) for row in rows]

    def _give(self, lane: LlvmValue, old: LlvmValue) -> None:
        out = self._out
        out.store(old, self._element(data_row(out, _RESULT_ROW), lane, self._type.bits // 8))

    def _updated(self, lane: LlvmValue, old: LlvmValue) -> LlvmValue:
        self._give(lane, old)
        return self._out.apply(self._atomic.update, [old, *self._operands(lane)])[0]

    def _offset(self, lane: LlvmValue) -> LlvmValue:
        return self._out.load(I32, self._element(group_member(self._out, "addresses"), lane, 4))

    def _address(self, lane: LlvmValue) -> LlvmValue:
        out = self._out
        if self._form is _Addresses.POINTERS:
            # Lanes that are out of LDS's range all point here, and each must read 0.
            out.store(I64.constant(0), group_member(out, "spare"))
            return out.load(PTR, self._element(group_member(out, "addresses"), lane, 8))
        return _BASE if self._form is _Addresses.NOTHING else out.offset(_BASE, self._offset(lane))

    def write_for_lds(self) -> None:
        """Only the workgroup's own thread touches it."""
        out = self._out
        with out.each_lane(_MASK) as lane:
            address = self._address(lane)
            out.store(self._updated(lane, out.load(self._type, address, volatile=True)), address)

    def _swap(self, address: LlvmValue, lanes: LlvmValue, may_only_load: LlvmValue) -> None:
        """Applies the updates of some lanes, of which there is at least one."""
        out = self._out
        retry, update, updated, swap, done = map(
            out.fresh, ("retry", "update", "updated", "swap", "done")
        )
        out.jump(retry)
        out.start(retry)
        type = self._type
        old = out.emit(type, f"load atomic {type}, {address} acquire, align {type.bits // 8}")
        out.jump(update)
        out.start(update)
        value, waiting = out.phi((old, retry)), out.phi((lanes, retry))
        new = self._updated(out.intrinsic("cttz", waiting.value, TRUE), value.value)
        rest = _without_first(out, waiting.value)
        value.add(new, out.label)
        waiting.add(rest, out.label)
        out.branch(out.test("ne", rest, 0), update, updated)
        out.start(updated)
        out.branch(out.binary("and", out.test("eq", new, old), may_only_load), done, swap)
        out.start(swap)
        outcome = out.compare_exchange(address, old, new, "seq_cst seq_cst")
        out.branch(out.member(outcome, 1), done, retry)
        out.start(done)

    def write_for_shared_memory(self, has_release: bool) -> None:
        """After a release, a load must not pass earlier stores, so the first update is locked."""
        out, native = self._out, self._atomic.native
        offsets = out.load(vector(self._lanes, I32), group_member(out, "addresses"), ROW_ALIGNMENT)
        out.branch(out.test("ne", _MASK, 0), "next", "done")
        out.start("next")
        left = out.phi((_MASK, "entry"))
        may_only_load = out.phi((FALSE if has_release else TRUE, "entry"))
        lane, others = out.intrinsic("cttz", left.value, TRUE), _without_first(out, left.value)
        address, own = self._address(lane), out.binary("xor", left.value, others)
        sharers = others if self._form is _Addresses.NOTHING else I64.constant(0)
        if self._form is _Addresses.OFFSETS:
            offset = out.shuffle(out.assemble([self._offset(lane)]), [0] * self._lanes)
            same = out.as_bits(out.test("eq", offsets, offset))
            sharers = out.binary("and", out.cast("zext", same, I64), others)

        def alone() -> list[LlvmValue]:  # the next lane then need not wait for the comparison
            if native and native.value in out.host.atomic_instructions:
                self._give(
                    lane, out.atomic(native.value, address, self._operands(lane)[0], "seq_cst")
                )
            else:
                self._swap(address, own, may_only_load.value)
            return [others]

        def together() -> list[LlvmValue]:
            self._swap(address, out.binary("or", own, sharers), may_only_load.value)
            return [out.binary("xor", others, sharers)]

        [later] = out.either(out.test("eq", sharers, 0), alone, together, hint="")
        left.add(later, out.label)
        may_only_load.add(TRUE, out.label)
        out.branch(out.test("ne", later, 0), "next", "done")
        out.start("done")


def _update(out: WaveEmitter, node: Node, form: _Addresses, base: LlvmValue) -> list[LlvmValue]:
    in_lds, atomic = node.access.space is Space.LDS, node.atomic
    name = f"{atomic.update.name}_{'lds' if in_lds else 'shared'}_{form.value}{out.width}"
    if name not in out.module:
        inner = out.sibling(1)
        writer = _UpdateWriter(inner, atomic, out.width, form)
        inner.start("entry")
        if in_lds:
            writer.write_for_lds()
        else:
            writer.write_for_shared_memory(out.traits.has_release)
        inner.ret()
        inner.define_local(name, NO_VALUE, [GROUP, _BASE, _MASK])
    for index, value in enumerate(node.data):
        row = group_member(out, "data", index * node.access.size * MAX_LANES)
        out.store(out.wide(value), row, ROW_ALIGNMENT)
    out.call_local(name, [], GROUP, base, out.mask_of(node.active))
    return []


def write_atomic(out: WaveEmitter, node: Node) -> LlvmValue:
    """Returns the old values."""
    access = WaveAccess(out, node)

    def by_helper() -> list[LlvmValue]:
        if access.space.is_local:  # the helper makes pointers in their place
            out.pass_addresses(out.cast("zext", out.wide(node.address), I64))
        space, size = I32.constant(access.space.value), I32.constant(access.size)
        out.call_helper(NO_VALUE, "sw_resolve", node, space, size)
        return _update(out, node, _Addresses.POINTERS, PTR.poison)

    def lane_by_lane() -> list[LlvmValue]:
        out.pass_addresses(rematerialise_address(out, node))
        return by_helper()

    def at_offsets(addresses: LaneAddresses) -> list[LlvmValue]:
        out.pass_addresses(addresses.offsets)
        return _update(out, node, _Addresses.OFFSETS, addresses.base)

    is_lone = out.width == 1 and access.space is Space.GLOBAL
    if node.access.rare or access.space is Space.SCRATCH or not (out.traits.gathers or is_lone):
        lane_by_lane()
    elif (node.address.varying and not is_lone) or access.space is Space.LDS:
        within_bounds(access, at_offsets, by_helper)
    else:
        address = out.operand(node.address)
        out.either(
            access.is_reachable(address, access.size),
            lambda: _update(out, node, _Addresses.NOTHING, out.cast("inttoptr", address, PTR)),
            lane_by_lane,
        )
    return out.load(out.per_lane(scalar_type(node.type)), data_row(out, _RESULT_ROW), ROW_ALIGNMENT)
