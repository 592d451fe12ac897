"""Reports replace only reports, and are not lost when their place is taken."""

import json
import re
import sys
from pathlib import Path

import pytest

from softwave.report.authorship import Author, author_of

ROCPROF, ROCPROFV3 = "run rocprof --stats", "run rocprofv3 --kernel-trace --stats -o r --"
WRITERS = [
    ("check --json found", "found"),
    ("check --sarif found", "found"),
    ("profile -o .", "run.json"),
    ("profile -o .", "report.html"),
    ("profile -o .", "results.csv"),
    (ROCPROF, "results.json"),
    (ROCPROFV3, "r_agent_info.csv"),
]
V1_HEADER = '"Index","KernelName","gpu-id","queue-id","queue-index","pid","sig","obj"\n'


@pytest.mark.parametrize(("command", "name"), WRITERS)
def test_a_file_of_the_users_is_never_replaced(softwave_cli, tmp_path, command, name):
    def run(script):
        return softwave_cli(*command.split(), "sh", "-c", script, cwd=tmp_path, check=False)

    (tmp_path / name).touch()
    assert [run("true").returncode for _ in range(2)] == [0, 0]
    report = (tmp_path / name).read_text()

    during = run(f"echo mine > {name}")
    assert during.returncode == 2
    beside = re.search(rf"wrote (\S+) in place of {name}", during.stderr)[1]
    assert (tmp_path / beside).read_text()[:20] == report[:20]

    before = run("echo ran")
    assert (before.returncode, before.stdout) == (2, "")
    assert f"{name} is not a report" in before.stderr
    assert (tmp_path / name).read_text() == "mine\n"


def test_a_link_does_not_hide_a_file(softwave_cli, tmp_path):
    (tmp_path / "notes").write_text("mine")
    (tmp_path / "link").symlink_to("notes")
    assert (
        softwave_cli("check", "--json", "link", "true", cwd=tmp_path, check=False).returncode == 2
    )
    assert (tmp_path / "notes").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("results.csv", V1_HEADER + '0,"k.kd",1,0,0,77,"0x0","0x7f3a5c6008c0"\n'),
        ("results.stats.csv", '"Name","Calls","TotalDurationNs","AverageNs","Percentage"\n'),
        ("run_agent_info.csv", '"Node_Id","Logical_Node_Id","Agent_Type","N"\n0,0,"CPU",64,0,\n'),
        ("run.json", '{"format": 1, "command": ["mine"]}\n'),
    ],
)
def test_a_cards_measurements_are_not_taken_for_ours(softwave_cli, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert softwave_cli("profile", "-o", tmp_path, "true", check=False).returncode == 2
    assert (tmp_path / name).read_text() == text


def test_a_record_of_the_first_release_is_ours():
    assert (
        author_of(Path(__file__).parents[1] / "record/released/f9c2ec8/run.json") is Author.SOFTWAVE
    )


@pytest.mark.parametrize("redirection", ["| cat > log", "> log"])
def test_a_report_on_stdout_follows_the_programs_output(softwave_cli, tmp_path, redirection):
    script = f'"$0" -m softwave.cli check --json /dev/stdout echo said {redirection}'
    softwave_cli("run", "sh", "-c", script, sys.executable, cwd=tmp_path)
    said, _, report = (tmp_path / "log").read_text().partition("\n")
    assert (said, json.loads(report)["findings"]) == ("said", [])


@pytest.mark.parametrize("command", ["check --json out/run.json", "profile -o out"])
def test_reports_survive_the_loss_of_their_folder(softwave_cli, tmp_path, command):
    (tmp_path / "out").mkdir()
    words = *command.split(), "sh", "-c", "rmdir out; echo mine > out"
    result = softwave_cli(*words, cwd=tmp_path, env={"TMPDIR": str(tmp_path)}, check=False)
    rescued = re.search(r"wrote (\S+) in place of out/run.json", result.stderr)[1]
    assert (result.returncode, json.loads(Path(rescued).read_text())["format"]) == (2, 1)
    assert (tmp_path / "out").read_text() == "mine\n"


def test_hipify_loses_no_source(softwave_cli, tmp_path):
    script = """
        echo 'cudaFree(a);' > a.cu; hipify-perl -inplace a.cu
        echo 'cudaFree(b);' > a.cu; cp a.cu b.cu
        hipify-perl a.cu -o a.cu || hipify-perl a.cu -o b.cu || echo refused
        hipify-perl a.cu -o a.hip; hipify-perl a.cu -o a.hip
        hipify-perl -inplace a.cu; hipify-perl -inplace a.cu
        grep -h Free a.cu* a.hip b.cu
    """
    said = softwave_cli("run", "sh", "-ec", script, cwd=tmp_path).stdout.split()
    old, new, ported = "cudaFree(a);", "cudaFree(b);", "hipFree(b);"
    assert said == ["refused", ported, old, new, ported, new]
