"""A signal ends a compilation, and nothing of it stays behind."""

import os
import select
import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.compiler

# The compiler waits for this header, which is a pipe, for as long as the test likes.
SOURCE = '#include <hip/hip_runtime.h>\n#include "endless.h"\nint main() {}\n'
HIPRTC = """
from softwave.targets import find_gpu
from softwave.toolchain import runtime_compile
runtime_compile(b'#include "endless.h"', find_gpu("gfx1151"), options=["-I."])
"""
COMMANDS = {
    "run": ["-m", "softwave.cli", "run", "a.hip"],
    "cc": ["-m", "softwave.cli", "cc", "a.hip"],
    "hiprtc": ["-c", HIPRTC],
}


@pytest.mark.parametrize(
    ("command", "send", "number"),
    [
        ("run", os.killpg, signal.SIGINT),
        ("run", os.kill, signal.SIGTERM),
        ("cc", os.kill, signal.SIGINT),
        ("cc", os.killpg, signal.SIGHUP),
        ("hiprtc", os.kill, signal.SIGKILL),
    ],
)
def test_a_signal_ends_the_compilation(tmp_path, command, send, number):
    (tmp_path / "a.hip").write_text(SOURCE)
    (temporary := tmp_path / "temporary").mkdir()
    os.mkfifo(tmp_path / "endless.h")
    child = subprocess.Popen(
        ["env", "--default-signal", sys.executable, *COMMANDS[command]],
        cwd=tmp_path,
        env={**os.environ, "TMPDIR": str(temporary)},
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    with child, open(tmp_path / "endless.h", "wb") as header:  # opens once a compiler reads it
        send(child.pid, number)
        assert (child.stderr.read(), child.wait()) == (b"", -number)
        no_readers = select.poll()
        no_readers.register(header, select.POLLERR)
        no_readers.poll()
    assert not list(temporary.iterdir())
    assert sorted(os.listdir(tmp_path)) == ["a.hip", "endless.h", "temporary"]
