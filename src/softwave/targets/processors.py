"""Every processor that a code object may name, including those that softwave cannot be.

`softwave inspect` and the errors for a wrong GPU read such code objects too.
"""

from typing import NamedTuple

# EF_AMDGPU_MACH, from LLVM's AMDGPUUsage.
# fmt: off
_PROCESSORS = {
    0x28: "gfx801", 0x29: "gfx802", 0x2A: "gfx803", 0x2B: "gfx810", 0x2C: "gfx900", 0x2D: "gfx902",
    0x2E: "gfx904", 0x2F: "gfx906", 0x30: "gfx908", 0x31: "gfx909", 0x32: "gfx90c",
    0x33: "gfx1010", 0x34: "gfx1011", 0x35: "gfx1012", 0x36: "gfx1030", 0x37: "gfx1031",
    0x38: "gfx1032", 0x39: "gfx1033", 0x3C: "gfx805", 0x3D: "gfx1035", 0x3E: "gfx1034",
    0x3F: "gfx90a", 0x40: "gfx940", 0x41: "gfx1100", 0x42: "gfx1013", 0x43: "gfx1150",
    0x44: "gfx1103", 0x45: "gfx1036", 0x46: "gfx1101", 0x47: "gfx1102", 0x48: "gfx1200",
    0x49: "gfx1250", 0x4A: "gfx1151", 0x4B: "gfx941", 0x4C: "gfx942", 0x4E: "gfx1201",
    0x4F: "gfx950", 0x51: "gfx9-generic", 0x52: "gfx10-1-generic", 0x53: "gfx10-3-generic",
    0x54: "gfx11-generic", 0x55: "gfx1152", 0x58: "gfx1153", 0x59: "gfx12-generic",
    0x5A: "gfx1251", 0x5F: "gfx9-4-generic",
}
# fmt: on


class DescriptorFormat(NamedTuple):
    """How a processor's kernel descriptors differ. The fields are those of `Features`."""

    unified_register_file: bool
    ieee_mode: bool


def processor_name(elf_machine: int) -> str:
    return _PROCESSORS.get(elf_machine, f"unknown-{elf_machine:#x}")


def descriptor_format(processor: str) -> DescriptorFormat:
    return DescriptorFormat(
        unified_register_file=processor.startswith(("gfx90a", "gfx94", "gfx95", "gfx9-4")),
        ieee_mode=not processor.startswith("gfx12"),
    )
