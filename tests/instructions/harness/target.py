"""What the tests need to know about a GPU, beyond its opcode table.

A new GPU gets its cases from its table. A new generation needs a row in `DIALECTS`, and references
for the names that it adds.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from softwave.isa.forms import Form, opcode_table
from softwave.lift import semantics
from softwave.targets import GPUS, Gpu
from tests.instructions.harness.case import span
from tests.instructions.harness.sources import FULL_EXEC_LANES, Source, lane_masks


class Dialect(NamedTuple):
    directives: tuple[str, ...]  # of the kernel descriptor, each after `.amdhsa_`
    group_id: str
    wait: str  # for all memory operations
    largest_offset: int  # of a global access
    dpp_controls: tuple[str, ...]  # the families in reference/lanes.py
    permute_lanes: int  # how far ds_bpermute reaches


DIALECTS = {
    "gfx11": Dialect(
        directives=("enable_private_segment {scratch:d}", "wavefront_size32 {wave32:d}"),
        group_id="s2",
        wait="s_waitcnt 0",
        largest_offset=4095,
        dpp_controls=(
            *("quad_perm", "row_shl", "row_shr", "row_ror"),
            *("row_mirror", "row_half_mirror", "row_share", "row_xmask"),
        ),
        permute_lanes=32,
    ),
}


@cache
def forms_by_name(gpu: Gpu) -> dict[str, list[Form]]:
    return opcode_table(gpu).by_name()


def status(name: str) -> str:
    """An instruction that has no meaning yet still gets its cases, which then fail by name."""
    try:
        return semantics.support(name).status
    except KeyError:
        return "missing"


@cache
def supported_forms(gpu: Gpu) -> dict[str, list[Form]]:
    forms = forms_by_name(gpu).items()
    return {name: each for name, each in forms if status(name) != "refused"}


@dataclass(frozen=True)
class Target:
    """A GPU at one wave size."""

    gpu: Gpu
    wave_size: int

    def __str__(self) -> str:
        return f"{self.gpu.target}-wave{self.wave_size}"

    @property
    def dialect(self) -> Dialect:
        return DIALECTS[self.gpu.generation.name]

    @cached_property
    def forms(self) -> dict[str, list[Form]]:
        return supported_forms(self.gpu)

    def spell(self, name: str) -> str:
        """This GPU's mnemonic for an instruction that has one encoding."""
        return forms_by_name(self.gpu)[name][0].mnemonic

    @property
    def exec(self) -> str:
        return "exec_lo" if self.wave_size == 32 else "exec"

    @property
    def vcc(self) -> str:
        return "vcc_lo" if self.wave_size == 32 else "vcc"

    def mask(self, first: int) -> str:
        """Scalar registers for a lane mask."""
        return span("s", first, self.wave_size // 32)

    def partial_exec(self, full_lanes: int = FULL_EXEC_LANES) -> dict[str, Source]:
        return {self.exec: lane_masks(self.wave_size, full_lanes)}


TARGETS = [
    Target(gpu, size)
    for gpu in GPUS
    if gpu.generation.name in DIALECTS
    for size in gpu.generation.wave_sizes
]
