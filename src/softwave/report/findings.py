"""The findings of a run: sifted by suppressions, and written as JSON or SARIF."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple
from urllib.parse import quote

from softwave.errors import SetupError
from softwave.record.findings import KINDS, Finding, FindingsFile
from softwave.record.places import Place
from softwave.report.text import base_name, without_parameters
from softwave.text_files import read_text


class Suppression(NamedTuple):
    kind: str
    pattern: str

    def covers(self, finding: Finding) -> bool:
        names = [site.kernel for site in finding.sites if site.kernel]
        qualified = list(map(without_parameters, names))
        names += [*qualified, *map(base_name, qualified)]
        for site in finding.sites:
            calls = [(call.file, call.line) for call in (*site.within, *site.callers)]
            for file, line in [(site.file, site.line), *calls] if site.file else ():
                names += [file, f"{file}:{line}"]
        return fnmatchcase(finding.kind, self.kind) and any(
            fnmatchcase(name, pattern)
            for name in names or [""]
            for pattern in (self.pattern, f"*/{self.pattern}")
        )


def read_suppressions(path: str) -> list[Suppression]:
    suppressions = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not (words := line.partition("#")[0].split(None, 1)):
            continue
        if not any(fnmatchcase(kind, words[0]) for kind in KINDS):
            raise SetupError(
                f"{path}:{number}: {words[0][:40]!r} is no kind of finding. Write KIND PATTERN, "
                f"where KIND is * or one of {', '.join(KINDS)}"
            )
        suppressions.append(Suppression(words[0], words[1].strip() if words[1:] else "*"))
    return suppressions


def summary(findings: Sequence[Finding], suppressed: int) -> str:
    counts = Counter(finding.severity for finding in findings)
    parts = [
        f"{counts[name]} {name}{'' if counts[name] == 1 else 's'}" for name in ("error", "warning")
    ]
    return ", ".join([*parts, f"{suppressed} suppressed"] if suppressed else parts)


def as_json(findings: Sequence[Finding], suppressed: int) -> dict[str, object]:
    return FindingsFile(1, list(findings), suppressed).as_json()


def _sarif_location(site: Place) -> dict[str, object]:
    location: dict[str, object] = {"message": {"text": site.description}}
    if site.file:
        inside = site.file.startswith(os.getcwd() + os.sep) or not os.path.isabs(site.file)
        path = os.path.relpath(site.file) if inside else site.file
        uri = ("" if inside else "file://") + quote(path, errors="surrogateescape")
        snippet = {"snippet": {"text": site.source}} if site.source else {}
        location["physicalLocation"] = {
            "artifactLocation": {"uri": uri},
            "region": {"startLine": site.line, **snippet},
        }
    if site.kernel:
        location["logicalLocations"] = [{"name": site.kernel, "kind": "function"}]
    return location


def as_sarif(findings: Sequence[Finding]) -> dict[str, object]:
    rules = [{"id": kind, "shortDescription": {"text": text}} for kind, text in KINDS.items()]
    results = [
        {
            "ruleId": finding.kind,
            "ruleIndex": list(KINDS).index(finding.kind),
            "level": finding.severity,
            "message": {"text": f"{finding.message}. Fix: {finding.fix}."},
            "locations": [_sarif_location(finding.sites[0])],
            "relatedLocations": [
                {"id": number, **_sarif_location(site)}
                for number, site in enumerate(finding.sites[1:], 1)
            ],
            "occurrenceCount": finding.count,
        }
        for finding in findings
    ]
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [
            {"tool": {"driver": {"name": "softwave check", "rules": rules}}, "results": results}
        ],
    }
