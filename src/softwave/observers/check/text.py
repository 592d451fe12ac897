"""A finding as text. Its first line is in the form that editors know from compilers."""

from __future__ import annotations

import os
from typing import Any

from softwave.observers.check.findings import Finding, Place

_NO_LINES = "for source lines, compile with -g or -gline-tables-only"


def _shown(file: str) -> str:
    try:
        return os.path.relpath(file) if file.startswith(os.getcwd() + os.sep) else file
    except OSError:  # the working folder is gone
        return file


def _location(site: Place) -> str:
    if site.file:
        return f"{_shown(site.file)}:{site.line}"
    return f"{site.kernel}+{site.offset:#x}" if site.offset is not None else "the host program"


def _who(site: Place) -> str:
    parts = [
        f"{name} {tuple(value) if isinstance(value, list) else value}"
        for name in ("workgroup", "thread", "wave", "lane")
        if (value := getattr(site, name)) is not None
    ]
    return f" by {', '.join(parts)}" if parts else ""


def _site_lines(site: Place, kernel: str | None) -> list[str]:
    within = f" in {site.kernel}" if site.file and site.kernel not in (None, kernel) else ""
    lines = [f"  {site.description} at {_location(site)}{within}{_who(site)}"]
    if site.source:
        lines.append(f"    {site.line:5} | {site.source}")
    elif site.instruction:
        lines.append(f"          | {site.instruction}")
    return lines + [
        f"    inlined at {_shown(call['file'])}:{call['line']}" for call in site.callers
    ]


def _allocation_lines(allocation: dict[str, Any]) -> list[str]:
    sites = [Place(**site) for site in allocation["sites"]]
    return [
        f"  memory: {allocation['description']}",
        *(line for site in sites if site.file for line in _site_lines(site, None)),
    ]


def finding_text(finding: Finding) -> str:
    first = finding.sites[0]
    start = _location(first) if first.file or first.kernel else "softwave"
    lines = [f"{start}: {finding.severity}: {finding.message} [{finding.kind}]"]
    if finding.operation:
        lines.append(f"  in operation {finding.operation}")
    if finding.kernel:
        lines.append(f"  in kernel {finding.kernel}")
    for site in finding.sites:
        lines += _site_lines(site, finding.kernel)
    if finding.allocation:
        lines += _allocation_lines(finding.allocation)
    lines.append(f"  fix: {finding.fix}")
    if not first.file and finding.kind != "lost-findings":
        lines.append(f"  note: {_NO_LINES}")
    if finding.count > 1:
        lines.append(f"  seen {finding.count:,} times")
    return "\n".join(lines)
