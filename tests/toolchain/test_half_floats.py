import ctypes

import numpy as np

SOURCE = """
#define CONVERT(name, From, To) \\
  void name(From* from, To* to, long n) { while (n--) to[n] = from[n]; }
CONVERT(widen, _Float16, float)
CONVERT(from_float, float, _Float16)
CONVERT(from_double, double, _Float16)
CONVERT(to_bfloat, float, __bf16)
"""


def test_host_conversions_round_as_numpy_does(project):
    project.write({"convert.c": SOURCE})
    project.succeeds("hipcc -O0 -shared -fPIC -no-hip-rt -Wl,--no-undefined convert.c -o c.so")
    library = ctypes.CDLL(str(project.folder / "c.so"))

    def convert(name, values, kind):
        result = np.empty(values.size, kind)
        getattr(library, name)(values.ctypes, result.ctypes, ctypes.c_long(values.size))
        return result

    def assert_same(found, expected):
        np.testing.assert_array_equal(found, expected)
        np.testing.assert_array_equal(np.signbit(found), np.signbit(expected))

    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    assert_same(convert("widen", halves, np.float32), halves.astype(np.float32))

    with np.errstate(all="ignore"):
        for name, kind in (("from_float", np.float32), ("from_double", np.float64)):
            ties = (halves[:-1].astype(kind) + halves[1:].astype(kind)) / 2
            near = [np.nextafter(ties, kind(side)) for side in (-np.inf, np.inf)]
            edges = np.array([65519.9, 65520, 1e30, 1e-30, -1e-45, np.inf], kind)
            values = np.concatenate([halves.astype(kind), ties, *near, edges])
            assert_same(convert(name, values, np.float16), values.astype(np.float16))

    upper = np.arange(0x7F80, dtype=np.uint32)
    for lower, step in ((0, 0), (0x7FFF, 0), (0x8000, upper % 2), (0x8001, 1)):
        values = (upper << 16 | lower).view(np.float32)
        np.testing.assert_array_equal(convert("to_bfloat", values, np.uint16), upper + step)
