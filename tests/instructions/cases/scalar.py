"""The scalar ALU. Each wave is one trial."""

from collections.abc import Iterator
from random import Random

from softwave.isa.forms import IMMEDIATE
from tests.instructions.cases.constants import Constant, inline_constants, literal
from tests.instructions.cases.plan import Plan
from tests.instructions.cases.vector_choices import Style
from tests.instructions.harness import sources
from tests.instructions.harness.case import Case, Launch, Wave, span
from tests.instructions.reference import OPERATIONS
from tests.instructions.reference.bits import LOGIC, ones
from tests.instructions.reference.expected import ANYTHING, join
from tests.instructions.reference.formats import DEFAULT_MODE, Mode, Output, format_named
from tests.instructions.reference.operations import Operation

_CROSSED_WAVES, FEW_WAVES = sources.CROSSED + 79, 64


def scalar_operations(plan: Plan) -> list[Operation]:
    return [each for name, each in OPERATIONS.items() if each.is_scalar and plan.present(name)]


def scalar_case(
    plan: Plan, operation: Operation, rng: Random, style: Style, mode: Mode = DEFAULT_MODE
) -> Case:
    (form,) = plan.target.forms[operation.name]
    inputs, launch_mode, mode = {"scc": sources.among((0, 1))}, mode, plan.target.fit(mode)
    result, texts, operands = None, [], []
    for slot in form.slots:
        dwords = slot.dwords(32) if slot.role != IMMEDIATE else 1
        if slot.role == "dst" and operation.result:
            operand = result = span("s", 10, dwords)
            inputs[result] = sources.operand(operation.result, None, 2)
        else:
            index = len(operands)
            format, kind = operation.sources[index], operation.values[index]
            has_literal = any(each.field == "literal" for each in form.slots) or any(
                isinstance(each, Constant) for each in operands
            )
            letters = {Style.PLAIN: "s", Style.VARIED: "scl", Style.CONSTANT: "cl"}[style]
            letters = [x for x in letters if x in slot.accepts and not (x == "l" and has_literal)]
            letter = rng.choice(letters or "s")
            if slot.role == IMMEDIATE:
                bits = rng.choice((rng.getrandbits(16), 0x8000, 0xFFFF, 0xFFF0, 32))
                operand = Constant(f"{bits:#x}", bits)
            elif slot.field == "literal" or letter == "l":
                operand = literal(rng, slot, format, kind)
            elif letter == "c":
                operand = rng.choice(inline_constants(slot, format, kind))
            else:
                operand = span("s", 12 + 2 * index, dwords)
                arity = len(operation.sources) if style == Style.PLAIN else 0
                inputs[operand] = sources.operand(format, kind, index, arity)
            operands.append(operand)
        texts.append(operand.text if isinstance(operand, Constant) else operand)

    def expect(wave: Wave) -> dict:
        values = [
            format.decode(each.bits if isinstance(each, Constant) else wave[each], mode)
            for format, each in zip(operation.sources, operands, strict=True)
        ]
        for name in operation.implicit:
            old = name == "dst" and operation.result.decode(wave[result], mode)
            values.append({"dst": old, "scc": wave["scc"], "mode": mode}[name])
        value = operation.compute(*values)
        if result is None:
            return {"scc": int(value)}
        value, scc = value if operation.flag == "returned" else (value, wave["scc"])
        bits = operation.result.encode(value, mode, Output())
        if operation.flag == "nonzero":
            scc = bits != 0
        if operation.result.bits == 16:  # no compiler relies on the upper half
            bits = join([bits, ANYTHING], 16)
        return {result: bits, "scc": ANYTHING if scc is None else int(scc)}

    launch = Launch(launch_mode, _CROSSED_WAVES if style == Style.PLAIN else FEW_WAVES)
    line = f"{form.mnemonic} {', '.join(texts)}"
    outputs = [*filter(None, [result]), "scc"]
    return Case([line], inputs, outputs, expect, [operation.name], launch, operation.approximate)


def alu(plan: Plan) -> Iterator[Case]:
    """The wave size hardly matters here, so the second gets only the short runs."""
    is_default = plan.target.wave_size == plan.target.gpu.wave_size
    for operation in scalar_operations(plan):
        rng = plan.rng(operation.name)
        styles = [Style.PLAIN, Style.CONSTANT] if is_default else [Style.VARIED]
        for style in Style if plan.everything else styles:
            yield scalar_case(plan, operation, rng, style)


def _exec_case(plan: Plan, name: str, logic: str, width: int) -> Case:
    size = plan.target.wave_size
    result, source = span("s", 10, width // 32), span("s", 12, width // 32)
    # In wave32, exec_hi is a register like any other, and masks nothing.
    whole = "exec" if 64 in (size, width) else "exec_lo"

    def expect(wave: Wave) -> dict:
        old = wave.exec & ones(width)
        new = LOGIC[logic](wave[source], old) & ones(width)
        kept = old if "saveexec" in name else new
        return {result: kept, whole: wave.exec - old + new, "scc": int(new != 0)}

    inputs = {
        source: sources.lane_masks(width, size, "operand"),
        whole: sources.operand(format_named(f"b{max(size, width)}"), "few"),
        "scc": sources.among((0, 1)),
    }
    lines = [f"{name} {result}, {source}"]
    return Case(lines, inputs, [result, whole, "scc"], expect, [name], Launch(waves=FEW_WAVES))


def exec_masks(plan: Plan) -> Iterator[Case]:
    for logic in LOGIC:
        for width in (32, 64):
            for name in plan.present(*(f"s_{logic}_{how}exec_b{width}" for how in ("save", "wr"))):
                yield _exec_case(plan, name, logic, width)
