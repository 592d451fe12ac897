"""Every instruction of the default GPU, and a slice of the others. `sweep.py` runs the rest."""

import pytest

from tests.instructions.cases import FAMILIES
from tests.instructions.cases.plan import Plan
from tests.instructions.cases.selection import IN_FULL, SLICED, slice_of
from tests.instructions.harness.runner import failures, kernels
from tests.programs.variants import Variant


def _check(target, cases, backend):
    """On the CPU each kernel runs in both tiers, as a large one starts in the baseline tier."""
    tiers = ("", "baseline") if backend == "cpu" else ("",)
    devices = {tier: Variant("O3", target.gpu.target, tier=tier).device(backend) for tier in tiers}
    wrong = [
        f"in the {tier} tier: {text}" if tier else text
        for kernel in kernels(target, cases)
        for tier, device in devices.items()
        for text in failures(device, kernel, 0)
    ]
    if wrong:
        pytest.fail("\n".join(wrong), pytrace=False)


@pytest.mark.parametrize(
    ("target", "family"),
    [
        pytest.param(target, family, id=f"{target}-{family}")
        for target in IN_FULL
        for family, make in FAMILIES.items()
        if any(make(Plan(target)))
    ],
)
def test_a_family_matches_its_references(target, family, backend):
    _check(target, FAMILIES[family](Plan(target)), backend)


@pytest.mark.parametrize("target", SLICED, ids=str)
def test_a_slice_matches_its_references(target, backend):
    _check(target, slice_of(target), backend)
