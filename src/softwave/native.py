"""Files made when the package is built: C libraries, AMD's headers and the device libraries."""

from pathlib import Path

from softwave.errors import SetupError

BUILT_DIRECTORY = Path(__file__).absolute().parent / "_built"


def built_path(name: str) -> Path:
    path = BUILT_DIRECTORY / name
    if not path.exists():
        raise SetupError(
            f"{path} is missing. Install softwave again with pip; "
            "in a checkout, run `python scripts/build_native.py`."
        )
    return path


def fields_of(type: type, names: str) -> list[tuple[str, type]]:
    """Members of one type, for the ctypes mirror of a structure that native code shares."""
    return [(name, type) for name in names.split()]
