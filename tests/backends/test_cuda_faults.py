"""Faults in a wave64 whose threads have parted, and whose two warps are yet to meet."""

import numpy as np
import pytest

import softwave

SOURCE = """
extern "C" __global__ void overrun(unsigned *out, const unsigned *wild, int rounds) {
  volatile unsigned own[200];
  unsigned x = threadIdx.x;
#pragma nounroll
  for (int round = 0; round < rounds; ++round) {
#pragma nounroll
    for (unsigned i = 0; i <= threadIdx.x % 7; ++i) {
      own[i + wild[threadIdx.x] * round] = x;
      x = (own[i] * 2654435761u ^ x >> 7) * 40503u + i;
    }
    x += __shfl_xor(x, 32);
    __syncthreads();
  }
  out[threadIdx.x] = x;
}"""
THREADS, ROUNDS = 128, 3


def run(backend, wild_lanes):
    device = softwave.Device("gfx942", backend=backend, shared=False)
    wild, out = np.zeros(THREADS, np.uint32), device.zeros(THREADS, np.uint32)
    wild[wild_lanes] = 1 << 12
    device.compile(SOURCE)["overrun"][1, THREADS](out, device.array(wild), np.int32(ROUNDS))
    return out.numpy()


def test_without_a_fault_every_roll_call_passes(backend):
    lanes = np.arange(THREADS, dtype=np.uint32)
    x = lanes.copy()
    for _ in range(ROUNDS):
        for i in range(7):
            x = np.where(i <= lanes % 7, (x * 2654435761 ^ x >> 7) * 40503 + i, x)
        x = x + x[lanes ^ 32]
    np.testing.assert_array_equal(run(backend, slice(0)), x)


@pytest.mark.parametrize(("first", "end"), [(5, 6), (0, 32), (32, 64), (0, 64), (32, 96)])
def test_a_fault_leaves_no_thread_waiting(backend, first, end):
    with pytest.raises(softwave.KernelFault):
        run(backend, slice(first, end))
