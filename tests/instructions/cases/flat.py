"""Global, scratch and flat instructions."""

from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from tests.instructions.cases import accesses
from tests.instructions.cases.accesses import LAUNCH, OFFSETS, Operands, Spot, access_case
from tests.instructions.cases.plan import Plan
from tests.instructions.harness import sources
from tests.instructions.harness.case import SPACES, Case, Wave, place
from tests.instructions.harness.sources import Source
from tests.instructions.harness.target import Target
from tests.instructions.reference.expected import join
from tests.instructions.reference.memory import ATOMICS, FLUSHING, TRANSFERS, Access, in_mode

ACCESSES = TRANSFERS | {f"atomic_{name}": access for name, access in ATOMICS.items()}


class Addressing(NamedTuple):
    setup: list[str]
    address: str | None
    base: str | None
    offset: int


def moved_base(by: int) -> list[str]:
    """Puts the address of the case's memory, plus `by`, in s[12:13]."""
    return [f"s_add_u32 s12, s4, {by}", f"s_addc_u32 s13, s5, {-(by < 0)}"]


def _pointers(target: Target, file: str, offset: int, low: int) -> list[str]:
    """Flat addresses, less `offset`, in the registers from `low`."""
    if file == "memory":
        base = moved_base(-offset)
    else:
        aperture = "src_shared_base" if file == "lds" else "src_private_base"
        base = [f"s_mov_b64 s[12:13], {aperture}"]
    return [
        *base,
        f"v_add_co_u32 v{low}, {target.vcc}, s12, {'v6' if file == 'scratch' else OFFSETS}",
        f"v_mov_b32 v{low + 1}, s13",
        f"v_add_co_ci_u32 v{low + 1}, {target.vcc}, 0, v{low + 1}, {target.vcc}",
    ]


def _line(name: str, operands: Operands, how: Addressing, policy: str) -> str:
    words = filter(None, (operands.result, how.address, operands.data, how.base))
    return f"{name} {', '.join(words)} offset:{how.offset} {policy}"


def cache_policy(target: Target, rng: Random, access: Access, returns: bool) -> str:
    if access.is_atomic:
        return target.dialect.returning * returns
    return rng.choice(("", "", *target.dialect.cache_policies))


def global_access(plan: Plan, rng: Random, name: str, access: Access, style: str) -> Case:
    """Through a scalar `base` or `pointers`; offsets may be `computed` or `colliding`."""
    target, space = plan.target, accesses.window(rng, "memory", access)
    returns = access.read is not None and style != "colliding"
    limit, stride = target.dialect.largest_offset, accesses.lane_bytes(space)
    offset = rng.choice((0, 24, limit, -limit - 1))
    how = Addressing(moved_base(-offset), OFFSETS, "s[12:13]", offset)
    if style == "pointers" or (style != "base" and rng.random() < 0.5):
        how = Addressing(_pointers(target, "memory", offset, 2), "v[2:3]", "off", offset)
    inputs = {
        OFFSETS: accesses.colliding(access)
        if style == "colliding"
        else accesses.offsets(access, space)
    }
    if style == "computed":
        inputs = {}
        how.setup.insert(0, f"v_mul_u32_u24 {OFFSETS}, {stride}, v0")
    operands = Operands.of(access, returns)
    lines = [*how.setup, _line(name, operands, how, cache_policy(target, rng, access, returns))]

    def locate(wave: Wave, lane: int) -> list[Spot]:
        return [Spot(space, wave[OFFSETS][lane] if inputs else stride * lane)]

    return access_case(target, name, access, operands, lines, inputs, [space], locate)


def _by_lane_number(plan: Plan, name: str, access: Access) -> Case:
    space, operands = "memory[0:0]", Operands.of(access, access.read is not None)
    how = Addressing(moved_base(40), None, "s[12:13]", -40)
    lines = [*how.setup, _line(name, operands, how, "")]
    return access_case(
        plan.target, name, access, operands, lines, {}, [space], lambda _, n: [Spot(space, 4 * n)]
    )


def _scratch(plan: Plan, rng: Random, name: str, access: Access, parts: str) -> Case:
    """`parts` has v for a vector address and s for a scalar one."""
    space, operands = (
        accesses.window(rng, "scratch", access),
        Operands.of(access, bool(access.read)),
    )
    last = accesses.lane_bytes(space) - access.size
    offset = rng.choice((0, -8, -1024)) if parts else rng.choice((0, last))
    inputs: dict[str, Source] = {}
    setup = []
    if "v" in parts:
        inputs[OFFSETS] = accesses.offsets(access, space)
        setup = [f"v_add_nc_u32 v2, {-offset}, {OFFSETS}"]
    if parts == "vs":
        setup = [f"s_mov_b32 s12, {-offset // 2}", f"v_add_nc_u32 v2, s12, {OFFSETS}"]
    elif parts == "s":
        inputs["s13"] = sources.among((0, last))
        setup = [f"s_add_i32 s12, s13, {-offset}"]
    how = Addressing(
        setup, "v2" if "v" in parts else "off", "s12" if "s" in parts else "off", offset
    )

    def locate(wave: Wave, lane: int) -> list[Spot]:
        return [Spot(space, wave.lanes(*inputs)[lane] if inputs else offset)]

    lines = [*setup, _line(name, operands, how, "")]
    return access_case(plan.target, name, access, operands, lines, inputs, [space], locate)


def flat_access(plan: Plan, rng: Random, name: str, access: Access, files: tuple[str, ...]) -> Case:
    """With several `files`, each lane chooses one."""
    target, shared = plan.target, accesses.window(rng, "lds", access)
    windows = {"lds": shared, "memory": shared.replace("lds", "memory")}
    windows["scratch"] = accesses.window(rng, "scratch", access)
    spaces = [windows[file] for file in files]
    # The aperture is chosen before the offset is added, so only global addresses can be moved.
    offset = rng.choice((0, 24, target.dialect.largest_offset)) if files == ("memory",) else 0
    inputs = {
        OFFSETS: accesses.offsets(access, shared),
        "v6": accesses.offsets(access, windows["scratch"]),
        "v7": _choices(len(files)),
    }
    setup = _pointers(target, files[0], offset, 2)
    for index, file in enumerate(files[1:], 1):
        setup += [*_pointers(target, file, 0, 4), f"v_cmp_eq_u32 {target.vcc}, {index}, v7"]
        setup += [f"v_cndmask_b32 v{n}, v{n}, v{n + 2}, {target.vcc}" for n in (2, 3)]
    returns = access.read is not None
    operands, how = Operands.of(access, returns), Addressing(setup, "v[2:3]", None, offset)

    def locate(wave: Wave, lane: int) -> list[Spot]:
        space = spaces[wave["v7"][lane]]
        return [Spot(space, wave["v6" if place(space).file == "scratch" else OFFSETS][lane])]

    lines = [*setup, _line(name, operands, how, cache_policy(target, rng, access, returns))]
    return access_case(target, name, access, operands, lines, inputs, spaces, locate)


def _choices(count: int) -> Source:
    def draw(rng: Random, wave: int, lanes: int) -> list[int]:
        return [(rng.randrange(6) if wave % 2 else wave // 2) % count for _ in range(lanes)]

    return Source(f"choices {count}", draw)


def instructions(plan: Plan, prefix: str) -> Iterator[tuple[Random, str, Access]]:
    for suffix, access in ACCESSES.items():
        for name in plan.present(f"{prefix}_{suffix}"):
            if suffix == "atomic_add_f32" and plan.target.dialect.atomics_flush:
                access = in_mode("add_f32", FLUSHING)
            yield plan.rng(name), name, access


def global_memory(plan: Plan) -> Iterator[Case]:
    for rng, name, access in instructions(plan, "global"):
        others = ["colliding"] if access.commutes else ["computed"] * (not access.is_atomic)
        for style in (*plan.sample(rng, ("base", "pointers"), 1), *others):
            yield global_access(plan, rng, name, access, style)
    for verb in ("load", "store"):
        for name in plan.present(f"global_{verb}_addtid_b32"):
            yield _by_lane_number(plan, name, TRANSFERS[f"{verb}_b32"])
    yield from _tickets(plan)


def scratch(plan: Plan) -> Iterator[Case]:
    for rng, name, access in instructions(plan, "scratch"):
        for per_lane in (True, False):
            ways = [
                way for way in plan.target.dialect.scratch_addresses if ("v" in way) == per_lane
            ]
            yield from (_scratch(plan, rng, name, access, way) for way in plan.sample(rng, ways, 1))


def flat(plan: Plan) -> Iterator[Case]:
    for rng, name, access in instructions(plan, "flat"):
        files = SPACES[:2] if access.is_atomic else SPACES  # scratch has no atomics
        for chosen in plan.sample(rng, [files, files, *((file,) for file in files)], 1):
            yield flat_access(plan, rng, name, access, chosen)


def _tickets(plan: Plan) -> Iterator[Case]:
    """Lanes that add to one counter each get their own old value, in an order that is not fixed."""
    for space, take, mark in (
        (
            "memory[0:1]",
            f"global_atomic_add_u32 v3, v1, v2, s[4:5] {plan.target.dialect.returning}",
            "global_store_b32 v3, v3, s[4:5] offset:4",
        ),
        ("lds[0:1]", "ds_add_rtn_u32 v3, v1, v2", "ds_store_b32 v3, v3 offset:4"),
    ):

        def expect(wave: Wave, space=space) -> dict:
            count = wave.exec.bit_count()
            words = [4 * count, *range(0, 4 * count, 4)] + [0] * 2 * wave.size
            return {space: [join(words[2 * n : 2 * n + 2], 32) for n in range(wave.size)]}

        lines = ["v_mov_b32 v1, 0", "v_mov_b32 v2, 4", take, plan.target.dialect.wait, mark]
        inputs = accesses.partial_exec(plan.target) | {space: sources.fixed(0)}
        yield Case(lines, inputs, [space], expect, [], LAUNCH)
