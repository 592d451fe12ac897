"""A signal ends a supervised run as it would end the program alone, and leaves no process."""

import fcntl
import json
import os
import signal
import subprocess
import sys
import termios
from contextlib import contextmanager, suppress

import pytest

SOFTWAVE = (sys.executable, "-P", "-m", "softwave.cli")
TOOLS = {
    "check": ("check",),
    "profile": ("profile",),
    "compare": ("compare", "--gpu", "gfx1151", "--gpu", "gfx90a"),
    "rocprof": ("run", "rocprof"),
}
# A child, one in a session of its own, an orphan, and one without our variables. Each holds stdout.
FAMILY = """
sleep 9999 & setsid sleep 9999 & (sleep 9999 &); env -i sleep 9999 &
bash -c 'sh -c "echo ready; exec sleep 9999"; echo went on'; echo went on
"""
# It echoes each signal's number. SIGUSR1 follows any SIGINT that the supervisor has passed on.
COUNTER = """
import os, signal
wanted = {signal.SIGINT, signal.SIGUSR1, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print(input(), os.tcgetpgrp(0) == os.getpgrp(), flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGTERM:
    print(signal.Signals(number).name, flush=True)
"""


@contextmanager
def started(words, folder, terminal=None, **variables):
    def prepare():
        for number in (signal.SIGINT, signal.SIGHUP):  # a background job has them ignored
            signal.signal(number, signal.SIG_DFL)
        if terminal is not None:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    with subprocess.Popen(
        [*SOFTWAVE, *words],
        cwd=folder,
        env={**os.environ, "TMPDIR": str(folder), **variables},
        stdin=subprocess.DEVNULL if terminal is None else terminal,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=prepare,
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("tool", "number"),
    [
        *((tool, signal.SIGINT) for tool in TOOLS),
        ("check", signal.SIGTERM),
        ("profile", signal.SIGHUP),
        ("check", signal.SIGKILL),
        ("compare", signal.SIGKILL),
    ],
)
def test_a_signal_to_the_supervisor_alone_ends_every_process(tmp_path, tool, number):
    with started([*TOOLS[tool], "bash", "-c", FAMILY], tmp_path) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(number)
        assert process.stdout.read() == ""  # it ends when the last of them has
        assert process.wait() == -number


def test_the_target_keeps_its_terminal_and_gets_each_signal_once(tmp_path):
    keyboard, terminal = os.openpty()
    with started(["check", sys.executable, "-c", COUNTER], tmp_path, terminal) as process:
        os.write(keyboard, b"typed\n")
        assert process.stdout.readline() == "typed True\n"
        process.send_signal(signal.SIGUSR1)
        assert process.stdout.readline() == "SIGUSR1\n"
        for interrupt in (
            lambda: os.write(keyboard, b"\x03"),
            lambda: os.killpg(process.pid, signal.SIGINT),
            lambda: process.send_signal(signal.SIGINT),
        ):
            interrupt()
            assert process.stdout.readline() == "SIGINT\n"
            process.send_signal(signal.SIGUSR1)
            assert process.stdout.readline() == "SIGUSR1\n"
        process.terminate()
        assert (process.stdout.read(), process.wait()) == ("", 0)
    os.close(keyboard)
    os.close(terminal)


def test_a_daemon_outlives_a_run_that_ends_by_itself(tmp_path):
    os.mkfifo(tmp_path / "go")
    with started(["check", "sh", "-c", "(read _ < go; echo alive) &"], tmp_path) as process:
        assert process.wait() == 0
        (tmp_path / "go").write_text("\n")
        assert process.stdout.read() == "alive\n"


@contextmanager
def making_reports(tool_words, folder, first):
    """The command is held up after the run by a FIFO, once it has written to the one at `first`."""
    os.mkfifo(first)
    with started([*tool_words, "true"], folder) as process:
        assert json.loads(first.read_text())["format"] == 1
        yield process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_after_the_run_waits_for_the_findings(tmp_path, number):
    os.mkfifo(tmp_path / "b")
    with making_reports(["check", "--json=a", "--sarif=b"], tmp_path, tmp_path / "a") as process:
        process.send_signal(number)
        assert "saving the results" in process.stderr.readline()
        assert json.loads((tmp_path / "b").read_text())["version"] == "2.1.0"
        assert "0 errors" in process.stderr.read()
        assert process.wait() == -number


def test_a_second_signal_stops_at_once_and_keeps_the_journals(tmp_path, softwave_cli):
    os.mkfifo(tmp_path / "report.html")
    with making_reports(["profile", "-o", "."], tmp_path, tmp_path / "run.json") as process:
        process.send_signal(signal.SIGINT)
        assert "saving the results" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        advised = process.stderr.read().split("`")[1].split()
        assert process.wait() == -signal.SIGINT
    softwave_cli(*advised[1:], "-o", tmp_path / "again")
    assert json.loads((tmp_path / "again/run.json").read_text())["command"] == ["true"]
