"""Counters that others published from real cards. docs/profiling.md names the sources.

`python -m tests.profile.published` prints softwave's figures beside them.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from softwave.analysis.metrics import METRICS, MetricInputs
from softwave.record.counters import Counters
from softwave.record.files import read_run

SOURCE = Path(__file__).with_name("published.hip")
GB = 1e9 / 1024  # in KiB


class Case(NamedTuple):
    gpu: str
    program: str
    dispatches: list[dict[str, float]]


STREAMING = [
    Case(
        "gfx90a",
        "copy",
        [
            {"SQ_WAVES": 16384, "SQ_INSTS_VMEM_RD": 16384, "SQ_INSTS_VMEM_WR": 16384}
            | {"SQ_INSTS_FLAT": 32768, "TCP_TCC_READ_REQ": 131072}
            | {"TCC_EA_RDREQ": 131086, "TCC_EA_WRREQ": 131072, "TCC_HIT": 72935, "TCC_MISS": 131081}
        ],
    ),
    Case(
        "gfx942",
        "copy",
        [
            {"SQ_WAVES": 16384, "SQ_INSTS_VMEM_RD": 16384, "SQ_INSTS_VMEM_WR": 16384}
            | {"SQ_INSTS_FLAT": 32768, "TCP_TCC_READ_REQ": 65536}
            | {"TCC_EA_RDREQ": 65775, "TCC_EA_WRREQ": 131072, "TCC_HIT": 66160, "TCC_MISS": 131311}
        ],
    ),
    Case("gfx1201", "add", [{"SQ_WAVES": 524288}]),
    # That profiler summed half of this GPU's L2.
    Case("gfx1151", "reduce", [{"FETCH_SIZE": 2 * 131072.125, "LDSBankConflict": 0}]),
]
OTHERS = [
    Case("gfx1151", "reduce", [{"L2CacheHit": 97.4, "VALUInsts": 76.1}]),
    Case(
        "mi250x",
        "laplacian",
        [
            {"FETCH_SIZE": 2.014 * GB, "L2CacheHit": 65.0, "WRITE_SIZE": 1.064 * GB},
            {"FETCH_SIZE": 1.848 * GB, "L2CacheHit": 60.5},
            {"FETCH_SIZE": 1.880 * GB, "L2CacheHit": 57.0},
            {"FETCH_SIZE": 1.820 * GB, "L2CacheHit": 56.0},
            {"FETCH_SIZE": 5.637 * GB, "L2CacheHit": 40.9},
        ],
    ),
]


def comparisons(case, folder):
    """The kernel, the counter, the card's figure and ours."""
    record = read_run(folder).record
    for dispatch, figures in zip(record.dispatches, case.dispatches, strict=True):
        ours = MetricInputs(Counters(dispatch.counters), record.gpus[0], dispatch.predicted_ns)
        for name, figure in figures.items():
            yield dispatch.kernel.partition("(")[0], name, figure, METRICS[name].value(ours)


def main():
    for case in STREAMING + OTHERS:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "softwave.cli", "profile", "--gpu", case.gpu]
            command += ["-o", folder, SOURCE, case.program]
            subprocess.run(command, check=True, capture_output=True)
            for kernel, name, real, ours in comparisons(case, folder):
                print(f"{case.gpu:9}{kernel:20}{name:18}{real:14,.1f}{ours:14,.1f}")


if __name__ == "__main__":
    main()
