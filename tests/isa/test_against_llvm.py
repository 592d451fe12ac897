"""The decoder and the disassembler against LLVM 22, on every opcode of every GPU."""

import pytest

from softwave.targets import GPUS
from tests.isa.comparison import differences

pytestmark = pytest.mark.compiler

CASES = [(gpu, wave_size) for gpu in GPUS for wave_size in gpu.generation.wave_sizes]


@pytest.mark.parametrize(("gpu", "wave_size"), CASES, ids=lambda x: getattr(x, "target", x))
def test_random_words_of_every_opcode(gpu, wave_size):
    samples = 3 if wave_size == gpu.wave_size else 1
    found = differences(gpu, wave_size, samples)
    assert not found, "\n".join(found[:20])
