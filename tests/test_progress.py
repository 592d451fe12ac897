import os
import pty
import subprocess
import sys

STEP = """
import sys
from softwave.progress import long_step

with long_step("a quick step"):
    pass
with long_step("compiling é.hip"):
    sys.stdin.read()
"""


def test_a_terminal_hears_of_the_long_step_only():
    screen, terminal = pty.openpty()
    with subprocess.Popen([sys.executable, "-c", STEP], stdin=subprocess.PIPE, stderr=terminal):
        os.close(terminal)
        assert os.read(screen, 999).decode().startswith("softwave: compiling é.hip (")
    os.close(screen)


def test_a_pipe_hears_nothing():
    step = STEP.replace("sys.stdin.read()", "import time; time.sleep(2.5)")
    assert subprocess.check_output([sys.executable, "-c", step], stderr=subprocess.STDOUT) == b""
