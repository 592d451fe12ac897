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

import msgspec

from softwave.cli.outputs import INCOMPLETE
from softwave.cli.supervision import exit_like, run_observed
from softwave.errors import SetupError
from softwave.progress import long_step, say
from softwave.record.run import RunRecord
from softwave.settings import variable_of

# What well-typed data raises when its values contradict each other, as in a damaged file.
INCONSISTENT = (LookupError, ValueError, ArithmeticError, StopIteration)
_ABOUT = "command.json"


class _About(msgspec.Struct):
    command: list[str]
    status: int


@contextmanager
def recorded_run(arguments: Namespace) -> Iterator[RunRecord]:
    """Runs the target. `arguments` are those of `run`, with `exact` and `representative`."""
    flags = (name for name in ("exact", "representative") if getattr(arguments, name))
    variables = {variable_of(name): "1" for name in flags}
    journals = Path(tempfile.mkdtemp(prefix="softwave-"))
    try:
        status = run_observed(arguments, "profile", journals, variables).status
    except BaseException:
        with suppress(OSError):
            journals.rmdir()  # if the target left nothing
        raise
    about = _About(arguments.target[arguments.target[0] == "--" :], status)
    try:
        with suppress(OSError):
            (journals / _ABOUT).write_text(json.dumps(msgspec.to_builtins(about)))
        yield _record_of(journals, about)
    except BaseException:
        again = shlex.join(["softwave", "profile", "--from", str(journals)])
        say(f"the run's journals are kept; `{again}` makes the reports")
        raise
    shutil.rmtree(journals, ignore_errors=True)


def holds_journals(name: str) -> bool:
    return os.path.exists(Path(name, _ABOUT)) and not os.path.exists(Path(name, "run.json"))


def kept_run(name: str) -> RunRecord:
    """Makes the record from the journals that `recorded_run` has left."""
    try:
        text = Path(name, _ABOUT).read_text()  # which a full disk leaves empty
        about = msgspec.convert(json.loads(text), _About) if text else _About([], 0)
        return _record_of(Path(name), about)
    except (*INCONSISTENT, struct.error) as error:
        raise SetupError(f"the journals in {name} are damaged: {error!r}") from error


def exit_after(record: RunRecord, *, in_place: bool) -> int:
    """Returns the program's exit code, unless that would pass off partial reports as whole."""
    return exit_like(record.exit_status) or (0 if in_place and record.complete else INCOMPLETE)


def _record_of(journals: Path, about: _About) -> RunRecord:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # starting more takes longer than all our sums
    from softwave.analysis.run import make_record

    with long_step("making the run record"):
        return make_record(journals, about.command, about.status)
