"""Makes the SDK's include folder when the package is built."""

import shutil
from pathlib import Path


def write_headers(original: Path, out: Path) -> None:
    shutil.copytree(original, out)
