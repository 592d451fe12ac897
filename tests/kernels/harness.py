"""Builds the kernels of a test file, and launches them on NumPy arrays."""

from pathlib import Path

import numpy as np
import pytest

import softwave
from softwave.toolchain import compile_code_object
from tests.programs.variants import Variant

# More than most CI machines have cores, so that the system interrupts workers at any point.
THREADS = 4


def source_text(name: str) -> str:
    """Text, not a path, so that its key in the cache is the same from any folder."""
    return f'#line 1 "{name}.hip"\n' + Path(__file__).with_name(f"{name}.hip").read_text()


def code_object(variant: Variant, source: str, *flags: str) -> bytes:
    return compile_code_object(source, variant.gpu, ["-std=c++20", *variant.flags, *flags])


def random_integers(count, kind=np.uint32, below=None, seed=0) -> np.ndarray:
    limits = np.iinfo(kind)
    low, high = (0, below) if below else (limits.min, limits.max + 1)
    return np.random.RandomState(seed).randint(low, high, count, kind)


def assert_same_floats(got: np.ndarray, expected: np.ndarray) -> None:
    """Zeros must agree in sign. All NaNs are alike."""
    assert got.dtype == expected.dtype
    np.testing.assert_array_equal(got, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(got[numbers]), np.signbit(expected[numbers]))


class Kernels:
    def __init__(self, device: softwave.Device, variant: Variant, source: str, *flags: str) -> None:
        self.device = device
        self.gpu = variant.gpu
        self.wave_size = variant.wave_size
        # LLVM's supportsWaveWideBPermute: RDNA 2 and 3 shuffle only within 32 lanes.
        self.shuffle_width = 32 if self.gpu.target[:5] in ("gfx10", "gfx11") else self.wave_size
        self.code_object = code_object(variant, source, *flags)
        self.module = device.load(self.code_object)

    def need_whole_wave_shuffles(self) -> None:
        if self.shuffle_width < self.wave_size:
            pytest.skip("this GPU shuffles within each half of a wave")

    def run(self, name: str, grid, block, *arguments, lds_bytes: int = 0) -> None:
        """Each array among the arguments is copied to the device, and back afterwards."""
        passed = [self.device.array(a) if isinstance(a, np.ndarray) else a for a in arguments]
        self.module[name][grid, block, lds_bytes](*passed)
        self.device.synchronize()
        for argument, copy in zip(arguments, passed, strict=True):
            if isinstance(argument, np.ndarray):
                argument[...] = copy.numpy()

    def map(self, name: str, kind, *inputs: np.ndarray, block: int = 96) -> np.ndarray:
        """Runs `name(out, count, inputs...)` with a thread for each element."""
        out = np.zeros(len(inputs[0]), kind)
        self.run(name, -(-len(out) // block), block, out, len(out), *inputs)
        return out
