"""A case: a few lines of assembly, their inputs, and what they must leave behind."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from tests.instructions.harness.sources import TRIAL_LANES, Source
from tests.instructions.reference.expected import Expected
from tests.instructions.reference.formats import Mode

SPACES = ("memory", "lds", "scratch")


class Place(NamedTuple):
    """Where an input or output lies.

    It is written as in assembly: `v8`, `s[10:11]`, `vcc`, `exec_lo`, `m0`, `scc`. A case may use
    v1 to v62, a0 to a63 and s10 to s39, and read its thread's number in v0. `lds[0:3]` stands for
    four dwords for each lane, from address 0; so do `scratch[0:3]`, and `memory[0:3]` from the
    address in s[4:5].
    """

    file: str  # v, a, s, or one of SPACES
    dwords: tuple[str, ...]

    @property
    def per_lane(self) -> bool:
        return self.file != "s"


@cache
def place(name: str) -> Place:
    if name in ("vcc", "exec"):
        return Place("s", (f"{name}_lo", f"{name}_hi"))
    if match := re.fullmatch(r"(\w+)\[(\d+):(\d+)\]", name):
        file, first, last = match.groups()
        return Place(file, tuple(f"{file}{n}" for n in range(int(first), int(last) + 1)))
    return Place(name[0] if re.fullmatch(r"[va]\d+", name) else "s", (name,))


def span(file: str, first: int, dwords: int = 1) -> str:
    single = dwords == 1 and file not in SPACES
    return f"{file}{first}" if single else f"{file}[{first}:{first + dwords - 1}]"


class Wave:
    """What a wave holds before a case: an `int` for a scalar place, else one for each lane."""

    def __init__(self, size: int, index: int, values: dict[str, int | list[int]]) -> None:
        self.size, self.index, self.values = size, index, values
        self.exec = values.get("exec", values.get("exec_lo", (1 << size) - 1))

    def __getitem__(self, name: str):
        return self.values[name]

    def is_active(self, lane: int) -> bool:
        return bool(self.exec >> lane & 1)

    @property
    def active(self) -> list[int]:
        return [lane for lane in range(self.size) if self.exec >> lane & 1]

    def lanes(self, name: str) -> list[int]:
        value = self.values[name]
        return value if isinstance(value, list) else [value] * self.size

    def masked(self, name: str, compute: Callable[[int], Expected]) -> dict[str, list[Expected]]:
        """The register after each active lane has written `compute(lane)` to it."""
        values = enumerate(self[name])
        return {name: [compute(lane) if self.is_active(lane) else old for lane, old in values]}


class Launch(NamedTuple):
    """Cases that agree in this can share a kernel."""

    mode: Mode = Mode()
    waves: int | None = None  # by default, enough for TRIAL_LANES
    waves_per_group: int = 1
    cooperative: bool = False  # then s38 says how far `memory` is past the first group's

    def wave_count(self, wave_size: int) -> int:
        return self.waves or TRIAL_LANES // wave_size


@dataclass
class Case:
    lines: Sequence[str]
    inputs: dict[str, Source]
    outputs: Sequence[str]
    # An output that this leaves out must keep its value.
    expect: Callable[[Wave], dict[str, Expected | list[Expected]]]
    covers: Sequence[str]  # the instructions whose meaning it checks
    launch: Launch = field(default_factory=Launch)
    approximate: bool = False
    alone: bool = False  # it ends the kernel, so only `memory` can be an output
    raises: type[Exception] | None = None
