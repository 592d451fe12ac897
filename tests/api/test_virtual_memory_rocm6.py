"""Where ROCm 6.4's memory calls differ from 7.2's. The statuses are those of AMD's two runtimes."""

import sys

import pytest

PROGRAM = """
import sys
from ctypes import *
hip = CDLL("libamdhip64.so." + sys.argv[1])
pointer, handle, descriptor, size = c_void_p(), c_void_p(), c_int(), c_size_t(4096)
def properties(device):
    return (c_int * 8)(1, 1, 1, device)
hip.hipMemCreate(byref(handle), size, properties(0), c_size_t(0))
hip.hipMemExportToShareableHandle(byref(descriptor), handle, 1, c_size_t(0))
print(
    hip.hipMemAddressReserve(byref(pointer), c_size_t(100), c_size_t(0), None, c_size_t(0)),
    hip.hipMemCreate(byref(handle), size, properties(9), c_size_t(0)),
    hip.hipMemImportFromShareableHandle(byref(handle), byref(descriptor), 1),
    hip.hipHostAlloc(byref(pointer), size, 0x10000000),
    hip.hipMemPtrGetInfo(None, byref(c_size_t())),
)
"""


@pytest.mark.parametrize(("major", "statuses"), [("6", "2 1 0 1 1"), ("7", "1 101 1 0 0")])
def test_each_release_has_its_own_statuses(run, major, statuses):
    assert run(sys.executable, "-c", PROGRAM, major).stdout.split() == statuses.split()
