"""Writes a GPU's opcode table, by asking LLVM 22's disassembler about every opcode.

    python scripts/generate_opcodes.py gfx1151

The generation's formats (src/softwave/isa/tables/) say where fields can lie. Each field gets a
register number of its own, so LLVM's text shows which ones an opcode uses, in what order and at
what width. Changing one thing at a time then shows what it accepts. Needs Debian's libllvm22.
"""

from __future__ import annotations

import argparse
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from llvm_reference import RELEASE_LIBRARY, LlvmDisassembler, is_flagged, llvm_version

from softwave.isa.decoder import MAX_INSTRUCTION_BYTES
from softwave.isa.encoding import FIRST_VGPR_CODE, LITERAL_CODE, Bits, Encoding, Field, Pattern
from softwave.isa.forms import (
    IMMEDIATE,
    SIZE_DIGITS,
    Form,
    Modifier,
    Slot,
    encodings_of,
    table_path,
    with_halves,
)
from softwave.isa.immediates import IMMEDIATE_STYLES, OFFSET_STYLES, modifier_text
from softwave.isa.instruction import NULL, Kind, Operand
from softwave.isa.spelling import CONSTANT_TYPES, operand_text
from softwave.targets import Gpu, find_gpu

LITERAL = 0x12345678
INLINE_ONE_POINT_ZERO = 242
# For each letter of `Slot.accepts`: an operand code of that kind, and how it must be written.
OPERAND_KINDS = {
    "v": (FIRST_VGPR_CODE + 112, r"v\[?112.*"),
    "s": (80, r"s\[?80.*"),
    "c": (129, "1"),
    "l": (LITERAL_CODE, "0x(1234)?5678"),
}
TELLING_LITERALS = (0x3C00, 0x3F80, 0xFFFF, 0x3F800000, 0x3FF00000, 0x92345678)
TELLING_IMMEDIATES = (0, 1, 3, 6, 64, 65, 0x83, 0x1234, 0x4006, 0xFF9E)
# The attribute of `Operand` that each list of bits shows.
BIT_LISTS = {"op_sel": "high", "op_sel_hi": "high_for_high", "neg_lo": "neg", "neg_hi": "neg_high"}
HALF = re.compile(r"(v\d+)\.[lh]")
OPERAND = re.compile(
    rf"(?<![\w:])(?:(?P<file>[sv])(?:(?P<only>\d+)|\[(?P<first>\d+):(?P<last>\d+)\])"
    rf"(?P<half>\.[lh])?|vcc(?:_lo)?|{LITERAL:#x})(?!\w)"
)


class Token(NamedTuple):
    """An operand in LLVM's text."""

    field: str
    dwords: int
    half: bool
    start: int


class Prober:
    """Learns one opcode of one encoding."""

    def __init__(self, references: dict[int, LlvmDisassembler], encoding: Encoding, opcode: int):
        self.references = references
        self.encoding = encoding
        self.opcode = opcode
        self.is_dual = encoding.name.startswith("vopd")
        # Fields that lie on the same bits share a register number.
        places = sorted({field.bits.low for field in encoding.fields.values() if field.bits})
        self.numbers = {
            name: 16 * (places.index(field.bits.low) + 1) if len(places) < 6 else 8 * index + 8
            for index, (name, field) in enumerate(encoding.fields.items())
            if field.bits
        }
        self.word = 0

    def text(self, word: int, wave_size: int = 32, literal: int = LITERAL) -> str:
        """Empty if LLVM rejects the word. Of a dual-issue word, only this encoding's half."""
        code = word.to_bytes(self.encoding.size, "little") + literal.to_bytes(4, "little")
        text = self.references[wave_size].disassemble(code)[0]
        return text.split(" :: ")[-self.encoding.name.endswith("_y")] if self.is_dual else text

    def valid_text(self, word: int, literal: int = LITERAL) -> str:
        """Empty too if LLVM flags the word, or sees another instruction in it."""
        text, usual = self.text(word, literal=literal), self.text(self.word)
        same = text.split()[:1] == usual.split()[:1]
        # With stray bits, LLVM falls back to a twin that knows nothing of register halves.
        same &= not any(f"{name}," in f"{text},".replace(" ", ",") for name in HALF.findall(usual))
        return text if same and not is_flagged(text) else ""

    def samples(self) -> Iterator[int]:
        """Words for the opcode, starting with those that use the most fields."""
        encoding = self.encoding
        start = encoding.opcode.write(encoding.patterns[0].value, self.opcode)
        choices = []
        for name, field in encoding.fields.items():
            # VOP3's scalar destinations lie on other fields' bits, and keep what those hold.
            if field.bits and name != "scalar_dst" and field.role != "sdst":
                number = self.numbers[name] // field.scale
                values = [FIRST_VGPR_CODE + number] if field.bits.high - field.bits.low == 8 else []
                values += [number, 0] + ([0x7E] if name == "vdst" else [])
                choices.append([field.bits.write(0, value) for value in values])
        for extra in REQUIRED_BITS.get(encoding.name.removesuffix("_nsa"), [0]):
            for choice in itertools.product(*choices):
                word = extra
                for part in choice:
                    word |= part
                yield start | word

    def learn(self) -> Form | None:
        word = next((w for w in self.samples() if (t := self.text(w)) and not is_flagged(t)), None)
        if word is None:
            return None
        self.word = word
        mnemonic = self.text(word).split()[0]
        if "dpp" in self.encoding.name and not re.search("row_mask|dpp8", self.text(word)):
            return None
        slots = self.slots(mnemonic)
        modifiers = self.modifiers(slots)
        fixed = self.fixed(slots, modifiers)
        return Form(self.encoding, self.opcode, mnemonic, slots, modifiers, fixed)

    def tokens(self, text: str) -> list[Token]:
        tokens = []
        for match in OPERAND.finditer(text):
            if match["file"]:
                first = int(match["only"] or match["first"])
                dwords = int(match["last"] or first) - first + 1
                name = self.field_holding(match["file"], first)
            elif match[0].startswith("vcc"):
                name, dwords = "vcc", 1 if match[0] == "vcc_lo" else 2
            else:
                name, dwords = "literal", 1
            tokens.append(Token(name, dwords, bool(match["half"]), match.start()))
        return tokens

    def field_holding(self, file: str, number: int) -> str:
        code = number + (FIRST_VGPR_CODE if file == "v" else 0)
        fields = self.encoding.fields.items()
        return next(name for name, field in fields if field.code(self.word) == code)

    def slots(self, mnemonic: str) -> tuple[Slot, ...]:
        tokens = self.tokens(self.text(self.word))
        wide = tokens if self.is_dual else self.tokens(self.text(self.word, 64))
        placed = {
            token.start: self.slot(mnemonic, index, token, other.dwords)
            for index, (token, other) in enumerate(zip(tokens, wide, strict=True))
        }
        for name, bits in self.encoding.immediates.items():
            if not self.operand_bits(tuple(placed.values())) & bits.mask:
                placed |= self.immediate(name, bits)
        slots = [placed[position] for position in sorted(placed)]
        if mnemonic == "v_dual_cndmask_b32":
            slots.append(Slot("src", "vcc", "b32", "s", ("unwritten",)))
        return tuple(slots)

    def slot(self, mnemonic: str, index: int, token: Token, wave64_dwords: int) -> Slot:
        field = self.encoding.fields[token.field]
        role, traits = field.role, self.traits(token)
        if token.field == "vcc" and index < 2:
            role = ("dst", "sdst")[index]
        elif token.field == "vdata" and "_atomic_" in mnemonic:
            traits += ("returns", "compares") if "cmpswap" in mnemonic else ("returns",)
        elif token.field == "vdata" and "_store" not in mnemonic:
            role = "dst"
        accepts = self.accepts(field, token)
        kind = f"b{32 * token.dwords}"
        if field.bits and "l" in accepts:
            kind = self.constant_type(field.bits, token)
        elif token.field == "literal" and self.spelled(token, self.word, 1) != "1":
            kind = "k32"
        elif token.half:
            kind = self.inline_type(field)
        if wave64_dwords != token.dwords:
            kind += f"/b{32 * wave64_dwords}"
        return Slot(role, token.field, kind, accepts, traits, self.sizes(field, token))

    def accepts(self, field: Field, token: Token) -> str:
        if field.bits is None:
            return "l" if field.first == LITERAL_CODE else "s"
        if field.first:
            return "v"
        letters = ""
        for letter, (code, spelling) in OPERAND_KINDS.items():
            word = field.bits.write(self.word, code // field.scale)
            if field.code(word) == code and re.fullmatch(spelling, self.spelled(token, word)):
                letters += letter
        # LLVM also decodes literals that have no room, or would stand for a whole matrix.
        has_room = self.encoding.size < MAX_INSTRUCTION_BYTES and token.dwords <= 2
        return letters if has_room else letters.rstrip("l")

    def spelled(self, token: Token, word: int, literal: int = LITERAL) -> str:
        """What stands in the token's place in another word's text."""
        index = self.text(self.word).count(" ", 0, token.start)
        words = self.valid_text(word, literal).split(" ")
        return words[index].strip(",") if len(words) > index else ""

    def constant_type(self, bits: Bits, token: Token) -> str:
        word = bits.write(self.word, LITERAL_CODE)
        for kind in CONSTANT_TYPES:
            if kind.endswith("64") == (token.dwords == 2) and all(
                self.spelled(token, word, value) == operand_text(Operand(Kind.LITERAL, value), kind)
                for value in TELLING_LITERALS
            ):
                return kind
        raise SystemExit(f"no known type fits {token.field} of {self.text(self.word)}")

    def inline_type(self, field: Field) -> str:
        """Of a 16-bit operand that takes no literal."""
        if field.first or field.bits is None:
            return "b16"
        text = self.valid_text(field.bits.write(self.word, INLINE_ONE_POINT_ZERO))
        return "i16" if "0x3c00" in text else "f16" if "1.0" in text else "b16"

    def traits(self, token: Token) -> tuple[str, ...]:
        traits = ["half"] if token.half else []
        before = self.text(self.word)
        for name, position in self.encoding.fields[token.field].modifiers.items():
            word = self.word ^ 1 << position
            if self.token_bits() >> position & 1 or self.valid_text(word) in ("", before):
                continue
            spelled = self.spelled(token, word)
            if name in ("abs", "neg_high") and spelled.startswith("|") != (name == "abs"):
                continue
            if name == "high" and not token.half and "vop3p" not in self.encoding.name:
                continue  # v_permlane16 keeps other flags in op_sel
            traits += [name, "sext"] if spelled.startswith("sext") else [name]
        return tuple(traits)

    def token_bits(self) -> int:
        mask = 0
        for token in self.tokens(self.text(self.word)):
            mask |= self.encoding.fields[token.field].mask
        return mask

    def sizes(self, field: Field, token: Token) -> str:
        starts = [self.word]
        if dim := self.encoding.modifiers.get("dim"):  # in some, LLVM does not work sizes out
            starts += [dim.write(self.word, value) for value in range(3)]
        digits = max((self.sizes_from(w, field, token) for w in starts), key=lambda d: len(set(d)))
        return digits if len(set(digits)) > 1 else ""

    def sizes_from(self, word: int, field: Field, token: Token) -> str:
        digits = ""
        for index in range(1 << len(field.sized_by)):
            for position, (mask, value) in enumerate(field.sized_by):
                if index >> position & 1:
                    word = word & ~mask | value
                elif word & mask == value:
                    word ^= mask & -mask
            text = self.valid_text(word)
            found = [other.dwords for other in self.tokens(text) if other.field == token.field]
            digits += SIZE_DIGITS[sum(found) if text else token.dwords]
        return digits

    def immediate(self, name: str, bits: Bits) -> dict[int, Slot]:
        """Its slot by position in the text, if the opcode has it."""
        values = [value & bits.read(-1) for value in TELLING_IMMEDIATES]
        texts = {value: self.valid_text(bits.write(self.word, value)) for value in values}
        texts = {value: text for value, text in texts.items() if text}
        if len(set(texts.values())) < 2:
            return {}
        for style, write in IMMEDIATE_STYLES.items():
            matches = [
                re.search(rf" {re.escape(write(value))}(,| |$)" if write(value) else "$", text)
                for value, text in texts.items()
            ]
            if all(matches) and matches[1]:
                return {matches[1].start(): Slot(IMMEDIATE, name, style)}
        raise SystemExit(f"no known style writes {texts}")

    def modifiers(self, slots: tuple[Slot, ...]) -> tuple[Modifier, ...]:
        found = []
        for name, bits in self.encoding.modifiers.items():
            if name == "op_sel":
                found += filter(None, map(self.bit_list, BIT_LISTS))
                continue
            if self.operand_bits(slots) & bits.mask:
                continue
            value = min(3, bits.read(bits.mask >> 1) or 1)
            word = bits.write(self.word, value)
            if len(self.encoding.patterns) > 1 and bits.mask & self.encoding.patterns[1].mask:
                word = self.word & ~self.encoding.patterns[1].mask | self.encoding.patterns[1].value
            words = self.valid_text(word).split()
            styles = (name, *OFFSET_STYLES) if name == "offset" else (name,)
            if style := next((s for s in styles if modifier_text(s, value) in words), None):
                found.append(Modifier(name, "" if style == name else style))
        return tuple(found)

    def bit_list(self, name: str) -> Modifier | None:
        """Finds which bit each entry shows, by setting them one at a time."""
        positions = [
            field.modifiers[BIT_LISTS[name]]
            for field in self.encoding.fields.values()
            if BIT_LISTS[name] in field.modifiers
        ]

        def entries(word: int) -> list[str]:
            match = re.search(rf" {name}:\[(.*?)\]", self.valid_text(word))
            return match[1].split(",") if match else []

        shown: dict[int, int] = {}
        start, length = entries(self.word), 0
        for position in positions:
            after = entries(self.word ^ 1 << position)
            length = max(length, len(after), len(start))
            for index, (old, new) in enumerate(zip(start or "0000", after, strict=False)):
                if old != new:
                    shown[index] = position
        bits = tuple(shown.get(index) for index in range(length))
        return Modifier(name, "ones" if start else "", bits) if length else None

    def operand_bits(self, slots: tuple[Slot, ...]) -> int:
        mask = 0
        for slot in slots:
            places = self.encoding.immediates if slot.role == IMMEDIATE else self.encoding.fields
            mask |= places[slot.field].mask
        return mask

    def fixed(self, slots: tuple[Slot, ...], modifiers: tuple[Modifier, ...]) -> Pattern:
        """The bits that are not ignored, and yet have no other valid value."""
        encoding, usual = self.encoding, self.text(self.word)
        if self.is_dual:
            candidates = encoding.fields["src1"].mask  # the rest are in use, or the other half's
        else:
            candidates = (1 << 8 * encoding.size) - 1 & ~encoding.patterns[0].mask
        candidates &= ~(self.operand_bits(slots) | encoding.opcode.mask)
        explained = {position for modifier in modifiers for position in modifier.bits}
        for slot in slots:
            if field := encoding.fields.get(slot.field):
                explained |= {field.modifiers.get(trait) for trait in slot.traits}
                explained |= {c.mask.bit_length() - 1 for c in field.sized_by if slot.sizes}
        mask = 0
        for position in range(8 * encoding.size):
            bit = 1 << position & candidates
            text = self.text(self.word ^ bit)
            in_modifier = any(not m.bits and encoding.modifiers[m.name].mask & bit for m in modifiers)
            if not text or (text != usual and not in_modifier and position not in explained):
                mask |= bit
        return Pattern(mask, self.word & mask)


# Bits to try beside the operands: what some opcodes require, or need in order to show every operand.
REQUIRED_BITS = {
    "ds": [0, 1 << 17],
    "flat": [NULL << 48 | 1 << 14],
    "scratch": [1 << 55 | 1 << 14],
    "global": [1 << 14],
    "mubuf": [1 << 54, 1 << 54 | 1 << 14, 0],
    "mtbuf": [1 << 54],
    "mimg": [0x11C, 0x8F80],
    "exp": [0xF],
    "vopd_x": [8 << 17],
    "vopd_y": [8 << 22],
}


def generate(gpu: Gpu) -> str:
    references = {size: LlvmDisassembler(gpu.target, size) for size in gpu.generation.wave_sizes}
    rows = [f"# Generated by scripts/generate_opcodes.py from LLVM {llvm_version()}. See forms.py."]
    earlier: list[Pattern] = []
    for encoding in with_halves(encodings_of(gpu)):
        first = encoding.patterns[0]
        for opcode in range(encoding.opcode.read(-1) + 1):
            word = encoding.opcode.write(first.value, opcode)
            taken = any(word & mask == value for mask, value in earlier)
            if word & first.mask == first.value and not taken:
                if form := Prober(references, encoding, opcode).learn():
                    rows.append(form.to_row())
        if encoding.second_half is None:
            earlier += encoding.patterns
    return "\n".join(rows) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes a GPU's opcode table.")
    parser.add_argument("gpu", type=find_gpu)
    gpu = parser.parse_args().gpu
    if not LlvmDisassembler(gpu.target, gpu.wave_size).is_release:
        raise SystemExit(f"{RELEASE_LIBRARY} is needed: install Debian's libllvm22")
    table = generate(gpu)
    Path(table_path(gpu)).write_text(table)
    print(f"{table_path(gpu)}: {table.count(' | ') // 4} forms")


if __name__ == "__main__":
    main()
