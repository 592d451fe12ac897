"""The size of LDS comes from the GPU's record: here one with 160 KiB, as CDNA 4 has."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import softwave
from softwave.targets import find_gpu, variants
from tests.kernels.harness import random_integers

LDS_BYTES = 160 << 10
WORDS, THREADS = LDS_BYTES // 4, 256
SOURCE = """
    extern __shared__ unsigned lds[];

    __device__ void fill(int words) {
      for (int i = threadIdx.x; i < words; i += blockDim.x) lds[i] = 3 * i + 1;
      __syncthreads();
    }
    __global__ void read(unsigned *out, const int *indices, int words, int first) {
      int i = threadIdx.x, index = indices[i];  // it waits in the frame, which lies behind LDS
      fill(words);
      out[i] = lds[first + i];
      out[256 + i] = lds[first];
      out[512 + i] = lds[index];
    }
    __global__ void read_far(unsigned *out, const int *indices, int words, int first) {
      int i = threadIdx.x, index = indices[i];
      fill(words);
      out[i] = lds[first + i + 8192] + index;  // the instruction has the offset, beyond any clamp
    }
    __global__ void write(unsigned *out, const int *indices, int words) {
      int index = indices[threadIdx.x];
      fill(words);
      lds[index] = threadIdx.x;
      atomicAdd(&lds[index], 1000);
      __syncthreads();
      for (int i = threadIdx.x; i < words; i += blockDim.x) out[i] = lds[i];
    }"""


@pytest.fixture(params=["optimised", "quick", "checked"])
def device(request, tmp_path, monkeypatch):
    base = find_gpu("gfx942")
    generation = base.generation._replace(lds_bytes_per_cu=LDS_BYTES)
    gpu = base._replace(generation=generation, max_lds_bytes=LDS_BYTES)
    check = request.param == "checked"
    monkeypatch.setenv("SOFTWAVE_HOST_TIER", "optimised" if check else request.param)
    with mock.patch.object(variants, "read_variant", return_value=gpu):
        yield softwave.Device(str(tmp_path / "large.toml"), backend="cpu", check=check)


def launch(device, name, words_out, indices, *arguments):
    out = device.zeros(words_out, np.uint32)
    kernel = device.compile(SOURCE)[name]
    kernel[1, THREADS, LDS_BYTES](out, device.array(indices.astype(np.int32)), WORDS, *arguments)
    return out.numpy()


@pytest.mark.parametrize("first", [0, (64 << 10) // 4 + 1, WORDS - THREADS])
def test_every_kind_of_load_reaches_all_of_it(device, first):
    indices = random_integers(THREADS, np.int32, WORDS)
    read = np.concatenate([first + np.arange(THREADS), np.full(THREADS, first), indices])
    assert_array_equal(launch(device, "read", 3 * THREADS, indices, first), 3 * read + 1)


@pytest.mark.parametrize("device", ["optimised", "quick"], indirect=True)
@pytest.mark.parametrize("first", [WORDS - 100, WORDS, (192 << 10) // 4, 1 << 20])
def test_loads_beyond_it_give_zero(device, first):
    indices = WORDS + random_integers(THREADS, np.int32, WORDS)
    read = np.concatenate([first + np.arange(THREADS), np.full(THREADS, first), indices])
    expected = np.where(read < WORDS, 3 * read + 1, 0)
    assert_array_equal(launch(device, "read", 3 * THREADS, indices, first), expected)


@pytest.mark.parametrize("device", ["optimised"], indirect=True)
def test_an_offset_from_a_clamped_base_stays_within_the_zeros(device):
    indices = 1 + np.arange(THREADS)
    assert_array_equal(launch(device, "read_far", THREADS, indices, WORDS), indices)


def test_scatters_and_atomics_reach_all_of_it(device):
    indices = np.random.RandomState(0).permutation(WORDS)[:THREADS]
    expected = 3 * np.arange(WORDS) + 1
    expected[indices] = np.arange(THREADS) + 1000
    assert_array_equal(launch(device, "write", WORDS, indices), expected)
