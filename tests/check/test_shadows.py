"""The race detector's shadows, against the definition of a race."""

from itertools import combinations

import numpy as np
import pytest

import softwave
from tests.check.twins import twin_tests

TestTwins = twin_tests([("shadows.hip", "gfx1151"), ("shadows.hip", "gfx942")])

GROUPS, WAVES, ROUNDS, BYTES = 3, 2, 3, 256
# In each round, the first thread of each wave makes the access that its entry describes.
SOURCE = f"""
template <typename T> __device__ int touch(char *memory, int4 step) {{
  if (step.z) *(T *)(memory + step.x) = step.z;
  else return *(T *)(memory + step.x);
  return 0;
}}

__device__ void walk(char *memory, const int4 *steps, int *out) {{
  int wave = blockIdx.x * {WAVES} + threadIdx.x / warpSize, sum = 0;
  for (int round = 0; round < {ROUNDS}; round++) {{
    int4 step = steps[wave * {ROUNDS} + round];
    if (threadIdx.x % warpSize == 0)
      sum += step.y == 1   ? touch<char>(memory, step)
             : step.y == 2 ? touch<short>(memory, step)
                           : touch<int>(memory, step);
    __syncthreads();
  }}
  if (threadIdx.x % warpSize == 0) out[wave] = sum;
}}

extern "C" __global__ void in_global(char *memory, const int4 *steps, int *out) {{
  walk(memory, steps, out);
}}

extern "C" __global__ void in_lds(char *, const int4 *steps, int *out) {{
  __shared__ int memory[{BYTES // 4}];
  memory[threadIdx.x] = 0;
  __syncthreads();
  walk((char *)memory, steps, out);
}}
"""


def random_steps(random):
    """Returns the offset, size and stored value of each access. All stored bytes differ."""
    shape = GROUPS, WAVES, ROUNDS
    sizes = random.choice([1, 1, 2, 4], shape)
    offsets = (120 + random.integers(0, random.choice([6, 16, 64]), shape)) // sizes * sizes
    values = (1 + np.arange(sizes.size)).reshape(shape) * 0x01010101 * (random.random(shape) < 0.3)
    return np.stack([offsets, sizes, values, 0 * sizes], -1).astype(np.int32)


def has_race(steps, is_shared):
    for a, b in combinations(np.ndindex(steps.shape[:3]), 2):
        (start, size, value, _), (other, other_size, other_value, _) = steps[a], steps[b]
        is_unordered = a[2] == b[2] and a[1] != b[1] if a[0] == b[0] else is_shared
        overlaps = start < other + other_size and other < start + size
        if is_unordered and overlaps and (value or other_value):
            return True
    return False


@pytest.mark.compiler
@pytest.mark.parametrize("name", ["in_global", "in_lds"])
def test_random_accesses_race_exactly_where_they_are_unordered(name):
    device, random = softwave.Device("gfx1151", check=True), np.random.default_rng(1)
    kernel, verdicts = device.compile(SOURCE)[name], set()
    for _ in range(300):
        steps = random_steps(random)
        memory, out = device.zeros(BYTES, "int8"), device.zeros(GROUPS * WAVES, "int32")
        kernel[GROUPS, 32 * WAVES](memory, device.array(steps), out)
        expected = has_race(steps, name == "in_global")
        assert any("race" in each.kind for each in device.findings()) == expected, steps
        verdicts.add(expected)
    assert verdicts == {False, True}


# Every thread stores to an element of its own, and then one of them loads or stores another.
SCATTER = """
template <typename T>
__device__ void scatter(T *memory, const int *places, int4 step, int value, int *out) {
  int thread = blockIdx.x * blockDim.x + threadIdx.x;
  memory[places[thread]] = value;
  if (step.w) __syncthreads();
  if (thread == step.x && step.z) memory[step.y] = -value;
  if (thread == step.x && !step.z) *out = memory[step.y];
}

extern "C" __global__ void scatter(char *memory, const int *places, int size, const int4 *step,
                                   int value, int *out) {
  if (size == 1) scatter(memory, places, *step, value, out);
  else if (size == 2) scatter((short *)memory, places, *step, value, out);
  else if (size == 4) scatter((int *)memory, places, *step, value, out);
  else scatter((long *)memory, places, *step, value, out);
}
"""


@pytest.mark.compiler
def test_no_store_is_lost_from_a_crowded_line():
    device, random = softwave.Device("gfx1151", check=True), np.random.default_rng(1)
    kernel, verdicts = device.compile(SCATTER)["scatter"], set()
    memory, out = device.zeros(8 * 512, "int8"), device.zeros(1, "int32")
    for trial in range(300):
        places = random.permutation(512).astype(np.int32)
        step = thread, place, _, has_barrier = random.integers(0, [512, 512, 2, 2], dtype=np.int32)
        [owner] = np.flatnonzero(places == place)
        size = int(random.choice([1, 2, 4, 8]))
        value = 2 + trial % 100  # never what is there already
        kernel[2, 256](memory, device.array(places), size, device.array(step), value, out)
        together = 256 if has_barrier else 32
        expected = bool(owner // together != thread // together)
        assert bool(device.findings()) == expected, (size, step)
        verdicts.add(expected)
    assert verdicts == {False, True}


@pytest.mark.compiler
def test_a_wave_that_ends_in_a_late_workgroup_does_not_pass_for_one_at_a_barrier():
    device = softwave.Device("gfx1151", check=True, threads=1)
    kernel = device.compile("""
        extern "C" __global__ void swap(int *out, int count) {
          __shared__ int values[128];
          int thread = blockIdx.x * 128 + threadIdx.x;
          if (thread >= count) return;
          __syncthreads();
          values[threadIdx.x] = thread;
          __syncthreads();
          out[thread] = values[threadIdx.x % 64 ^ 32];
        }
    """)["swap"]
    kernel[20, 128](device.zeros(20 * 128, "int32"), 20 * 128 - 32)
    assert {each.kind for each in device.findings()} == {"barrier-divergence"}
