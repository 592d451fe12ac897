"""Learns one row of an opcode table from LLVM's disassembler.

Each field gets a register number of its own, so LLVM's text shows which ones an opcode uses, in
what order and at what width. Changing one thing at a time then shows what it accepts.
"""

from __future__ import annotations

import copy
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from canonical_names import canonical_name
from llvm_reference import LlvmDisassembler, is_flagged

from softwave.isa.encoding import FIRST_VGPR_CODE, LITERAL_CODE, Bits, Encoding, Field, Pattern
from softwave.isa.forms import IMMEDIATE, NO_SIZE, SIZE_DIGITS, Form, Modifier, Slot, dialect_of
from softwave.isa.instruction import Kind, Operand
from softwave.isa.registers import (
    NULL,
)
from softwave.isa.spelling import CONSTANT_TYPES, operand_text
from softwave.targets import Gpu

LITERAL = 0x12345678
INLINE_ONE_POINT_ZERO, INLINE_INVERSE_TWO_PI = 242, 248
# For each letter of `Slot.accepts`: an operand code of that kind, and how it must be written.
OPERAND_KINDS = {
    "v": (FIRST_VGPR_CODE + 112, r"v\[?112.*"),
    "a": (FIRST_VGPR_CODE + 112, r"a\[?112.*"),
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
    rf"(?<![\w:])(?:(?P<file>[sva])(?:(?P<only>\d+)|\[(?P<first>\d+):(?P<last>\d+)\])"
    rf"(?P<half>\.[lh])?|vcc(?:_lo)?|{LITERAL:#x})(?!\w)"
)


# Further styles in which a modifier can be written.
STYLES = {
    "offset": ("hex_offset", "full_offset", "swizzle"),
    "policy": ("load", "store", "atomic"),
    "blgp": ("signs",),
}
# Bits to try beside the operands: what some opcodes require, or need to show every operand.
_BEFORE_GFX11 = {
    "vop1_dpp16": [0, 0x150 << 40],  # 64-bit operands allow one control only
    "vop2_dpp16": [0, 0x150 << 40],
    "vop1_sdwa": [0, 6 << 40],
    "vopc_sdwa": [1 << 47, 0],
    "flat": [1 << 16, 125 << 48 | 1 << 16],
    "scratch": [1 << 16],
    "global": [1 << 16],
    "mubuf": [1 << 12, 1 << 12 | 1 << 14, 1 << 16, 0],
    "mtbuf": [1 << 12],
}
_SINCE_GFX11 = {"exp": [0xF], "vopd_x": [8 << 17], "vopd_y": [8 << 22]}
REQUIRED_BITS = {
    "gfx90a": _BEFORE_GFX11 | {"ds": [0, 1 << 16], "mimg": [0x100]},
    "gfx942": _BEFORE_GFX11 | {"ds": [0, 1 << 16], "scratch": [1 << 13 | 1 << 16]},
    "gfx10": _BEFORE_GFX11 | {"ds": [0, 1 << 17], "exp": [0xF], "mimg": [0x138, 0x9F00]},
    "gfx11": _SINCE_GFX11
    | {
        "ds": [0, 1 << 17],
        "flat": [NULL.number << 48 | 1 << 14],
        "scratch": [1 << 55 | 1 << 14],
        "global": [1 << 14],
        "mubuf": [1 << 54, 1 << 54 | 1 << 14, 0],
        "mtbuf": [1 << 54],
        "mimg": [0x11C, 0x8F80],
    },
    "gfx12": _SINCE_GFX11
    | {
        "flat": [NULL.number | 1 << 52],
        "scratch": [1 << 49 | 1 << 52],
        "global": [1 << 52, NULL.number],
        "vop3p": [0, 3 << 59 | 1 << 14],
        "vbuffer": [1 << 62],
        "vimage": [1 << 22 | 7, 15 << 22 | 16],
        "vsample": [1 << 22 | 7],
    },
}


class Token(NamedTuple):
    """An operand in LLVM's text."""

    field: str
    dwords: int
    half: bool
    place: int  # how many words come before it


class Prober:
    """Learns one opcode of one encoding. `start` is a word with both, and nothing else."""

    def __init__(
        self, gpu: Gpu, references: dict[int, LlvmDisassembler], encoding: Encoding, start: int
    ):
        self.generation = gpu.generation
        self.dialect = dialect_of(gpu)
        self.references = references
        self.encoding = encoding
        self.word = start
        self.wave_size = gpu.wave_size
        self.is_dual = encoding.name.startswith("vopd")
        # Fields that lie on the same bits share a register number. Scalar ones get the lowest.
        fields = sorted(encoding.fields.values(), key=lambda field: field.first)
        places = list(dict.fromkeys(field.bits.low for field in fields if field.bits))
        self.numbers = {
            name: (16 if len(places) < 6 else 8) * (places.index(field.bits.low) + 1)
            for name, field in encoding.fields.items()
            if field.bits
        }

    def at(self, word: int, wave_size: int = 0) -> Prober:
        other = copy.copy(self)
        other.word, other.wave_size = word, wave_size or self.wave_size
        return other

    def text(self, word: int, literal: int = LITERAL) -> str:
        """Returns LLVM's text, or "" if it rejects the word. Dual issue gives one half."""
        code = word.to_bytes(self.encoding.size, "little") + literal.to_bytes(4, "little")
        text = self.references[self.wave_size].disassemble(code)[0]
        return text.split(" :: ")[-self.encoding.name.endswith("_y")] if self.is_dual else text

    def valid_text(self, word: int, literal: int = LITERAL) -> str:
        """Returns LLVM's text, or "" if it flags the word or sees another instruction in it."""
        text, usual = self.text(word, literal=literal), self.text(self.word)
        same = text.split()[:1] == usual.split()[:1]
        # With stray bits, LLVM falls back to a twin that knows nothing of register halves.
        same &= not any(f"{name}," in f"{text},".replace(" ", ",") for name in HALF.findall(usual))
        return text if same and not is_flagged(text) else ""

    def fitted_text(self, word: int) -> str:
        """Returns a valid word's text, having cleared an address that it has no use for."""
        last = self.encoding.fields.get("nsa4") if self.encoding.name == "vimage" else None
        if last and last.bits and not self.valid_text(word):
            return self.valid_text(last.bits.write(word, 0))
        return self.valid_text(word)

    def samples(self) -> Iterator[int]:
        """Yields words for the opcode, starting with those that use the most fields."""
        encoding = self.encoding
        choices = []
        for name, field in encoding.fields.items():
            # VOP3's scalar destinations lie on other fields' bits, and keep what those hold.
            if field.bits and name != "scalar_dst" and field.role != "sdst":
                number = self.numbers[name] // field.scale
                values = [FIRST_VGPR_CODE + number] if field.bits.high - field.bits.low == 8 else []
                values += [number] if "nsa" in name and "mimg" in encoding.name else [number, 0]
                values += [0x7E] if name == "vdst" else []
                choices.append([field.bits.write(0, value) for value in values])
        required = REQUIRED_BITS[self.generation.name]
        for extra in required.get(encoding.name) or required.get(encoding.name.split("_")[0], [0]):
            for choice in itertools.product(*choices):
                word = extra
                for part in choice:
                    word |= part
                yield self.word | word

    def learn(self) -> Form | None:
        word = next((w for w in self.samples() if (t := self.text(w)) and not is_flagged(t)), None)
        if word is None:
            return None
        mnemonic = self.text(word).split()[0]
        if dim := self.encoding.modifiers.get("dim"):  # find the one that shows most addresses
            if "cmpswap" in mnemonic:
                word = self.encoding.modifiers["dmask"].write(word, 3)
            shapes = (word, *(dim.write(word, value) for value in range(8)))
            word = max(shapes, key=lambda shape: self.text(shape).count(","))
        self.word = word
        is_extended = re.search("dpp|sdwa", self.encoding.name)
        if is_extended and not re.search("row_mask|dpp8|src0_sel", self.text(word)):
            return None
        slots = self.slots(mnemonic)
        widest = self.at(word, 64) if "swmmac" in mnemonic else self  # it has more index keys
        modifiers = widest.modifiers(slots)
        fixed = widest.fixed(slots, modifiers)
        opcode, name = (
            self.encoding.opcode.read(word),
            canonical_name(mnemonic, self.generation.name),
        )
        return Form(self.encoding, opcode, mnemonic, slots, modifiers, fixed, name)

    def tokens(self, text: str) -> list[Token]:
        tokens: list[Token] = []
        for match in OPERAND.finditer(re.sub(r"(?<!,) a16(?!,)", " ", text)):
            if match["file"]:
                first = int(match["only"] or match["first"])
                dwords = int(match["last"] or first) - first + 1
                name = self.field_holding(match["file"], first, tokens)
            elif match[0].startswith("vcc"):
                name, dwords = "vcc", 1 if match[0] == "vcc_lo" else 2
            else:
                name, dwords = "literal", 1
            tokens.append(
                Token(name, dwords, bool(match["half"]), text.count(" ", 0, match.start()))
            )
        return tokens

    def field_holding(self, file: str, number: int, earlier: list[Token]) -> str:
        code = number + (0 if file == "s" else FIRST_VGPR_CODE)
        fields = self.encoding.fields.items()
        names = [name for name, field in fields if field.code(self.word) == code]
        return next((name for name in names if name not in [t.field for t in earlier]), names[0])

    def slots(self, mnemonic: str) -> tuple[Slot, ...]:
        placed = self.register_slots(mnemonic)
        if self.encoding.name == "scratch":  # an address may have a base or a VGPR, but not both
            for mask, value in self.encoding.fields["addr"].sized_by:
                placed = self.at(self.word & ~mask | value).register_slots(mnemonic) | placed
        for name, bits in self.encoding.immediates.items():
            if not self.operand_bits(tuple(placed.values())) & bits.mask:
                placed |= self.immediate(name, bits)
        slots = [placed[place] for place in sorted(placed)]
        if mnemonic == "v_dual_cndmask_b32":
            slots.append(Slot("src", "vcc", "b32", "s", ("unwritten",)))
        return tuple(slots)

    def register_slots(self, mnemonic: str) -> dict[int, Slot]:
        tokens = self.tokens(self.text(self.word))
        wide = tokens if self.is_dual else self.tokens(self.at(self.word, 64).text(self.word))
        return {
            token.place: self.slot(mnemonic, index, token, other.dwords)
            for index, (token, other) in enumerate(zip(tokens, wide, strict=True))
        }

    def slot(self, mnemonic: str, index: int, token: Token, wave64_dwords: int) -> Slot:
        field = self.encoding.fields[token.field]
        role, traits = field.role, self.traits(mnemonic, token)
        if token.field == "vcc" and index < 2:
            role = ("dst", "sdst")[index]
        elif field.returned_if and "_atomic_" in mnemonic:
            traits += ("returns", "compares") if "cmpswap" in mnemonic else ("returns",)
        elif field.returned_if and "_store" not in mnemonic:
            role = "dst"
        accepts = self.accepts(field, token)
        kind = f"b{32 * token.dwords}"
        if field.bits and "l" in accepts:
            kind = self.constant_type(field.bits, token)
        elif token.field == "literal" and self.spelled(token, self.word, 1) != "1":
            kind = "k32"
        elif token.half or "c" in accepts:
            kind = self.inline_type(field, token)
        if wave64_dwords != token.dwords:
            wide = self.at(self.word, 64).inline_type(field, token._replace(dwords=wave64_dwords))
            kind += f"/{wide}" if "c" in accepts else f"/b{32 * wave64_dwords}"
        return Slot(role, token.field, kind, accepts, traits, self.sizes(field, token))

    def accepts(self, field: Field, token: Token) -> str:
        if field.bits is None:
            return "l" if field.first == LITERAL_CODE else "s"
        letters = ""
        for letter, (code, spelling) in OPERAND_KINDS.items():
            word = field.with_code(self.word, code)
            if word is not None and (letter != "l" or self.has_room_for_literal(token)):
                word |= 1 << field.agpr_if if field.agpr_if and letter == "a" else 0
                letters += letter if re.fullmatch(spelling, self.spelled(token, word)) else ""
        if letters == "v" and field.agpr_if and self.encoding.name != "mai":
            return "va"  # LLVM's disassembler misses some atomics that its assembler writes
        return letters or "v"  # a dual-issue destination cannot hold every number

    def has_room_for_literal(self, token: Token) -> bool:
        """LLVM decodes some literals that cannot be, and crashes on others."""
        size = self.encoding.size
        if size >= 12 or token.dwords > 2 or "_barrier_" in self.text(self.word):
            return False
        if re.search("sdwa|mubuf|mtbuf", self.encoding.name):
            return False
        return size == 4 or self.generation.features.supports_wgp

    def spelled(self, token: Token, word: int, literal: int = LITERAL) -> str:
        """Returns what stands in the token's place in another word's text."""
        words = self.valid_text(word, literal).split(" ")
        return words[token.place].strip(",") if len(words) > token.place else ""

    def constant_type(self, bits: Bits, token: Token) -> str:
        word = bits.write(self.word, LITERAL_CODE)
        for kind in CONSTANT_TYPES:
            if kind.endswith("64") == (token.dwords == 2) and all(
                self.spelled(token, word, value)
                == operand_text(Operand(Kind.LITERAL, value), kind, {})
                for value in TELLING_LITERALS
            ):
                return kind
        raise SystemExit(f"no known type fits {token.field} of {self.text(self.word)}")

    def inline_type(self, field: Field, token: Token) -> str:
        """Returns the type of an operand that takes no literal."""
        one, inverse = (
            self.spelled(token, field.with_code(self.word, code) or self.word)
            for code in (INLINE_ONE_POINT_ZERO, INLINE_INVERSE_TWO_PI)
        )
        if one == "0x3c00":
            return "i16"
        if token.half:
            return "f16" if one == "1.0" else "b16"
        is_double = len(inverse) > len("0.15915494")
        if token.dwords == 2:
            return "b64" if is_double else "pk_b64"
        return f"{'f' if is_double else 'b'}{32 * token.dwords}"

    def traits(self, mnemonic: str, token: Token) -> tuple[str, ...]:
        traits = ["half"] if token.half else []
        before = self.text(self.word)
        for name, position in self.encoding.fields[token.field].modifiers.items():
            word = self.word ^ 1 << position
            if self.token_bits() >> position & 1 or self.valid_text(word) in ("", before):
                continue
            spelled = self.spelled(token, word)
            if name in ("abs", "neg_high") and spelled.startswith("|") != (name == "abs"):
                continue
            if name == "high" and not self.selects_half(mnemonic, token, word):
                continue
            traits += [name, "sext"] if name == "neg" and spelled.startswith("sext") else [name]
        return tuple(traits)

    def selects_half(self, mnemonic: str, token: Token, word: int) -> bool:
        """Whether the op_sel bit that `word` flips does so. Some opcodes keep other flags there."""
        if token.half or "vop3p" in self.encoding.name:
            return "index_key" not in self.text(word)
        names_halves = self.generation.name in ("gfx11", "gfx12")
        return not names_halves and not re.match("v_permlane|v_cvt_sr", mnemonic)

    def token_bits(self) -> int:
        mask = 0
        for token in self.tokens(self.text(self.word)):
            mask |= self.encoding.fields[token.field].mask
        return mask

    def sizes(self, field: Field, token: Token) -> str:
        if not field.sized_by:
            return ""
        starts = [self.word]
        if dim := self.encoding.modifiers.get("dim"):  # in some, LLVM does not work sizes out
            starts += [dim.write(self.word, value) for value in range(8)]
            starts += [self.encoding.modifiers["a16"].write(starts[1], 1)]
        digits = max((self.sizes_from(w, field, token) for w in starts), key=lambda d: len(set(d)))
        return digits if len(set(digits)) > 1 else ""

    def sizes_from(self, start: int, field: Field, token: Token) -> str:
        digits = ""
        for index in range(1 << len(field.sized_by)):
            word = start
            for position, (mask, value) in enumerate(field.sized_by):
                if index >> position & 1:
                    word = word & ~mask | value
                elif word & mask == value:
                    word ^= mask & -mask
            text = self.fitted_text(word)
            found = [other.dwords for other in self.tokens(text) if other.field == token.field]
            digits += SIZE_DIGITS[sum(found)] if text else NO_SIZE
        return digits

    def immediate(self, name: str, bits: Bits) -> dict[int, Slot]:
        """Returns an immediate's slot by position in the text, if the opcode has it."""
        values = [value & bits.read(-1) for value in TELLING_IMMEDIATES]
        texts = {value: self.valid_text(bits.write(self.word, value)) for value in values}
        texts = {value: text for value, text in texts.items() if text}
        is_modifier = any(f" {name}:" in text for text in texts.values())
        if len(set(texts.values())) < 2 or is_modifier:
            return {}
        for style, write in self.dialect.immediate_styles.items():
            matches = [
                re.search(rf" {re.escape(write(value))}(,| |$)" if write(value) else "$", text)
                for value, text in texts.items()
            ]
            if all(matches) and matches[1]:
                place = matches[1].string.count(" ", 0, matches[1].start() + 1)
                return {place if matches[1][0] else place + 1: Slot(IMMEDIATE, name, style)}
        raise SystemExit(f"no known style writes {texts}")

    def modifiers(self, slots: tuple[Slot, ...]) -> tuple[Modifier, ...]:
        found: list[Modifier] = []
        for name, bits in self.encoding.modifiers.items():
            if name == "op_sel":
                found += filter(None, map(self.bit_list, BIT_LISTS))
            elif not self.operand_bits(slots) & bits.mask and (style := self.style(name, bits)):
                found.append(Modifier(name, "" if style == name else style))
        if re.search(r" lds\b", self.text(self.word)):  # where it is required, it comes earlier
            found.sort(key=lambda modifier: modifier.name not in ("offset", "lds"))
        return tuple(found)

    def style(self, name: str, bits: Bits) -> str | None:
        """Returns the style in which LLVM writes a modifier, if the opcode has it."""
        patterns = self.encoding.patterns
        value = {"dpp_ctrl": 0x151, "policy": 6, "source_byte": 1, "byte_sel": 1}.get(name)
        value = value or min(3, bits.read(bits.mask >> 1) or 1)
        word = bits.write(self.word, value)
        if len(patterns) > 1 and bits.mask & patterns[1].mask:
            word = self.word & ~patterns[1].mask | patterns[1].value
        text, at_zero = self.fitted_text(word) + " ", self.valid_text(bits.write(word, 0)) + " "
        for style in (name, *STYLES.get(name, ())):
            if f" {self.dialect.modifier_text(style, value)} " in text:
                is_always_shown = f" {name}:0x0 " in at_zero
                if style != "hex_offset" or not is_always_shown:
                    return style
        return None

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
        """Returns the bits that are not ignored, and yet have no other valid value."""
        encoding, usual = self.encoding, self.text(self.word)
        if self.is_dual:
            candidates = encoding.fields["src1"].mask  # the rest are in use, or the other half's
        else:
            candidates = (1 << 8 * encoding.size) - 1 & ~encoding.patterns[0].mask
        candidates &= ~(self.operand_bits(slots) | encoding.opcode.mask)
        if usual.startswith("v_cmpx") and "vdst" in encoding.fields:
            candidates &= ~encoding.fields["vdst"].mask  # LLVM 15 wrote 0 there, and now wants EXEC
        explained = {position for modifier in modifiers for position in modifier.bits}
        for slot in slots:
            if slot.role != IMMEDIATE:
                field = encoding.fields[slot.field]
                if field.agpr_if and slot.accepts.startswith("va"):
                    candidates &= ~(1 << field.agpr_if)
                explained |= {field.modifiers.get(trait) for trait in slot.traits}
                explained |= {c.mask.bit_length() - 1 for c in field.sized_by if slot.sizes}
        mask = 0
        for position in range(8 * encoding.size):
            bit = 1 << position & candidates
            text = self.text(self.word ^ bit) or self.fitted_text(self.word ^ bit)
            if "row_newbcast" in usual and is_flagged(text):
                text = ""
            in_modifier = any(
                not m.bits and encoding.modifiers[m.name].mask & bit for m in modifiers
            )
            if not text or (text != usual and not in_modifier and position not in explained):
                mask |= bit
        return Pattern(mask, self.word & mask)
