"""Scalar loads, and CDNA's scalar stores and atomics."""

from collections.abc import Iterator

from tests.instructions.cases import accesses
from tests.instructions.cases.accesses import LAUNCH, Images, Spot
from tests.instructions.cases.flat import ACCESSES, moved_base
from tests.instructions.cases.plan import Plan
from tests.instructions.harness import sources
from tests.instructions.harness.case import Case, Wave, span
from tests.instructions.reference.expected import join
from tests.instructions.reference.memory import Access, load

_SPACE = "memory[0:1]"


def _case(plan: Plan, name: str, access: Access, offset: int, has_register: bool) -> Case:
    dwords = access.dwords * max(access.operands, 1)
    data, is_buffer, step = span("s", 16, dwords), "buffer" in name, min(access.size, 8)
    # A load of dwords ignores the two lowest bits of its address.
    stray = 3 if access.size >= 4 and not access.write else 0
    inputs = {
        _SPACE: accesses.filled(access, 2, access.kinds[0], "memory"),
        data: accesses.filled(access, dwords, access.kinds[1], "data"),
        "s10": sources.among((0, step, 5 * step, 3 * step + stray)),
    }
    if is_buffer:
        sizes = (0, 8, 24, 40, 72, 128) if not access.write else (128,)
        inputs |= {"s14": sources.among(sizes), "s15": sources.fixed(0)}

    def expect(wave: Wave) -> dict:
        images, at = (
            Images(wave, [_SPACE]),
            (wave["s10"] & ~stray) * has_register + offset * is_buffer,
        )
        spot = Spot(_SPACE, at, wave["s14"] - at if is_buffer else access.size)
        result = images.apply(access, spot, 0, wave[data], wave[data])
        width = 32 * access.dwords
        return {
            data: join([result, wave[data] >> width], width) if access.read else result
        } | images.lanes()

    base = f"s[12:{15 if is_buffer else 13}]"
    offsets = f"s10 offset:{offset}" if has_register else offset
    line = f"{name} {data}, {base}, {offsets}{' glc' if access.is_atomic else ''}"
    lines = [*moved_base(0 if is_buffer else -offset), line]
    if access.write:
        lines.append("s_dcache_wb")
    return Case(lines, inputs, [data, _SPACE], expect, [name], LAUNCH)


def accesses_of_one_wave(plan: Plan) -> Iterator[Case]:
    wide = {f"load_b{bits}": load(f"b{bits}") for bits in (256, 512)}
    for suffix, access in (ACCESSES | wide).items():
        for prefix, offsets in (("s", (-64, 0xFFFF8)), ("s_buffer", (0, 16))):
            for name in plan.present(f"{prefix}_{suffix}"):
                uses = enumerate(offsets)
                for has_register, offset in plan.sample(
                    plan.rng(name), uses, 1 if access.write else 2
                ):
                    yield _case(plan, name, access, offset, bool(has_register))
