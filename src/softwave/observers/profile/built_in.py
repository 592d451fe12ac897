"""Marks softwave's own kernels, which stand in for AMD's in the maths libraries and PyTorch.

The model times them like any other, but a card would run other code, often many times faster.
"""

from __future__ import annotations

import re
from typing import Any

NAMESPACE = "softwave::"
LABEL = "(built-in)"
NOTE = (
    f"Built-in kernels ({NAMESPACE}*) are softwave's own stand-ins for those of AMD's libraries "
    "and PyTorch. Their times and counters are not those of AMD's tuned kernels, which can be many "
    "times faster, so do not compare your own kernels with them."
)
_NAME = re.compile(f"(void )?{NAMESPACE}|_ZN8softwave")


def is_built_in(kernel: str) -> bool:
    """By its name, demangled or not, which is all that an older record has to go by."""
    return bool(_NAME.match(kernel))


def mark(record: dict[str, Any]) -> None:
    for entries, name in ((record.get("kernels", []), "name"), (record["dispatches"], "kernel")):
        for entry in entries:
            entry["built_in"] = is_built_in(entry[name])
    if any(each["built_in"] for each in record["dispatches"]):
        record["notes"] = list(dict.fromkeys([*record.get("notes", []), NOTE]))
