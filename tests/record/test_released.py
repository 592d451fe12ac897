"""What an earlier release stored opens whole, and gives the reports that the release gave."""

import json

import msgspec
import pytest

from softwave.record.files import read_run, record_text
from softwave.record.findings import FindingsFile
from softwave.report.findings import as_sarif
from tests.record.stored import RELEASED, load, validator

RUNS = ("run.json", "variant_run.json")


@pytest.mark.parametrize("name", RUNS)
def test_every_field_of_a_run_is_in_the_typed_record(name):
    stored = load(RELEASED / name)
    validator("run").validate(stored)
    written = json.loads(record_text(read_run(str(RELEASED / name)).record))
    for entry in written["kernels"] + written["dispatches"]:
        assert entry.pop("built_in") is False  # the one field that has been added since
    # As text, which tells 1 from 1.0 and from true.
    assert json.dumps(written, sort_keys=True) == json.dumps(stored, sort_keys=True)


def test_the_reports_of_a_run_are_the_releases(softwave_cli, tmp_path):
    said = softwave_cli("profile", "--from", RELEASED, "-o", tmp_path).stderr
    assert said.startswith((RELEASED / "summary.txt").read_text())
    for name in ("results.csv", "run_agent_info.csv", "run_counter_collection.csv"):
        assert (tmp_path / name).read_text() == (RELEASED / name).read_text()
    now, then = (load(folder / "trace.json")["traceEvents"] for folder in (tmp_path, RELEASED))
    assert now == then
    assert "Uncoalesced" in (tmp_path / "report.html").read_text()


def test_a_variant_gives_the_run_that_it_gave(softwave_cli, tmp_path):
    words = "--cflags=-lroctx64", "--gpu", "variant.toml", "-o", tmp_path, "faults.hip", "one"
    softwave_cli("profile", *words, cwd=RELEASED)
    assert load(tmp_path / "run.json")["gpus"] == load(RELEASED / "variant_run.json")["gpus"]
    result = softwave_cli("diff", "--json", RELEASED / "variant_run.json", tmp_path)
    _, kernel = json.loads(result.stdout)["kernels"]
    assert kernel["before"]["waves"] == kernel["after"]["waves"] == 3  # 129 threads in wave64


def test_every_field_of_the_findings_is_in_the_typed_record():
    stored = load(RELEASED / "findings.json")
    validator("findings").validate(stored)
    typed = msgspec.convert(stored, FindingsFile)
    written = typed.as_json()
    for finding in written["findings"]:
        for site in (*finding["sites"], *(finding["allocation"] or {}).get("sites", ())):
            assert (site.pop("program_id"), site.pop("within")) == (None, [])  # newer fields
    assert json.dumps(written, indent=2) + "\n" == (RELEASED / "findings.json").read_text()
    printed = "".join(f"\n{finding}\n" for finding in typed.findings)
    assert (RELEASED / "findings.txt").read_text().startswith(printed)
    assert len(as_sarif(typed.findings)["runs"][0]["results"]) == len(stored["findings"])


def test_a_findings_parts_can_be_read_as_their_json_is():
    overrun = msgspec.convert(load(RELEASED / "findings.json"), FindingsFile).findings[0]
    assert overrun.allocation["size"] == overrun.allocation.size == 128 * 4
    assert overrun.sites[0].callers[0]["file"] == "faults.hip"


def test_suppressions_leave_the_findings_that_they_left(softwave_cli, tmp_path):
    words = "--suppressions", "suppressions.txt", "--json", tmp_path / "now.json", "faults.hip"
    softwave_cli("check", "--cflags=-lroctx64", *words, cwd=RELEASED, check=False)
    now, then = load(tmp_path / "now.json"), load(RELEASED / "findings.json")
    validator("findings").validate(now)
    assert now["suppressed"] == then["suppressed"] == 1
    for new, old in zip(now["findings"], then["findings"], strict=True):
        assert (list(new), new["kind"]) == (list(old), old["kind"])
        assert {site["line"] for site in new["sites"]} == {site["line"] for site in old["sites"]}
