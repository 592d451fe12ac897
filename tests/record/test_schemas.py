"""The JSON Schemas in docs/schemas, judged by an independent validator."""

import pytest
from jsonschema import Draft202012Validator

from softwave.record.schemas import schema_texts
from tests.record.stored import RELEASED, SCHEMAS, load, validator

ROOT = SCHEMAS.parents[1]


def test_they_are_current():
    kept = {path.name: path.read_text() for path in SCHEMAS.iterdir()}
    assert kept == schema_texts(), "run scripts/write_schemas.py"


@pytest.mark.parametrize("name", ["run", "findings"])
def test_they_are_valid_and_describe_every_field(name):
    schema = validator(name).schema
    Draft202012Validator.check_schema(schema)
    for title, record in schema["$defs"].items():
        assert record["description"], title
        for field, about in record["properties"].items():
            assert "description" in about or "$ref" in about, f"{title}.{field}"


@pytest.mark.parametrize(
    ("gpu", "program"), [("gfx942", "reduction.hip"), ("gfx1151", "matmul_wmma.hip")]
)
def test_a_profile_is_valid(softwave_cli, tmp_path, gpu, program):
    softwave_cli("profile", "--gpu", gpu, "-o", tmp_path, program, cwd=ROOT / "examples")
    record = load(tmp_path / "run.json")
    assert record["dispatches"]
    validator("run").validate(record)


def test_findings_are_valid(softwave_cli, tmp_path):
    words = "check", "--leaks", "--json", tmp_path / "found.json", "wild_pointer.hip"
    softwave_cli(*words, cwd=ROOT / "examples", check=False)
    found = load(tmp_path / "found.json")
    assert found["findings"]
    validator("findings").validate(found)


@pytest.mark.parametrize(
    ("name", "entries", "field", "value"),
    [
        ("run", "dispatches", "predicted_ns", "soon"),
        ("run", "dispatches", "counters", {"waves": None}),
        ("run", "kernels", "mode", "both"),
        ("findings", "findings", "severity", "fatal"),
        ("findings", "findings", "sites", []),
    ],
)
def test_a_wrong_value_is_invalid_and_an_unknown_field_is_not(name, entries, field, value):
    document = load(RELEASED / f"{name}.json")
    document[entries][0]["of_a_later_release"] = 1
    assert validator(name).is_valid(document)
    document[entries][0][field] = value
    assert not validator(name).is_valid(document)
