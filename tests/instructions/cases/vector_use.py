"""One use of a vector ALU instruction, in any of its forms: its text, and what it must compute."""

from collections.abc import Callable

from tests.instructions.cases.vector_choices import OMOD, Choices, Style
from tests.instructions.harness.case import Case, Launch, Wave
from tests.instructions.reference.expected import ANYTHING, Expected, join

_OP_SEL_BITS = {11: 0, 12: 1, 13: 2, 14: -1}  # to the source's number; -1 is the result
_FEW_LANES = 256


class Use(Choices):
    def case(self) -> Case:
        words = (self.form.mnemonic, ", ".join(self.operands), *self._lists(), *self._controls())
        is_plain, size = self.style == Style.PLAIN, self.target.wave_size
        launch = Launch(self.mode, None if is_plain else 2 * _FEW_LANES // size)
        if is_plain:
            self.inputs |= self.target.partial_exec()
        elif self.dpp or self.rng.random() < 0.7:  # else the translator knows that EXEC is full
            self.inputs |= self.target.partial_exec(_FEW_LANES // 2)
        return Case(
            [" ".join(filter(None, words))],
            self.inputs,
            [*([self.result.place] if self.result else []), *self.flags],
            self._expectation(),
            [self.operation.name],
            launch,
            self.operation.approximate,
        )

    def _lists(self) -> list[str]:
        if "op_sel" in self.modifiers and "op_sel_hi" not in self.modifiers:
            operands = [*self.sources, *filter(None, [self.result])]
            if not any(each.listed.get("op_sel") and not each.suffix for each in operands):
                return []  # the registers' names say it all
            # An accumulator's entry has no bit of its own, and must repeat the result's.
            spare = -1 if "dst" in self.operation.implicit else None
            chosen = (_OP_SEL_BITS.get(bit, spare) for bit in self.modifiers["op_sel"].bits)
            values = [n is not None and operands[n].listed.get("op_sel", False) for n in chosen]
            return [f"op_sel:{list(map(int, values))}"]
        return [
            f"{name}:{[int(bool(each.listed.get(name))) for each in self.sources]}"
            for name in ("op_sel", "op_sel_hi", "neg_lo", "neg_hi")
            if name in self.modifiers and any(name in each.listed for each in self.sources)
        ]

    def _controls(self) -> list[str]:
        words = ["clamp" if self.output.clamp else "", OMOD.get(self.output.factor, "")]
        if "dst_sel" in self.modifiers:
            words.append(f"dst_sel:{self.result.part} dst_unused:UNUSED_{self.result.rest}")
        for index, source in enumerate(self.sources):
            if f"src{index}_sel" in self.modifiers:
                words.append(f"src{index}_sel:{source.part}")
        return [*words, self.dpp.written if self.dpp else ""]

    def _lane_function(self) -> Callable[[int, int, tuple[int, ...]], tuple[Expected, bool]]:
        """From the bits of a lane's old result and sources, to its new result and flag."""
        operation, result = self.operation, self.result
        output = self.output._replace(clamp=False) if operation.ignores_clamp else self.output
        mode, in_halves = self.target.fit(self.mode), operation.in_halves
        readers = [each.reader(mode, in_halves, self.is_mixed) for each in self.sources]
        old_reader = result and result.reader(mode, in_halves, False)
        known = {
            "mode": mode,
            "signs": [each.listed.get("neg_lo") for each in self.sources],
            "rule": self.target.gpu.features.dot_rounding,
            "fp8": self.target.gpu.features.fp8_format,
        }

        def compute(lane: int, old: int, operands: tuple[int, ...]) -> tuple[Expected, bool]:
            values = [read(bits) for read, bits in zip(readers, operands, strict=True)]
            if "dst" in operation.implicit:
                values.append(old_reader(old))
            rest = [known.get(name, lane) for name in operation.implicit if name != "dst"]
            if in_halves:
                halves = (operation.compute(*half, *rest) for half in zip(*values, strict=True))
                encoded = [result.format.encode(half, mode, output) for half in halves]
                return join(encoded, result.format.bits), False
            value = operation.compute(*values, *rest)
            if result is None:
                return ANYTHING, value
            value, flag = value if operation.flag else (value, False)
            return result.placed(result.format.encode(value, mode, output), old), flag

        return compute

    def _expectation(self) -> Callable[[Wave], dict]:
        compute, result = self._lane_function(), self.result

        def expect(wave: Wave) -> dict:
            columns = [source.lanes(wave) for source in self.sources]
            if self.dpp:
                columns[0] = self.dpp.fetch(wave, columns[0])
            values, flags = list(wave[result.place] if result else [0] * wave.size), 0
            for lane, operands in enumerate(zip(*columns, strict=True)):
                if wave.exec >> lane & 1 and operands[0] is not None:
                    values[lane], flag = compute(lane, values[lane], operands)
                    flags |= bool(flag) << lane
            return dict.fromkeys(self.flags, flags) | ({result.place: values} if result else {})

        return expect
