"""rocPRIM from a user's copy. ROCPRIM_PREFIX names the folder that holds its `include`."""

import os
from pathlib import Path

import pytest

PREFIX = os.environ.get("ROCPRIM_PREFIX")
# Debian 12's release, 5.3, knows neither RDNA 3 nor HIP 6's device properties.
OLD_RELEASE = "-DgcnArch=asicRevision -DROCPRIM_DISABLE_DPP -DROCPRIM_DETAIL_USE_DPP=false"
PROGRAM = """
#include <hip/hip_runtime.h>
#include <numeric>
#include <rocprim/rocprim.hpp>

int main() {
  const int n = 100000;
  unsigned *values, *sums;
  hipMallocManaged(&values, n * sizeof *values);
  hipMallocManaged(&sums, n * sizeof *sums);
  std::iota(values, values + n, 1);
  void* storage = nullptr;
  size_t bytes;
  rocprim::inclusive_scan(storage, bytes, values, sums, n, rocprim::plus<unsigned>());
  hipMalloc(&storage, bytes);
  rocprim::inclusive_scan(storage, bytes, values, sums, n, rocprim::plus<unsigned>());
  hipDeviceSynchronize();
  for (int i = 0; i < n; i++) printf("%u\\n", sums[i]);
}
"""


@pytest.mark.skipif(not PREFIX, reason="ROCPRIM_PREFIX is not set")
def test_a_scan_across_workgroups(run_hip, backend):
    variables = {"CPLUS_INCLUDE_PATH": f"{PREFIX}/include"}
    is_old = b"prop.gcnArch " in Path(PREFIX, "include/rocprim/device/device_scan.hpp").read_bytes()
    result = run_hip(PROGRAM, backend=backend, cflags=OLD_RELEASE * is_old, env=variables)
    expected = [n * (n + 1) // 2 % 2**32 for n in range(1, 100001)]
    assert list(map(int, result.stdout.split())) == expected
