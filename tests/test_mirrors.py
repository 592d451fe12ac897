"""Python's mirrors of our C structures, against the layouts that the C compiler gives them.

The layouts come from the debug information of each header. tests/api/test_abi.py does the like
for the structures of AMD's headers.
"""

import ast
import ctypes
import functools
import io
import re
import struct
import subprocess
import tempfile
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

import softwave
from softwave.analysis import measurement
from softwave.toolchain.tools import ZIG_TARGET, zig

pytestmark = pytest.mark.compiler

PACKAGE = Path(softwave.__file__).parent
CPU, CHECK = "backends/cpu/native/softwave.h", "observers/check/native/check.h"
PROFILE, SIMULATOR = "observers/profile/native/profile.h", "timing/native/simulator.c"
BRIDGE, REPLAYS = "abi/native/bridge.h", "abi/native/replays.h"
CUDA = "backends/cuda/native/replays.c"

# By file and structure. A mirror marked "..." has only the beginning.
MIRRORS = {
    CPU: {
        "bounds": "backends.cpu.native_library:Bounds",
        "group": "backends.cpu.native_library:Group...",
        "budget": "backends.cpu.native_library:Budget",
        "optimised": "backends.cpu.native_library:Optimised",
        "launch": "backends.cpu.native_library:NativeLaunch",
        "device": "backends.cpu.native_library:NativeDevice...",
        "marker": "backends.cpu.native_library:NativeMarker...",
    },
    "backends/cpu/native/probes.h": {"watcher": "backends.cpu.queue:Watcher"},
    "backends/cpu/native/counters.c": {
        "site_record": "backends.cpu.counters:SiteRecord",
        "site_count": "backends.cpu.counters:SiteCount",
    },
    CHECK: {
        "party": "observers.check.library:Party",
        "finding": "observers.check.library:Detection",
        "operation": "observers.check.library:QueuedOperation",
        "region": "observers.check.library:ShadowedRegion",
    },
    "observers/check/native/deadlock.c": {"waiter": "observers.check.library:Waiter"},
    "observers/check/native/guards.h": {
        "host_access": "observers.check.host.host_accesses:HostAccess"
    },
    PROFILE: {
        "cache": "observers.profile.library:_Cache",
        "chip": "observers.profile.library:_Chip",
        "site": "observers.profile.library:_Site",
        "code": "observers.profile.library:ProfiledCode",
        "request": "observers.profile.library:WatchRequest",
        "device_time": "observers.clock.counters:DeviceTime",
        "span": "analysis.outcomes:_SPAN",
    },
    "observers/profile/native/logs.c": {"log_header": "analysis.journals:_LOG_HEADER"},
    SIMULATOR: {
        "issue_record": "timing.simulator:ISSUE_RECORD",
        "segment": "timing.simulator:_SEGMENT",
        "job": "timing.simulator:_Job",
    },
    BRIDGE: {
        "symbol": "abi.registrations:_Symbol...",
        "fat_binary": "abi.registrations:_FatBinary",
    },
    REPLAYS: {
        "lease": "backends.leases:Lease",
        "guard": "backends.leases:GUARD",
        "stream": "runtime.replayed:NativeStream",
        "event_record": "runtime.replayed:EventRecord",
        "event": "runtime.replayed:NativeEvent",
        "slice": "abi.replays:Slice",
        "parameter": "abi.replays:PARAMETER",
        "grid_dword": "abi.replays:GRID_DWORD",
        "linear_transfer": "abi.replays:LinearTransfer",
        "replay": "abi.replays:Replay",
        "key": "abi.replays:Key",
        "caller": "abi.replays:CallerState",
    },
    CUDA: {
        "plan": "backends.cuda.native_library:NativePlan",
        "marker": "backends.cuda.native_library:NativeMarker...",
    },
}
ENUMERATIONS = {
    CPU: [
        "backends.cpu.native_library:GroupOutcome",
        "backends.faults:FaultKind",
        "ir.attributes:Space",
    ],
    CHECK: ["observers.check.library:Detected", "observers.check.sites:Flags"],
    "observers/check/native/ordering.h": [
        f"observers.check.races.memory_model:{name}"
        for name in ("Coherence", "FenceEffects", "Lack")
    ],
    "observers/check/native/deadlock.c": ["observers.check.library:Progress"],
    REPLAYS: ["abi.replays:Course", "abi.replays:Kind"],
    CUDA: ["backends.cuda.native_library:Word"],
}
# Modules whose integer constants repeat those of a C file, under the same names.
CONSTANTS = {
    CPU: ["backends.cpu.native_library"],
    CHECK: ["observers.check.library"],
    PROFILE: ["analysis.results"],
    SIMULATOR: ["timing.simulator"],
    REPLAYS: ["abi.replays"],
}
NOT_OF_OUR_C = {"abi.structures:Structure", "backends.cuda.parameters:Report"}  # the second: PTX


class Member(NamedTuple):
    name: str
    offset: int
    size: int


def _value(die, name, default=None):
    return die.attributes[name].value if name in die.attributes else default


def _plain(die):
    """Returns a type without its typedefs and qualifiers."""
    while re.search("typedef|const|volatile|atomic|restrict", die.tag):
        die = die.get_DIE_from_attribute("DW_AT_type")
    return die


def _size(die):
    if (die := _plain(die)).tag != "DW_TAG_array_type":
        return _value(die, "DW_AT_byte_size", 8)  # a pointer's goes unsaid
    counts = [_value(each, "DW_AT_count", 0) for each in die.iter_children()]
    return int(np.prod(counts)) * _size(die.get_DIE_from_attribute("DW_AT_type"))


def _members(die, start=0):
    """Yields them at every depth, as a mirror may spell a nested structure out."""
    for member in die.iter_children():
        if member.tag == "DW_TAG_member":
            kind = _plain(member.get_DIE_from_attribute("DW_AT_type"))
            offset = start + _value(member, "DW_AT_data_member_location", 0)
            yield Member(_value(member, "DW_AT_name", b"").decode(), offset, _size(kind))
            if kind.tag in ("DW_TAG_structure_type", "DW_TAG_union_type"):
                yield from _members(kind, offset)


@functools.cache
def declarations(file):
    """Returns the debug entries of a C file, by tag and name."""
    flags = ["-g", "-w", "-fno-eliminate-unused-debug-types", "-c"]
    flags += [f"-I{(PACKAGE / CPU).parent}", f"-I{PACKAGE / 'backends/native'}"]
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "types.so")
        command = [zig(), "cc", "-target", ZIG_TARGET, *flags, "-x", "c", PACKAGE / file]
        subprocess.run([*command, "-o", output], check=True)
        units = ELFFile(io.BytesIO(output.read_bytes())).get_dwarf_info().iter_CUs()
    return {
        (die.tag, _value(die, "DW_AT_name").decode()): die
        for unit in units
        for die in unit.iter_DIEs()
        if "DW_AT_name" in die.attributes and "DW_AT_declaration" not in die.attributes
    }


def enumerators(file):
    entries = declarations(file).items()
    return {
        name: _value(die, "DW_AT_const_value")
        for (tag, name), die in entries
        if tag == "DW_TAG_enumerator"
    }


def layout_of(mirror):
    """Returns a mirror's size and members. Those of a `struct.Struct` have no names."""
    if isinstance(mirror, np.dtype):
        fields = mirror.fields.items()
        return mirror.itemsize, [Member(name, at, kind.itemsize) for name, (kind, at) in fields]
    if isinstance(mirror, struct.Struct):
        assert re.fullmatch("<(Q+|I+)", mirror.format)
        each = struct.calcsize(mirror.format[:2])
        return mirror.size, [Member("", offset, each) for offset in range(0, mirror.size, each)]
    fields = [(name, getattr(mirror, name)) for name, _ in mirror._fields_ if name != "padding"]
    return ctypes.sizeof(mirror), [Member(name, each.offset, each.size) for name, each in fields]


@pytest.mark.parametrize(
    ("file", "name"), [(file, name) for file, mirrors in MIRRORS.items() for name in mirrors]
)
def test_a_mirror_has_the_names_offsets_and_sizes_of_its_structure(file, name):
    place = MIRRORS[file][name]
    size, members = layout_of(resolve_name(f"softwave.{place.removesuffix('...')}"))
    structure = declarations(file)["DW_TAG_structure_type", name]
    in_c = list(_members(structure))
    in_c += [member._replace(name="") for member in in_c]
    if members[-1].name == "lock":  # room for a mutex, whose size is the C library's to choose
        room, mutex = members.pop(), next(each for each in in_c if each.name == "lock")
        assert room.offset == mutex.offset and room.size >= mutex.size
        size -= room.size - mutex.size
    assert [member for member in members if member not in in_c] == []
    assert size <= _size(structure) if place.endswith("...") else size == _size(structure)


@pytest.mark.parametrize(
    ("file", "place"), [(file, place) for file, places in ENUMERATIONS.items() for place in places]
)
def test_an_enumeration_has_the_values_of_its_namesakes(file, place):
    ours = {name: int(each) for name, each in resolve_name(f"softwave.{place}").__members__.items()}
    in_c = enumerators(file) | {"NONE": enumerators(file).get("NO_FAULT")}
    assert ours == {name: in_c.get(name) for name in ours}


@pytest.mark.parametrize(
    ("file", "module"), [(file, each) for file, modules in CONSTANTS.items() for each in modules]
)
def test_constants_have_the_values_of_their_namesakes(file, module):
    ours = vars(import_module(f"softwave.{module}"))
    shared = {name: value for name, value in enumerators(file).items() if name in ours}
    assert shared
    # C counts the members of an enumeration where Python lists their names.
    assert shared == {n: len(ours[n]) if isinstance(ours[n], tuple) else ours[n] for n in shared}


def test_a_result_of_the_profiler_is_read_in_the_right_pieces():
    words = {
        "result": measurement._HEADER + measurement.MOST_CHANNELS,
        "region_counts": measurement._REGION_WORDS,
        "site_counts": len(measurement._SITE_WORDS),
        "traffic": len(measurement._TRAFFIC_WORDS),
        "example": measurement._EXAMPLE_HEADER + measurement._LANES,
    }
    in_c = declarations(PROFILE)
    assert words == {name: _size(in_c["DW_TAG_structure_type", name]) / 8 for name in words}


def test_every_mirror_is_listed():
    listed = {place.removesuffix("...") for each in MIRRORS.values() for place in each.values()}
    found = {
        f"{'.'.join(path.relative_to(PACKAGE).with_suffix('').parts)}:{node.name}"
        for path in PACKAGE.rglob("*.py")
        if not path.is_relative_to(PACKAGE / "api") and "Structure)" in (text := path.read_text())
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.ClassDef)
        and any(ast.unparse(base).endswith("Structure") for base in node.bases)
    }
    assert found - listed == NOT_OF_OUR_C
