"""Runs a target under the profiler, and keeps its journals until its reports are safe."""

import json
import os
import shlex
import shutil
import struct
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from softwave.cli.outputs import INCOMPLETE
from softwave.cli.supervision import exit_like, run_observed
from softwave.errors import SetupError
from softwave.progress import long_step, say
from softwave.report.records import MALFORMED, Record
from softwave.settings import variable_of

_ABOUT = "command.json"


@contextmanager
def recorded_run(arguments: Namespace) -> Iterator[Record]:
    """`arguments` are those of `run`, `exact` and `representative`."""
    flags = (name for name in ("exact", "representative") if getattr(arguments, name))
    variables = {variable_of(name): "1" for name in flags}
    journals = Path(tempfile.mkdtemp(prefix="softwave-"))
    try:
        status = run_observed(arguments, "profile", journals, variables).status
    except BaseException:
        with suppress(OSError):
            journals.rmdir()  # if the target left nothing
        raise
    about = {"command": arguments.target[arguments.target[0] == "--" :], "status": status}
    try:
        with suppress(OSError):
            (journals / _ABOUT).write_text(json.dumps(about))
        yield _record_of(journals, about)
    except BaseException:
        again = shlex.join(["softwave", "profile", "--from", str(journals)])
        say(f"the run's journals are kept; `{again}` makes the reports")
        raise
    shutil.rmtree(journals, ignore_errors=True)


def holds_journals(name: str) -> bool:
    return os.path.exists(Path(name, _ABOUT)) and not os.path.exists(Path(name, "run.json"))


def kept_run(name: str) -> Record:
    """From the journals that `recorded_run` has left."""
    try:
        text = Path(name, _ABOUT).read_text()  # which a full disk leaves empty
        return _record_of(Path(name), json.loads(text) if text else {"command": [], "status": 0})
    except (*MALFORMED, struct.error) as error:
        raise SetupError(f"the journals in {name} are damaged: {error!r}") from error


def exit_after(record: Record, *, in_place: bool) -> int:
    """The program's exit code, unless that would pass off incomplete reports as whole."""
    return exit_like(record["exit_status"]) or (
        0 if in_place and record["complete"] else INCOMPLETE
    )


def _record_of(journals: Path, about: dict[str, Any]) -> Record:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # starting more takes longer than all our sums
    from softwave.observers.profile.record import make_record

    with long_step("making the run record"):
        return make_record(journals, about["command"], about["status"])
