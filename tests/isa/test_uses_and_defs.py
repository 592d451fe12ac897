"""`Instruction.uses()` and `defs()` against the registers that the lifter reads and writes.

Every form of every opcode that has a meaning is lifted alone, on random operands. Two things are
not counted as reading a destination, as `uses()` says: keeping its inactive lanes, and keeping the
half that a 16-bit result leaves. M0 is 0 where it indexes registers. `_ignored_by_the_model` lists
all that the hardware touches and the lifter need not.
"""

import random
from types import SimpleNamespace

import pytest

from softwave.codeobject.descriptor import Descriptor
from softwave.ir.graph import Block, Function, Node
from softwave.ir.launch import LaunchFacts
from softwave.ir.ops import Op
from softwave.ir.simplifier import SimplifyingBuilder
from softwave.isa.decoder import Decoder
from softwave.isa.instruction import Instruction
from softwave.isa.properties import Operation
from softwave.isa.registers import EXEC_HI, EXEC_LO, M0, MODE, File, Register
from softwave.lift import semantics
from softwave.lift.registers import Registers, register_type
from softwave.lift.wave import Wave
from tests.isa.samples import SUBTARGETS, forms_of, samples_of

_EXEC = {EXEC_LO, EXEC_HI}
_WITHOUT_MODELLED_OPERANDS = (
    *(Operation.PREFETCH, Operation.CACHE_CONTROL, Operation.WAIT_COUNTS, Operation.MESSAGE),
)
_NO_EFFECT = ("s_ttracedata", "ds_gws_init")
_EXACT_WIDENINGS = ("v_cvt_pk_f32_fp8", "v_cvt_pk_f32_bf8")
_TEMPORARIES = (File.SCALAR_TEMPORARY, File.VECTOR_TEMPORARY)


class _RecordingRegisters(Registers):
    """Each register starts with a value of its own. A read of a new value is not a use."""

    def __init__(self, builder, values):
        super().__init__(builder, values)
        self.read: set[Register] = set()
        self.written: set[Register] = set()
        self.originals: dict[Register, Node] = dict(values)

    def __getitem__(self, register):
        if register not in self.values:
            self.values[register] = self.originals[register] = self.builder.effect(
                Op.GET, register_type(register), attr=0, varying=register.is_vector
            )
        if self.values[register] is self.originals.get(register):
            self.read.add(register)
        return self.values[register]

    def __setitem__(self, register, node):
        self.written.add(register)
        self.values[register] = node


class _RecordingWave(Wave):
    def _merging(self, registers, action):
        unread = {each for each in registers if each.is_vector} - self.registers.read
        result = action()
        self.registers.read -= unread
        return result

    def set_dword(self, register, value):
        self._merging([register], lambda: Wave.set_dword(self, register, value))

    def preserved(self, operand):
        return self._merging(operand.registers, lambda: Wave.preserved(self, operand))


def _kernel(wave_size: int):
    descriptor = Descriptor(
        *(0, 0, 0, wave_size, 256, 0, False, False, False, False, False),
        *((), 0, (False,) * 3, False, False, 1),
    )
    return SimpleNamespace(descriptor=descriptor, entry=0, argument_bytes=0)


def _touched(gpu, kernel, inst: Instruction) -> tuple[set[Register], set[Register]]:
    function = Function(kernel.descriptor.wave_size, LaunchFacts(size=1024), inst.name)
    builder = SimplifyingBuilder(function, Block(0))
    wave = _RecordingWave(builder, kernel, gpu)
    is_indexed = "movrel" in inst.name or "swaprel" in inst.name
    zero = builder.const(register_type(M0), 0)
    registers = _RecordingRegisters(builder, {M0: zero} if is_indexed else {})
    wave.enter(registers)
    semantics.execute(wave, inst)
    read, written = (
        {register for register in each if register.file not in _TEMPORARIES}
        for each in (registers.read, registers.written)
    )
    return read, written


def _ignored_by_the_model(inst: Instruction) -> set[Register]:
    properties = inst.properties
    everything = {*inst.uses(), *inst.defs()}
    register = inst.hardware_register
    if inst.name in _NO_EFFECT or properties.operation in _WITHOUT_MODELLED_OPERANDS:
        return everything if not inst.reads_clock else set()
    if register and register.name != "MODE" and not inst.defs():  # such as the scratch base
        return everything
    if inst.name == "v_permlane64_b32" and inst.subtarget.wave_size == 32:
        return everything
    if properties.cross_lane and inst.fields.get("op_sel", 0) & 3 and inst.dst:
        return set(inst.dst.registers) - set(inst.src[0].registers)  # no lane keeps its old value
    ignored = set()
    if properties.matrix:  # the matrix cores work on every lane
        ignored |= _EXEC
    operations = [part.properties.operation for part in inst.parts]
    if properties.matrix or Operation.DOT in operations or inst.name in _EXACT_WIDENINGS:
        ignored.add(MODE)  # they round and flush in one way
    return ignored


def _text(registers) -> str:
    return " ".join(map(str, sorted(registers))) or "none"


@pytest.mark.parametrize(("gpu", "wave_size"), SUBTARGETS, ids=lambda x: getattr(x, "target", x))
def test_uses_and_defs_are_what_the_lifter_touches(gpu, wave_size):
    decoder, kernel, rng = Decoder(gpu, wave_size), _kernel(wave_size), random.Random(0)
    wrong = []
    for form in forms_of(gpu, wave_size):
        if semantics.support(form.name).status == "refused":
            continue
        for inst in samples_of(form, decoder, rng):
            try:
                read, written = _touched(gpu, kernel, inst)
                break
            except semantics.Refused:  # for these operands, such as `gds`
                continue
        else:
            wrong.append(f"{form.mnemonic}: no sample could be lifted")
            continue
        ignored = _ignored_by_the_model(inst)
        for verb, touched, declared in (
            ("read", read, inst.uses()),
            ("written", written, inst.defs()),
        ):
            if not set(declared) - ignored <= touched <= set(declared):
                extra, missing = touched - set(declared), set(declared) - ignored - touched
                wrong.append(
                    f"{form.mnemonic} ({inst.raw.hex()}): {verb} but not declared: {_text(extra)}; "
                    f"declared but not {verb}: {_text(missing)}"
                )
    assert not wrong, "\n".join(wrong)
