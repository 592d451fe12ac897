"""`softwave check`."""

import json
import os
import signal
import sys
import tempfile
from argparse import Namespace
from functools import partial
from pathlib import Path

from softwave.cli import outputs
from softwave.cli.supervision import exit_like, run_observed
from softwave.errors import SetupError
from softwave.observers.check import journal
from softwave.record.findings import Finding, folded
from softwave.record.styles import wants_colour
from softwave.report import findings as reports
from softwave.toolchain import SOURCE_SUFFIXES

FOUND_AN_ERROR = 66
_MOST_PRINTED = 100
# OpenMP would reuse small allocations, and so hide that they are freed or never written.
_VARIABLES = {"LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD": "0"}


def check(arguments: Namespace) -> int:
    rules = [rule for path in arguments.suppressions for rule in reports.read_suppressions(path)]
    _check_destinations(arguments)
    with tempfile.TemporaryDirectory(prefix="softwave-check-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        journal.prepare(folder, leaks=arguments.leaks)
        status = run_observed(arguments, "check", folder, _VARIABLES).status
        found = journal.gather(folder)
        used_gpu = journal.was_attached(folder)

    kept = [each for each in found if not any(rule.covers(each) for rule in rules)]
    findings = sorted(folded(kept), key=lambda finding: finding.severity)
    suppressed = len(found) - len(kept)
    contents = (
        (arguments.json, reports.as_json(findings, suppressed)),
        (arguments.sarif, reports.as_sarif(findings)),
    )
    texts: dict[Path, list[object]] = {}  # both may go to one stream
    for path, content in contents:
        if path:
            texts.setdefault(Path(path), []).append(content)
    try:  # first, as printing fails when the terminal or the reader has gone
        places = outputs.write_files({path: partial(_text, each) for path, each in texts.items()})
    finally:
        _print(findings, suppressed, _remark(status, used_gpu=used_gpu))
    if status != -signal.SIGINT and any(finding.severity == "error" for finding in findings):
        return FOUND_AN_ERROR
    return exit_like(status) or (0 if outputs.are_in_place(places) else outputs.INCOMPLETE)


def _text(documents: list[object]) -> str:
    return "".join(json.dumps(each, indent=2) + "\n" for each in documents)


def _remark(status: int, *, used_gpu: bool) -> str:
    """Returns why a count of no errors may say little."""
    facts = [] if used_gpu else ["did not use the GPU"]
    if status < 0:
        facts.append(f"was ended by signal {-status}, {signal.strsignal(-status)}")
    elif status:
        facts.append(f"exited with {status}")
    return f" (the program {' and '.join(facts)})" if facts else ""


def _print(findings: list[Finding], suppressed: int, remark: str) -> None:
    for finding in findings[:_MOST_PRINTED]:
        print(f"\n{finding.text(colour=wants_colour(sys.stderr))}", file=sys.stderr)
    if len(findings) > _MOST_PRINTED:
        remark = f" (the first {_MOST_PRINTED} are shown; --json FILE has them all)"
    gap = "\n" if findings else ""
    print(f"{gap}softwave check: {reports.summary(findings, suppressed)}{remark}", file=sys.stderr)


def _check_destinations(arguments: Namespace) -> None:
    names = list(filter(None, (arguments.json, arguments.sarif)))
    for name in names:
        if name.endswith("/"):
            raise SetupError(f"cannot write {name}: it is a folder")
        if not arguments.target or name.lower().endswith((*SOURCE_SUFFIXES, ".py")):
            raise SetupError(
                "name the report and then the target: `softwave check --json FILE TARGET`"
            )
        outputs.require_writable([Path(name)], makes_folders=False)
    if len(set(map(os.path.realpath, names))) < len(names) and not outputs.is_stream(Path(name)):
        raise SetupError(f"--json and --sarif both name {name}: give each a file of its own")
