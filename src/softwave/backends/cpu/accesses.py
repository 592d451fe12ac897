"""Loads and stores. One that has a pattern is a few vector moves, after one test for the wave."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from softwave.backends.cpu.gathers import Gather
from softwave.backends.cpu.lowering import Pattern, has_lane_pattern
from softwave.backends.cpu.native_library import LDS_CAPACITY, MAX_LANES, PAGE_BITS, PAGE_COUNT
from softwave.backends.cpu.scatters import Scatter, store_anywhere
from softwave.backends.cpu.windows import Places
from softwave.backends.llvm.emitter import mangled, split, vector_of
from softwave.ir.access import Space
from softwave.ir.graph import INT32, INT64, Node
from softwave.ir.rules.registry import is_const

if TYPE_CHECKING:
    from softwave.backends.cpu.waves import WaveEmitter

_SPARSEST = 8  # memory is moved whole while at least one element in this many is wanted


def address_tree(address: Node) -> tuple[list[Node], list[Node]]:
    """The steps that compute an address with a pattern, in order, and the scalars that they use."""
    steps: dict[Node, None] = {}
    scalars: dict[Node, None] = {}

    def visit(node: Node) -> None:
        if not node.varying or not node.args:
            scalars[node] = None
        elif node not in steps:
            for arg in node.args:
                visit(arg)
            steps[node] = None

    visit(address)
    return list(steps), list(scalars)


def _never_fails(access: Node, pattern: Pattern) -> bool:
    lds_load = access.op == "load" and access.attr.space is Space.LDS
    return pattern.in_bounds or (lds_load and is_const(access.args[-pattern.runs - 1], 1))


def operands_of(access: Node, pattern: Pattern) -> Sequence[Node]:
    if _never_fails(access, pattern) and access.attr.space is Space.LDS:
        return access.args[-pattern.runs :]
    return [*address_tree(access.args[0])[1], *access.args[1:]]


class AccessWriter:
    def __init__(self, out: WaveEmitter, node: Node, pattern: Pattern | None) -> None:
        self.out, self.node, self.pattern = out, node, pattern
        self.space, self.size = node.attr.space, node.attr.size
        self.address, self.mask, *rest = node.args
        self.data = rest[: len(rest) - (pattern.runs + 1 if pattern else 0)]
        self.guard, *self.bases = rest[len(self.data) :] or [self.mask]
        self.parts = out.parts.get(node, [])
        # Doubles with a pattern move whole; all else moves in dwords.
        whole = all(each.type is INT64 for each in (*self.parts, *self.data))
        self.unit = (
            8
            if whole and self.size % 8 == 0 and has_lane_pattern(node, pattern)
            else min(self.size, 4)
        )
        self.element = f"i{8 * self.unit}"
        self.in_halves = self.size == 8 and self.unit == 4
        self.positions = sorted(
            {
                part.attr + at
                for part in self.parts
                for at in range(0, part.type.bits // 8, self.unit)
            }
        )

    def write(self) -> None:
        out = self.out
        if self.node.op == "load" and not self.node.varying:
            pointer = self._uniform_pointer()
            whole = self.size == 8 and self.node.attr.coherent and self._load_whole(pointer)
            for part in self.parts:
                if whole:
                    out.bind(part, self._part_of(whole, part.attr, part.type.name))
                else:
                    out.bind(part, out.load(part.type.name, out.offset(pointer, part.attr)))
            return
        moved = self._move_if_any_lane() if self.node.attr.rare else self._move()
        loaded = dict(zip(self.positions, moved, strict=False))
        for part in self.parts:
            value = loaded[part.attr]
            halved = part.type.bits > 8 * self.unit
            out.bind(part, out.pack(value, loaded[part.attr + 4]) if halved else value)

    def _load_whole(self, pointer: str) -> str:
        """A relaxed atomic is a plain access, so two halves must come from one store."""
        return self.out.load("i64", pointer, traits="volatile ")

    def _part_of(self, whole: str, position: int, element: str) -> str:
        shifted = self.out.binary("lshr", whole, 8 * position)
        return self.out.cast("trunc", shifted, split(whole)[0].replace("i64", element))

    def _is_reachable(self, first: str, span: int) -> str:
        out = self.out
        if self.space.is_local:
            limit = out.field("lds_bytes" if self.space is Space.LDS else "scratch_bytes")
            end = out.binary("add", out.cast("zext", first, "i64"), span)
            return out.test("ule", end, out.cast("zext", limit, "i64"))
        page = out.intrinsic("umin", out.binary("lshr", first, PAGE_BITS), f"i64 {PAGE_COUNT}")
        ahead = out.cast("zext", out.load("i8", out.offset(out.field("pages"), page)), "i64")
        end = out.binary("add", out.binary("and", first, (1 << PAGE_BITS) - 1), span)
        return out.test("ule", end, out.binary("shl", ahead, PAGE_BITS))

    def _pointer(self, base: Node, offset: int) -> str:
        out = self.out
        if self.space is not Space.LDS:
            return out.offset(out.cast("inttoptr", out.operand(base), "ptr"), offset)
        if self.node.op == "load":
            return out.offset(out.offset(out.field("lds"), out.operand(base)), offset)
        return out.offset(out.field("lds"), out.binary("add", out.operand(base), offset))

    def _uniform_pointer(self) -> str:
        out = self.out
        if self.space is Space.LDS and self.pattern:
            return self._pointer(self.bases[0], self.pattern.offsets[0])
        address = out.operand(self.address)
        if self.space is Space.LDS:
            return out.offset(
                out.field("lds"), out.intrinsic("umin", address, f"i32 {LDS_CAPACITY}")
            )
        return self.out.either(
            self._is_reachable(address, self.size),
            lambda: [out.cast("inttoptr", address, "ptr")],
            lambda: [out.helper("ptr", "sw_reach", self.node, address, f"i32 {self.size}")],
        )[0]

    def _move_if_any_lane(self) -> list[str]:
        zeros = [f"<{self.out.width} x {self.element}> zeroinitializer"] * len(self.positions)
        idle = self.out.test("eq", self.out.bits_of(self.mask), 0)
        return self.out.either(idle, lambda: zeros, self._lane_by_lane)

    def _move(self) -> list[str]:
        out, pattern = self.out, self.pattern
        if not pattern:
            if self.node.op == "load" and out.gathers and self.positions:
                return Gather(out, self.node, self.positions, self._lane_by_lane).write()
            if self.node.op == "store" and out.gathers:
                return store_anywhere(out, self.node, self._lane_by_lane)
            return self._lane_by_lane()
        length = out.width // pattern.runs
        runs = [
            (
                base,
                pattern.offsets[index * length :][:length],
                range(index * length, (index + 1) * length),
            )
            for index, base in enumerate(self.bases)
        ]

        def fast() -> list[str]:
            if self.space is Space.SCRATCH:
                return self._scratch_rows()
            if self.node.op == "store":
                for run in runs:
                    self._store_run(*run)
                return []
            columns = zip(
                *(self._load_run(base, offsets) for base, offsets, _ in runs), strict=True
            )
            return [out.concatenate(list(column)) for column in columns]

        if _never_fails(self.node, pattern):
            return fast()
        safe = out.operand(self.guard)
        for base, offsets, _ in runs:
            first = out.binary("add", out.operand(base), min(offsets))
            span = max(offsets) - min(offsets) + self.size
            safe = out.binary("and", self._is_reachable(first, span), safe)
            if self.space is Space.SCRATCH and self.address.bits & self.unit - 1:
                aligned = out.test("eq", out.binary("and", first, self.unit - 1), 0)
                safe = out.binary("and", safe, aligned)
        return self.out.either(safe, fast, self._lane_by_lane)

    def _layout(self, offsets: Sequence[int]) -> tuple[list[int], int] | None:
        """Each lane's first element, and how many there are in all, if they are dense enough."""
        low = min(offsets)
        count = (max(offsets) - low + self.size) // self.unit
        if any((each - low) % self.unit for each in offsets) or count > _SPARSEST * len(offsets):
            return None
        return [(each - low) // self.unit for each in offsets], count

    def _places(self, base: Node, offsets: Sequence[int], position: int = 0) -> Places:
        low = min(offsets)
        steps = vector_of("i32", (each - low for each in offsets))
        return Places(self._pointer(base, low + position), steps)

    def _pointers(self, base: Node, offsets: Sequence[int], position: int) -> str:
        return self.out.offset(*self._places(base, offsets, position))

    def _load_run(self, base: Node, offsets: Sequence[int]) -> list[str]:
        out, low = self.out, min(offsets)
        if low == max(offsets):
            pointer = self._pointer(base, low)
            if self.in_halves and self.node.attr.coherent:
                whole = self._load_whole(pointer)
                words = [self._part_of(whole, at, "i32") for at in self.positions]
            else:
                words = [out.load(self.element, out.offset(pointer, at)) for at in self.positions]
            return [out.shuffle(out.assemble([word]), [0] * len(offsets)) for word in words]
        if not (layout := self._layout(offsets)):
            if self.in_halves:
                whole = out.gather("i64", self._pointers(base, offsets, 0))
                return [self._part_of(whole, at, "i32") for at in self.positions]
            return [
                out.gather(self.element, self._pointers(base, offsets, at)) for at in self.positions
            ]
        firsts, count = layout
        memory = out.load(f"<{count} x {self.element}>", self._pointer(base, low))
        return [
            out.shuffle(memory, [each + at // self.unit for each in firsts])
            for at in self.positions
        ]

    def _store_run(self, base: Node, offsets: Sequence[int], lanes: range) -> None:
        out = self.out
        if not self.address.varying:
            self._store_last_active(self._pointer(base, offsets[0]))
            return
        data, mask = [out.wide(each) for each in self.data], out.wide(self.mask)
        layout = self._layout(offsets)
        sources = {
            first + index: index * out.width + lane
            for lane, first in zip(lanes, layout[0] if layout else (), strict=False)
            for index in range(len(data))
        }
        count = layout[1] if layout else 0
        pointer, _ = places = self._places(base, offsets)
        values = [out.pack(*data)] if self.in_halves else data
        scatter = Scatter(out, places, lanes, values, mask)
        # Before AVX-512, masked stores that skip the gaps cost more than a store for each lane.
        avoids_gaps = out.level < 4 and self.space is not Space.LDS
        if len(sources) < len(lanes) * len(data) or (avoids_gaps and len(sources) < count):
            scatter.write(is_unmasked=is_const(self.mask, 1))
            return
        value = out.shuffle(out.concatenate(data), [sources.get(at, 0) for at in range(count)])
        if is_const(self.mask, 1) and len(sources) == count:
            out.store(value, pointer)
            return
        # An index past the mask's own lanes picks a false from the shuffle's other operand.
        owners = [sources[at] % out.width if at in sources else out.width for at in range(count)]
        self._store_masked(value, pointer, out.shuffle(mask, owners), scatter)

    def _store_masked(self, value: str, pointer: str, mask: str, scatter: Scatter) -> None:
        """Before AVX-512, a masked store can cost as much as twenty plain ones."""
        out, type_text = self.out, split(value)[0]

        def masked() -> list[str]:
            out.call("void", f"llvm.masked.store.{mangled(type_text)}.p0", value, pointer, mask)
            return []

        def plain() -> list[str]:
            out.store(value, pointer)
            return []

        if out.level < 4 and self.space is Space.LDS:  # no other thread touches it
            # Unless the load is volatile, LLVM makes a masked store of this again.
            old = out.load(type_text, pointer, traits="volatile ")
            out.store(out.select(mask, value, old), pointer)
        elif out.level < 4:
            name = f"llvm.vector.reduce.and.{mangled(split(mask)[0])}"
            has_instruction = out.level == 3 and self.unit >= 4
            partly = masked if has_instruction else scatter.from_active_lanes
            out.either(out.call("i1", name, mask), plain, partly)
        else:
            masked()

    def _store_last_active(self, pointer: str) -> None:
        out = self.out
        bits = out.bits_of(self.mask)
        last = out.binary(
            "xor", out.intrinsic("ctlz", out.binary("or", bits, 1), "i1 true"), out.width - 1
        )
        values = [out.extract(out.operand(each), last) for each in self.data]
        pointer = out.select(out.test("ne", bits, 0), pointer, out.member("spare"))
        if self.size == 8:  # other threads must not see half of it
            values = [out.pack(*values)]
        for index, value in enumerate(values):
            out.store(value, out.offset(pointer, 4 * index))

    def _scratch_rows(self) -> list[str]:
        """A row holds one dword of every lane."""
        out = self.out
        address, row_type = out.operand(self.address), out.type_text(INT32, True)
        start = out.binary(
            "mul", out.cast("zext", out.binary("and", address, -4), "i64"), out.width
        )
        first = out.offset(out.scratch, start)
        shift = (
            out.splat(out.binary("shl", out.binary("and", address, 3), 3)) if self.unit < 4 else ""
        )
        if self.node.op == "load":
            rows = [
                out.load(row_type, out.offset(first, at * out.width), 64) for at in self.positions
            ]
            narrow = row_type.replace("i32", self.element)
            return [
                out.cast("trunc", out.binary("lshr", row, shift), narrow) if shift else row
                for row in rows
            ]
        for index, data in enumerate(self.data):
            pointer = out.offset(first, 4 * index * out.width)
            new, old = out.cast("zext", out.wide(data), row_type), out.load(row_type, pointer, 64)
            if shift:
                field = out.binary("shl", out.constant(INT32, data.type.mask, True), shift)
                kept = out.binary("and", old, out.binary("xor", field, -1))
                new = out.binary("or", kept, out.binary("shl", new, shift))
            out.store(out.select(out.operand(self.mask), new, old), pointer, 64)
        return []

    def _lane_by_lane(self) -> list[str]:
        out, row_type = self.out, self.out.type_text(INT32, True)
        for step in address_tree(self.address)[0] if self.pattern else ():
            out.nearby[step] = out.pure(step)
        out.store(out.wide(self.address), out.member("addresses"), 64)
        values = [out.wide(data) for data in self.data]
        if self.unit == 8:
            values = [self._part_of(value, at, "i32") for value in values for at in (0, 4)]
        for index, value in enumerate(values):
            row = out.member("data", 4 * MAX_LANES * index)
            out.store(out.cast("zext", value, row_type), row, 64)
        out.helper("void", f"sw_{self.node.op}_{self.space.name.lower()}_{self.size}", self.node)
        return [self._from_helper(at) for at in self.positions]

    def _from_helper(self, position: int) -> str:
        out, row_type = self.out, self.out.type_text(INT32, True)
        starts = range(position, position + self.unit, 4)
        rows = [out.load(row_type, out.member("data", MAX_LANES * at), 64) for at in starts]
        if self.unit == 8:
            return out.pack(*rows)
        return out.cast("trunc", rows[0], row_type.replace("i32", self.element))
