"""The vector ALU: every operation, with its operand kinds, modifiers, DPP and dual issue."""

import re
from collections.abc import Iterator
from dataclasses import replace

from softwave.isa.forms import Form
from tests.instructions.cases.constants import Constant, inline_constants
from tests.instructions.cases.dpp import Dpp, families
from tests.instructions.cases.plan import Plan
from tests.instructions.cases.vector_choices import Style
from tests.instructions.cases.vector_use import Use
from tests.instructions.harness import sources
from tests.instructions.harness.case import Case
from tests.instructions.reference import OPERATIONS
from tests.instructions.reference.formats import Float, Output, element_of
from tests.instructions.reference.lanes import DPP_CONTROLS
from tests.instructions.reference.operations import Operation


def single_forms(plan: Plan, name: str) -> list[Form]:
    return [
        form for form in plan.target.forms[name] if not re.search("dual|accvgpr", form.mnemonic)
    ]


def plain_forms(plan: Plan, name: str) -> list[Form]:
    """Those without DPP or SDWA, the shortest first."""
    forms = (
        form for form in single_forms(plan, name) if not re.search("dpp|sdwa", form.encoding.name)
    )
    return sorted(forms, key=lambda form: form.encoding.size)


def vector_operations(plan: Plan) -> list[Operation]:
    present = (each for each in OPERATIONS.values() if each.name in plan.target.forms)
    return [each for each in present if not each.is_scalar and single_forms(plan, each.name)]


def uses_floats(operation: Operation) -> bool:
    formats = filter(None, (operation.result, *operation.sources))
    return any(isinstance(element_of(format), Float) for format in formats)


def _uses(plan: Plan, operation: Operation) -> Iterator[Case]:
    rng, forms = plan.rng(operation.name), single_forms(plan, operation.name)
    plain = plain_forms(plan, operation.name)
    uses = [(form, Style.PLAIN) for form in plan.sample(rng, plain, 1)]
    varied = [(form, Style.VARIED) for form in (*forms, *plain)] + [(plain[-1], Style.CONSTANT)]
    # Compares are many and alike.
    uses += plan.sample(rng, varied, 2 if operation.result else rng.randrange(2))
    for form, style in uses:
        yield Use(plan.target, operation, form, rng, style).case()


def _family(plan: Plan, floats: bool, compares: bool) -> Iterator[Case]:
    for operation in vector_operations(plan):
        if uses_floats(operation) == floats and (operation.result is None) == compares:
            yield from _uses(plan, operation)


def integer(plan: Plan) -> Iterator[Case]:
    return _family(plan, floats=False, compares=False)


def floating(plan: Plan) -> Iterator[Case]:
    return _family(plan, floats=True, compares=False)


def compares(plan: Plan) -> Iterator[Case]:
    yield from _family(plan, floats=False, compares=True)
    yield from _family(plan, floats=True, compares=True)


def saturation(plan: Plan) -> Iterator[Case]:
    """Integer clamping, which each instruction does in its own way."""
    for operation in vector_operations(plan):
        form = plain_forms(plan, operation.name)[-1]
        clamps = operation.clamps and any(each.name == "clamp" for each in form.modifiers)
        if clamps and operation.result and not uses_floats(operation):
            rng = plan.rng(operation.name)
            yield Use(plan.target, operation, form, rng, output=Output(clamp=True)).case()


def constants(plan: Plan) -> Iterator[Case]:
    """The inline constants of each type of operand."""
    names = ("v_xor_b32", "v_add_f16", "v_xor_b16", "v_add_f64", "v_cmp_lt_i64", "v_pk_add_f16")
    for name in plan.present(*names, "v_pk_add_u16", "v_pk_fmac_f16", "v_dot2_f32_bf16"):
        operation, form, rng = OPERATIONS[name], plain_forms(plan, name)[-1], plan.rng(name)
        slot = next(slot for slot in form.slots if slot.role == "src")
        for constant in inline_constants(slot, operation.sources[0], operation.values[0]):
            yield Use(
                plan.target, operation, form, rng, Style.VARIED, first_operand=constant
            ).case()


def dpp(plan: Plan) -> Iterator[Case]:
    """Each family of controls, with and without masks."""
    operation, rng = OPERATIONS["v_mov_b32"], plan.rng("dpp")
    forms = plan.target.forms[operation.name]
    form = next(form for form in forms if any(each.name == "dpp_ctrl" for each in form.modifiers))
    can_read_inactive = any(each.name == "fi" for each in form.modifiers)
    for family in families(plan.target):
        for control in plan.sample(
            rng, DPP_CONTROLS[family].items(), 4 if family == "wave_shift" else 2
        ):
            whole = Dpp(*control, zero_fill=False)
            for each in (whole, whole._replace(reads_inactive=can_read_inactive)):
                for choice in (each, each.masked_at_random(rng)):
                    yield Use(plan.target, operation, form, rng, Style.VARIED, dpp=choice).case()


def sdwa(plan: Plan) -> Iterator[Case]:
    """The forms that compilers lean on, many times over."""
    for name in (
        "v_mov_b32",
        "v_or_b32",
        "v_add_nc_u16",
        "v_mul_f16",
        "v_cvt_f32_f16",
        "v_cmp_lt_i32",
    ):
        rng = plan.rng(f"sdwa {name}")
        for form in plan.target.forms[name]:
            for _ in range(8 * ("sdwa" in form.encoding.name)):
                yield Use(plan.target, OPERATIONS[name], form, rng, Style.VARIED).case()


def dual_issue(plan: Plan) -> Iterator[Case]:
    """In the crossed pairs each half reads the other's result register, and must get the old."""
    forms = [form for forms in plan.target.forms.values() for form in forms]
    firsts, seconds = ([f for f in forms if f.encoding.name == f"vopd_{half}"] for half in "xy")
    if plan.target.wave_size != 32:
        return
    rng = plan.rng("dual")
    pairs = [(x, y) for x in firsts for y in plan.sample(rng, seconds, 1)]
    pairs += [(rng.choice(firsts), y) for y in seconds]
    for pair in pairs:
        yield _pair(plan, rng, pair, crossed=False)
        if not any("dot" in form.name for form in pair):  # they take only modest numbers
            yield _pair(plan, rng, pair, crossed=True)


def _pair(plan: Plan, rng, forms: tuple[Form, Form], crossed: bool) -> Case:
    bits = rng.getrandbits(32) & 0xBFFFFFFF
    # Of the two scalar values that a pair may read, a literal or VCC is one.
    is_frugal = any(slot.field in ("literal", "vcc") for form in forms for slot in form.slots)
    x, y = (
        Use(
            plan.target,
            OPERATIONS[form.name],
            form,
            rng,
            Style.VARIED,
            first_operand=f"v{9 - bank}" if crossed else f"v{12 + bank}" if is_frugal else None,
            shared_literal=Constant(f"{bits:#x}", bits),
            bank=bank,
        ).case()
        for bank, form in enumerate(forms)
    )
    inputs, approximate = x.inputs | y.inputs, x.approximate or y.approximate
    if crossed:
        word = OPERATIONS["v_add_f32"].result
        inputs |= {f"v{8 + index}": sources.operand(word, None, index) for index in range(2)}
    return replace(
        x,
        lines=[f"{x.lines[0]} :: {y.lines[0]}"],
        inputs=inputs,
        outputs=[*x.outputs, *y.outputs],
        expect=lambda wave: x.expect(wave) | y.expect(wave),
        covers=[half.covers[0] for half in (x, y) if half.approximate == approximate],
        approximate=approximate,
    )
