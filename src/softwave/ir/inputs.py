"""The uniform values that a back end hands to a wave: the attributes of `input` nodes."""

from softwave.ir.attributes import Input
from softwave.ir.types import INT32, INT64

LAUNCH = Input("launch", INT64, 0xFFFF_FFFF_FFFF_FFF0)  # the address of the launch block
IMAGE = Input("image", INT64, 0xFFFF_FFFF_FFFF_FF00)  # where the code object is loaded
WAVE = Input("wave", INT32, 31)  # its number in the workgroup
GROUP_ID = tuple(Input(f"group_{axis}", INT32, 0xFFFF_FFFF) for axis in "xyz")
PACKED = Input("packed", INT32, 63)  # how many small workgroups share the wave
