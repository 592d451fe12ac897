"""Writes the wave size into an array that NumPy shares with the kernel."""

import sys

import numpy as np

import softwave

gpu = softwave.Device(*sys.argv[1:])
module = gpu.compile(
    'extern "C" __global__ void width(void* out) { ((_Float16*)out)[5] = warpSize; }'
)
module["width"][1, 1](gpu.from_dlpack(np.empty(8, np.float16)))
gpu.synchronize()
