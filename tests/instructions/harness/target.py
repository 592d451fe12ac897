"""A GPU at one wave size.

A new GPU gets its cases from its opcode table. A new generation needs a row in dialects.py, and
references for the names that it adds.
"""

import re
from dataclasses import dataclass
from functools import cache, cached_property

from softwave.isa.forms import Form, opcode_table
from softwave.lift import semantics
from softwave.targets import GPUS, Gpu
from tests.instructions.harness.case import span
from tests.instructions.harness.dialects import DIALECTS, Dialect
from tests.instructions.harness.sources import FULL_EXEC_LANES, Source, lane_masks
from tests.instructions.reference.formats import Mode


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
def _spellings(gpu: Gpu) -> dict[str, str]:
    own = {
        name: [re.sub(r"_(e32|e64|dpp|sdwa)|dual_", "", form.mnemonic) for form in forms]
        for name, forms in forms_by_name(gpu).items()
    }
    taken = {spelling for spellings in own.values() for spelling in spellings}
    return {name: spellings[0] for name, spellings in own.items() if name not in taken}


@dataclass(frozen=True)
class Target:
    gpu: Gpu
    wave_size: int

    def __str__(self) -> str:
        return f"{self.gpu.target}-wave{self.wave_size}"

    @property
    def dialect(self) -> Dialect:
        return DIALECTS[self.gpu.generation.name]

    @cached_property
    def forms(self) -> dict[str, list[Form]]:
        """Of the instructions that are not refused."""
        forms = forms_by_name(self.gpu).items()
        return {name: each for name, each in forms if status(name) != "refused"}

    def respell(self, line: str) -> str:
        """Cases may be written with RDNA 3's names."""
        name, space, operands = line.partition(" ")
        return _spellings(self.gpu).get(name, name) + space + operands

    def fit(self, mode: Mode) -> Mode:
        return mode._replace(**dict.fromkeys(self.dialect.absent_modes))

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


TARGETS = [Target(gpu, size) for gpu in GPUS for size in gpu.generation.wave_sizes]
