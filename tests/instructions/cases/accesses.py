"""What the cases of every address space share: addresses, operands, and the image of memory."""

from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

from tests.instructions.harness import sources
from tests.instructions.harness.case import Case, Launch, Wave, place, span
from tests.instructions.harness.sources import Source
from tests.instructions.harness.target import Target
from tests.instructions.reference.bits import ones
from tests.instructions.reference.expected import join, split
from tests.instructions.reference.memory import Access

LAUNCH = Launch(waves=20)
_FULL_WAVES = 6
OFFSETS, RESULT, DATA = "v1", 8, 16


class Spot(NamedTuple):
    """Where a lane's access falls."""

    space: str
    offset: int  # in scratch, within the lane's own
    in_range: int = 64  # bytes of it


def partial_exec(target: Target) -> dict[str, Source]:
    return target.partial_exec(_FULL_WAVES * target.wave_size)


def window(rng: Random, file: str, access: Access) -> str:
    """Enough of a space for each lane to have its own element, and often a gap."""
    dwords = {3: 4}.get(access.size // 4, max(access.size // 4, 1))
    roomy = file == "scratch" or not access.write or (dwords < 4 and rng.random() < 0.3)
    return span(file, 0, dwords * (2 if roomy else 1))


def lane_bytes(space: str) -> int:
    return 4 * len(place(space).dwords)


def offsets(access: Access, space: str, aligned: bool = False) -> Source:
    """Each wave has its own pattern, since back ends have fast paths for some."""
    size, room = access.size, lane_bytes(space)
    step = 4 if size == 12 else size
    may_stray = not (aligned or access.is_atomic)
    private = place(space).file == "scratch"

    def draw(rng: Random, wave: int, lanes: int) -> list[int]:
        def jitter(step: int) -> int:
            return rng.randrange(0, room - size + 1, step)

        if private:
            patterns = [[jitter(step)] * lanes, [jitter(step) for _ in range(lanes)]]
            patterns += [[jitter(1)] * lanes, [jitter(1) for _ in range(lanes)]] * may_stray
            return patterns[wave % len(patterns)]
        shuffled, start = sorted(range(lanes), key=lambda _: rng.random()), jitter(step)
        patterns = [
            [start + lane * size for lane in range(lanes)],
            [lane * room + jitter(step) for lane in shuffled],
            [(lanes - 1 - lane) * room for lane in range(lanes)],
            [lane * room + jitter(1 if may_stray else step) for lane in range(lanes)],
            [(lane ^ 5) * size for lane in range(lanes)],
        ]
        if not access.write:
            patterns[2] = [start] * lanes
            patterns[4] = [start + rng.randrange(8) * size for _ in range(lanes)]
        return patterns[wave % len(patterns)]

    return Source(f"offsets {size} {room} {private} {may_stray} {access.write is None}", draw)


def colliding(access: Access) -> Source:
    def draw(rng: Random, wave: int, lanes: int) -> list[int]:
        return [access.size * rng.randrange(1 + wave % 3 * 2) for _ in range(lanes)]

    return Source(f"colliding {access.size}", draw)


def filled(access: Access, dwords: int, kind: str | None, role: str) -> Source:
    if not access.is_atomic:
        return sources.noise(dwords, role)
    width = access.format.bits

    def pick(rng: Random, _: int) -> int:
        count = 32 * dwords // width
        return join([sources.value(rng, access.format, kind, 0, 0, 0) for _ in range(count)], width)

    return sources.each(f"{role} {dwords} {access.format.name[0] == 'f'} {width} {kind}", pick)


class Images:
    """The spaces of one wave, as bytes."""

    def __init__(self, wave: Wave, spaces: Sequence[str]) -> None:
        self._bytes = {
            space: bytearray().join(x.to_bytes(lane_bytes(space), "little") for x in wave[space])
            for space in spaces
        }

    def apply(self, access: Access, spot: Spot, lane: int, data: int, old: int):
        """Returns the new result. What is out of range reads as 0, and is not written."""
        image, count = self._bytes[spot.space], max(min(access.size, spot.in_range), 0)
        start = spot.offset + lane * lane_bytes(spot.space) * spot.space.startswith("scratch")
        assert not count or 0 <= start <= len(image) - count, "the case strays from its window"
        bits = int.from_bytes(image[start : start + count], "little")
        if access.write and count:
            written = access.write(bits, data) & ones(8 * count)
            image[start : start + count] = written.to_bytes(count, "little")
        return access.read(bits, old) if access.read else old

    def lanes(self) -> dict[str, list[int]]:
        return {
            space: [
                int.from_bytes(image[at : at + lane_bytes(space)], "little")
                for at in range(0, len(image), lane_bytes(space))
            ]
            for space, image in self._bytes.items()
        }


class Operands(NamedTuple):
    result: str | None
    data: str | None

    @classmethod
    def of(cls, access: Access, returns: bool, count: int = 1) -> "Operands":
        return cls(
            span("v", RESULT, count * access.dwords) if returns else None,
            span("v", DATA, count * access.dwords * access.operands) if access.write else None,
        )


def access_case(
    target: Target,
    name: str,
    access: Access,
    operands: Operands,
    lines: list[str],
    inputs: dict[str, Source],
    spaces: Sequence[str],
    locate: Callable[[Wave, int], list[Spot]],
) -> Case:
    """`locate` gives a lane's spots: one, or two for the DS instructions with two addresses."""
    result, data = operands
    inputs = partial_exec(target) | inputs
    for space in spaces:
        inputs.setdefault(
            space, filled(access, len(place(space).dwords), access.kinds[0], "memory")
        )
    if data:
        inputs.setdefault(data, filled(access, len(place(data).dwords), access.kinds[1], "data"))
    if result:
        inputs.setdefault(result, sources.noise(len(place(result).dwords)))

    # LLVM counts on the other half of a register only where it has no error correction.
    clears_other_half = "d16" in name and ("sramecc", True) in target.gpu.target_features

    def expect(wave: Wave) -> dict:
        images = Images(wave, spaces)

        def run(lane: int):
            spots = locate(wave, lane)
            parts = split(wave[data][lane] if data else 0, 32 * access.dwords * access.operands, 2)
            old = wave[result][lane] if result and not clears_other_half else 0
            results = [images.apply(access, s, lane, x, old) for s, x in zip(spots, parts)]  # noqa: B905
            width = 32 * access.dwords
            # A buffer's compare-and-swap returns into the first half of its data.
            return join([*results, old >> width * len(spots)], width) if result else None

        written = wave.masked(result or spaces[0], run)
        return (written if result else {}) | (images.lanes() if access.write else {})

    outputs = [*filter(None, [result]), *(spaces if access.write else ())]
    return Case(lines, inputs, outputs, expect, [name], LAUNCH)
