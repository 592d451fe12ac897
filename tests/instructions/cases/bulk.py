"""Transfers of other shapes: CDNA's loads into LDS, and RDNA 4's blocks of registers."""

from collections.abc import Iterator

from tests.instructions.cases import accesses
from tests.instructions.cases.accesses import LAUNCH, OFFSETS, Images, Spot
from tests.instructions.cases.buffers import RAW, Descriptor
from tests.instructions.cases.flat import moved_base
from tests.instructions.cases.plan import Plan
from tests.instructions.harness import sources
from tests.instructions.harness.case import Case, Launch, Wave
from tests.instructions.reference.expected import join, split
from tests.instructions.reference.memory import TRANSFERS, Access

_LDS, _OFFSET = "lds[0:1]", 8


def _into_lds(plan: Plan, access: Access, space: str, lines: list[str], *covers: str) -> Case:
    """Each lane fills a dword, from M0 on. The constant offset moves both addresses."""

    def expect(wave: Wave) -> dict:
        images = Images(wave, [space, _LDS])
        for lane in wave.active:
            value = images.apply(access, Spot(space, wave[OFFSETS][lane]), lane, 0, 0)
            spot = Spot(_LDS, wave["m0"] + _OFFSET + 4 * lane)
            images.apply(TRANSFERS["store_b32"], spot, lane, value, 0)
        return {_LDS: images.lanes()[_LDS]}

    inputs = {space: sources.noise(2, "memory"), _LDS: sources.noise(2)}
    inputs |= {OFFSETS: accesses.offsets(access, space, aligned=True), "m0": sources.among((0, 64))}
    return Case(lines, inputs | accesses.partial_exec(plan.target), [_LDS], expect, covers, LAUNCH)


def loads_into_lds(plan: Plan) -> Iterator[Case]:
    memory, layout = "memory[0:1]", plan.target.dialect.buffer_layout
    for type in ("u8", "i8", "u16", "i16", "b32"):
        access = TRANSFERS[f"load_{type}"]
        for name in plan.present(f"global_load_lds_{type}"):
            lines = [*moved_base(-_OFFSET), f"{name} {OFFSETS}, s[12:13] offset:{_OFFSET}"]
            yield _into_lds(plan, access, memory, lines, name)
        for name in plan.present(f"scratch_load_lds_{type}"):
            lines = [f"s_mov_b32 s12, {-_OFFSET}", f"{name} {OFFSETS}, s12 offset:{_OFFSET}"]
            yield _into_lds(plan, access, "scratch[0:1]", lines, name)
        (form, *_) = plan.target.forms[f"buffer_load_{type}"]
        if any(modifier.name == "lds" for modifier in form.modifiers):
            lines = [*Descriptor(RAW).setup(layout, -_OFFSET), "s_mov_b32 s14, -1"]
            lines.append(f"{form.mnemonic} {OFFSETS}, s[12:15], 0 offen offset:{_OFFSET} lds")
            yield _into_lds(plan, access, memory, lines)


def _block(plan: Plan, name: str, space: str, line: str) -> Case:
    """M0 has a bit for each of 32 registers, which keep their places in memory."""
    registers = "v[8:39]"
    source, target = (space, registers) if "load" in name else (registers, space)

    def expect(wave: Wave) -> dict:
        def moved(lane: int) -> int:
            pairs = zip(
                *(split(wave[each][lane], 32, 32) for each in (target, source)), strict=True
            )
            return join([pair[wave["m0"] >> n & 1] for n, pair in enumerate(pairs)], 32)

        return wave.masked(target, moved)

    inputs = {registers: sources.noise(32), space: sources.noise(32, "memory")}
    inputs |= {"m0": sources.noise()} | plan.target.partial_exec(2 * plan.target.wave_size)
    lines = ["v_lshlrev_b32 v1, 7, v0", line]
    return Case(lines, inputs, [target], expect, [name], Launch(waves=6))


def blocks(plan: Plan) -> Iterator[Case]:
    for name, operands in {
        "global_load_block": "v[8:39], v1, s[4:5]",
        "global_store_block": "v1, v[8:39], s[4:5]",
        "scratch_load_block": "v[8:39], off, off",
        "scratch_store_block": "off, v[8:39], off",
    }.items():
        if plan.present(name):
            space = "memory[0:31]" if "global" in name else "scratch[0:31]"
            yield _block(plan, name, space, f"{name} {operands}")
