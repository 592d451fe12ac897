"""What CI has time for."""

from collections.abc import Iterator

from softwave.targets import DEFAULT_GPU
from tests.instructions.cases import FAMILIES
from tests.instructions.cases.plan import Plan
from tests.instructions.harness.case import Case
from tests.instructions.harness.target import TARGETS, Target

IN_FULL = [each for each in TARGETS if (each.gpu, each.wave_size) == (DEFAULT_GPU, 32)]
SLICED = [target for target in TARGETS if target not in IN_FULL]

# The share of a family's cases that a slice has. It is largest where generations differ.
_USUAL_SHARE, _MATRIX_SHARE = 0.04, 0.06
_SHARES = {
    **dict.fromkeys(("vector.sdwa", "vector.dpp", "fp8.conversions", "lanes.exchanges"), 0.5),
    **dict.fromkeys(("register_files.moves", "bulk.loads_into_lds", "buffers.untyped"), 0.3),
    **dict.fromkeys(("modes.output_modifiers", "float_atomics.denormals"), 0.3),
    **dict.fromkeys(("control.registers", "control.endings"), 1),
    **dict.fromkeys(("captures.products", "buffers.unbound"), 2),  # all, in either wave size
}


def slice_of(target: Target) -> Iterator[Case]:
    """Has each instruction that the default GPU lacks, but for the many matrix shapes."""
    plan, seen = Plan(target), set(IN_FULL[0].forms)
    is_main = target.wave_size == target.gpu.wave_size
    for family, make in FAMILIES.items():
        rng, is_matrix = plan.rng(f"slice {family}"), family == "matrix.products"
        share = _MATRIX_SHARE if is_matrix else _SHARES.get(family, _USUAL_SHARE)
        for case in make(plan):
            is_new = is_main and not is_matrix and not seen.issuperset(case.covers)
            if rng.random() < (share if is_main else share / 2) or is_new:
                seen.update(case.covers)
                yield case
