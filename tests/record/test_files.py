"""Reading and writing run records that are odd, damaged or of a later release."""

import json
import math
import os
import re
import shutil
import subprocess
import sys

import pytest

from softwave import SetupError
from softwave.record.files import read_run, record_text
from tests.record.stored import RELEASED, SCHEMAS, load


@pytest.fixture
def document():
    return load(RELEASED / "run.json")


@pytest.fixture
def path_of(tmp_path):
    def save(document):
        (path := tmp_path / "run.json").write_text(json.dumps(document))
        return str(path)

    return save


def test_fields_of_a_later_release_are_kept(document, path_of, softwave_cli, tmp_path):
    document["energy"] = {"joules": [1.5]}
    document["gpus"][0]["target"] = "gfx1399"
    document["kernels"][0]["instructions"][2]["port"] = 1
    document["dispatches"][1]["counters"]["image_samples"] = 7
    document["dispatches"][1]["bound"] = "texture"
    document["transfers"][0]["kind"] = "prefetch"
    softwave_cli("profile", "--from", path_of(document), "-o", tmp_path / "again")
    for entry in document["kernels"] + document["dispatches"]:
        entry["built_in"] = False
    assert load(tmp_path / "again" / "run.json") == document


def test_a_path_that_is_not_utf8_survives(document, path_of):
    name = os.fsdecode(b"caf\xe9.hip")
    document["command"], document["sources"] = [name], {name: {"1": "é"}}
    written = json.loads(record_text(read_run(path_of(document)).record))
    assert (written["command"], written["sources"]) == ([name], {name: {"1": "é"}})


def test_a_program_in_a_folder_that_is_not_utf8_is_profiled(softwave_cli, tmp_path):
    (folder := tmp_path / os.fsdecode(b"caf\xe9")).mkdir()
    shutil.copy(RELEASED / "faults.hip", folder)
    softwave_cli("profile", "--cflags=-lroctx64", "faults.hip", "one", cwd=folder)
    assert len(read_run(str(folder / "softwave-profile")).record.dispatches) == 1


@pytest.mark.parametrize(
    ("entries", "field", "value", "cause"),
    [
        ("advice", "cost_ns", math.nan, "$.advice[0].cost_ns"),
        ("dispatches", "counters", {"waves": math.inf}, "$.dispatches[0].counters"),
        ("dispatches", "predicted_ns", 10**400, "$.dispatches[0].predicted_ns"),
        ("dispatches", "kernel_id", -1, "$.dispatches[0].kernel_id"),
        ("dispatches", "kernel_id", 2, "a kernel_id is 2, in a list of 2"),
        ("advice", "profile_id", 6, "a profile_id is 6, in a list of 6"),
        ("transfers", "gpu_id", 1, "a gpu_id is 1, in a list of 1"),
        ("profiles", "occupancy", {}, "missing required field `waves_per_simd`"),
        ("kernels", "\ud800", 0, "surrogates"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_damage_is_named(document, path_of, entries, field, value, cause):
    document[entries][0][field] = value
    with pytest.raises(SetupError, match=rf"run\.json is not .*{re.escape(cause)}"):
        read_run(path_of(document))


def test_a_plain_run_imports_no_record():
    words = "-m", "softwave.cli", "run", "--backend=cpu", "vector_add.hip"
    imports = subprocess.run(
        [sys.executable, *words],
        cwd=SCHEMAS.parents[1] / "examples",
        env=os.environ | {"PYTHONVERBOSE": "1"},
        capture_output=True,
        text=True,
        check=True,
    ).stderr
    assert "softwave.cli" in imports
    assert "import 'msgspec'" not in imports
