"""A large kernel starts in the baseline tier, and is optimised once that is worth the wait."""

import threading
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import softwave
from softwave.backends.cpu import tiers
from softwave.backends.cpu.translation import Tier
from softwave.backends.llvm import compiler
from softwave.toolchain import compile_code_object

SOURCE = """
    __global__ void scramble(unsigned *out, int rounds) {
      unsigned x = threadIdx.x;
      for (int round = 0; round < rounds; ++round)
    #pragma unroll
        for (unsigned n = 0; n < 256; ++n) x = (x ^ x >> 7) * 2654435761u + n;
      out[blockIdx.x * 64 + threadIdx.x] = x;
    }"""


def scrambled(rounds):
    x = np.arange(64, dtype=np.uint32)
    for n in [*range(256)] * rounds:
        x = (x ^ x >> 7) * 2654435761 + n
    return x


@pytest.fixture
def translations_after(gpu, tmp_path, monkeypatch):
    code = compile_code_object(SOURCE, gpu)
    monkeypatch.setenv("SOFTWAVE_CACHE_DIR", str(tmp_path))
    # In effect, any kernel that has run at all has run for long.
    monkeypatch.setattr(tiers, "_NANOSECONDS_PER_CODE_BYTE", 1)
    monkeypatch.setattr(tiers, "_PATIENT_SECONDS", (300, 300, 0))
    monkeypatch.delenv("SOFTWAVE_HOST_TIER", raising=False)

    def launch(*shapes):
        device = softwave.Device(gpu.target, backend="cpu", threads=1)
        kernel = device.load(code)["scramble"]
        for groups, rounds in shapes:
            out = device.zeros(64 * groups, np.uint32)
            kernel[groups, 64](out, rounds)
            assert_array_equal(out.numpy().reshape(groups, 64), [scrambled(rounds)] * groups)
        for thread in threading.enumerate():
            if thread.name == "softwave optimiser":
                thread.join()
        return len(list(Path(tmp_path, "cpu").glob("*.sum")))

    return launch


def test_kernel_that_has_run_for_long_is_translated_again(translations_after):
    assert translations_after((1, 1)) == 1
    assert translations_after((1, 20), (1, 1)) == 2


def test_long_launch_is_optimised_while_it_runs(translations_after):
    assert translations_after((128, 400)) == 2


def test_large_launch_is_optimised_at_once_and_serves_small_ones(translations_after):
    assert translations_after((1000, 1), (1, 1)) == 1
    assert translations_after((1, 1)) == 1


def test_large_launch_does_not_wait_for_a_slow_optimiser(translations_after, monkeypatch):
    launched, translate = threading.Event(), tiers.program_for

    def slowly(recipe, tier):
        if tier is Tier.BASELINE:
            launched.set()
        launched.wait()
        return translate(recipe, tier)

    monkeypatch.setattr(tiers, "program_for", slowly)
    monkeypatch.setattr(tiers, "_PATIENT_SECONDS", (0, 300, 0))
    assert translations_after((1000, 1), (1000, 1)) == 2


def test_module_compiles_alike_in_a_process_of_its_own(translations_after, monkeypatch):
    monkeypatch.setattr(compiler, "_MOST_LINES_IN_PROCESS", 0)
    assert translations_after((1000, 1)) == 1


def test_unknown_tier_is_refused(monkeypatch):
    monkeypatch.setenv("SOFTWAVE_HOST_TIER", "fast")
    with pytest.raises(softwave.SoftwaveError, match="choose from auto, quick, optimised"):
        softwave.Device(backend="cpu")
