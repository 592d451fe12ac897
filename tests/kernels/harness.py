"""Builds the kernels of a test file, and launches them on NumPy arrays."""

import os
from pathlib import Path

import numpy as np

import softwave
from softwave.targets import Gpu
from tests.programs.variants import Variant

# Set by scripts/sweep_kernels, for more variants and more samples than CI has time for.
THOROUGH = bool(os.environ.get("SOFTWAVE_TEST_THOROUGH"))
# More than most CI machines have cores, so that the system interrupts workers at any point.
THREADS = 4

_ALWAYS = "O3 O3-wave64 O0 O3-avx2"
_WHEN_THOROUGH = "O1 O2 Os O3-cumode O0-wave64 O0-avx2 O3-wave64-avx2 O3-sse2"


def variants(always: str = _ALWAYS) -> list[Variant]:
    names = f"{always} {_ALWAYS} {_WHEN_THOROUGH}" if THOROUGH else always
    return [Variant.named(name) for name in dict.fromkeys(names.split())]


def source_text(name: str) -> str:
    """Text, not a path, so that its key in the cache is the same from any folder."""
    return f'#line 1 "{name}.hip"\n' + Path(__file__).with_name(f"{name}.hip").read_text()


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
    def __init__(
        self, device: softwave.Device, gpu: Gpu, variant: Variant, source: str, *flags: str
    ) -> None:
        self.device = device
        self.wave_size = variant.wave_size(gpu)
        self.module = device.compile(source, ["-std=c++20", *variant.flags, *flags])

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
