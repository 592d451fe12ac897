"""A program as beginners' courses write one: a .cpp file, iostream and the launch macro."""

import re

PROGRAM = """
#include <hip/hip_runtime.h>
#include <iostream>
#include <vector>

__global__ void square(const float* in, float* out, int count) {
  int i = hipBlockIdx_x * hipBlockDim_x + hipThreadIdx_x;
  if (i < count) out[i] = in[i] * in[i];
}

int main() {
  const int count = 1024;
  std::vector<float> numbers(count);
  for (int i = 0; i < count; i++) numbers[i] = i;
  float *in, *out, milliseconds = -1;
  hipEvent_t before, after;
  hipEventCreate(&before), hipEventCreate(&after);
  hipMalloc(&in, 4 * count), hipMalloc(&out, 4 * count);
  hipMemcpy(in, numbers.data(), 4 * count, hipMemcpyHostToDevice);
  hipEventRecord(before);
  hipLaunchKernelGGL(square, dim3(1), dim3(count), 0, 0, in, out, count);
  hipEventRecord(after), hipEventSynchronize(after);
  hipEventElapsedTime(&milliseconds, before, after);
  hipMemcpy(numbers.data(), out, 4 * count, hipMemcpyDeviceToHost);
  std::cout << numbers[12] << ' ' << numbers[999] << " in " << milliseconds << " ms: "
            << hipGetErrorString(hipGetLastError()) << std::endl;
}
"""


def test_it_runs_with_one_workgroup_of_the_largest_size(run_hip, backend, tmp_path):
    (source := tmp_path / "first.cpp").write_text(PROGRAM)
    output = run_hip(source, backend=backend).stdout
    assert re.fullmatch(r"144 998001 in [\d.]+ ms: no error\n", output)
