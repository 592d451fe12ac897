"""A seeded slice of the cases, with every instruction in it. `sweep.py` runs them all."""

import pytest

import softwave
from tests.instructions.cases import FAMILIES
from tests.instructions.cases.plan import Plan
from tests.instructions.harness.runner import failures, kernels
from tests.instructions.harness.target import TARGETS


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("target", TARGETS, ids=str)
def test_results_match_the_reference(target, family, backend):
    plan = Plan(target)
    cases = list(FAMILIES[family](plan))
    if not cases:
        pytest.skip(f"{target} has none of these instructions")
    device = softwave.Device(target.gpu.target, backend=backend)
    wrong = [
        text for kernel in kernels(target, cases) for text in failures(device, kernel, plan.seed)
    ]
    if wrong:
        pytest.fail("\n".join(wrong), pytrace=False)
