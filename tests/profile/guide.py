"""The cause that is planted in each example of the guide.

`python -m tests.profile.guide` checks them on all six GPUs; the tests do on the default one.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.profile.runs import EXAMPLES, TARGETS, Run, name_of


class Example(NamedTuple):
    cause: str
    line: str  # some of its text
    slow: list[str]
    fast: list[str]


GUIDE = {
    "divergence": Example("divergence", "if (first_kind)", ["by_lane"], ["by_wave"]),
    "stride": Example("uncoalesced", "row * n + column", ["down_columns"], ["along_rows"]),
    "banks": Example(
        "bank_conflicts",
        "sum += words",
        ["stride_32", "stride_2"],
        ["stride_1", "stride_33", "stride_odd", "broadcast"],
    ),
    "transpose": Example("bank_conflicts", "= tile[x][y]", ["square_tile"], ["padded_tile"]),
    "registers": Example("scratch", "fmaf(values[v]", ["all_at_once"], ["in_batches"]),
    "tiling": Example("reuse", "sum += a[row", ["untiled"], ["tiled"]),
}


def check(name, run):
    example, first = GUIDE[name], run.record["advice"][0]
    assert run.process.stdout == "the results agree\n"
    assert (first["kind"], name_of(first)) == (example.cause, example.slow[0])
    assert example.line in run.record["sources"][first["file"]][str(first["line"])]
    assert f"1. {first['title']}" in run.process.stderr
    for slow in example.slow:
        assert run.advice(slow)[0] == example.cause
    for fast in example.fast:
        assert example.cause not in run.advice(fast)
        assert run.profile(fast)["predicted_ns"] < run.profile(example.slow[0])["predicted_ns"]


def main():
    for target in TARGETS:
        for name in GUIDE:
            with tempfile.TemporaryDirectory() as folder:
                command = [sys.executable, "-m", "softwave.cli", "profile", "--gpu", target]
                command += ["-o", folder, EXAMPLES / f"{name}.hip"]
                process = subprocess.run(command, check=True, capture_output=True, text=True)
                run = Run(Path(folder), json.loads(Path(folder, "run.json").read_text()), process)
            check(name, run)
            print(target, name, [(name_of(each), each["kind"]) for each in run.record["advice"]])


if __name__ == "__main__":
    main()
