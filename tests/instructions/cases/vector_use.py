"""One use of a vector ALU instruction, in any of its forms."""

from dataclasses import dataclass, field
from enum import Enum, auto
from random import Random

from softwave.isa.forms import Form, Slot
from tests.instructions.cases.constants import Constant, inline_constants, literal
from tests.instructions.cases.vector_operands import Dpp, Operand, random_dpp
from tests.instructions.harness import sources
from tests.instructions.harness.case import Case, Launch, Wave, span
from tests.instructions.harness.target import Target
from tests.instructions.reference.expected import ANYTHING, Expected, join, with_half
from tests.instructions.reference.formats import F16, Float, Mode, Output, Packed, element_of
from tests.instructions.reference.operations import Operation

_OMOD = {2: "mul:2", 4: "mul:4", 0.5: "div:2"}
_OP_SEL_BITS = {11: 0, 12: 1, 13: 2, 14: -1}  # to the source's number; -1 is the result
_FEW_LANES = 256
_DISPUTED_CONSTANTS = (
    "v_dot2acc_f32_f16",
    "v_dot2acc_f32_bf16",
    "v_dot2_f16_f16",
    "v_dot2_bf16_bf16",
)
_SCALAR_BESIDE_DPP = ("gfx1151", "gfx1201")  # the others decode it, but do not assemble it


class Style(Enum):
    PLAIN = auto()  # VGPRs that hold every pair of edge values
    VARIED = auto()  # any kind of operand, with modifiers
    CONSTANT = auto()  # constants where they fit, which the translator folds


@dataclass
class Use:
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

    def case(self) -> Case:
        self.inputs: dict[str, sources.Source] = {}
        self._modifiers = {modifier.name: modifier for modifier in self.form.modifiers}
        self._mixed = "mixed" in self.operation.values
        self._scalars_left = 0 if "literal" in (slot.field for slot in self.form.slots) else 1
        self._result = self._flags = None
        self._sources: list[Operand] = []
        writes_mask = self.operation.result is None or self.operation.flag
        self.dpp = self.dpp or random_dpp(self.rng, self.target, self.form, bool(writes_mask))
        self.output = self.output or self._random_output()
        texts = [(slot, self._add_operand(slot)) for slot in self.form.slots]
        operands = ", ".join(text for slot, text in texts if "unwritten" not in slot.traits)
        line = " ".join(filter(None, (self.form.mnemonic, operands, *self._written_modifiers())))
        if self.form.name.startswith("v_cmpx"):
            self._flags = self.target.exec
        size = self.target.wave_size
        launch = Launch(self.mode, None if self.style == Style.PLAIN else 2 * _FEW_LANES // size)
        if self.style == Style.PLAIN:
            self.inputs |= self.target.partial_exec()
        elif self.dpp or self.rng.random() < 0.7:  # else the translator knows that EXEC is full
            self.inputs |= self.target.partial_exec(_FEW_LANES // 2)
        outputs = list(filter(None, (self._result and self._result.place, self._flags)))
        covers, approximate = [self.operation.name], self.operation.approximate
        return Case([line], self.inputs, outputs, self._expectation(), covers, launch, approximate)

    def _maybe(self, chance: float = 0.4) -> bool:
        return self.style != Style.PLAIN and self.rng.random() < chance

    def _random_output(self) -> Output:
        result = self.operation.result
        if result is None or not self.operation.clamps:
            return Output()
        scales = "omod" in self._modifiers and isinstance(result, Float) and self._maybe(0.2)
        clamp = "clamp" in self._modifiers and self._maybe(0.3)
        return Output(clamp, self.rng.choice(list(_OMOD)) if scales else 1)

    def _add_operand(self, slot: Slot) -> str:
        operation, target = self.operation, self.target
        if slot.role == "sdst" or (slot.role == "dst" and operation.result is None):
            self._flags = target.vcc if slot.field == "vcc" or self._maybe() else target.mask(20)
            return self._flags
        if slot.role == "dst":
            name = span("v", 8 + self.bank, slot.dwords(target.wave_size))
            self.inputs[name] = sources.noise(slot.dwords(target.wave_size))
            if "dst" in operation.implicit:
                kind = operation.values[0]
                self.inputs[name] = sources.operand(operation.result, kind, 2, 2)
            self._result = operand = Operand(operation.result, name, name)
        else:
            operand = self._source(slot, len(self._sources))
            self._sources.append(operand)
            self._modify_source(operand, slot)
        if "half" in slot.traits and operand.place:
            operand.listed["op_sel"] = self._maybe(0.5) and bool(
                operand.place[0] == "v" or "op_sel" in self._modifiers
            )
            operand.suffix = (".h" if operand.listed["op_sel"] else ".l") * (
                operand.place[0] == "v"
            )
        return operand.written

    def _source(self, slot: Slot, index: int) -> Operand:
        format, kind = self.operation.sources[index], self.operation.values[index]
        if format.bits == 1:
            name = self.target.vcc if slot.field == "vcc" else self.target.mask(22)
            self.inputs[name] = sources.lane_masks(self.target.wave_size, tag="condition")
            return Operand(format, name, name)
        listed = {"op_sel_hi": self.rng.random() < 0.5} if self._mixed else {}
        held = F16 if listed.get("op_sel_hi") else format
        kind = None if self._mixed else kind
        choice = self._choose(slot, index, held, kind)
        if isinstance(choice, Constant):
            return Operand(format, choice.text, bits=choice.bits, listed=listed)
        arity = len(self.operation.sources) if self.style == Style.PLAIN else 0
        self.inputs[choice] = sources.operand(held, kind, index, arity)
        return Operand(format, choice, choice, listed=listed)

    def _choose(self, slot: Slot, index: int, format, kind: str | None) -> str | Constant:
        if index == 0 and self.first_operand:
            return self.first_operand
        if slot.field == "literal":
            return self.shared_literal or literal(self.rng, slot, format, kind)
        dwords = slot.dwords(self.target.wave_size)
        accepts = [
            letter
            for letter in slot.accepts
            if (letter in "vc" or self._scalars_left)
            and not (letter == "l" and self.shared_literal)
        ]
        # A mixed source's constant is f16 only by op_sel_hi, which LLVM's assembler cannot see.
        if self._mixed and (format is not F16 or self.dpp):
            accepts = [letter for letter in accepts if letter in "vs"]
        # LLVM 22 takes a constant here as (c, 0); its maintainers doubt it.
        if self.operation.name in _DISPUTED_CONSTANTS and isinstance(format, Packed):
            accepts = [letter for letter in accepts if letter != "c"]
        if slot.type == "b32" and isinstance(format, Packed) and isinstance(format.element, Float):
            accepts = [letter for letter in accepts if letter in "vs"]
        if self.dpp and index == 1 and self.target.gpu.target not in _SCALAR_BESIDE_DPP:
            accepts = ["v"]
        if self.style == Style.CONSTANT:
            accepts = [letter for letter in accepts if letter in "cl"] or accepts
        letter = (
            self.rng.choice(accepts) if self._maybe(0.6) or self.style == Style.CONSTANT else "v"
        )
        self._scalars_left -= letter in "sl"
        if letter == "c":
            return self.rng.choice(inline_constants(slot, format, kind))
        if letter == "l":
            return literal(self.rng, slot, format, kind)
        if letter == "s":
            return span("s", 12 + 2 * index + 12 * self.bank, dwords)
        if index == 0 and self._can_overwrite_first_source(dwords) and self._maybe(0.3):
            return self._result.place
        return span("v", 12 + 4 * index + self.bank, dwords)

    def _can_overwrite_first_source(self, dwords: int) -> bool:
        result = self._result
        fits = result and result.place == span("v", 8 + self.bank, dwords)
        return fits and "dst" not in self.operation.implicit and "qsad" not in self.operation.name

    def _modify_source(self, operand: Operand, slot: Slot) -> None:
        operation, format = self.operation, operand.format
        is_float = isinstance(element_of(format), Float)
        if "neg_lo" in self._modifiers:
            signs = "signs" in operation.implicit and isinstance(format, Packed)
            in_two = operation.in_halves or isinstance(format, Packed)
            operand.listed["neg_lo"] = (
                self.rng.random() < 0.5 if signs else is_float and self._maybe()
            )
            operand.listed["neg_hi"] = is_float and in_two and self._maybe()
            if operation.in_halves:
                operand.listed |= {"op_sel": self._maybe(), "op_sel_hi": not self._maybe()}
        elif operand.text.startswith("lit("):  # LLVM's assembler takes no modifier on it
            return
        elif isinstance(format, Float) or operation.name.startswith("v_cndmask"):
            operand.abs = "abs" in slot.traits and self._maybe(0.3)
            operand.neg = "neg" in slot.traits and self._maybe()
        if self._mixed and operand.listed["op_sel_hi"] and operand.place:
            operand.listed["op_sel"] = self.rng.random() < 0.5

    def _written_modifiers(self) -> list[str]:
        words = []
        for name in ("op_sel", "op_sel_hi", "neg_lo", "neg_hi"):
            if name not in self._modifiers:
                continue
            operands: list[Operand | None] = self._sources
            if "op_sel_hi" not in self._modifiers and name == "op_sel":
                if not any(each.listed.get(name) and not each.suffix for each in self._sources):
                    continue  # the registers' names say it all
                bits = self._modifiers[name].bits
                operands = [
                    [*self._sources, self._result][_OP_SEL_BITS.get(bit, -1)] for bit in bits
                ]
            if any(each and name in each.listed for each in operands):
                values = [int(bool(each and each.listed.get(name))) for each in operands]
                words.append(f"{name}:{values}")
        words += ["clamp" * self.output.clamp, _OMOD.get(self.output.factor, "")]
        return [*words, self.dpp.written if self.dpp else ""]

    def _lane_function(self):
        """From the bits of a lane's sources and old result, to its new result and flag."""
        operation, mode, output, result = self.operation, self.mode, self.output, self._result
        readers = [each.reader(mode, operation.in_halves, self._mixed) for each in self._sources]
        old_reader = result and result.reader(mode, operation.in_halves, False)
        high = result and (result.listed.get("op_sel") or "mixhi" in operation.name)
        known = {"mode": mode, "signs": [each.listed.get("neg_lo") for each in self._sources]}

        def compute(lane: int, old: int, operands: tuple[int, ...]) -> tuple[Expected, bool]:
            values = [read(bits) for read, bits in zip(readers, operands, strict=True)]
            if "dst" in operation.implicit:
                values.append(old_reader(old))
            rest = [known.get(name, lane) for name in operation.implicit if name != "dst"]
            if operation.in_halves:
                halves = (operation.compute(*half, *rest) for half in zip(*values, strict=True))
                return join([result.format.encode(x, mode, output) for x in halves], 16), False
            value = operation.compute(*values, *rest)
            if result is None:
                return ANYTHING, value
            value, flag = value if operation.flag else (value, False)
            bits = result.format.encode(value, mode, output)
            return with_half(old, bits, high) if result.format.bits == 16 else bits, flag

        return compute

    def _expectation(self):
        compute, result = self._lane_function(), self._result

        def expect(wave: Wave) -> dict:
            columns = [source.lanes(wave) for source in self._sources]
            if self.dpp:
                columns[0] = self.dpp.fetch(wave, columns[0])
            values, flags = list(wave[result.place] if result else [0] * wave.size), 0
            for lane, operands in enumerate(zip(*columns, strict=True)):
                if wave.exec >> lane & 1 and operands[0] is not None:
                    values[lane], flag = compute(lane, values[lane], operands)
                    flags |= bool(flag) << lane
            written = {result and result.place: values, self._flags: flags}
            return {name: value for name, value in written.items() if name}

        return expect
