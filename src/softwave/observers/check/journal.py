"""The folder in which a run's processes leave their findings for the command."""

from __future__ import annotations

import json
import os
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path

import msgspec

from softwave.errors import SetupError
from softwave.progress import say
from softwave.record.findings import Finding, merged
from softwave.record.places import Place

# The command makes this file, and a process that cannot write removes it, which needs no space.
_INTACT = "intact"
_ATTACHED, _LEAKS = "attached", "leaks"


class FindingsJournal:
    """One process's findings. A later line replaces an earlier one with the same number."""

    def __init__(self, folder: Path) -> None:
        self._folder, stem = folder, f"{os.getpid()}-{os.urandom(4).hex()}"
        self._file = folder / f"{stem}.jsonl"
        self.pending_path = folder / f"{stem}.pending"  # see native/findings.c
        self.wants_leaks = os.path.exists(folder / _LEAKS)
        self._numbers: dict[Hashable, int] = {}
        try:
            (folder / _ATTACHED).touch()
        except PermissionError as error:
            raise SetupError(
                f"this process may not write findings to {folder}: run it as the user who ran "
                "`softwave check`"
            ) from error
        except OSError:
            self._give_up()

    def write(self, key: Hashable, finding: Finding) -> None:
        is_new = key not in self._numbers
        line = json.dumps([self._numbers.setdefault(key, len(self._numbers)), finding.as_json()])
        try:
            with open(self._file, "a") as file:
                file.write(f"\n{line}\n")  # apart from a line that was cut short
        except OSError as error:
            self._give_up()
            if is_new:
                say(f"cannot write this finding to {self._folder}: {error.strerror}\n{finding}")

    def _give_up(self) -> None:
        with suppress(OSError):  # the folder is gone if this process has outlived the command
            (self._folder / _INTACT).unlink()


def prepare(folder: Path, *, leaks: bool) -> None:
    (folder / _INTACT).touch()
    if leaks:
        (folder / _LEAKS).touch()


def was_attached(folder: Path) -> bool:
    return (folder / _ATTACHED).exists()


def gather(folder: Path) -> list[Finding]:
    """Returns the findings of all processes, and one more if some were lost."""
    findings = []
    for file in sorted(folder.glob("*.jsonl"), key=lambda each: each.stat().st_mtime_ns):
        latest = {}
        for line in file.read_text().splitlines():
            with suppress(ValueError):  # the process was killed while it wrote
                number, finding = msgspec.convert(json.loads(line), tuple[int, Finding])
                latest[number] = finding
        findings += [finding for finding in latest.values() if finding.count]
    if not (folder / _INTACT).exists():
        reason = f"findings could not be written to {folder.parent}, or were removed from there"
        findings.append(_lost(reason, "make room there, or set TMPDIR; see also `ulimit -f`"))
    elif any(folder.glob("*.pending")):
        reason = "a process ended after a kernel's error was found, and before it was described"
        findings.append(_lost(reason, "let it wait for its kernels before it aborts or exits"))
    return merged(findings)


def _lost(reason: str, fix: str) -> Finding:
    return Finding(
        "lost-findings", f"the check is incomplete: {reason}", None, [Place("noticed")], fix
    )
