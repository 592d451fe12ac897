"""Files and names as people save them."""

import json
import os
import shlex

import pytest

from softwave.cli.arguments import build_parser
from softwave.cli.rocprof_inputs import read_jobs
from softwave.errors import SetupError
from softwave.report.findings import read_suppressions
from softwave.targets import find_gpu
from softwave.toolchain.clang.options import parse_options

SOURCE = b"""\xef\xbb\xbf#include <hip/hip_runtime.h>  // caf\xe9
__global__ void gr\xc3\xb6\xc3\x9fe(int *p) { p[threadIdx.x] = 1; }  // \xe9
int main() {
  int *p;
  hipMalloc(&p, 4);
  gr\xc3\xb6\xc3\x9fe<<<1, 2>>>(p);
  return hipDeviceSynchronize();
}
""".replace(b"\n", b"\r\n")
READERS = {
    "a.toml": (
        '# é\nbase = "gfx90a"\ncompute_units = 8\n',
        lambda path: find_gpu(path).compute_units == 8,
    ),
    "known.txt": ("# é\n* lib.h\n", lambda path: read_suppressions(path) == [("*", "lib.h")]),
    "pmc.txt": ("# é\npmc: SQ_WAVES\n", lambda path: read_jobs(path)[0].counters == ["SQ_WAVES"]),
    "flags.rsp": (
        "-O1\n-g\n",
        lambda path: parse_options([f"@{path}"], "gfx90a").compile_flags == ["-O1", "-g"],
    ),
}


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("latin-1", "\r")]
)
def test_a_text_file_means_the_same_however_it_is_saved(tmp_path, name, encoding, newline):
    text, is_right = READERS[name]
    (tmp_path / name).write_text(text, encoding, newline=newline)
    assert is_right(str(tmp_path / name))


def test_an_endless_file_is_refused():
    with pytest.raises(SetupError, match="too large"):
        read_suppressions("/dev/zero")


@pytest.mark.compiler
def test_latin_1_in_a_name_and_a_comment_under_an_ascii_locale(softwave_cli, tmp_path):
    folder = tmp_path / "é, l'a"
    folder.mkdir()
    (folder / (name := os.fsdecode(b"m\xe9 x.hip"))).write_bytes(SOURCE)
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "TMPDIR": str(folder)}
    result = softwave_cli("check", "--sarif", "out", name, cwd=folder, env=locale, check=False)
    assert result.returncode == 66, result.stderr
    (finding,) = json.loads((folder / "out").read_text())["runs"][0]["results"]
    place = finding["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"].endswith("m%E9%20x.hip")
    assert place["region"]["startLine"] == 2
    assert r"gr\xf6\xdfe(int*)" in softwave_cli("inspect", name, cwd=folder, env=locale).stdout


def test_every_command_s_help_has_an_example_that_it_accepts(softwave_cli):
    commands = build_parser()._subparsers._group_actions[0].choices
    assert "  softwave cc " in softwave_cli("cc", "--help").stdout
    for name in commands.keys() - {"cc"}:
        lines = commands[name].format_help().partition("examples:\n")[2].splitlines()
        assert lines and all(f"softwave {name}" in line for line in lines)
        for line in lines:
            if line.split()[0] == "softwave" and "--cflags" not in line:
                assert build_parser().parse_args(shlex.split(line)[1:]).command == name
