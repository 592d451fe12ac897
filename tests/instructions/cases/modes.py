"""Rounding and denormal modes, and the mode's other bits, however they are set."""

from collections.abc import Iterator
from dataclasses import replace

from tests.instructions.cases.plan import Plan
from tests.instructions.cases.scalar import scalar_case, scalar_operations
from tests.instructions.cases.vector import plain_forms, uses_floats, vector_operations
from tests.instructions.cases.vector_choices import Style
from tests.instructions.cases.vector_use import Use
from tests.instructions.harness import sources
from tests.instructions.harness.case import Case, Wave
from tests.instructions.reference import OPERATIONS
from tests.instructions.reference.formats import UNMODIFIED, Float, Mode, Output, Rounding
from tests.instructions.reference.operations import Operation

_ARITHMETIC = [f"v_{name}_f{n}" for name in ("add", "mul", "fma") for n in (16, 32, 64)]
_CONVERSIONS = ["v_cvt_f16_f32", "v_cvt_f32_f64", "v_cvt_f32_u32", "v_cvt_f32_i32", "v_cvt_f16_u16"]
_ROUNDED = [*_ARITHMETIC, *_CONVERSIONS, "v_pk_fma_f16", "v_ldexp_f32", "s_add_f32", "s_mul_f16"]
_ROUNDED += ["v_cvt_pk_u8_f32"]
_FLUSHED = [*_ARITHMETIC, "v_cvt_f16_f32", "v_cvt_f64_f32", "v_max_f32", "v_cmp_lt_f32"]
_FLUSHED += ["v_pk_mul_f16", "v_floor_f32", "v_frexp_mant_f32", "v_cmp_class_f32", "s_mul_f32"]
_EXTREMES = ["v_min_f32", "v_max_f64", "v_pk_max_f16", "v_med3_f32", "v_min3_f16", "s_max_f32"]

_NEAREST = Mode()
_ROUNDINGS = [Mode(way, way) for way in Rounding if way] + [Mode(Rounding.UP, Rounding.DOWN)]
_FLUSHING = Mode(float_denorm_mode_32=0, float_denorm_mode_16_64=0)
_DENORMALS = [_FLUSHING, Mode(0, 0, 0, 3), Mode(0, 0, 1, 2), Mode(0, 0, 2, 1)]
_SCALING = _FLUSHING._replace(ieee_mode=0)  # before RDNA 4, the one mode in which omod works


def _case(plan: Plan, name: str, mode: Mode, output: Output = UNMODIFIED) -> Case:
    rng, operation = plan.rng(f"{name} {mode}"), OPERATIONS[name]
    if operation.is_scalar:
        case = scalar_case(plan, operation, rng, Style.PLAIN, mode)
        return (
            replace(case, launch=case.launch._replace(waves=None)) if not plan.everything else case
        )
    form = plain_forms(plan, name)[-1]
    return Use(plan.target, operation, form, rng, mode=mode, output=output).case()


def _exact_float_operations(plan: Plan) -> list[Operation]:
    operations = (*vector_operations(plan), *scalar_operations(plan))
    return [each for each in operations if uses_floats(each) and not each.approximate]


def _names(plan: Plan, usual: list[str]) -> list[str]:
    if plan.everything:
        return [each.name for each in _exact_float_operations(plan)]
    return plan.present(*usual)


def _share(plan: Plan, modes: list[Mode]) -> list[Mode]:
    """The wave sizes split the modes between them."""
    sizes = plan.target.gpu.generation.wave_sizes
    return modes if plan.everything else modes[sizes.index(plan.target.wave_size) :: len(sizes)]


def rounding(plan: Plan) -> Iterator[Case]:
    for mode in _share(plan, _ROUNDINGS):
        yield from (_case(plan, name, mode) for name in _names(plan, _ROUNDED))


def denormals(plan: Plan) -> Iterator[Case]:
    for mode in _share(plan, _DENORMALS):
        yield from (_case(plan, name, mode) for name in _names(plan, _FLUSHED))


def other_bits(plan: Plan) -> Iterator[Case]:
    """IEEE, DX10_CLAMP and FP16_OVFL."""
    mode = Mode(dx10_clamp=0, ieee_mode=0, fp16_overflow=1)
    for name in _names(plan, [*_EXTREMES, "v_add_f16", "v_pk_mul_f16", "v_cvt_f16_f32"]):
        yield _case(plan, name, mode)
    for name in plan.present("v_add_f16", "v_mul_f32", "v_fma_f64"):
        yield _case(plan, name, mode, Output(clamp=True))


def output_modifiers(plan: Plan) -> Iterator[Case]:
    rng = plan.rng("omod")
    directed = _SCALING._replace(float_round_mode_32=1, float_round_mode_16_64=3, fp16_overflow=1)
    for name in _names(plan, [*_ARITHMETIC, "v_cvt_f32_i32"]):
        scales = any(each.name == "omod" for each in plain_forms(plan, name)[-1].modifiers)
        if scales and not OPERATIONS[name].is_scalar and isinstance(OPERATIONS[name].result, Float):
            for mode in plan.sample(rng, [_SCALING, directed, _NEAREST, _FLUSHING], 2):
                yield _case(plan, name, mode, Output(rng.random() < 0.3, rng.choice((2, 4, 0.5))))


def _setters(mode: Mode) -> dict[tuple[str, ...], list[str]]:
    low = mode.register & 255
    register = "hwreg(1, 0, 8)"
    return {
        ("s_round_mode", "s_denorm_mode"): [
            f"s_round_mode {low & 15}",
            f"s_denorm_mode {low >> 4}",
        ],
        ("s_setreg_imm32_b32",): [f"s_setreg_imm32_b32 {register}, {low}"],
        ("s_setreg_b32",): [f"s_movk_i32 s30, {low}", f"s_setreg_b32 {register}, s30"],
    }


def _in_default_kernel(case: Case, **changes) -> Case:
    return replace(case, launch=case.launch._replace(mode=_NEAREST), **changes)


def switching(plan: Plan) -> Iterator[Case]:
    """Instructions that change the mode; after each, a case checks that it changed back."""
    rng = plan.rng("switching")
    for names, restore in _setters(_NEAREST).items():
        if len(plan.present(*names)) < len(names):
            continue
        for mode in (*plan.sample(rng, _ROUNDINGS, 1), *plan.sample(rng, _DENORMALS, 1)):
            for name in plan.sample(rng, _ARITHMETIC, 2):
                case = _case(plan, name, mode)
                lines = [*_setters(mode)[names], *case.lines, *restore]
                yield _in_default_kernel(case, lines=lines, covers=names)
            yield _case(plan, "v_mul_f32", _NEAREST)


def chosen_at_run_time(plan: Plan) -> Iterator[Case]:
    """As `fesetround` with a variable compiles, and as a branch around a setter leaves it."""
    modes = {mode.register & 255: mode for mode in (_NEAREST, *_ROUNDINGS, *_DENORMALS)}
    # Hardware register 1 is MODE.
    save = "s_getreg_b32 s31, hwreg(1)"
    restore = "s_setreg_b32 hwreg(1), s31"
    down = Mode(Rounding.DOWN, Rounding.DOWN, 0, 0)
    branch = ["s_bitcmp1_b32 s30, 0", "s_cbranch_scc0 1f", *_setters(down)["s_setreg_b32",], "1:"]
    for lines, mode_of in (
        (["s_setreg_b32 hwreg(1, 0, 8), s30"], modes.get),
        (branch, lambda bits: down if bits & 1 else _NEAREST),
    ):
        for name in ("v_add_f32", "v_mul_f64"):
            cases = {bits: _case(plan, name, mode_of(bits)) for bits in modes}
            case = cases[_NEAREST.register & 255]

            def expect(wave: Wave, cases=cases) -> dict:
                return cases[wave["s30"]].expect(wave)

            yield _in_default_kernel(
                case,
                lines=[save, *lines, *case.lines, restore],
                inputs=case.inputs | {"s30": sources.among(modes)},
                expect=expect,
                covers=["s_setreg_b32"],
            )
