"""The DS instructions that touch LDS."""

from collections.abc import Iterator
from random import Random

from tests.instructions.cases import accesses
from tests.instructions.cases.accesses import DATA, LAUNCH, OFFSETS, Operands, Spot, access_case
from tests.instructions.cases.plan import Plan
from tests.instructions.harness import sources
from tests.instructions.harness.case import Case, Wave, place, span
from tests.instructions.harness.kernel import LDS_BYTES
from tests.instructions.harness.sources import Source
from tests.instructions.reference.bits import ones
from tests.instructions.reference.memory import ATOMICS, TRANSFERS, Access

_RENAMED = {"swap": "storexchg", "cmpswap": "cmpstore", "csub": "sub_clamp"}


def _instructions() -> dict[str, Access]:
    table = {}
    for name, access in TRANSFERS.items():
        verb, *half, type = name.split("_")
        type = "u16" if (verb, type) == ("load", "b16") else type
        table["_".join(("ds", verb, type, *half))] = access
    for name, access in ATOMICS.items():
        verb, _, type = name.rpartition("_")
        table |= {f"ds_{_RENAMED.get(verb, verb)}_{rtn}{type}": access for rtn in ("", "rtn_")}
    return table


def _written(
    name: str, operands: Operands, address: str | None, data_count: int, is_swapped: bool = False
) -> str:
    dwords = len(place(operands.data).dwords) // data_count if operands.data else 0
    data = [span("v", DATA + index * dwords, dwords) for index in range(data_count * bool(dwords))]
    data = data[::-1] if is_swapped else data
    return f"{name} {', '.join(filter(None, (operands.result, address, *data)))}"


def single(plan: Plan, rng: Random, name: str, access: Access, style: str) -> Case:
    """The address is `computed` from the thread's number, `loaded`, `colliding` or `straying`."""
    space = accesses.window(rng, "lds", access)
    operands = Operands.of(access, "load" in name or "rtn" in name)
    stride, offset = accesses.lane_bytes(space), rng.choice((0, 16, 0x7FF0, 0xFFF0))
    setup, inputs = [], {OFFSETS: accesses.offsets(access, space)}
    if style == "computed":
        setup, inputs = [f"v_mul_u32_u24 {OFFSETS}, {stride}, v0"], {}
    elif style == "colliding":
        inputs = {OFFSETS: accesses.colliding(access)}
    elif style == "straying":
        inputs = {OFFSETS: _straying(inputs[OFFSETS])}
    # The sum of the register and the offset wraps, which LLVM relies on.
    setup.append(f"v_add_nc_u32 v2, {-offset}, {OFFSETS}")
    is_swapped = "cmpstore" in name and plan.target.dialect.compared_first
    line = _written(name, operands, "v2", access.operands, is_swapped)

    def locate(wave: Wave, lane: int) -> list[Spot]:
        at = wave[OFFSETS][lane] if inputs else stride * lane
        return [Spot(space, at, LDS_BYTES - at)]

    lines = [*setup, f"{line} offset:{offset}"]
    return access_case(plan.target, name, access, operands, lines, inputs, [space], locate)


def _straying(inside: Source) -> Source:
    def draw(rng: Random, wave: int, lanes: int) -> list[int]:
        bases = [LDS_BYTES, 0x8000, 0x10000, 0xFFFF0000]
        if wave % 4 == 3:
            bases = [rng.choice(bases)]
        else:
            bases += [0] * 4
        return [at + rng.choice(bases) for at in inside.draw(rng, wave, lanes)]

    return Source(f"straying {inside.name}", draw)


def _paired(plan: Plan, rng: Random, name: str, access: Access) -> Case:
    size, wide = access.size, "stride64" in name
    # Each address has its own half of the window, which is at least 64 elements long.
    half = (64 if wide else plan.target.wave_size) * size
    space = span("lds", 0, 2 * half // plan.target.wave_size // 4)
    unit, order = size * (64 if wide else 1), rng.choice(((0, 1), (1, 0)))
    first = rng.choice((0, 3, 190))
    counts = [first + half // unit * which for which in order]
    operands = Operands.of(access, access.read is not None, count=2)
    line = _written(name, operands, "v2", 2)
    lines = [
        f"v_add_nc_u32 v2, {-first * unit}, {OFFSETS}",
        f"{line} offset0:{counts[0]} offset1:{counts[1]}",
    ]

    def locate(wave: Wave, lane: int) -> list[Spot]:
        return [Spot(space, wave[OFFSETS][lane] + half * which) for which in order]

    inputs = {OFFSETS: accesses.offsets(access, span("lds", 0, size // 4), aligned=True)}
    return access_case(plan.target, name, access, operands, lines, inputs, [space], locate)


def _by_lane_number(plan: Plan, name: str, access: Access) -> Case:
    space, operands = "lds[0:1]", Operands.of(access, access.read is not None)
    lines = [f"{_written(name, operands, None, 1)} offset:12"]

    def locate(wave: Wave, lane: int) -> list[Spot]:
        return [Spot(space, wave["m0"] + 12 + 4 * lane)]

    inputs = {"m0": sources.among((0, 4, 64))}
    return access_case(plan.target, name, access, operands, lines, inputs, [space], locate)


def _counter(plan: Plan, name: str, direction: int) -> Case:
    space = "lds[0:0]"

    def expect(wave: Wave) -> dict:
        words, at = list(wave[space]), wave["m0"] // 4 + 2
        old = words[at]
        words[at] = old + direction * wave.exec.bit_count() & ones(32)
        return wave.masked("v8", lambda _: old) | {space: words}

    inputs = {space: sources.noise(1, "memory"), "v8": sources.noise()}
    inputs |= accesses.partial_exec(plan.target) | {"m0": sources.among((0, 4, 64))}
    return Case([f"{name} v8 offset:8"], inputs, ["v8", space], expect, [name], LAUNCH)


def transfers(plan: Plan) -> Iterator[Case]:
    for name, access in _instructions().items():
        if plan.present(name) and not access.is_atomic:
            rng = plan.rng(name)
            for style in ("loaded", *plan.sample(rng, ("computed", "straying"), 1)):
                yield single(plan, rng, name, access, style)
    for n in (32, 64):
        for verb, access in (
            ("load_{}_b", TRANSFERS[f"load_b{n}"]),
            ("store_{}_b", TRANSFERS[f"store_b{n}"]),
            ("storexchg_{}_rtn_b", ATOMICS[f"swap_b{n}"]),
        ):
            for name in plan.present(
                *(f"ds_{verb.format(k)}{n}" for k in ("2addr", "2addr_stride64"))
            ):
                yield _paired(plan, plan.rng(name), name, access)
    for verb in ("load", "store"):
        for name in plan.present(f"ds_{verb}_addtid_b32"):
            yield _by_lane_number(plan, name, TRANSFERS[f"{verb}_b32"])


def atomics(plan: Plan) -> Iterator[Case]:
    for name, access in _instructions().items():
        if plan.present(name) and access.is_atomic:
            rng, collides = plan.rng(name), access.commutes and "rtn" not in name
            styles = ["loaded", "straying", "computed", *["colliding"] * 3 * collides]
            for style in dict.fromkeys(plan.sample(rng, styles, 1)):
                yield single(plan, rng, name, access, style)
    yield _counter(plan, "ds_append", 1)
    yield _counter(plan, "ds_consume", -1)
