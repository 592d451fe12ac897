"""What is installed. Every launch and compilation asks, so the answer costs one small read.

In the data folder, `rocm-X.Y/packages` has a folder for each unpacked package, which never changes
and is laid out as ROCm is. The file `rocm-X.Y/installed` has a line for each that counts: its name,
then the components that need it. Replacing that file is the one step that makes a change visible.
"""

import os
from pathlib import Path
from typing import NamedTuple

from softwave.errors import SetupError
from softwave.release import ROCM_VERSION

RELEASE = ROCM_VERSION.rpartition(".")[0]


class Installation(NamedTuple):
    components: tuple[str, ...]
    folders: tuple[Path, ...]
    """Each may hold include/, lib/, share/ and amdgcn/. Its name has a digest of its contents."""

    def environment(self, sdk: Path) -> dict[str, str]:
        """Returns the variables that point libraries, linked into `sdk`, to their data there."""
        # The others look beside themselves, but Debian's MIOpen looks in /usr.
        if "miopen" in self.components:
            return {"MIOPEN_SYSTEM_DB_PATH": str(sdk / "share/miopen/db")}
        return {}


def data_directory() -> Path:
    if chosen := os.environ.get("SOFTWAVE_DATA_DIR"):
        return Path(os.path.expanduser(chosen)).absolute()
    # By the XDG rules, and not through platformdirs, whose import every launch would pay for.
    base = os.environ.get("XDG_DATA_HOME", "")
    return Path(base if os.path.isabs(base) else os.path.expanduser("~/.local/share"), "softwave")


def release_directory() -> Path:
    return data_directory() / f"rocm-{RELEASE}"


def read_users(root: Path) -> dict[str, list[str]]:
    """Returns the name of each installed package's folder, with the components that need it."""
    try:
        lines = (root / "installed").read_bytes().decode(errors="replace").splitlines()
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return {}
    except OSError as error:
        raise SetupError(f"cannot read {root / 'installed'}: {error.strerror}") from error
    return {words[0]: words[1:] for words in map(str.split, lines) if words}


def installed() -> Installation:
    root = release_directory()
    users = read_users(root)
    components = sorted({component for names in users.values() for component in names})
    return Installation(tuple(components), tuple(root / "packages" / name for name in users))
