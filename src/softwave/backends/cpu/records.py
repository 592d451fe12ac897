"""Moves a record of up to 16 bytes for each lane, by one load or store each and a transposition.

In registers the data is a vector for each field; in memory a lane's fields follow each other. That
beats a gather or a scatter for each field, and touches no byte between the records.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from softwave.backends.cpu.waves import ROW_ALIGNMENT, WaveEmitter, group_member
from softwave.backends.llvm.values import (
    I32,
    I64,
    PTR,
    LlvmType,
    LlvmValue,
    constant_vector,
    integer,
    vector,
)

RECORD_BYTES = 16


class LaneAddresses(NamedTuple):
    """Where each lane goes, in memory that is known to be reachable."""

    base: LlvmValue
    offsets: LlvmValue
    end: LlvmValue | None = None  # the offset up to which memory is reachable
    stride: int = 1  # of which the offsets are multiples
    constants: tuple[int, ...] = ()  # the offsets, if they are known

    @classmethod
    def known(cls, base: LlvmValue, offsets: Sequence[int]) -> LaneAddresses:
        return cls(base, constant_vector(I32, offsets), constants=tuple(offsets))

    def plus(self, out: WaveEmitter, distance: int) -> LaneAddresses:
        """Returns those of a later part of the same access."""
        end = self.end and out.binary("sub", self.end, distance)
        return self._replace(base=out.offset(self.base, distance), end=end)

    def starts(self, out: WaveEmitter, run: int, span: int) -> LlvmValue:
        """Gives each run of lanes its first one's offset, or less so that the span is reachable.

        That may be negative, as the memory that is reachable begins before the base.
        """
        firsts = out.shuffle(self.offsets, [lane & -run for lane in range(out.width)])
        if not self.end:
            return firsts
        return out.intrinsic("smin", firsts, out.splat(out.binary("sub", self.end, span)))

    def pointers(self, out: WaveEmitter) -> Callable[[int], LlvmValue]:
        """Returns a function from a lane to its address."""
        if self.constants:
            return lambda lane: out.offset(self.base, self.constants[lane])
        # The offsets pass through memory, which beats extracting them.
        staged = group_member(out, "addresses")
        out.store(self.offsets, staged, ROW_ALIGNMENT)
        return lambda lane: out.offset(
            self.base, out.load(I32, out.offset(staged, 4 * lane), 4, volatile=True)
        )


def _zipped(out: WaveEmitter, a: LlvmValue, b: LlvmValue, run: int) -> LlvmValue:
    """Takes `run` elements from each vector in turn."""
    lanes = a.type.lanes
    firsts = (at + side for at in range(0, lanes, run) for side in (0, lanes))
    return out.shuffle(a, [first + each for first in firsts for each in range(run)], b)


def _transposed(out: WaveEmitter, rows: list[LlvmValue]) -> list[LlvmValue]:
    """Transposes the square in each 128 bits of the registers, as x86's unpacking shuffles do."""
    side, lanes, run = len(rows), rows[0].type.lanes, 1

    def unpacked(a: LlvmValue, b: LlvmValue, half: int) -> LlvmValue:
        starts = (at for at in range(0, lanes, run) if at % side // (side // 2) == half)
        return out.shuffle(
            a, [at + of + each for at in starts for of in (0, lanes) for each in range(run)], b
        )

    while run < side:
        pairs = [(rows[n], rows[n + run]) for n in range(side) if not n & run]
        rows = [unpacked(a, b, half) for a, b in pairs for half in (0, 1)]
        run *= 2
    return rows


def _gathered(out: WaveEmitter, addresses: LaneAddresses, element: LlvmType) -> LlvmValue:
    if out.host.has_fast_gathers and element.bits >= 32 and not addresses.constants:
        return out.gather(element, out.offset(addresses.base, addresses.offsets))
    pointer = addresses.pointers(out)
    lanes = range(addresses.offsets.type.lanes)
    return out.assemble([out.load(element, pointer(lane)) for lane in lanes])


def load_records(
    out: WaveEmitter, addresses: LaneAddresses, element: LlvmType, positions: Sequence[int]
) -> list[LlvmValue]:
    """Returns a vector for each position. Unless those lie within 8 bytes, it reads 16."""
    unit, first = element.bits // 8, positions[0]
    if len(positions) == 1:
        return [_gathered(out, addresses.plus(out, first), element)]
    if positions[-1] + unit - first == 8:  # at once, as it may be a relaxed atomic
        whole = _gathered(out, addresses.plus(out, first), I64)
        return [out.cast("trunc", half, I32) for half in (whole, out.binary("lshr", whole, 32))]
    side, lanes = RECORD_BYTES // unit, addresses.offsets.type.lanes
    step = min(lanes, out.host.vector_bits // element.bits)
    pointer, record, pieces = addresses.pointers(out), vector(side, element), []
    for start in range(0, lanes, step):
        rows = [
            out.concatenate([out.load(record, pointer(x)) for x in range(row, start + step, side)])
            for row in range(start, start + side)
        ]
        pieces.append(_transposed(out, rows))
    return [out.concatenate([piece[at // unit] for piece in pieces]) for at in positions]


def load_some_records(
    out: WaveEmitter,
    addresses: LaneAddresses,
    element: LlvmType,
    positions: Sequence[int],
    lanes: LlvmValue,
) -> list[LlvmValue]:
    """Loops over the set bits of an i64. The other lanes get whatever was left in the rows."""
    offsets, data = group_member(out, "addresses"), group_member(out, "data")
    rows, unit = [out.offset(data, at * out.width) for at in positions], element.bits // 8
    out.store(addresses.offsets, offsets, ROW_ALIGNMENT)
    with out.each_lane(lanes) as lane:
        offset = out.load(I32, out.offset(offsets, out.binary("mul", lane, 4)))
        record = out.offset(addresses.base, offset)
        for at, row in zip(positions, rows, strict=True):
            value = out.load(element, out.offset(record, at))
            out.store(value, out.offset(row, out.binary("mul", lane, unit)))
    return [out.load(out.per_lane(element), row, 4) for row in rows]


def _interleaved(out: WaveEmitter, fields: Sequence[LlvmValue]) -> LlvmValue:
    """Returns the records in the order of their lanes. The number of fields is a power of two."""
    vectors, run = [*fields], 1
    while len(vectors) > 1:
        vectors = [
            _zipped(out, a, b, run) for a, b in zip(vectors[::2], vectors[1::2], strict=True)
        ]
        run *= 2
    return vectors[0]


class Records:
    """The data of a store. A record of three dwords is held as four."""

    def __init__(self, out: WaveEmitter, fields: Sequence[LlvmValue]) -> None:
        self._out, self._lanes, unit = out, fields[0].type.lanes, fields[0].type.bits // 8
        self._fields = [*fields, fields[-1]] if len(fields) == 3 else fields
        self._pitch = unit * len(self._fields)
        whole = vector(2, I64) if self._pitch == RECORD_BYTES else integer(8 * self._pitch)
        # The offset and the type of each store that a record takes.
        self._pieces = [(0, I64), (8, I32)] if len(fields) == 3 else [(0, whole)]

    def as_integers(self) -> LlvmValue:
        """Returns a vector with an integer for each record, which has at most 8 bytes."""
        type = vector(self._lanes, integer(8 * self._pitch))
        return self._out.bitcast(_interleaved(self._out, self._fields), type)

    def _each_record(self) -> Iterator[LlvmValue]:
        out = self._out
        if self._pitch < RECORD_BYTES:
            integers = self.as_integers()
            yield from (out.extract(integers, lane) for lane in range(self._lanes))
            return
        side = len(self._fields)
        step = min(self._lanes, side * out.host.vector_bits // 128)
        for start in range(0, self._lanes, step):
            rows = _transposed(
                out, [out.shuffle(x, range(start, start + step)) for x in self._fields]
            )
            for first in range(0, step, side):
                yield from (out.shuffle(row, range(first, first + side)) for row in rows)

    def store_all(self, pointer: Callable[[int], LlvmValue]) -> None:
        out = self._out
        for lane, record in enumerate(self._each_record()):
            address = pointer(lane)
            if len(self._pieces) == 1:
                out.store(record, address)
            else:
                out.store(out.extract(out.bitcast(record, vector(2, I64)), 0), address)
                out.store(out.extract(record, 2), out.offset(address, 8))

    def store_most(self, addresses: LaneAddresses, mask: LlvmValue) -> None:
        """Sends the other lanes' records to a spare place, and so takes no branch."""
        out, staged = self._out, group_member(self._out, "addresses")
        spare = out.cast("ptrtoint", group_member(out, "spare"), I64)
        base = out.cast("ptrtoint", addresses.base, I64)
        bases, spares = (out.shuffle(out.assemble([x]), [0] * self._lanes) for x in (base, spare))
        wanted = out.binary("add", bases, out.cast("zext", addresses.offsets, I64))
        out.store(out.select(mask, wanted, spares), staged, ROW_ALIGNMENT)
        self.store_all(lambda lane: out.load(PTR, out.offset(staged, 8 * lane), 8, volatile=True))

    def store_some(self, addresses: LaneAddresses, lanes: LlvmValue) -> None:
        """Loops over the set bits of an i64. LLVM's own scatter would branch on each in turn."""
        out = self._out
        records, offsets = group_member(out, "data"), group_member(out, "addresses")
        out.store(_interleaved(out, self._fields), records, ROW_ALIGNMENT)
        out.store(addresses.offsets, offsets, ROW_ALIGNMENT)
        with out.each_lane(lanes) as lane:
            offset = out.load(I32, out.offset(offsets, out.binary("mul", lane, 4)))
            record = out.offset(records, out.binary("mul", lane, self._pitch))
            for at, type in self._pieces:
                value = out.load(type, out.offset(record, at))
                out.store(value, out.offset(out.offset(addresses.base, offset), at))
