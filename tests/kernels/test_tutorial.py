"""The tutorial's programs, unchanged. bench_divergence takes minutes, and is left out.

test_lds, test_lanes and test_memory check the kinds of kernel whose results these never read.
"""

import re

import pytest

EXPECTED = {
    "hello_rocm": r"Element \[0\]: 1 \+ 2 = 3\nElement \[1023\]: 1 \+ 2 = 3\n>>> .*success.*\n",
    "simple_add": r"Result: 3, 3\n",
    "vector_add": r"Verification: c\[0\] = 3 \(expected: 3.0\)\n(\[Timing\] .*: [\d.]+ ms\n){2}",
    "test_occupancy": r"Data size: 20971520 elements .*\n.*heavy_kernel.*\n\n.*light_kernel.*\n",
}


@pytest.mark.parametrize("name", EXPECTED)
def test_program(run_hip, shared, gpu, backend, name):
    source = shared / "tutorial" / f"{name}.cpp"
    result = run_hip(source, backend=backend, options=[f"--gpu={gpu.target}"])
    assert re.fullmatch(EXPECTED[name], result.stdout)
