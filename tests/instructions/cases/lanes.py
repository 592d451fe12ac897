"""Moves between lanes, and between registers chosen by M0."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

from tests.instructions.cases.dpp import Dpp
from tests.instructions.cases.plan import Plan
from tests.instructions.harness import sources
from tests.instructions.harness.case import Case, Launch, Wave, span
from tests.instructions.reference.bits import trailing_zeros
from tests.instructions.reference.expected import join, split, with_half
from tests.instructions.reference.lanes import SWIZZLES

_LAUNCH = Launch(waves=24)


def _case(plan: Plan, name: str, operands: str, expect: Callable, outputs=("v8",), **more) -> Case:
    inputs = {"v8": sources.noise(), "v12": sources.noise(1, "source"), **more}
    inputs |= plan.target.partial_exec(4 * plan.target.wave_size)
    return Case([f"{name} {operands}"], inputs, outputs, expect, [name], _LAUNCH)


def _single_lanes(plan: Plan) -> Iterator[Case]:
    def first(wave: Wave) -> dict:
        return {"s10": wave["v12"][max(trailing_zeros(wave.exec), 0)]}

    yield _case(plan, "v_readfirstlane_b32", "s10, v12", first, ["s10"])
    scalars = {
        "s12": sources.noise(1, "lane"),
        "m0": sources.among(range(64)),
        "s13": sources.noise(),
    }
    for select in ("s12", "m0", "0", "37"):

        def lane(wave: Wave, select=select) -> int:
            return (int(select) if select.isdigit() else wave[select]) % wave.size

        def read(wave: Wave, lane=lane) -> dict:
            return {"s10": wave["v12"][lane(wave)]}

        def write(wave: Wave, lane=lane) -> dict:
            return {"v8": [wave["s13"] if n == lane(wave) else x for n, x in enumerate(wave["v8"])]}

        yield _case(plan, "v_readlane_b32", f"s10, v12, {select}", read, ["s10"], **scalars)
        if select != "s12" or plan.target.dialect.scalar_sources > 1:
            yield _case(plan, "v_writelane_b32", f"v8, s13, {select}", write, **scalars)


def _routed(dpp_of: Callable[[Wave], Dpp]) -> Callable[[Wave], dict]:
    def expect(wave: Wave) -> dict:
        fetched = dpp_of(wave).fetch(wave, wave["v12"])
        return wave.masked("v8", lambda n: wave["v8"][n] if fetched[n] is None else fetched[n])

    return expect


def _permlanes(plan: Plan) -> Iterator[Case]:
    selects = {"s12": sources.noise(1, "low"), "s13": sources.noise(1, "high")}
    for name in plan.present("v_permlane16_b32", "v_permlanex16_b32"):
        for inactive, zero, known in product((0, 1), (0, 1), (None, 0xFEDCBA98)):

            def dpp_of(wave: Wave, flip=16 * ("x" in name), known=known, flags=(zero, inactive)):
                choices = split(join([wave["s12"], known or wave["s13"]], 32), 4, 16)
                return Dpp("", lambda n: (n & 48 ^ flip) + choices[n % 16], 15, 15, *flags)

            operands = f"v8, v12, s12, {known or 's13'} op_sel:[{inactive},{zero}]"
            yield _case(plan, name, operands, _routed(dpp_of), **selects)

    for name in plan.present("v_permlane16_var_b32", "v_permlanex16_var_b32"):
        for inactive, zero in product((0, 1), repeat=2):

            def chosen(wave: Wave, flip=16 * ("x" in name), flags=(zero, inactive)) -> Dpp:
                return Dpp("", lambda n: (n & 48 ^ flip) + wave["v1"][n] % 16, 15, 15, *flags)

            operands = f"v8, v12, v1 op_sel:[{inactive},{zero}]"
            yield _case(plan, name, operands, _routed(chosen), v1=sources.noise(1, "address"))

    def other_half(wave: Wave) -> dict:
        return wave.masked("v8", lambda n: wave["v12"][n ^ 32]) if wave.size == 64 else {}

    for name in plan.present("v_permlane64_b32"):
        yield _case(plan, name, "v8, v12", other_half)


def _through_lds(plan: Plan) -> Iterator[Case]:
    for pattern, route in SWIZZLES.items():
        expect = _routed(lambda _, route=route: Dpp("", route))
        yield _case(plan, "ds_swizzle_b32", f"v8, v12 offset:swizzle({pattern})", expect)
    reach = min(plan.target.dialect.permute_lanes, plan.target.wave_size)
    for offset in (0, 20, 0xFFFC):

        def other(wave: Wave, lane: int, offset=offset) -> int:
            return lane - lane % reach + (wave["v1"][lane] + offset) // 4 % reach

        def push(wave: Wave, other=other) -> dict:
            arrived = {other(wave, lane): wave["v12"][lane] for lane in wave.active}  # last wins
            return wave.masked("v8", lambda lane: arrived.get(lane, 0))

        def pull(inactive: bool, other=other) -> Callable[[Wave], dict]:
            return _routed(lambda wave: Dpp("", partial(other, wave), reads_inactive=inactive))

        expectations = {"ds_bpermute_b32": pull(False), "ds_bpermute_fi_b32": pull(True)}
        expectations["ds_permute_b32"] = push
        for name in plan.present(*expectations):
            expect = expectations[name]
            addresses = sources.noise(1, "address")
            yield _case(plan, name, f"v8, v1, v12 offset:{offset}", expect, v1=addresses)


def _swaps(plan: Plan) -> Iterator[Case]:
    def whole(wave: Wave) -> dict:
        return wave.masked("v8", wave["v12"].__getitem__) | wave.masked(
            "v12", wave["v8"].__getitem__
        )

    def crossed(wave: Wave) -> dict:
        a, b = wave["v8"], wave["v12"]
        changed = wave.masked("v8", lambda n: with_half(a[n], b[n] & 0xFFFF, True))
        return changed | wave.masked("v12", lambda n: with_half(b[n], a[n] >> 16, False))

    def turned(wave: Wave) -> dict:
        return wave.masked("v8", lambda n: join(split(wave["v8"][n], 16, 2)[::-1], 16))

    yield _case(plan, "v_swap_b32", "v8, v12", whole, ["v8", "v12"])
    for name in plan.present("v_swap_b16"):
        yield _case(plan, name, "v8.h, v12.l", crossed, ["v8", "v12"])
        yield _case(plan, name, "v8.l, v8.h", turned)


def exchanges(plan: Plan) -> Iterator[Case]:
    for cases in (_single_lanes, _permlanes, _through_lds, _swaps):
        yield from cases(plan)


# What M0 adds to the source's number and to the destination's.
_RELATIVE = {
    "movrels": lambda m0: (m0, 0),
    "movreld": lambda m0: (0, m0),
    "movrelsd": lambda m0: (m0, m0),
    "movrelsd_2": lambda m0: (m0 & 1023, m0 >> 16 & 1023),
    "swaprel": lambda m0: (m0 & 1023, m0 >> 16 & 1023),
}


def _relative(
    plan: Plan, name: str, verb: str, known: bool, route: Dpp | None = None, sdwa: bool = False
) -> Case:
    file, width = name[0], int(name[-2:]) // 32
    block, source, target = span(file, 16, 8), span(file, 20, width), span(file, 16, width)
    steps = range(0, 4, width)
    if verb in ("movrelsd_2", "swaprel"):
        steps = [a | b << 16 | 0x8000 for a in steps for b in steps]
    constant = steps[-2] if len(steps) > 2 else steps[-1]

    def expect(wave: Wave) -> dict:
        up, on = _RELATIVE[verb](constant if known else wave["m0"])
        registers = [split(bits, 32 * width, 8 // width) for bits in wave.lanes(block)]
        start, end = (4 + up) // width, on // width
        moved = [each[start] >> 16 if sdwa else each[start] for each in registers]
        moved = route.fetch(wave, moved) if route else moved

        def move(lane: int) -> int:
            mine = list(registers[lane])
            if verb == "swaprel":
                mine[start] = mine[end]
            mine[end] = moved[lane]
            return join(mine, 32 * width)

        return wave.masked(block, move) if file == "v" else {block: move(0)}

    # An index with no known bound reaches every register, which is slow to translate.
    is_bounded = name != "v_movrelsd_b32" or route is not None or sdwa
    lines = [f"s_and_b32 m0, m0, {max(steps) | 3}"] if is_bounded else []
    if known:
        lines.append(f"s_mov_b32 m0, {constant}")
    modifier = route.written if route else "src0_sel:WORD_1" if sdwa else ""
    lines.append(f"{name} {target}, {source} {modifier}")
    inputs = {block: sources.noise(8), "m0": sources.among(steps)}
    inputs |= plan.target.partial_exec(4 * plan.target.wave_size)
    return Case(lines, inputs, [block], expect, [name], _LAUNCH if is_bounded else Launch(waves=8))


def relative_moves(plan: Plan) -> Iterator[Case]:
    for verb in _RELATIVE:
        for name in plan.present(f"v_{verb}_b32", f"s_{verb}_b32", f"s_{verb}_b64"):
            yield from (_relative(plan, name, verb, known) for known in (False, True))
            if any("dpp" in form.mnemonic for form in plan.target.forms[name]):
                yield _relative(plan, name, verb, False, Dpp("row_mirror", lambda n: n ^ 15))
            if any("sdwa" in form.mnemonic for form in plan.target.forms[name]):
                yield _relative(plan, name, verb, False, sdwa=True)
