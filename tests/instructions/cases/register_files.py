"""CDNA's own ways with registers: AGPRs, pairs, and the mode in which M0 indexes operands."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from tests.instructions.cases import flat, lds
from tests.instructions.cases.plan import Plan
from tests.instructions.harness import sources
from tests.instructions.harness.case import Case, Launch, Wave
from tests.instructions.reference.bits import ones
from tests.instructions.reference.expected import join, split

_LAUNCH = Launch(waves=24)
_WITH_AGPRS = ("global_load_b128", "global_store_b64", "global_atomic_cmpswap_b32")
_WITH_AGPRS += ("ds_load_2addr_b32", "ds_store_b96", "ds_add_rtn_u32")


def _case(plan: Plan, lines: list[str], inputs: dict, result: str, compute, *covers: str) -> Case:
    def expect(wave: Wave) -> dict:
        return wave.masked(result, lambda lane: compute(*(wave.lanes(x)[lane] for x in inputs)))

    given = inputs | plan.target.partial_exec(4 * plan.target.wave_size)
    return Case(lines, given, [result], expect, covers, _LAUNCH)


def _in_agprs(case: Case) -> Case:
    """Moves an access's result and data, which lie in v8 to v23."""

    def renamed(text: str, old: str = "v", new: str = "a") -> str:
        return re.sub(rf"\b{old}(\[?)(8|1\d)\b", rf"{new}\1\2", text)

    def expect(wave: Wave) -> dict:
        values = {renamed(name, "a", "v"): value for name, value in wave.values.items()}
        return {
            renamed(name): x for name, x in case.expect(Wave(wave.size, wave.index, values)).items()
        }

    return replace(
        case,
        lines=list(map(renamed, case.lines)),
        inputs={renamed(name): source for name, source in case.inputs.items()},
        outputs=list(map(renamed, case.outputs)),
        expect=expect,
    )


def _accumulators(plan: Plan) -> Iterator[Case]:
    for verb, to, source in (
        ("write", "a8", "v8"),
        ("write", "a8", "s12"),
        ("read", "v8", "a8"),
        ("mov", "a8", "a9"),
    ):
        inputs = {to: sources.noise(), source: sources.noise(1, "source")}
        yield _case(plan, [f"v_accvgpr_{verb}_b32 {to}, {source}"], inputs, to, lambda _, x: x)
    for case in (*flat.global_memory(plan), *lds.transfers(plan), *lds.atomics(plan)):
        if set(case.covers) & set(_WITH_AGPRS):
            yield _in_agprs(case)


def _pairs(plan: Plan) -> Iterator[Case]:
    inputs = {name: sources.noise(2, name) for name in ("v[8:9]", "v[12:13]")}
    for first, second in product((0, 1), repeat=2):

        def compute(a: int, b: int, first=first, second=second) -> int:
            return join([split(a, 32, 2)[first], split(b, 32, 2)[second]], 32)

        line = f"v_pk_mov_b32 v[8:9], v[8:9], v[12:13] op_sel:[{first},{second}]"
        yield _case(plan, [line], inputs, "v[8:9]", compute, "v_pk_mov_b32")


def _indexed(plan: Plan) -> Iterator[Case]:
    inputs = {"v[16:23]": sources.noise(8), "s12": sources.among(range(4))}
    for modes in ("SRC0", "DST", "SRC1,DST", "SRC0,SRC1"):

        def compute(block: int, index: int, modes=modes) -> int:
            registers = split(block, 32, 8)
            a, b, to = (n + index * (x in modes) for x, n in (("SRC0", 4), ("SRC1", 2), ("DST", 0)))
            registers[to] = registers[a] - registers[b] & ones(32)
            return join(registers, 32)

        direct = [f"s_set_gpr_idx_on s12, gpr_idx({modes})"]
        in_steps = ["s_set_gpr_idx_on 1, gpr_idx(SRC2)", "s_set_gpr_idx_idx s12"]
        for start in (direct, [*in_steps, f"s_set_gpr_idx_mode gpr_idx({modes})"]):
            lines = [*start, "v_sub_nc_u32 v16, v20, v18", "s_set_gpr_idx_off"]
            names = [line.split()[0] for line in lines if line[0] == "s"]
            if len(plan.present(*names)) == len(names):
                lines.insert(0, "s_and_b32 s12, s12, 3")  # bounds the registers that it can reach
                yield _case(plan, lines, inputs, "v[16:23]", compute, *names)


def moves(plan: Plan) -> Iterator[Case]:
    if any("a" in slot.accepts for form in plan.target.forms["v_mov_b32"] for slot in form.slots):
        yield from _accumulators(plan)
    if plan.present("v_pk_mov_b32"):
        yield from _pairs(plan)
    yield from _indexed(plan)
