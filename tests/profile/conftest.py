import json
from pathlib import Path

import pytest

from tests.profile.runs import HERE, Run


@pytest.fixture(scope="session")
def profile(softwave_cli, tmp_path_factory):
    """Runs `softwave profile` in the source's folder, once for each set of arguments."""
    runs = {}

    def run(source: Path, *arguments, gpu="gfx1151", options=(), check=True) -> Run:
        key = source, arguments, gpu, options
        if key not in runs:
            folder = tmp_path_factory.mktemp("résultats ")
            words = ["profile", "--gpu", gpu, "-o", folder, *options, source.name, *arguments]
            process = softwave_cli(*words, cwd=source.parent, check=check)
            runs[key] = Run(folder, json.loads((folder / "run.json").read_text()), process)
        return runs[key]

    return run


@pytest.fixture(scope="session")
def with_library(profile):
    """A kernel of the program's own and one of hipBLAS."""
    return profile(HERE / "library.hip", options=("--cflags=-lhipblas", "--clock=model"))


@pytest.fixture(scope="session")
def application(profile):
    """Runs application.hip in one of its ways."""

    def run(*arguments, check=True) -> Run:
        options = ("--cflags=-lroctx64",)
        return profile(HERE / "application.hip", *arguments, options=options, check=check)

    return run
