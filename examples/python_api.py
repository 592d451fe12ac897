"""Compiles a kernel from text, and runs it on NumPy arrays."""

import numpy as np

import softwave

SOURCE = """
__global__ void saxpy(float a, const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}
"""

gpu = softwave.Device()
saxpy = gpu.compile(SOURCE)["saxpy"]
x = gpu.array(np.arange(8, dtype=np.float32))
y = gpu.array(np.ones(8, dtype=np.float32))
saxpy[1, 32](2.0, x, y, 8)
print(f"2x + 1 on {gpu.target}:", y.numpy())
