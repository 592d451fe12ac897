"""The uniform values that a back end hands to a wave: the attributes of `input` nodes."""

from __future__ import annotations

from typing import NamedTuple

from softwave.ir.graph import INT32, INT64, Type


class Input(NamedTuple):
    name: str
    type: Type
    bits: int  # those that can be 1


LAUNCH = Input("launch", INT64, 0xFFFF_FFFF_FFFF_FFF0)
IMAGE = Input("image", INT64, 0xFFFF_FFFF_FFFF_FF00)
WAVE = Input("wave", INT32, 31)  # its number in the workgroup
GROUP_ID = tuple(Input(f"group_{axis}", INT32, 0xFFFF_FFFF) for axis in "xyz")
