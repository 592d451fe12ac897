"""Multiplies by the wave size, with Triton."""

import torch
import triton
import triton.language as tl


@triton.jit
def scale(values, out, factor):
    at = tl.arange(0, 16)
    tl.store(out + at, tl.load(values + at) * factor)


wave_size = triton.runtime.driver.active.get_current_target().warp_size
scale[(1,)](torch.arange(16.0), torch.empty(16, dtype=torch.bfloat16), float(wave_size))
