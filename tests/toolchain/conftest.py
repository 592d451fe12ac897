import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from softwave.toolchain.sdk import default_sdk, sdk_environment


class Project:
    """A folder, and a shell in it that has run `eval "$(softwave env)"`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.environment = {**os.environ, **sdk_environment(default_sdk(), os.environ)}

    def use_data_folder(self, data: Path) -> None:
        """Starts the shell afresh, with another SOFTWAVE_DATA_DIR."""
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SOFTWAVE_DATA_DIR", str(data))
            self.environment = {**os.environ, **sdk_environment(default_sdk(), os.environ)}

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
            if text.startswith("#!"):
                (self.folder / name).chmod(0o755)

    def read(self, name):
        return (self.folder / name).read_text()

    def succeeds(self, script):
        """Returns stdout."""
        result = self._run(script)
        if result.returncode:
            pytest.fail(f"exit code {result.returncode}\n{result.stdout}\n{result.stderr}", False)
        return result.stdout

    def fails(self, script):
        """Returns stderr."""
        result = self._run(script)
        assert result.returncode in (1, 2)
        assert "Traceback" not in result.stderr
        return result.stderr

    def _run(self, script):
        command = f'softwave() {{ {shlex.quote(sys.executable)} -P -m softwave.cli "$@"; }}'
        return subprocess.run(
            ["bash", "-ec", f"{command}\n{script}"],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )


@pytest.fixture
def project(tmp_path):
    pytest.importorskip("ziglang")
    folder = tmp_path / "my projét"
    folder.mkdir()
    return Project(folder)
