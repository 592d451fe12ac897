"""What the lifter takes from the GPU's record."""

from types import SimpleNamespace

import pytest

from softwave.ir.graph import Block, Function
from softwave.ir.launch import LaunchFacts
from softwave.ir.simplifier import SimplifyingBuilder
from softwave.isa.registers import M0
from softwave.lift.values import U32
from softwave.lift.wave import Wave
from softwave.targets import find_gpu


@pytest.mark.parametrize(("kib", "base"), [(64, 0x7000), (160, 0x2_7000)])
def test_m0_can_address_all_of_lds(kib, base):
    gpu = find_gpu("gfx942")._replace(max_lds_bytes=kib << 10)
    builder = SimplifyingBuilder(Function(64, LaunchFacts(), "kernel"), Block(0))
    wave = Wave(builder, SimpleNamespace(descriptor=SimpleNamespace(wave_size=64), entry=0), gpu)
    wave.set(M0, wave.const(U32, 0x12_7000))
    assert wave.lds_base.known == base
