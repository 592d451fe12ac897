"""Each test has an empty data folder, and can reach no repository but its own."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from softwave.cli import main
from softwave.components.installed import installed
from softwave.components.sources import amd
from tests.components.archives import Server, Signer


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    folder = tmp_path / "dätä folder"
    monkeypatch.setenv("SOFTWAVE_DATA_DIR", str(folder))
    for name in ("SOFTWAVE_AMD_MIRROR", "SOFTWAVE_AMD_KEY", "ROCM_PATH", "LD_LIBRARY_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(amd, "URL", str(tmp_path / "amd"))
    return folder


@pytest.fixture(autouse=True)
def apt(tmp_path, monkeypatch):
    """What stands for /etc/apt."""
    folder = tmp_path / "etc-apt"
    for name in ("apt.conf.d", "sources.list.d", "preferences.d", "trusted.gpg.d"):
        (folder / name).mkdir(parents=True)
    (folder / "main.conf").write_text(f'Dir::Etc "{folder}";\nAcquire::Retries "0";\n')
    monkeypatch.setenv("APT_CONFIG", str(folder / "main.conf"))
    return folder


@pytest.fixture
def install(capfd):
    """Runs the command in this process, checks its exit code, and returns all that it printed."""

    def run(*words, code=0):
        returned = main(["install", *map(str, words)])
        printed = "".join(capfd.readouterr())
        assert returned == code, printed
        return printed

    return run


@pytest.fixture
def start():
    """Starts the command in a process of its own."""
    processes = []

    def run(*words, **options):
        command = [sys.executable, "-m", "softwave.cli", "install", *map(str, words)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        # A background job has SIGINT ignored.
        pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        processes.append(subprocess.Popen(command, **pipes | options))
        return processes[-1]

    yield run
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def files():
    """Returns what is installed, as one tree: each file's contents, or a link's target."""

    def read():
        return {
            str(path.relative_to(folder)): os.readlink(path)
            if path.is_symlink()
            else path.read_bytes()
            for folder in installed().folders
            for path in folder.glob("*/**/*")
            if path.is_symlink() or path.is_file()
        }

    return read


@pytest.fixture(scope="session")
def signers():
    """A repository's own key, and a stranger's."""
    if not (shutil.which("gpg") and shutil.which("gpgv")):
        pytest.skip("needs gpg and gpgv")
    # Not under tmp_path, which may be too long for the agent's socket.
    with tempfile.TemporaryDirectory() as home:
        yield Signer(Path(home), "owner"), Signer(Path(home), "stranger")
        subprocess.run(["gpgconf", "--homedir", home, "--kill", "gpg-agent"], check=True)


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path / "served") as serving:
        threading.Thread(target=serving.serve_forever, args=[0.01], daemon=True).start()
        yield serving
        serving.go_on.set()
        serving.shutdown()
