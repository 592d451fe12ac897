"""Chooses, at random, the operands and modifiers of one vector instruction."""

from dataclasses import dataclass, field
from enum import Enum, auto
from random import Random

from softwave.isa.forms import Form, Slot
from tests.instructions.cases.constants import Constant, inline_constants, literal
from tests.instructions.cases.dpp import Dpp, random_dpp
from tests.instructions.cases.vector_operands import PARTS, Operand, is_float_pair
from tests.instructions.harness import sources
from tests.instructions.harness.case import span
from tests.instructions.harness.target import Target
from tests.instructions.reference.formats import (
    F16,
    Float,
    Format,
    Integer,
    Mode,
    Output,
    Packed,
    element_of,
)
from tests.instructions.reference.operations import Operation

OMOD = {2: "mul:2", 4: "mul:4", 0.5: "div:2"}
_SCALAR_BESIDE_DPP = ("gfx1151", "gfx1201")  # the others decode it, but do not assemble it


class Style(Enum):
    PLAIN = auto()  # VGPRs that hold every pair of edge values
    VARIED = auto()  # any kind of operand, with modifiers
    CONSTANT = auto()  # constants where they fit, which the translator folds


@dataclass
class Choices:
    target: Target
    operation: Operation
    form: Form
    rng: Random
    style: Style = Style.PLAIN
    mode: Mode = field(default_factory=Mode)
    # What is given here is not left to chance.
    output: Output | None = None
    dpp: Dpp | None = None
    first_operand: str | Constant | None = None
    shared_literal: Constant | None = None  # of a dual instruction
    bank: int = 0  # added to each register's number

    def __post_init__(self) -> None:
        form, operation = self.form, self.operation
        self.inputs: dict[str, sources.Source] = {}
        self.modifiers = {modifier.name: modifier for modifier in form.modifiers}
        self.is_mixed, self.is_sdwa = "mixed" in operation.values, "src0_sel" in self.modifiers
        self.result: Operand | None = None
        self.flags: list[str] = [self.target.exec] * form.name.startswith("v_cmpx")
        self.sources: list[Operand] = []
        reads_mask = any(format.bits == 1 for format in operation.sources)
        has_room = self.target.dialect.scalar_sources > reads_mask
        self._scalars_left = int(has_room and all(slot.field != "literal" for slot in form.slots))
        writes_mask = bool(operation.result is None or operation.flag)
        self.dpp = self.dpp or random_dpp(self.rng, self.target, form, writes_mask)
        self.output = self.output or self._random_output()
        texts = [(slot, self._add_operand(slot)) for slot in form.slots]
        self.operands = [text for slot, text in texts if "unwritten" not in slot.traits]

    def _maybe(self, chance: float = 0.4) -> bool:
        return self.style != Style.PLAIN and self.rng.random() < chance

    def _random_output(self) -> Output:
        result = self.operation.result
        if result is None or not self.operation.clamps:
            return Output()
        scales = "omod" in self.modifiers and isinstance(result, Float) and self._maybe(0.2)
        clamp = "clamp" in self.modifiers and self._maybe(0.3)
        return Output(clamp, self.rng.choice(list(OMOD)) if scales else 1)

    def _dwords(self, slot: Slot) -> int:
        return slot.dwords(self.target.wave_size)

    def _add_operand(self, slot: Slot) -> str:
        if slot.role == "sdst" or (slot.role == "dst" and self.operation.result is None):
            is_vcc = slot.field == "vcc" or self._maybe()
            self.flags.append(self.target.vcc if is_vcc else self.target.mask(20))
            return self.flags[-1]
        if slot.role == "dst":
            self.result = operand = self._result(slot)
        else:
            operand = self._source(slot, len(self.sources))
            self.sources.append(operand)
            self._modify_source(operand, slot)
        if self._has_halves(operand, slot):
            is_true16 = "half" in slot.traits and operand.place[0] == "v"
            is_high = self._maybe(0.5) and (is_true16 or "op_sel" in self.modifiers)
            operand.listed["op_sel"] = is_high
            operand.suffix = (".h" if is_high else ".l") * is_true16
        return operand.written

    def _has_halves(self, operand: Operand, slot: Slot) -> bool:
        selectable = "high" in slot.traits and "op_sel_hi" not in self.modifiers
        return bool(operand.place) and (
            "half" in slot.traits or (selectable and operand.format.bits == 16)
        )

    def _result(self, slot: Slot) -> Operand:
        operation, format = self.operation, self.operation.result
        name = span("v", 8 + self.bank, self._dwords(slot))
        result = Operand(format, name, name)
        self.inputs[name] = sources.noise(self._dwords(slot))
        if "dst" in operation.implicit:
            kind = operation.values[0] if isinstance(format, Float) else None
            self.inputs[name] = self._values(format, kind, 2, 2)
        if "mixhi" in operation.name:
            result.listed["op_sel"] = True
        if self.target.dialect.clears_high_half and "op_sel" not in self.modifiers:
            # LLVM relies on nothing after these.
            result.rest = "UNKNOWN" if operation.name[2:6] in ("mac_", "mada", "madm") else "PAD"
        if "dst_sel" in self.modifiers:
            self._select_result(result)
        return result

    def _select_result(self, result: Operand) -> None:
        format, parts = result.format, ["DWORD"]
        if "dst" not in self.operation.implicit and not self.output.clamp:
            parts += list(PARTS) if isinstance(format, Integer) else []
            parts += ["WORD_0", "WORD_1"] if format.bits == 16 else []
        result.part = self.rng.choice(parts)
        rests = ["PAD", "PRESERVE", *["SEXT"] * isinstance(format, Integer)]
        result.rest = "PAD" if result.part == "DWORD" else self.rng.choice(rests)

    def _values(self, format: Format, kind: str | None, index: int, arity: int) -> sources.Source:
        if self.operation.in_halves:
            format = Packed("halves", format, 2)
        return sources.operand(format, kind, index, arity)

    def _source(self, slot: Slot, index: int) -> Operand:
        format, kind = self.operation.sources[index], self.operation.values[index]
        if format.bits == 1:
            name = self.target.vcc if slot.field == "vcc" else self.target.mask(22)
            self.inputs[name] = sources.lane_masks(self.target.wave_size, tag="condition")
            return Operand(format, name, name)
        listed = {"op_sel_hi": self.rng.random() < 0.5} if self.is_mixed else {}
        held = F16 if listed.get("op_sel_hi") else format
        kind = None if self.is_mixed else kind
        choice = self._choose(slot, index, held, kind)
        if isinstance(choice, Constant):
            return Operand(format, choice.text, bits=choice.bits, listed=listed)
        arity = len(self.operation.sources) if self.style == Style.PLAIN else 0
        self.inputs[choice] = self._values(held, kind, index, arity)
        operand = Operand(format, choice, choice, listed=listed)
        if self.is_sdwa and not (kind or self.operation.in_halves):
            operand.part = self.rng.choice(list(PARTS))
        operand.sext = "signed" in slot.traits and self._maybe()
        return operand

    def _usable_kinds(self, slot: Slot, index: int, format: Format) -> list[str]:
        """Of the table's letters for VGPRs, scalar registers, inline constants and literals."""
        barred = "asl" if self._scalars_left == 0 else "al" if self.shared_literal else "a"
        # A mixed source's constant is f16 only by op_sel_hi, which LLVM's assembler cannot see.
        if self.is_mixed and (format is not F16 or slot.type != "f16"):
            barred += "cl"
        # Without op_sel_hi, LLVM 22 takes an inline constant as (c, 0); its maintainers doubt it.
        if (
            isinstance(format, Packed)
            and format.element.bits == 16
            and "op_sel_hi" not in self.modifiers
        ):
            barred += "c"
        if is_float_pair(format) and slot.type == "b32":
            barred += "cl"
        # The assembler would add a literal, which DPP cannot have.
        if self.dpp and format.name.startswith("bf16"):
            barred += "c"
        if self.dpp and index == 1 and self.target.gpu.target not in _SCALAR_BESIDE_DPP:
            barred += "scl"
        return [letter for letter in slot.accepts if letter not in barred]

    def _choose(self, slot: Slot, index: int, format: Format, kind: str | None) -> str | Constant:
        if index == 0 and self.first_operand:
            return self.first_operand
        if slot.field == "literal":
            return self.shared_literal or literal(self.rng, slot, format, kind)
        letters, dwords = self._usable_kinds(slot, index, format), self._dwords(slot)
        if self.style == Style.CONSTANT:
            letter = self.rng.choice([each for each in letters if each in "cl"] or letters)
        else:
            letter = self.rng.choice(letters) if self._maybe(0.6) else "v"
        self._scalars_left -= letter in "sl"
        if letter == "c":
            return self.rng.choice(inline_constants(slot, format, kind))
        if letter == "l":
            return literal(self.rng, slot, format, kind)
        if letter == "s":
            return span("s", 12 + 2 * index + 12 * self.bank, dwords)
        if index == 0 and self._can_overwrite_first_source(dwords) and self._maybe(0.3):
            return self.result.place
        return span("v", 12 + 4 * index + self.bank, dwords)

    def _can_overwrite_first_source(self, dwords: int) -> bool:
        fits = self.result and self.result.place == span("v", 8 + self.bank, dwords)
        return fits and "dst" not in self.operation.implicit and "qsad" not in self.operation.name

    def _modify_source(self, operand: Operand, slot: Slot) -> None:
        operation, format = self.operation, operand.format
        is_float = isinstance(element_of(format), Float) and "neg" in slot.traits
        if "neg_lo" in self.modifiers:
            is_sign = "signs" in operation.implicit and isinstance(format, Packed)
            negated = self.rng.random() < 0.5 if is_sign else is_float and self._maybe()
            has_two = operation.in_halves or isinstance(format, Packed)
            operand.listed |= {"neg_lo": negated, "neg_hi": is_float and has_two and self._maybe()}
            if operation.in_halves:
                operand.listed |= {"op_sel": self._maybe(), "op_sel_hi": not self._maybe()}
            if operation.in_halves and format.bits == 32 and not operand.place:  # it has one half
                operand.listed |= {"op_sel": False, "op_sel_hi": False}
        elif operand.text.startswith("lit(") or operation.in_halves:
            return  # LLVM's assembler takes no modifier on the one, and none is known for the other
        elif isinstance(format, Float) or operation.name.startswith("v_cndmask"):
            operand.abs = "abs" in slot.traits and self._maybe(0.3)
            operand.neg = "neg" in slot.traits and self._maybe()
        if self.is_mixed and operand.listed["op_sel_hi"] and operand.place:
            operand.listed["op_sel"] = self.rng.random() < 0.5
