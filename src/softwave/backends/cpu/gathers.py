"""Loads whose addresses are not affine. They are often regular all the same, which tests find out.

Where the active lanes' addresses:

- come from an index of few bits, it is a permutation of the whole table;
- are all one, as with a loop's counter or `this`, it is a scalar load;
- are in order in each run of lanes, as after `i % n` or a clamp, it is a vector load for each run;
- are near the first of each register's lanes, as after those or `i / 2`, it is a load of a window
  and a permutation. A host that is good at this tries it in place of the runs;
- are anywhere, each lane loads its own record.

Where a divergent loop has few lanes left, they are visited in turn, and nothing is tested.
"""

from __future__ import annotations

from functools import partial

from softwave.backends.cpu.accesses import WaveAccess
from softwave.backends.cpu.bounds import base_of, runs_in_order, where_lanes_agree, within_bounds
from softwave.backends.cpu.prefetches import LINE_BYTES
from softwave.backends.cpu.read_ahead import bytes_ahead
from softwave.backends.cpu.records import (
    RECORD_BYTES,
    LaneAddresses,
    load_records,
    load_some_records,
)
from softwave.backends.cpu.strides import IndexedAddress, indexed
from softwave.backends.cpu.waves import ROW_ALIGNMENT, WaveEmitter
from softwave.backends.llvm.instructions import Arm
from softwave.backends.llvm.values import (
    I32,
    I64,
    PTR,
    LlvmValue,
    array,
    constant_vector,
    integer,
    vector,
)
from softwave.ir.analyses.slices import backward_slice
from softwave.ir.attributes import Space
from softwave.ir.graph import Node
from softwave.ir.ops import Op
from softwave.ir.types import INT1

_LONGEST_SHORT_ROW = 128  # in bytes


class IrregularLoad(WaveAccess):
    """Its vectors hold a narrow value in the low bits of a dword, except from scratch."""

    def __init__(self, out: WaveEmitter, node: Node) -> None:
        super().__init__(out, node)
        if self.size < 4 and self.space is not Space.SCRATCH:
            self.element, self.reach = I32, 4

    def move(self) -> list[LlvmValue]:
        out = self.out
        if self.space is Space.SCRATCH:
            apart = partial(within_bounds, self, self._load_rows, self.by_helper)
            return where_lanes_agree(self, self.move_scratch_rows, apart)
        address = indexed(self.node.address)
        if dwords := self._table_dwords(address):
            return self._from_table(address, dwords)
        if not out.traits.tests_order:
            return within_bounds(self, self._gather_active, self.by_helper)
        if self.space is not Space.LDS:
            return where_lanes_agree(
                self,
                lambda at: self.broadcast(out.cast("inttoptr", at, PTR), out.width),
                partial(within_bounds, self, self._load, self.by_helper),
            )

        def anywhere() -> list[LlvmValue]:
            offsets = self.clamped_to_lds(out.wide(self.node.address))
            return self._load(LaneAddresses(out.field("lds"), offsets))

        if self._has_windows:
            return anywhere()
        return where_lanes_agree(
            self, lambda at: self.broadcast(out.offset(out.field("lds"), at), out.width), anywhere
        )

    def _table_dwords(self, address: IndexedAddress) -> int:
        """Returns the length of a table in registers that holds all that the index can reach."""
        out, end = self.out, address.table_bytes(self.size)
        if not 0 < end <= 4 * out.host.table_dwords:
            return 0
        # LDS has no test, so its base must be known not to wrap.
        terms = (term.bits * factor for term, factor in address.terms)
        if self.space is Space.LDS and sum(terms) > out.traits.lds_capacity:
            return 0
        return (1 << max(end - 1, 31).bit_length()) // 4

    def _from_table(self, address: IndexedAddress, dwords: int) -> list[LlvmValue]:
        out, base = self.out, base_of(self.out, address)

        def look_up(pointer: LlvmValue) -> list[LlvmValue]:
            index = out.wide(address.variable)
            index = out.cast("trunc" if index.type.bits > 32 else "zext", index, I32)
            offsets = out.binary("mul", index, address.stride)
            table = out.load(vector(dwords, I32), pointer)
            found = out.host.permute(out, table, out.binary("lshr", offsets, 2))
            shift = out.binary("shl", out.binary("and", offsets, 3), 3)
            return [found if self.size == 4 else out.binary("lshr", found, shift)]

        if self.space is Space.LDS:
            return look_up(out.offset(out.field("lds"), base))
        return out.either(
            self.is_reachable(base, 4 * dwords),
            lambda: look_up(out.cast("inttoptr", base, PTR)),
            partial(within_bounds, self, self.gather, self.by_helper),
        )

    @property
    def _has_windows(self) -> bool:
        return self.out.host.has_windows and self.size <= 8

    def gather(self, addresses: LaneAddresses) -> list[LlvmValue]:
        """Loads from addresses in which no order was found."""
        return load_records(self.out, addresses, self.element, self.positions)

    def _load_rows(self, addresses: LaneAddresses) -> list[LlvmValue]:
        """A lane's dwords lie a row of scratch apart."""
        out = self.out
        rows = (addresses.plus(out, at * out.wave_size) for at in self.positions)
        return [load_records(out, row, self.element, [0])[0] for row in rows]

    def _may_be_sparse(self) -> bool:
        """Guesses whether its lanes dwindle, as in a divergent loop, and visiting each may pay."""
        node = self.node
        if node.data or node.access.coherent or self.out.host.has_fast_gathers:
            return False
        factors = backward_slice([node.active], lambda each: each.type is INT1)
        return any(each.op is Op.PHI and each.type is INT1 and each.varying for each in factors)

    def _load(self, addresses: LaneAddresses) -> list[LlvmValue]:
        out = self.out
        if not self._may_be_sparse():
            return self._load_all(addresses)
        lanes = out.mask_of(self.node.active)
        are_few = out.test("ule", out.intrinsic("ctpop", lanes), out.width // 4)
        some = partial(load_some_records, out, addresses, self.element, self.positions, lanes)
        return out.either(are_few, some, partial(self._load_all, addresses), hint="")

    def _gather_active(self, addresses: LaneAddresses) -> list[LlvmValue]:
        out, offsets = self.out, addresses.offsets
        if self.space is not Space.LDS:  # what inactive lanes point at may not be in the cache
            offsets = out.select(out.wide(self.node.active), offsets, offsets.type.zero)
        return self.gather(addresses._replace(offsets=offsets))

    def _load_all(self, addresses: LaneAddresses) -> list[LlvmValue]:
        out, gathered = self.out, partial(self._gather_active, addresses)
        if self.size > 8 or addresses.stride > self.size:
            return gathered()
        is_regular, regular = (self._windows if self._has_windows else self._runs)(addresses)
        return out.either(is_regular, regular, gathered, hint="")

    def _fields(self, dwords: LlvmValue) -> list[LlvmValue]:
        """Takes the positions out of all lanes' dwords, which are in the order of memory."""
        out, step = self.out, dwords.type.lanes // self.out.width
        if self.unit == 8:
            return [out.bitcast(dwords, out.per_lane(I64))]
        return [
            out.shuffle(dwords, range(at // 4, step * out.width, step)) for at in self.positions
        ]

    def _load_dwords(self, addresses: LaneAddresses, start: LlvmValue, count: int) -> LlvmValue:
        """Loads as many consecutive elements. Narrow ones become dwords."""
        out, unit = self.out, min(self.size, 4)
        type = vector(count * self.size // unit, integer(8 * unit))
        return out.cast("zext", out.load(type, out.offset(addresses.base, start)), I32)

    def _runs(self, addresses: LaneAddresses) -> tuple[LlvmValue, Arm]:
        out = self.out
        is_in_order, starts, run = runs_in_order(self, addresses)

        def load() -> list[LlvmValue]:
            firsts = (out.extract(starts, lane) for lane in range(0, out.width, run))
            runs = [self._load_dwords(addresses, first, run) for first in firsts]
            return self._fields(out.concatenate(runs))

        return is_in_order, load

    def _windows(self, addresses: LaneAddresses) -> tuple[LlvmValue, Arm]:
        """The window for one register's lanes is as long as two."""
        out, dwords = self.out, max(self.size // 4, 1)
        run = min(out.width, out.host.vector_bits // 32 // dwords)
        starts = addresses.starts(out, run, 2 * run * self.size)
        places = out.binary("sub", addresses.offsets, starts)
        inside = out.test("eq", out.binary("and", places, ~((2 * run - 1) * self.size)), 0)

        def load() -> list[LlvmValue]:
            indices = out.binary("lshr", places, min(self.size, 4).bit_length() - 1)
            if dwords == 2:
                indices = out.shuffle(indices, [lane // 2 for lane in range(2 * out.width)])
                indices = out.binary("or", indices, constant_vector(I32, (0, 1) * out.width))
            pieces = []
            for lane in range(0, out.width, run):
                window = self._load_dwords(addresses, out.extract(starts, lane), 2 * run)
                own = out.shuffle(indices, range(lane * dwords, (lane + run) * dwords))
                pieces.append(out.host.permute(out, window, own))
            return self._fields(out.concatenate(pieces))

        return self.in_active_lanes(inside), load


class ReadAheadLoad(IrregularLoad):
    """A load of read_ahead.py's. Its buffer has a row for each element, or each dword of them."""

    def __init__(self, out: WaveEmitter, node: Node) -> None:
        super().__init__(out, node)
        self.reach, self._row_unit = bytes_ahead(self.size), self.element.bits // 8
        rows = array(self.reach // self._row_unit, out.per_lane(self.element))
        self._rows = out.local_variable(rows, ROW_ALIGNMENT)
        self._start = out.local_variable(I64, 8)  # the cursor when it was filled
        self._lanes = out.local_variable(integer(out.width), 8)  # that it was filled for

    def move(self) -> list[LlvmValue]:
        out = self.out
        counter, cursor = map(out.operand, self.node.data)
        active = out.bits_of(self.node.active)
        distance = out.binary("sub", cursor, out.load(I64, self._start))
        absent = out.binary("xor", out.load(active.type, self._lanes), -1)
        lacking = out.binary("and", active, absent)
        beyond = out.binary("and", distance, ~(self.reach - self.size))
        failures = out.binary("or", beyond, out.cast("zext", lacking, I64))
        is_there = out.binary("and", out.test("ne", counter, 0), out.test("eq", failures, 0))

        def buffered() -> list[LlvmValue]:
            first = out.binary("mul", out.binary("and", distance, -self._row_unit), out.width)
            row = out.offset(self._rows, first)
            places = (out.offset(row, at * out.width) for at in self.positions)
            rows = [out.load(out.per_lane(self.element), place, 4) for place in places]
            if self.size >= 4:
                return rows
            shift = out.binary("shl", out.binary("and", distance, 3), 3)
            return [out.binary("lshr", rows[0], out.splat(out.cast("trunc", shift, self.element)))]

        def loaded() -> list[LlvmValue]:
            out.store(active.type.zero, self._lanes)
            out.store(cursor, self._start)
            return super(ReadAheadLoad, self).move()

        return out.either(is_there, buffered, loaded, hint="")

    def gather(self, addresses: LaneAddresses) -> list[LlvmValue]:
        out, in_record = self.out, range(0, RECORD_BYTES, self._row_unit)
        rows: dict[int, LlvmValue] = {}
        for start in range(0, self.reach, RECORD_BYTES):
            loaded = load_records(out, addresses.plus(out, start), self.element, in_record)
            rows.update(zip((start + at for at in in_record), loaded, strict=True))
        for at, row in rows.items():
            out.store(row, out.offset(self._rows, at * out.width), 4)
        out.store(out.bits_of(self.node.active), self._lanes)
        self._prefetch_next_rows(addresses)
        return [rows[at] for at in self.positions]

    def _prefetch_next_rows(self, addresses: LaneAddresses) -> None:
        """Short rows follow each other, and are mostly the next wave's. The CPU sees no stream."""
        out = self.out
        first, second = (out.extract(addresses.offsets, lane) for lane in (0, 1))
        length = out.binary("sub", second, first)
        is_later = out.test("ne", out.operand(self.node.data[0]), 0)
        with out.unless(out.binary("or", is_later, out.test("ugt", length, _LONGEST_SHORT_ROW))):
            span = out.binary("mul", length, out.width)
            start = out.offset(addresses.base, out.binary("add", first, span))
            before, loop, done = out.label, out.fresh("line"), out.fresh("done")
            out.jump(loop)
            out.start(loop)
            offset = out.phi((I32.constant(0), before))
            out.prefetch(out.offset(start, offset.value))
            following = out.binary("add", offset.value, LINE_BYTES)
            offset.add(following, loop)
            out.branch(out.test("ult", following, span), loop, done)
            out.start(done)
