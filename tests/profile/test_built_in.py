"""Times of softwave's own library kernels are labelled wherever they appear."""

import json
import re

import pytest

from tests.profile.runs import HERE, rows_of

WARNING = "not those of AMD's"


def test_the_summary_the_record_and_the_trace(with_library):
    record, said = with_library.record, with_library.process.stderr
    for entries in (record["kernels"], record["dispatches"]):
        assert [each["built_in"] for each in entries] == [False, True]
    assert any(WARNING in note for note in record["notes"])
    assert said.count(WARNING) == 2  # the model clock's notice, and the summary's
    labelled = re.findall(r"^(softwave::|hipblasSscal|mine).* \(built-in\)", said, re.MULTILINE)
    assert set(labelled) == {"softwave::", "hipblasSscal"}
    events = json.loads((with_library.folder / "trace.json").read_text())["traceEvents"]
    assert ["built_in" in e["args"] for e in events if e.get("cat") == "kernel"] == [False, True]


def test_a_program_without_libraries_has_no_label(application):
    assert "built-in" not in application().process.stderr.lower()


def test_diff_labels_them_in_an_older_record_too(with_library, softwave_cli, tmp_path):
    old = json.loads((with_library.folder / "run.json").read_text()) | {"notes": []}
    for entry in old["kernels"] + old["dispatches"]:
        del entry["built_in"]
    (path := tmp_path / "old.json").write_text(json.dumps(old))
    text = softwave_cli("diff", path, path).stdout
    assert WARNING in text
    assert ["built-in" in line for line in text.splitlines()[1:4]] == [True, False, True]
    kernels = json.loads(softwave_cli("diff", "--json", path, path).stdout)["kernels"]
    assert [each["built_in"] for each in kernels] == [True, False, True]


@pytest.mark.compiler
def test_rocprof_keeps_their_namespace_in_short_names(softwave_cli, tmp_path):
    softwave_cli("cc", HERE / "library.hip", "-lhipblas", "-o", tmp_path / "a")
    result = softwave_cli("run", "rocprof", "--basenames", "on", "./a", cwd=tmp_path)
    names = [row["KernelName"] for row in rows_of(tmp_path / "results.csv")]
    assert [name.partition("::")[0] for name in names] == ["mine", "softwave"]
    assert WARNING in result.stderr
