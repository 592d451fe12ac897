"""The libraries against outside references: AMD's headers and the real library's exports."""

import ctypes
import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

from softwave.abi.entries import ENTRIES
from softwave.abi.structures import Structure
from softwave.api.hip.status import Status
from softwave.api.libraries import libraries
from softwave.native import built_path
from softwave.release import HIP_VERSIONS
from softwave.toolchain import compile_code_object

HEADERS = """
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#define _WCHAR_T
#undef __cplusplus  // its overloads would hide the plain functions
#include <hip/hip_runtime_api.h>
#include <hip/hip_deprecated.h>
#include <hip/hiprtc.h>
"""


def exports(major):
    with open(built_path(f"lib/libamdhip64.so.{major}"), "rb") as file:
        elf = ELFFile(file)
        definitions = elf.get_section_by_name(".gnu.version_d").iter_versions()
        versions = {version["vd_ndx"]: next(names).name for version, names in definitions}
        indices = elf.get_section_by_name(".gnu.version").iter_symbols()
        return {f"{each.name}@@{versions.get(each['ndx'])}" for each in indices}


@pytest.fixture
def compiles(softwave_cli, tmp_path):
    def check(lines):
        (tmp_path / "check.cpp").write_text(HEADERS + "\n".join(lines))
        flags = ("-x", "c++", "-std=c++17", "-w", "-D__HIP_PLATFORM_AMD__", "-c")
        softwave_cli("cc", *flags, "check.cpp", cwd=tmp_path)

    return check


def test_every_export_of_the_real_library_exists_in_its_version():
    real = Path(__file__).with_name("libamdhip64-7.2-exports.txt").read_text().split()
    assert set(real) - exports(7) == set()


def test_each_soname_exports_only_its_own_release():
    """By `nm` on ROCm 5.7, 6.4 and 7.2."""
    for name, majors in (
        ("hiprtcVersion@@hip_4.2", {5, 6}),
        ("hipExtGetLastError@@hip_6.0", {6, 7}),
        ("hipKernelGetName@@hip_7.2", {7}),
    ):
        assert {major for major in HIP_VERSIONS if name in exports(major)} == majors


def test_the_helpers_for_halves_convert_as_numpy_does():
    library = ctypes.CDLL(str(built_path("lib/libamdhip64.so.5")))
    widen = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_uint16)(("__gnu_h2f_ieee", library))
    narrow = ctypes.CFUNCTYPE(ctypes.c_uint16, ctypes.c_float)(("__gnu_f2h_ieee", library))
    bits = np.arange(1 << 16, dtype=np.uint16)
    exact = bits.view(np.float16).astype(np.float32)
    np.testing.assert_array_equal(list(map(widen, bits.tolist())), exact)
    with np.errstate(all="ignore"):
        ties = (exact[1:] + exact[:-1]) / 2
        values = np.concatenate([ties, np.nextafter(ties, np.inf), np.float32([65520, 1e9, 1e-9])])
        expected = values.astype(np.float16)
    narrowed = np.array(list(map(narrow, values.tolist())), np.uint16).view(np.float16)
    np.testing.assert_array_equal(narrowed, expected)


def test_every_entry_point_is_exported():
    exported = {export.entry.name for library in libraries() for export in library.exports}
    assert set(ENTRIES) == exported


@pytest.mark.compiler
def test_structures_and_statuses_match_the_headers(compiles):
    libraries()
    lines = [f"static_assert({status.c_name} == {int(status)});" for status in Status]
    for layout in Structure.__subclasses__():
        if not (name := layout.__name__).startswith("_"):
            lines.append(f"static_assert(sizeof({name}) == {ctypes.sizeof(layout)});")
            for field, _ in layout._fields_:
                offset = getattr(layout, field).offset
                lines.append(f"static_assert(offsetof({name}, {field}) == {offset});")
    assert len(lines) > 300
    compiles(lines)


@pytest.mark.compiler
def test_parameters_match_the_headers(compiles):
    """By size, once C has widened the small ones. Unused last ones may be left out."""
    sizes = {"i": [4], "I": [4], "K": [8], "y": [8], "(ii)": [8], "(KKK)": [24], "(KKKK)": [32]}
    sizes["(KKKKKKKK)"] = [64]
    lines = [
        """template <class Result, class... Theirs, class... Ours>
        constexpr bool starts_with(Result (*)(Theirs...), Ours... given) {
          size_t theirs[] = {(sizeof(Theirs) < 4 ? 4 : sizeof(Theirs))..., 0};
          size_t ours[] = {size_t(given)..., 0};
          for (size_t n = 0; ours[n]; n++) if (ours[n] != theirs[n]) return false;
          return true;
        }"""
    ]
    include = built_path("include/hip")
    names = ("hip_runtime_api.h", "hiprtc.h")
    declared = set(re.findall(r"\w+(?=\()", "".join((include / n).read_text() for n in names)))
    libraries()
    for name, entry in ENTRIES.items():
        if name in declared - {"hipGetDeviceProperties", "hipExtModuleLaunchKernel"}:
            ours = [
                size
                for each in entry.parameters().values()
                for size in sizes.get(each.format, [4, 4, 4] if "," in each.declaration else [12])
            ]
            lines.append(f"static_assert(starts_with({', '.join([name, *map(str, ours)])}));")
    assert len(lines) > 250
    compiles(lines)


OLDER_CLIENT = """
import ctypes, json, struct, sys
hip = ctypes.CDLL(f"libamdhip64.so.{sys.argv[1]}")
properties, attributes = ctypes.create_string_buffer(792), ctypes.create_string_buffer(32)
version, memory = ctypes.c_int(), ctypes.c_void_p()
hip.hipRuntimeGetVersion(ctypes.byref(version))
hip.hipGetDeviceProperties(properties, 0)
hip.hipSetDevice(9)
hip.hipMalloc(ctypes.byref(memory), ctypes.c_size_t(4))
error = hip.hipGetLastError()
hip.hipPointerGetAttributes(attributes, memory)
function, ones = ctypes.c_void_p(), (1, 1, 1)
code = open(sys.argv[2], "rb").read()
hip.hipModuleLoadData(ctypes.byref(module := ctypes.c_void_p()), code)
hip.hipModuleGetFunction(ctypes.byref(function), module, b"nothing")
launch = hip["_Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_"
             "P11ihipEvent_tS6_"]
empty = launch(function, 0, 1, 1, *ones, ctypes.c_size_t(0), None, None, None, None, None)
warp_size, = struct.unpack_from("i", properties, 276)
print(json.dumps([version.value // 10**5, warp_size, properties[396:403].decode(), error,
                  attributes.raw[0], empty]))
"""


@pytest.mark.parametrize(
    ("major", "release", "last_error", "device_memory_type", "empty_launch"),
    [(5, 507, 0, 1, 1), (6, 604, 0, 2, 1), (7, 702, 101, 2, 9)],
)
def test_each_soname_behaves_as_its_release(
    run, gpu, tmp_path, major, release, last_error, device_memory_type, empty_launch
):
    """The offsets are those of ROCm 5's hipDeviceProp_t, which the unsuffixed symbol keeps."""
    code = compile_code_object('extern "C" __global__ void nothing() {}', gpu)
    (tmp_path / "code").write_bytes(code)
    answers = json.loads(run(sys.executable, "-c", OLDER_CLIENT, str(major), "code").stdout)
    assert answers == [release, 32, "gfx1151", last_error, device_memory_type, empty_launch]
