"""However a parameter's type is spelled, a number reaches it as C++ would convert it."""

import ctypes

import numpy as np
import pytest

import softwave
from softwave.toolchain import compile_code_object

PRELUDE = """
#include <hip/hip_fp16.h>
typedef float real;
using wide = double;
#define MACRO float
template <typename T> using Same = T;
enum Plain { LOW = -1 };
enum class Small : unsigned char {};
struct Wrapped { float value; operator double() const __device__ { return value; } };
namespace other { using uint = float; }
#define PUT(name, type) \\
  extern "C" __global__ void c_##name(double* out, type x) { *out = (double)x; } \\
  __global__ void cpp_##name(double* out, type x) { *out = (double)x; }
"""
NUMBERS = {
    "typedef": "real",
    "using": "const wide",
    "macro": "MACRO",
    "template": "Same<float>",
    "decltype": "decltype(1.0f)",
    "scoped": "other::uint",
    "half": "__half",
    "float16": "_Float16",
    "bfloat16": "__bf16",
    "enumeration": "Plain",
    "scoped_enumeration": "Small",
    "integer": "Same<short>",
    "huge": "__int128",
}
SOURCE = (
    PRELUDE
    + "".join(f"PUT({name}, {spelling})\n" for name, spelling in NUMBERS.items())
    + """
PUT(structure, Wrapped)
namespace inner { extern "C" __global__ void point(int unused, const real* __restrict__) {} }
"""
)
linkages = pytest.mark.parametrize("linkage", ["c", "cpp"])


@pytest.fixture(scope="module")
def compiled(device):
    return device.compile(SOURCE)


def received(device, kernel, value):
    out = device.zeros(1, float)
    kernel[1, 1](out, value)
    return out.numpy()[0]


@linkages
@pytest.mark.parametrize("name", NUMBERS)
def test_numbers_are_converted(device, compiled, linkage, name):
    assert received(device, compiled[f"{linkage}_{name}"], 2) == 2


@pytest.mark.parametrize("two", [np.int32(2), np.float64(2), ctypes.c_int(2), ctypes.c_double(2)])
def test_typed_numbers_are_converted_too(device, compiled, two):
    assert received(device, compiled["c_typedef"], two) == 2


@linkages
@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("integer", 2.0, "needs an integer"),
        ("integer", 1 << 15, "cannot hold"),
        ("enumeration", 2.0, "needs an integer"),
        ("scoped_enumeration", -1, "cannot hold"),
        ("structure", 2, r"Wrapped x\) is not known to be a number.* NumPy record or 4 bytes"),
        ("structure", 2.0, "not known to be a number"),
        ("using", np.complex64(2), "one real number"),
    ],
)
def test_misfits_are_refused(device, compiled, linkage, name, value, message):
    with pytest.raises(softwave.LaunchError, match=message):
        received(device, compiled[f"{linkage}_{name}"], value)


def test_an_alias_does_not_hide_the_type_of_the_elements(device, compiled):
    with pytest.raises(softwave.LaunchError, match="needs an array of float32, not of int32"):
        compiled["point"][1, 1](0, device.zeros(1, np.int32))


def test_loaded_code_has_its_types_from_its_name_or_its_dwarf(device, gpu):
    plain = device.load(compile_code_object(SOURCE, gpu))
    described = device.load(compile_code_object(SOURCE, gpu, ["-g"]))
    assert received(device, described["c_typedef"], 2) == 2
    assert received(device, plain["cpp_typedef"], 2) == 2
    assert received(device, plain["c_typedef"], np.float32(2)) == 2
    for name, value in (("c_typedef", 2), ("c_integer", 2.0), ("c_typedef", np.int64(2))):
        with pytest.raises(softwave.LaunchError, match=r"has no recorded type.* np\.float\d\d"):
            received(device, plain[name], value)
