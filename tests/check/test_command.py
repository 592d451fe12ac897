"""`softwave check` and `run --shuffle` as commands: reports, suppressions, children, bad input."""

import json
import shlex
import sys

import pytest

from softwave.record.findings import Finding
from softwave.record.places import Place
from softwave.report.findings import Suppression

PROGRAM = """\
#include <hip/hip_runtime.h>
__global__ void fill(int *out) {
  out[threadIdx.x] = 1;
}
__global__ void take_turns(int *next, int *order) {
  if (threadIdx.x % 32 == 0) order[atomicAdd(next, 1)] = 4 * blockIdx.x + threadIdx.x / 32;
}
int main(int, char **words) {
  int *memory;
  hipMalloc(&memory, 256);
  if (words[1][0] == 'o') fill<<<1, 65>>>(memory);
  if (words[1][0] != 't') return 3;
  int order[33];
  hipMemset(memory, 0, 256);
  take_turns<<<8, 128>>>(memory, memory + 1);
  hipMemcpy(order, memory, sizeof order, hipMemcpyDeviceToHost);
  for (int i = 1; i < 33; i++) printf("%d ", order[i]);
  hipFree(memory);
}
"""
SOURCE = "café crème.hip"
STORE, ALLOCATION = 3, 10


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a project")
    (folder / SOURCE).write_bytes(PROGRAM.replace("\n", "\r\n").encode("utf-8-sig"))
    return folder


@pytest.fixture
def check(softwave_cli, folder):
    return lambda *words: softwave_cli("check", *words, cwd=folder, check=False)


def test_the_three_reports_of_a_kernel_that_nothing_waits_for(check, folder):
    result = check("--json", "a.json", "--sarif", "a.sarif", SOURCE, "overrun")
    assert result.returncode == 66
    assert f"{SOURCE}:{STORE}: error: write of 4 bytes starts right at the end of" in result.stderr
    assert "| out[threadIdx.x] = 1;\n" in result.stderr
    assert f"allocated at {SOURCE}:{ALLOCATION}" in result.stderr

    report = json.loads((folder / "a.json").read_text())
    [finding] = report["findings"]
    assert (report["format"], finding["kind"], finding["severity"]) == (1, "out-of-bounds", "error")
    assert finding["kernel"] == "fill(int*)"
    assert [(site["file"], site["line"]) for site in finding["sites"]] == [
        (str(folder / SOURCE), STORE)
    ]

    [run] = json.loads((folder / "a.sarif").read_text())["runs"]
    [entry] = run["results"]
    assert run["tool"]["driver"]["rules"][entry["ruleIndex"]]["id"] == "out-of-bounds"
    place = entry["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"] == "caf%C3%A9%20cr%C3%A8me.hip"
    assert place["region"]["startLine"] == STORE


def test_leaks_are_reported_on_request(check):
    assert check(SOURCE, "leak").returncode == 3
    result = check("--leaks", SOURCE, "leak")
    assert result.returncode == 66
    assert f"{SOURCE}:{ALLOCATION}: error: an allocation of 256 bytes is never" in result.stderr
    assert check("--leaks", SOURCE, "turns").returncode == 0


@pytest.mark.parametrize(
    ("rule", "status"),
    [("out-of-bounds fill", 3), (f"* {SOURCE}:{STORE}  # known", 3), ("*-race *", 66)],
)
def test_suppressions(check, folder, rule, status):
    (folder / "known.txt").write_bytes(f"# Comment\r\n\r\n{rule}\r\n".encode("utf-8-sig"))
    result = check("--suppressions", "known.txt", SOURCE, "overrun")
    assert result.returncode == status
    assert ("1 suppressed" in result.stderr) == (status == 3)


@pytest.mark.parametrize("name", ["step", "graph::step<int>", "graph::*"])
def test_a_suppression_names_a_kernel_as_the_source_does(name):
    kernel = "void (anonymous namespace)::graph::step<int>(int*)"
    finding = Finding("global-race", "", kernel, [Place("write", kernel=kernel)], "")
    assert Suppression("*", name).covers(finding)
    assert not Suppression("*", "graph").covers(finding)


def test_the_findings_of_child_processes_fold_into_one(check):
    child = shlex.join([sys.executable, "-m", "softwave.cli", "run", SOURCE, "overrun"])
    result = check("sh", "-c", f"{child}; {child}; true")
    assert result.returncode == 66
    assert result.stderr.count("error: ") == 1
    assert "seen 2 times" in result.stderr


def test_without_lines_it_shows_the_instruction(check):
    result = check("--cflags=-g0", SOURCE, "overrun")
    assert "| global_store_b32 " in result.stderr
    assert "compile with -g" in result.stderr


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["--suppressions", "absent.txt"], "cannot read absent.txt"),
        (["--suppressions", SOURCE], "is no kind of finding"),
        (["--json", "absent/a.json"], "cannot write"),
        (["--backend", "cuda"], "needs --backend cpu"),
        (["--shuffle", "soon"], "a whole number"),
    ],
)
def test_bad_options_are_refused(check, words, reason):
    result = check(*words, SOURCE, "leak")
    assert (result.returncode, reason in result.stderr) == (2, True), result.stderr


def test_a_seed_decides_the_order_of_workgroups_and_waves(softwave_cli, folder):
    def order(seed):
        result = softwave_cli("run", "--shuffle", seed, SOURCE, "turns", cwd=folder)
        return list(map(int, result.stdout.split()))

    first, again, other = map(order, ("0", "0", "1"))
    assert first == again != other
    for waves in (first, other):
        assert sorted(waves) == list(range(32))
        groups = [wave // 4 for wave in waves]
        assert groups != sorted(groups)
        assert [wave % 4 for wave in waves] != [0, 1, 2, 3] * 8
