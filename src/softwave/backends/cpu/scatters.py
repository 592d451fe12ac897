"""Stores of a run of lanes, into memory that is known to be reachable, and those not affine.

Only the active lanes' own bytes are written. Where lanes collide, the highest one's value stays.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from softwave.backends.cpu.accesses import WaveAccess
from softwave.backends.cpu.bounds import runs_in_order, where_lanes_agree, within_bounds
from softwave.backends.cpu.records import LaneAddresses, Records
from softwave.backends.llvm.instructions import Arm
from softwave.backends.llvm.values import I1, I32, I64, LlvmValue, constant_vector, integer
from softwave.ir.attributes import Space
from softwave.ir.matching import is_const

_MOST_LANES_WITHOUT_BRANCHES = 16


class RunStore(NamedTuple):
    """The part of a store that belongs to some neighbouring lanes."""

    access: WaveAccess
    lanes: range
    fields: Sequence[LlvmValue]  # of the whole wave; a lane's follow each other in memory

    def _active_bits(self) -> LlvmValue:
        out = self.access.out
        bits = out.binary("lshr", out.bits_of(self.access.node.active), self.lanes.start)
        return out.cast("trunc", bits, integer(len(self.lanes)))

    def _by_mask(self, for_all: Arm, for_some: Arm) -> list[LlvmValue]:
        if is_const(self.access.node.active, 1):
            return for_all()
        out = self.access.out
        return out.either(out.test("eq", self._active_bits(), -1), for_all, for_some, hint="")

    def _records(self) -> Records:
        out = self.access.out
        return Records(out, [out.shuffle(field, self.lanes) for field in self.fields])

    def _from_active_lanes(self, addresses: LaneAddresses) -> list[LlvmValue]:
        out = self.access.out
        bits = out.binary("lshr", out.mask_of(self.access.node.active), self.lanes.start)
        self._records().store_some(addresses, out.binary("and", bits, (1 << len(self.lanes)) - 1))
        return []

    def scatter(self, addresses: LaneAddresses) -> list[LlvmValue]:
        """Stores at any addresses, which are those of these lanes."""
        out, size = self.access.out, len(self.fields) * self.fields[0].type.bits // 8

        def mask() -> LlvmValue:
            return out.shuffle(out.wide(self.access.node.active), self.lanes)

        def for_all() -> list[LlvmValue]:
            self._records().store_all(addresses.pointers(out))
            return []

        def for_most() -> list[LlvmValue]:
            self._records().store_most(addresses, mask())
            return []

        def for_some() -> list[LlvmValue]:
            count = out.intrinsic("ctpop", self._active_bits())
            are_many = out.test("ugt", count, len(self.lanes) // 3)
            return out.either(
                are_many, for_most, partial(self._from_active_lanes, addresses), hint=""
            )

        if out.host.has_fast_gathers and size in (4, 8):
            pointers = out.offset(addresses.base, addresses.offsets)
            out.scatter(self._records().as_integers(), pointers, mask())
            return []
        if addresses.constants or is_const(self.access.node.active, 1):
            return self._by_mask(for_all, for_some)
        # A loop over a few lanes mispredicts its end, and that takes longer than their stores.
        return for_most() if len(self.lanes) <= _MOST_LANES_WITHOUT_BRANCHES else for_some()

    def store_stretch(self, addresses: LaneAddresses) -> list[LlvmValue]:
        """Stores at distinct, known multiples of the element's size, as one shuffled vector."""
        access, out = self.access, self.access.out
        # For each element of the stretch that is written: where it is in the concatenated fields.
        sources = {
            offset // access.unit + index: index * out.width + lane
            for lane, offset in zip(self.lanes, addresses.constants, strict=True)
            for index in range(len(self.fields))
        }
        places = range(max(sources) + 1)

        def value() -> LlvmValue:
            return out.shuffle(
                out.concatenate([*self.fields]), [sources.get(at, 0) for at in places]
            )

        owners = [sources[at] % out.width if at in sources else None for at in places]

        def for_all() -> list[LlvmValue]:
            if len(sources) == len(places):
                out.store(value(), addresses.base)
            else:
                self._store_masked(
                    value(), addresses, constant_vector(I1, (int(x is not None) for x in owners))
                )
            return []

        def for_some() -> list[LlvmValue]:
            if access.space is not Space.LDS and access.unit not in out.host.masked_store_bytes:
                return self._from_active_lanes(addresses)
            self._store_masked(value(), addresses, self._mask(owners))
            return []

        is_cheap = out.host.has_predication or access.space is Space.LDS
        if is_cheap and len(places) == len(self.lanes) and access.node.active.varying:
            return for_some()
        return self._by_mask(for_all, for_some)

    def _mask(self, owners: list[int | None]) -> LlvmValue:
        """Returns whether each element has a lane that is active."""
        out, active = self.access.out, self.access.node.active
        if owners == [*self.lanes]:
            return out.shuffle(out.wide(active), self.lanes)
        # LLVM would shuffle Booleans one by one, so each element tests its own bit instead.
        type = I64 if self.access.unit == 8 else I32
        length, mask, pieces = out.host.vector_bits // type.bits, out.mask_of(active), []
        for at in range(0, len(owners), length):
            own = [*owners[at : at + length], *[None] * length][:length]
            lanes = [lane for lane in own if lane is not None] or [0]
            first = min(lanes) & -type.bits
            element = type if max(lanes) - first < type.bits else I64
            bits = out.cast("trunc", out.binary("lshr", mask, first), element)
            wanted = constant_vector(element, (0 if x is None else 1 << x - first for x in own))
            everywhere = out.shuffle(out.assemble([bits]), [0] * length)
            pieces.append(out.test("ne", out.binary("and", everywhere, wanted), 0))
        return out.shuffle(out.concatenate(pieces), range(len(owners)))

    def _store_masked(self, value: LlvmValue, addresses: LaneAddresses, mask: LlvmValue) -> None:
        out = self.access.out
        if out.host.has_predication or self.access.space is not Space.LDS:
            out.masked_store(value, addresses.base, mask)
            return
        # No other thread touches LDS. Unless the load is volatile, LLVM makes a masked store again.
        old = out.load(value.type, addresses.base, volatile=True)
        out.store(out.select(mask, value, old), addresses.base)


class IrregularStore(WaveAccess):
    """A store whose addresses are not affine: one test for the wave, then a scatter.

    The lanes are often in order all the same, and then each run of them is one vector.
    """

    def move(self) -> list[LlvmValue]:
        if self.space is not Space.SCRATCH:
            return within_bounds(self, self._store, self.by_helper)
        apart = partial(within_bounds, self, self._store_rows, self.by_helper)
        return where_lanes_agree(self, self.move_scratch_rows, apart)

    def _store_rows(self, addresses: LaneAddresses) -> list[LlvmValue]:
        """A lane's dwords lie a row of scratch apart."""
        out = self.out
        for index, data in enumerate(self.node.data):
            row = addresses.plus(out, 4 * index * out.wave_size)
            RunStore(self, range(out.width), [out.wide(data)]).scatter(row)
        return []

    def _store(self, addresses: LaneAddresses) -> list[LlvmValue]:
        out, fields = self.out, [self.out.wide(each) for each in self.node.data]

        def scattered() -> list[LlvmValue]:
            return RunStore(self, range(out.width), fields).scatter(addresses)

        if self.size > 8 or addresses.stride > self.size or not out.traits.tests_order:
            return scattered()
        is_in_order, starts, run = runs_in_order(self, addresses)
        in_run = range(0, run * self.size, self.size)

        def in_order() -> list[LlvmValue]:
            for lane in range(0, out.width, run):
                start = out.offset(addresses.base, out.extract(starts, lane))
                store = RunStore(self, range(lane, lane + run), fields)
                store.store_stretch(LaneAddresses.known(start, in_run))
            return []

        return out.either(is_in_order, in_order, scattered, hint="")
