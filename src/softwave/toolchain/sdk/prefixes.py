"""Where SDKs lie, and how each is kept in step with softwave and with what is installed.

An SDK's path never changes, because shells, build folders and programs remember it. Its stamp has
a digest of all that its contents follow from, so that a command can see at once that it is current.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path

from softwave.cache import cache_directory, cache_key, in_writable_folder, locked, source_version
from softwave.cache.folders import is_trusted, spare_directory
from softwave.components.installed import data_directory
from softwave.errors import SetupError
from softwave.native import BUILT_DIRECTORY, built_path
from softwave.toolchain.sdk.overlay import Overlay, overlay

# Lists each file that softwave wrote, with a digest, so that it never replaces anyone else's.
_MANIFEST = ".softwave-sdk"
_STAMP = ".softwave-stamp"


def default_sdk() -> Path:
    """Returns the SDK in the cache. Each install of softwave has one for each data folder."""
    name = cache_key(sys.executable, str(BUILT_DIRECTORY), str(data_directory()))[:12]
    prefix = cache_directory() / "sdk" / name
    if _is_ready(prefix) and is_trusted(prefix.parent):
        return prefix
    return in_writable_folder("sdk", lambda folder: _lay_out(folder / name, ours=True))


def install_sdk(prefix: Path) -> Path:
    """Lays the SDK out in a folder that may also hold the user's files."""
    prefix = Path(os.path.abspath(prefix.expanduser()))
    if not _is_ready(prefix):
        try:
            _lay_out(prefix, ours=False)
        except OSError as error:
            raise SetupError(f"cannot lay out the SDK in {prefix}: {error.strerror}") from error
    # The link is how `refresh_sdks` finds it.
    with suppress(OSError, SetupError):
        in_writable_folder("sdk", lambda ours: (ours / cache_key(str(prefix))).symlink_to(prefix))
    return prefix


def is_sdk(folder: Path) -> bool:
    return os.path.exists(folder / _MANIFEST)


def compilers_sdk() -> Path:
    """Returns the headers and libraries for a compilation that no SDK's own program started."""
    return default_sdk() if overlay().folders else BUILT_DIRECTORY


def refresh_sdk(prefix: Path) -> None:
    """Brings an SDK up to date, for one of its own programs."""
    if not _is_current(prefix):
        try:
            _lay_out(prefix, ours=False)
        except (OSError, SetupError) as error:
            print(f"softwave: the SDK in {prefix} is out of date: {error}", file=sys.stderr)


def refresh_sdks() -> None:
    """Shows an install or a removal to every SDK of this data folder that can be found.

    Another copy of softwave may have made one, so each is left to one of its own programs.
    """
    import subprocess

    prefixes = [Path(os.environ["ROCM_PATH"])] if os.environ.get("ROCM_PATH") else []
    for root in (cache_directory(), spare_directory()):
        with suppress(OSError):
            prefixes += (root / "sdk").iterdir() if is_trusted(root / "sdk") else ()
    for prefix in {each.resolve() for each in prefixes}:
        with suppress(OSError):
            if _read(prefix / _STAMP).partition("\n")[2] == str(data_directory()):
                tool = [f"{prefix}/bin/hipconfig", "--version"]
                subprocess.run(tool, stdout=subprocess.DEVNULL, check=False)


def _read(path: Path) -> str:
    return os.fsdecode(path.read_bytes())


def _stamp(prefix: Path, in_force: Overlay) -> str:
    built = (name for top in ("include", "lib") for name in sorted(os.listdir(built_path(top))))
    softwave = (sys.executable, str(BUILT_DIRECTORY), source_version("toolchain.sdk", "release"))
    key = cache_key(str(prefix), *softwave, *built, *map(str, in_force.folders))
    return f"{key}\n{data_directory()}"


def _is_current(prefix: Path) -> bool:
    with suppress(OSError):
        return _read(prefix / _STAMP) == _stamp(prefix, overlay())
    return False


def _is_ready(prefix: Path) -> bool:
    """Whether it is current, every file is still there, and none was written after the stamp."""
    if not _is_current(prefix):
        return False
    with suppress(OSError, ValueError):
        stamped = os.stat(prefix / _STAMP).st_mtime_ns
        paths = [f"{prefix}/{line[41:]}" for line in _read(prefix / _MANIFEST).splitlines()]
        return bool(paths) and all(os.lstat(path).st_mtime_ns <= stamped for path in paths)
    return False


def _lay_out(prefix: Path, *, ours: bool) -> Path:
    """Writes the SDK. With `ours`, the folder is softwave's alone, and any damage is repaired."""
    from softwave.toolchain.sdk.contents import sdk_contents
    from softwave.toolchain.sdk.writing import refuse_foreign_files, write_files

    manifest = prefix / _MANIFEST
    if not ours and not manifest.exists():  # before the lock leaves a file there
        refuse_foreign_files(prefix, sdk_contents(prefix, overlay()), ())
    prefix.mkdir(parents=True, exist_ok=True)
    with locked(manifest):
        if _is_ready(prefix):  # another process of a parallel build has done it meanwhile
            return prefix
        in_force = overlay()
        (prefix / _STAMP).unlink(missing_ok=True)
        write_files(prefix, sdk_contents(prefix, in_force), manifest, replaces_any=ours)
        (prefix / _STAMP).write_bytes(os.fsencode(_stamp(prefix, in_force)))
    return prefix
