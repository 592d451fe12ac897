"""The floats of eight bits. `fp8` has four bits of exponent and `bf8` five.

CDNA 3 has their FNUZ forms: a greater bias, no infinity, and the NaN where -0 would be. RDNA 4 has
the OCP forms.
"""

from __future__ import annotations

from functools import cache
from math import inf
from typing import NamedTuple

from softwave.ir.ops import Op
from softwave.isa.instruction import Instruction
from softwave.lift import floats
from softwave.lift.semantics.registry import instruction
from softwave.lift.values import F32, I32, U16, U32, Outlined, Value, first_of, select
from softwave.lift.wave import Wave

KINDS = ("fp8", "bf8")
_STOCHASTIC = "one of the two nearest values, at the right odds; the card may pick the other"


class Format(NamedTuple):
    name: str
    fraction_bits: int
    bias: int
    largest: int  # the code of the largest finite value
    nan: int
    infinity: int | None = None

    @property
    def is_fnuz(self) -> bool:
        return self.nan == 0x80

    @property
    def smallest(self) -> float:
        return float(2.0 ** (1 - self.bias - self.fraction_bits))

    @property
    def rebias(self) -> int:
        """The difference of an f32's bias and this one, in the place of an f32's exponent."""
        return 127 - self.bias << 23


_FORMATS = {
    ("fp8", "fnuz"): Format("e4m3fnuz", 3, 8, 0x7F, 0x80),
    ("bf8", "fnuz"): Format("e5m2fnuz", 2, 16, 0x7F, 0x80),
    ("fp8", "ocp"): Format("e4m3", 3, 7, 0x7E, 0x7F),
    ("bf8", "ocp"): Format("e5m2", 2, 15, 0x7B, 0x7E, 0x7C),
}


def format_of(wave: Wave, kind: str) -> Format:
    assert wave.gpu.features.fp8_format
    return _FORMATS[kind, wave.gpu.features.fp8_format]


def widen(byte: Value, format: Format) -> Value:
    """Converts the low byte of a dword to f32."""
    code = byte & 0x7F
    normal = ((code << 23 - format.fraction_bits) + format.rebias).view(F32)
    tiny = code.view(I32).to(F32) * format.smallest
    magnitude = select(code < 1 << format.fraction_bits, tiny, normal)
    is_nan = byte & 0xFF == format.nan if format.is_fnuz else code > format.largest
    if format.infinity:
        magnitude = select(code == format.infinity, inf, magnitude)
        is_nan = code > format.infinity
    value = (magnitude.raw | (byte & 0x80) << 24).view(F32)
    return select(is_nan, floats.not_a_number(value), value)


@cache
def _narrower(format: Format, is_stochastic: bool) -> Outlined:
    dropped = 23 - format.fraction_bits

    def narrow(x: Value, noise: Value, saturates: Value) -> Value:
        bits, steps = abs(x).raw, abs(x) * (1 / format.smallest)
        if is_stochastic:
            nudge = noise >> 32 - dropped
            tiny = (steps * 2.0**dropped).to(U32) + nudge >> dropped
        else:
            nudge = (bits >> dropped & 1) + (1 << dropped - 1) - 1
            tiny = steps.apply(Op.RINT).to(U32)
        code = select(
            steps < 2**format.fraction_bits, tiny, bits + nudge - format.rebias >> dropped
        )
        beyond = format.infinity or format.nan
        code = first_of(
            (floats.is_nan(x), format.nan),
            (abs(x) == inf, beyond),
            (code > format.largest, select(saturates != 0, format.largest, beyond)),
            otherwise=code,
        )
        signed = code | floats.sign_bit(x) >> 24
        return select(code == 0, 0, signed) if format.is_fnuz else signed

    name = f"to_{format.name}{'_stochastic' if is_stochastic else ''}"
    return Outlined(name, (F32, U32, U32), [U32], narrow)


def _narrowed(wave: Wave, kind: str, x: Value, noise: Value | None = None) -> Value:
    routine = _narrower(format_of(wave, kind), noise is not None)
    return routine(x, wave.const(U32, 0) if noise is None else noise, wave.mode.saturates.to(U32))


def _conversions(kind: str) -> None:
    @instruction(f"v_cvt_f32_{kind}")
    def _one(wave: Wave, inst: Instruction) -> None:
        byte = wave.read(inst.src[0]) >> 8 * inst.fields["byte_sel"]
        wave.write(inst.dst, wave.mode.result(widen(byte, format_of(wave, kind)), inst.fields))

    @instruction(f"v_cvt_pk_f32_{kind}")
    def _two(wave: Wave, inst: Instruction) -> None:
        pair = wave.read(inst.src[0], U16).to(U32)
        wave.write_dwords(inst.dst, [widen(pair >> low, format_of(wave, kind)) for low in (0, 8)])

    @instruction(f"v_cvt_pk_{kind}_f32")
    def _pack(wave: Wave, inst: Instruction) -> None:
        low, high = (_narrowed(wave, kind, wave.read(operand, F32)) for operand in inst.src)
        wave.write(inst.dst, (low | high << 8).to(U16))

    @instruction(f"v_cvt_sr_{kind}_f32", approximate=_STOCHASTIC)
    def _stochastic(wave: Wave, inst: Instruction) -> None:
        byte = _narrowed(wave, kind, wave.read(inst.src[0], F32), wave.read(inst.src[1]))
        low = 8 * inst.fields["byte_sel"]
        wave.write(inst.dst, wave.read(inst.dst) & ~(0xFF << low) | byte << low)


for _kind in KINDS:
    _conversions(_kind)
