"""What is installed. Every launch and compilation asks, so the answer costs little.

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
_MIOPEN_ASSEMBLY = "MIOPEN_DEBUG_GCN_ASM_KERNELS"


class Installation(NamedTuple):
    components: tuple[str, ...]
    folders: tuple[Path, ...]
    """Each may hold include/, lib/, share/ and amdgcn/. Its name has a digest of its contents."""

    def environment(self, sdk: Path) -> dict[str, str]:
        """Returns the variables that these libraries need, once they are linked into `sdk`."""
        if "miopen" not in self.components:
            return {}
        # The others look beside themselves, but Debian's MIOpen looks in /usr.
        variables = {"MIOPEN_SYSTEM_DB_PATH": str(sdk / "share/miopen/db")}
        # It also picks assembly kernels whose source it lacks, and then the convolution fails.
        if any((folder / "share/doc/libmiopen1").exists() for folder in self.folders):
            variables[_MIOPEN_ASSEMBLY] = os.environ.get(_MIOPEN_ASSEMBLY, "0")
        return variables


def data_directory() -> Path:
    if chosen := os.environ.get("SOFTWAVE_DATA_DIR"):
        return Path(os.path.abspath(os.path.expanduser(chosen)))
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
    return {name: users for name, *users in filter(None, map(str.split, lines)) if "/" not in name}


def installed() -> Installation:
    """Leaves out a package whose folder is gone, so that softwave's own files take its place."""
    root = release_directory()
    listed = read_users(root)
    users = {name: listed[name] for name in listed if os.path.isdir(f"{root}/packages/{name}")}
    components = sorted({component for names in users.values() for component in names})
    return Installation(tuple(components), tuple(root / "packages" / name for name in users))
