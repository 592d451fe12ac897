"""What every way to load or store shares: the layout of the data, and the checked slow path."""

from __future__ import annotations

from collections.abc import Sequence

from softwave.backends.cpu.affine import address_tree
from softwave.backends.cpu.native_library import PAGE_BITS, PAGE_COUNT
from softwave.backends.cpu.records import RECORD_BYTES
from softwave.backends.cpu.strides import indexed
from softwave.backends.cpu.waves import ROW_ALIGNMENT, WAVE_SCRATCH, WaveEmitter, data_row
from softwave.backends.llvm.values import (
    I8,
    I32,
    I64,
    NO_VALUE,
    PTR,
    LlvmType,
    LlvmValue,
    integer,
    scalar_type,
)
from softwave.ir.attributes import Space
from softwave.ir.graph import Node
from softwave.ir.ops import Op
from softwave.ir.types import INT32, INT64


def rematerialise_address(out: WaveEmitter, node: Node) -> LlvmValue:
    """Returns each lane's address, of which the fast paths have computed only the parts."""
    address = node.address
    if node.affine:
        operations = address_tree(address)[0]
    else:
        operations = [] if node.access.space.is_local else indexed(address).operations
    for operation in operations:
        out.available[operation] = out.lanewise(operation)
    return out.wide(address)


def irregular_access_operands(node: Node) -> Sequence[Node]:
    """Returns the values that must have been computed before an access that is not affine."""
    address = indexed(node.address)
    if not node.access.space.is_local:
        return [*address.leaves, *node.args[1:]]
    return [*node.args, *address.leaves] if address.table_bytes(node.access.size) else node.args


class WaveAccess:
    """One load or store of a wave.

    Its data moves in elements of `unit` bytes. Each way to write a load returns a vector for each
    of `positions`, the byte offsets of the elements that are used; a store returns none.
    """

    def __init__(self, out: WaveEmitter, node: Node, space: Space | None = None) -> None:
        self.out, self.node = out, node
        self.space, self.size = space or node.access.space, node.access.size
        self.loads = node.op is Op.LOAD
        self.parts = out.parts.get(node, [])
        # The bytes that a fast path may touch for each lane: a load of three dwords takes four.
        self.reach = RECORD_BYTES if self.loads and self.size == 12 else self.size
        # 64-bit values move whole where they can; all else moves in dwords, or less.
        is_strided = node.address.varying and self.space is not Space.SCRATCH
        is_wide = self.size % 8 == 0 and all(x.type is INT64 for x in (*self.parts, *node.data))
        self.unit = 8 if is_strided and is_wide else min(self.size, 4)
        self.element = integer(8 * self.unit)
        self.positions = sorted(
            {
                part.position + at
                for part in self.parts
                for at in range(0, part.type.bits // 8, self.unit)
            }
        )

    def move(self) -> list[LlvmValue]:
        """Writes the access. Subclasses have fast paths for the addresses that they know."""
        return self.lane_by_lane()

    def bind_parts(self, vectors: list[LlvmValue]) -> None:
        loaded = dict(zip(self.positions, vectors, strict=True))
        for part in self.parts:
            value = loaded[part.position]
            if part.type.bits > self.element.bits:
                value = self.out.pack(value, loaded[part.position + 4])
            self.out.bind(part, self.out.cast("trunc", value, scalar_type(part.type)))

    def in_active_lanes(self, test: LlvmValue) -> LlvmValue:
        """Returns whether a test holds in all the lanes that take part."""
        out = self.out
        failed = out.binary("xor", out.as_bits(test), -1)
        return out.test("eq", out.binary("and", failed, out.bits_of(self.node.active)), 0)

    @property
    def is_in_halves(self) -> bool:
        """Whether it has two dwords, which other threads may treat as one relaxed atomic."""
        return self.size == 8 and self.unit == 4

    def load_untorn(self, address: LlvmValue) -> LlvmValue:
        """Loads 64 bits at once. A relaxed atomic is a plain access, and must see one store."""
        return self.out.load(I64, address, volatile=True)

    def bytes_at(self, whole: LlvmValue, position: int, element: LlvmType) -> LlvmValue:
        return self.out.cast("trunc", self.out.binary("lshr", whole, 8 * position), element)

    def is_reachable(self, first: LlvmValue, span: int) -> LlvmValue:
        """Tests a stretch of memory: against the size of its segment, or in the page table."""
        out = self.out
        if self.space.is_local:
            limit = out.field("lds_bytes" if self.space is Space.LDS else "scratch_bytes")
            end = out.binary("add", out.cast("zext", first, I64), span)
            return out.test("ule", end, out.cast("zext", limit, I64))
        page = out.intrinsic("umin", out.binary("lshr", first, PAGE_BITS), I64.constant(PAGE_COUNT))
        pages_ahead = out.cast("zext", out.load(I8, out.offset(out.field("pages"), page)), I64)
        end = out.binary("add", out.binary("and", first, (1 << PAGE_BITS) - 1), span)
        return out.test("ule", end, out.binary("shl", pages_ahead, PAGE_BITS))

    def affine_pointer(self, base: Node, offset: int) -> LlvmValue:
        """Returns the host's address for an offset from one of the node's bases."""
        out = self.out
        if self.space is not Space.LDS:
            return out.offset(out.cast("inttoptr", out.operand(base), PTR), offset)
        if self.loads:  # its clamped base may be negative
            return out.offset(out.offset(out.field("lds"), out.operand(base)), offset)
        return out.offset(out.field("lds"), out.binary("add", out.operand(base), offset))

    def clamped_to_lds(self, addresses: LlvmValue) -> LlvmValue:
        """Sends the addresses of a load that lie beyond LDS to its margin, which holds zeros."""
        capacity = addresses.type.constant(self.out.traits.lds_capacity)
        return self.out.intrinsic("umin", addresses, capacity)

    def move_scratch_rows(self, address: LlvmValue) -> list[LlvmValue]:
        """Moves all lanes at one address. Scratch is interleaved: a row is one dword of each."""
        out, node = self.out, self.node
        row_type = out.per_lane(I32)
        dword = out.cast("zext", out.binary("and", address, -4), I64)
        first = out.offset(WAVE_SCRATCH, out.binary("mul", dword, out.wave_size))
        shift = None  # of a byte or a half within its dword
        if self.unit < 4:
            shift = out.splat(out.binary("shl", out.binary("and", address, 3), 3))
        if self.loads:
            rows = [
                out.load(row_type, out.offset(first, at * out.wave_size), 4)
                for at in self.positions
            ]
            return [
                out.cast("trunc", out.binary("lshr", row, shift), self.element) if shift else row
                for row in rows
            ]
        for index, data in enumerate(node.data):
            row = out.offset(first, 4 * index * out.wave_size)
            new, old = out.cast("zext", out.wide(data), I32), out.load(row_type, row, 4)
            if shift:
                field = out.binary("shl", out.constant(INT32, data.type.mask, True), shift)
                kept = out.binary("and", old, out.binary("xor", field, -1))
                new = out.binary("or", kept, out.binary("shl", new, shift))
            out.store(out.select(out.operand(node.active), new, old), row, 4)
        return []

    def broadcast(self, pointer: LlvmValue, lanes: int) -> list[LlvmValue]:
        """Loads for lanes that all have one address."""
        out = self.out
        if self.is_in_halves and self.node.access.coherent:
            whole = self.load_untorn(pointer)
            words = [self.bytes_at(whole, at, I32) for at in self.positions]
        else:
            words = [out.load(self.element, out.offset(pointer, at)) for at in self.positions]
        return [out.shuffle(out.assemble([word]), [0] * lanes) for word in words]

    def lane_by_lane(self) -> list[LlvmValue]:
        """Calls a C helper, which takes any address and makes every check."""
        self.out.pass_addresses(rematerialise_address(self.out, self.node))
        return self.by_helper()

    def by_helper(self) -> list[LlvmValue]:
        """Goes lane by lane, once the addresses have been passed."""
        out = self.out
        values = [out.wide(data) for data in self.node.data if not self.loads]
        if self.unit == 8:
            values = [self.bytes_at(value, at, I32) for value in values for at in (0, 4)]
        for index, value in enumerate(values):
            row = data_row(out, index)
            out.store(out.cast("zext", value, I32), row, ROW_ALIGNMENT)
        name = f"sw_{'load' if self.loads else 'store'}_{self.space.name.lower()}_{self.size}"
        out.call_helper(NO_VALUE, name, self.node)
        return [self._from_helper(at) for at in self.positions]

    def _from_helper(self, position: int) -> LlvmValue:
        out = self.out
        rows = [
            out.load(out.per_lane(I32), data_row(out, at // 4), ROW_ALIGNMENT)
            for at in range(position, position + self.unit, 4)
        ]
        return out.pack(*rows) if self.unit == 8 else out.cast("trunc", rows[0], self.element)
