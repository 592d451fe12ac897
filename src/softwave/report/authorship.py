"""Tells softwave's reports, of any release, from other files by how they start."""

import re
from enum import Enum, auto
from pathlib import Path


class Author(Enum):
    NOBODY = auto()  # it is missing or empty
    SOFTWAVE = auto()
    ANY_ROCPROF = auto()  # ours or AMD's: the layout is the same
    OTHER = auto()


_HEAD_BYTES = 1 << 16
_V1_RESULTS = rb'"Index","KernelName","gpu-id","queue-id","queue-index","pid",[^\n]*\n'
_AGENTS = rb'"Node_Id","Logical_Node_Id","Agent_Type",[^\n]*\n'
_OURS = (
    rb'\{\s*"format":\s*\d+,\s*"findings":\s*\[',
    rb'\{\s*"\$schema":[^{]*\{\s*"tool":\s*\{\s*"driver":\s*\{\s*"name":\s*"softwave check"',
    rb'\{\n"format": \d+,\n"command": \[',
    rb'\{\s*"format":\s*\d+,\s*"command":\s*\[.*?"time_model":',  # laid out anew, as by jq
    rb'\{"displayTimeUnit":"ns","otherData":\{"times": "GPU times are ',
    rb"<!doctype html>.{0,400}<title>softwave profile</title>",
    # A card's kernel object is at a real address, and its host has cores.
    _V1_RESULTS + rb'(\Z|[^\n]*(,"0x0","0x[0-9a-f]{1,5}00"[,\r\n]|\Z))',
    _AGENTS + rb'0,0,"CPU",0,0,',
)
_ROCPROF_TABLES = (
    rb'"Name","Calls","TotalDurationNs","AverageNs","Percentage"',
    rb'"Kind","Agent_Id","Queue_Id","Stream_Id","Thread_Id","Dispatch_Id",',
    rb'"Correlation_Id","Dispatch_Id","Agent_Id","Queue_Id","Process_Id",',
    rb'"Domain","Function","Process_Id","Thread_Id","Correlation_Id",',
    rb'"Kind","Direction","Stream_Id","Source_Agent_Id",',
)


def author_of(path: Path) -> Author:
    try:
        if not path.is_file():
            return Author.OTHER if path.exists() else Author.NOBODY
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")
    except OSError:
        return Author.OTHER
    for author, patterns in ((Author.SOFTWAVE, _OURS), (Author.ANY_ROCPROF, _ROCPROF_TABLES)):
        if any(re.match(pattern, head, re.DOTALL) for pattern in patterns):
            return author
    return Author.OTHER if head else Author.NOBODY
