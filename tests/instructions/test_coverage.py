"""No instruction escapes the tests, and the page says of each what the tests hold it to."""

import subprocess
import sys
from dataclasses import replace
from functools import cache

import pytest

import softwave
from tests.conftest import ROOT
from tests.instructions.cases import FAMILIES
from tests.instructions.cases.plan import Plan
from tests.instructions.harness.case import Case
from tests.instructions.harness.kernel import Kernel
from tests.instructions.harness.runner import failures
from tests.instructions.harness.target import TARGETS, Target, forms_by_name, status

each_target = pytest.mark.parametrize("target", TARGETS, ids=str)


@cache
def _cases(target: Target) -> list[Case]:
    return [case for make in FAMILIES.values() for case in make(Plan(target))]


def _runs_at(target: Target, name: str) -> bool:
    """Dual issue exists only in wave32."""
    return target.wave_size == 32 or not all("dual" in f.mnemonic for f in target.forms[name])


@each_target
def test_every_instruction_has_a_meaning_or_is_refused(target):
    assert [name for name in forms_by_name(target.gpu) if status(name) == "missing"] == []


@each_target
def test_every_instruction_that_is_not_refused_has_a_case(target):
    covered = {name for case in _cases(target) for name in case.covers}
    assert [name for name in target.forms if name not in covered and _runs_at(target, name)] == []


@each_target
def test_a_case_holds_the_instructions_that_it_claims(target):
    for case in _cases(target):
        words = " ".join(case.lines).split()
        for name in case.covers:
            spellings = {name, *(form.mnemonic for form in target.forms[name])}
            assert spellings.intersection(words), f"{case.lines} lacks {name}"


@each_target
def test_an_instruction_called_exact_is_tested_with_no_tolerance(target):
    loose = {name for case in _cases(target) if case.approximate for name in case.covers}
    assert sorted(name for name in loose if status(name) != "approximate") == []


@pytest.mark.compiler
def test_a_wrong_result_is_noticed():
    target = TARGETS[0]
    case = next(case for case in _cases(target) if case.covers == ["v_sub_nc_u32"])
    swapped = replace(case, lines=[case.lines[0].replace("v_sub_", "v_subrev_")])
    (message,) = failures(softwave.Device(target.gpu.target), Kernel(target, [case, swapped]), 0)
    assert message.startswith("v_subrev_")


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("image_load v8, v1, s[16:23] dmask:1 dim:SQ_RSRC_IMG_1D", "image"),
        ("exp mrt0 v1, v1, v1, v1", "graphics"),
        ("ds_gws_sema_br v1 gds", "global data share"),
        ("ds_add_u32 v1, v2 gds", "global data share"),
        ("ds_append v1 gds", "global data share"),
        ("buffer_load_b32 v[8:9], off, s[12:15], 0 tfe", "textures"),
    ],
)
@pytest.mark.compiler
def test_a_refusal_names_the_instruction_and_the_reason(line, reason):
    target = TARGETS[0]
    kernel = Kernel(target, [Case([line], {}, [], lambda _: {}, [])])
    with pytest.raises(softwave.UnsupportedError, match=f"(?s){line.split()[0]}.*{reason}"):
        failures(softwave.Device(target.gpu.target), kernel, 0)


def test_the_page_is_current():
    script = ROOT / "scripts" / "generate_instruction_page.py"
    result = subprocess.run([sys.executable, script, "--check"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
