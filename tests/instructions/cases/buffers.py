"""Buffer instructions. The descriptor's fields and range checks are as Mesa describes them."""

import re
from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from softwave.arithmetic import ceil_div
from tests.instructions.cases import accesses
from tests.instructions.cases.accesses import OFFSETS, Operands, Spot, access_case
from tests.instructions.cases.flat import cache_policy, instructions, moved_base
from tests.instructions.cases.plan import Plan
from tests.instructions.harness import sources
from tests.instructions.harness.case import Case, Wave, place, span
from tests.instructions.harness.sources import Source
from tests.instructions.reference.buffer_formats import BUFFER_FORMATS, BufferFormat
from tests.instructions.reference.expected import join, split, with_half
from tests.instructions.reference.formats import F16, F32
from tests.instructions.reference.memory import TRANSFERS, Access

_INDEX_AND_OFFSET, _INDEX_ONLY, _UNCHECKED, RAW = range(4)
_SELECTS = (4, 5, 6, 7, 0, 1)  # x, y, z, w, zero and one


class Descriptor(NamedTuple):
    check: int
    stride: int = 0
    format: int | None = None  # 32_UINT; 0 makes the buffer unbound
    selects: tuple[int, ...] = (0, 1, 2, 3)
    interleave: int = 0  # how many elements have their dwords interleaved
    adds_lane: bool = False

    def setup(self, layout: str, base: int = 0) -> list[str]:
        """Fills s[12:15], all but the number of records in s14."""
        usual = next(
            each.code for each in BUFFER_FORMATS[layout] if each.name.endswith("T_32_UINT")
        )
        # On CDNA, the format's bits lengthen the stride of a buffer that adds the lane's number.
        format = usual if self.format is None else self.format
        format = 0 if layout == "gfx9" and self.adds_lane else format
        last = join([_SELECTS[select] for select in self.selects], 3) | format << 12
        last |= {"gfx9": 0, "gfx10": self.check << 28 | 1 << 24, "gfx11": self.check << 28}[layout]
        swizzle = bool(self.interleave) << (30 if layout == "gfx11" else 31)
        last |= max(self.interleave.bit_length() - 4, 0) << 21 | self.adds_lane << 23
        return [
            *moved_base(base),
            f"s_or_b32 s13, s13, {self.stride << 16 | swizzle}",
            f"s_mov_b32 s15, {last}",
        ]


class Use(NamedTuple):
    plan: Plan
    name: str
    access: Access
    space: str
    rng: Random
    descriptor: Descriptor = Descriptor(RAW)
    modifiers: str = ""
    inputs: tuple[tuple[str, Source], ...] = ()
    returns: bool = True

    @property
    def layout(self) -> str:
        return self.plan.target.dialect.buffer_layout

    @property
    def zero(self) -> str:
        """As a scalar offset."""
        return "0" if "c" in self.plan.target.forms[self.name][0].slots[-1].accepts else "null"

    def case(self, setup: list[str], address: str, tail: str, inputs: dict, locate) -> Case:
        access, returns = self.access, self.returns and self.access.read is not None
        operands = Operands.of(access, returns)
        if access.is_atomic and returns:
            operands = operands._replace(result=operands.data)
        policy = cache_policy(self.plan.target, self.rng, access, returns)
        soffset, _, tail = tail.partition(" ")
        line = f"{self.name} {operands.data or operands.result}, {address}, s[12:15], {soffset}"
        lines = [*setup, " ".join((line, self.modifiers, tail, policy))]
        inputs |= dict(self.inputs)
        return access_case(
            self.plan.target, self.name, access, operands, lines, inputs, [self.space], locate
        )


def _raw(use: Use) -> Case:
    """Each dword is checked on its own, against a number of bytes less the scalar offset.

    That the scalar offset counts on CDNA too is from rocjitsu's measurements on gfx950.
    """
    size, total = use.access.size, accesses.lane_bytes(use.space) * use.plan.target.wave_size
    step = size if use.access.is_atomic else min(size, 4)
    limits = [0, total, total, 0xFFFFFFFF, *(step * n for n in (1, 7, 18, 29))]
    inputs = {OFFSETS: accesses.offsets(use.access, use.space, True), "s14": sources.among(limits)}
    scalar = 2 * step

    def locate(wave: Wave, lane: int) -> list[Spot]:
        at = wave[OFFSETS][lane]
        return [Spot(use.space, at, wave["s14"] - scalar - at)]

    setup = [*use.descriptor.setup(use.layout, -scalar), f"s_mov_b32 s10, {scalar}"]
    return use.case(setup, OFFSETS, "s10 offen", inputs, locate)


def _shifted(use: Use) -> Case:
    """Every part of the offset at once, well within range."""
    offset, scalar = use.rng.choice((16, 4080)), use.rng.choice((64, 0x12340))
    setup = [*use.descriptor.setup(use.layout, -offset - scalar), f"s_mov_b32 s10, {scalar}"]
    setup.append("s_mov_b32 s14, 0x7ffffffe")
    tail = f"{scalar if scalar == 64 and use.zero == '0' else 's10'} offen offset:{offset}"
    offsets = (
        accesses.offsets(use.access, use.space) if use.returns else accesses.colliding(use.access)
    )
    return use.case(
        setup,
        OFFSETS,
        tail,
        {OFFSETS: offsets},
        lambda wave, lane: [Spot(use.space, wave[OFFSETS][lane])],
    )


def _indices() -> Source:
    def draw(rng: Random, wave: int, lanes: int) -> list[int]:
        return sorted(range(lanes), key=lambda lane: rng.random() if wave % 2 else lane)

    return Source("indices", draw)


def _structured(use: Use, check: int | None = None) -> Case:
    stride, size = accesses.lane_bytes(use.space), use.access.size
    checks = (
        (_INDEX_ONLY,) if use.layout == "gfx9" else (_INDEX_AND_OFFSET, _INDEX_ONLY, _UNCHECKED)
    )
    check = use.rng.choice(checks) if check is None else check
    inside = [0, stride - size if stride >= 2 * size else 0]
    inputs = {
        "v2": _indices(),
        "v3": sources.among([*inside, stride] if check == _INDEX_AND_OFFSET else [*inside]),
        "s14": sources.among((0, 1, 21, 64, 64)),
    }

    def locate(wave: Wave, lane: int) -> list[Spot]:
        index, offset = wave["v2"][lane], wave["v3"][lane]
        fits = (0 if check == _UNCHECKED else index) < wave["s14"] and offset < stride
        return [Spot(use.space, index * stride + offset, size * fits)]

    setup = use.descriptor._replace(check=check, stride=stride).setup(use.layout)
    return use.case(setup, "v[2:3]", f"{use.zero} idxen offen", inputs, locate)


def _interleaved(use: Use, count: int) -> Case:
    """As scratch is laid out on the GPUs that reach it through a buffer."""
    descriptor = Descriptor(_INDEX_ONLY, 8, interleave=count, adds_lane=True)

    def locate(wave: Wave, lane: int) -> list[Spot]:
        row = 2 * (lane // count) + wave[OFFSETS][lane] // 4
        return [Spot(use.space, 4 * (row * count + lane % count))]

    inputs = {OFFSETS: sources.among((0, 4)), "s14": sources.fixed(0xFFFFFFFF)}
    return use.case(descriptor.setup(use.layout), OFFSETS, f"{use.zero} offen", inputs, locate)


def _private(use: Use) -> Case:
    """Through the descriptor that the kernel is given, where scratch is reached so."""
    access, space = use.access, accesses.window(use.rng, "scratch", use.access)
    # The scalar offset counts the bytes of the whole wave.
    setup = ["s_mov_b64 s[12:13], s[0:1]", "s_mov_b64 s[14:15], s[2:3]"]
    setup.append(f"s_movk_i32 s10, {4 * use.plan.target.wave_size}")
    outer = span("scratch", 0, len(place(space).dwords) + 1)

    def locate(wave: Wave, lane: int) -> list[Spot]:
        return [Spot(outer, wave[OFFSETS][lane] + 4)]

    inputs = {OFFSETS: accesses.offsets(access, space, aligned=True)}
    return use._replace(space=outer).case(setup, OFFSETS, "s10 offen", inputs, locate)


def untyped(plan: Plan) -> Iterator[Case]:
    for rng, name, access in instructions(plan, "buffer"):
        use = Use(plan, name, access, accesses.window(rng, "memory", access), rng)
        others = plan.sample(rng, (_shifted, _structured), 1)
        for make in plan.sample(rng, (_raw, *others), 1 if access.is_atomic else 2):
            yield make(use)
        if not (access.is_atomic or plan.target.gpu.features.architected_flat_scratch):
            yield _private(use)
        if access.commutes and (plan.everything or rng.random() < 0.3):
            yield _shifted(use._replace(returns=False))
    for verb, count in (("load", 8), ("store", 32)):
        name = f"buffer_{verb}_b32"
        use = Use(plan, name, TRANSFERS[f"{verb}_b32"], "memory[0:1]", plan.rng(name))
        yield _interleaved(use, count)


def _typed_access(
    name: str,
    format: BufferFormat,
    selects: tuple[int, ...],
    quirks: bool = False,
    repeats_x: bool = False,
) -> Access:
    """The quirks are the cards' departures from Vulkan, as rocjitsu records them."""
    register, count = F16 if "d16" in name else F32, len(name.rpartition("_")[2])
    high = "_hi_" in name
    dwords = ceil_div(count * register.bits, 32)

    def read(bits: int, old: int):
        values = format.load(bits, register)
        if quirks:
            own = values[: len(format.widths)]
            values[:4] = (own * 4 if name[0] == "b" else [*own, 0, 0, 0])[:4]
        parts = [values[select] for select in selects[:count]]
        if high:
            return with_half(old, parts[0], True)
        return join(parts + split(old, register.bits, 4)[count:], register.bits)

    def write(_: int, data: int) -> int:
        given = split(data >> 16 * high, register.bits, count)
        given += [given[0] if repeats_x else 0] * (4 - count)
        target = format._replace(kind=format.kind.replace("SCALED", "NORM")) if quirks else format
        return target.store([given[selects.index(n)] for n in range(4)], register)

    if "load" in name:
        return Access(format.size, read, None, 0, register_dwords=dwords)
    return Access(format.size, None, write, register_dwords=dwords)


def _storable(name: str, format: BufferFormat, access: Access) -> Source:
    register, high = F16 if "d16" in name else F32, "_hi_" in name

    def pick(rng: Random, _: int) -> int:
        parts = format.load(rng.getrandbits(128), register)[:4]
        if "NORM" in format.kind:
            parts = [register.round(rng.uniform(-1.2, 1.2)) for _ in parts]
        parts = [part if isinstance(part, int) else 0 for part in parts]
        return join(parts, register.bits) << 16 * high & (1 << 32 * access.dwords) - 1

    return sources.each(f"storable {name} {format.name}", pick)


def _suits(name: str, format: BufferFormat, quirks: bool) -> bool:
    """Leaves out what the open sources do not settle: narrowing, and missing components."""
    inexact = max(format.widths) > 16 or (format.widths[0] == 16 and "SCALED" in format.kind)
    if "d16" in name and inexact:
        return False
    if quirks and len(set(format.widths)) == 1:
        return True
    return "load" in name or len(format.widths) <= len(name.rpartition("_")[2])


def _named_format(format: BufferFormat, layout: str) -> str:
    apart = f"BUF_DATA_FORMAT_{format.layout},BUF_NUM_FORMAT_{format.kind}"
    return f"format:[{apart if layout == 'gfx9' else format.name}]"


def typed(plan: Plan) -> Iterator[Case]:
    formats = BUFFER_FORMATS[plan.target.dialect.buffer_layout]
    features = plan.target.gpu.features
    quirks = features.buffer_format_quirks
    for name in filter(re.compile(r"t?buffer_.*format").match, plan.target.forms):
        rng = plan.rng(name)
        suitable = [each for each in formats if _suits(name, each, quirks)]
        for format in plan.sample(rng, suitable, 1):
            selects, in_descriptor = (0, 1, 2, 3), name[0] == "b"
            if in_descriptor and "load" in name and rng.random() < 0.5:
                selects = tuple(rng.randrange(6) for _ in range(4))
            elif in_descriptor and quirks and format.layout == "8_8_8_8":
                selects = rng.choice(((3, 2, 1, 0), (2, 1, 0, 3)))
            access = _typed_access(name, format, selects, quirks, features.buffer_store_repeats_x)
            descriptor = Descriptor(RAW, 0, format.code if in_descriptor else None, selects)
            use = Use(plan, name, access, accesses.window(rng, "memory", access), rng, descriptor)
            if not in_descriptor:
                use = use._replace(modifiers=_named_format(format, use.layout))
            if access.write:
                data = Operands.of(access, False).data
                use = use._replace(inputs=((data, _storable(name, format, access)),))
            yield _structured(use, _INDEX_ONLY)


def _nowhere(use: Use) -> Case:
    """Well within range, if the buffer were bound."""
    inputs = {OFFSETS: accesses.offsets(use.access, use.space), "s14": sources.fixed(0x7FFFFFFF)}

    def locate(wave: Wave, lane: int) -> list[Spot]:
        return [Spot(use.space, wave[OFFSETS][lane], 0)]

    return use.case(use.descriptor.setup(use.layout), OFFSETS, f"{use.zero} offen", inputs, locate)


def unbound(plan: Plan) -> Iterator[Case]:
    """With no format, loads give 0 and nothing is written, as AMD's rocjitsu reports of cards."""
    layout = plan.target.dialect.buffer_layout
    format = next(each for each in BUFFER_FORMATS[layout] if each.name.endswith("T_32_UINT"))
    uses = {name: access for _, name, access in instructions(plan, "buffer")}
    names = ["buffer_load_u8", "buffer_load_b128", "buffer_store_b16", "buffer_store_b64"]
    names += ["buffer_atomic_add_u32", "buffer_atomic_cmpswap_b32"]
    for name in ("buffer_load_format_x", "tbuffer_load_format_xyzw", "tbuffer_store_format_x"):
        access = _typed_access(name, format, (0, 1, 2, 3))
        uses[name] = access._replace(read=access.read and (lambda bits, old: 0))
        names.append(name)
    for name in names:
        rng, access = plan.rng(f"unbound {name}"), uses[name]
        # CDNA's format is in two fields, of which only the upper counts.
        descriptor = Descriptor(rng.choice((RAW, _UNCHECKED)), format=7 * (layout == "gfx9"))
        use = Use(plan, name, access, accesses.window(rng, "memory", access), rng, descriptor)
        if name[0] == "t":
            use = use._replace(modifiers=_named_format(format, layout))
        yield _nowhere(use)
        if layout == "gfx11" and not access.read:  # nor has one whose type is that of an image
            yield _nowhere(use._replace(descriptor=Descriptor(RAW | 8)))
