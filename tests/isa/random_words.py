"""Seeded random machine code: for a row of the opcode table, or for any opcode at all."""

import random

from softwave.isa.encoding import FIRST_VGPR_CODE, LITERAL_CODE
from softwave.isa.forms import IMMEDIATE
from softwave.isa.operands import operand_mask
from softwave.isa.registers import EXEC_LO

REGISTERS = range(FIRST_VGPR_CODE, FIRST_VGPR_CODE + 256)
CODES = {
    "v": [*REGISTERS, *REGISTERS[::2]],
    "a": REGISTERS[::2],
    "s": [*range(0, 104, 4), *range(0, 100, 3), *range(100, 128), *range(235, 239), 251, 252, 253],
    "c": [*range(128, 209, 4), 193, *range(240, 249)],
    "l": [LITERAL_CODE],
}
USUAL_VALUES = {"dpp_ctrl": 0x151, "dst_sel": 6, "dmask": 1}  # all that some opcodes allow
LITERALS = (0, 64, 65, 0x3118, 0x3C00, 0x3E22, 0xBF80, 0xFFF0, 0x3E22F983, 0xBFF00000, 0xFFFFFFF0)


def random_code(form, rng: random.Random) -> bytes:
    """Usually a valid instruction, followed by a literal in case it takes one."""
    encoding = form.encoding
    word = rng.getrandbits(8 * encoding.size)
    if rng.random() < 0.5:
        word &= _bits_in_use(form)
    for slot in form.slots:
        if slot.role == IMMEDIATE:
            if rng.random() < 0.5:
                word = encoding.immediates[slot.field].write(word, rng.randrange(140))
            continue
        field = encoding.fields[slot.field]
        word = field.with_code(word, rng.choice(CODES[rng.choice(slot.accepts)])) or word
        for mask, value in field.sized_by:
            if rng.random() < 0.2:
                word = word & ~mask | value
    for modifier in form.modifiers:
        if not modifier.bits and rng.random() < 0.2:
            word = encoding.modifiers[modifier.name].write(word, 0)
        elif modifier.name == "dpp_ctrl" and rng.random() < 0.7:
            word = encoding.modifiers["dpp_ctrl"].write(word, rng.randrange(0x100, 0x170))
    if form.name.startswith("v_cmpx") and "vdst" in encoding.fields and rng.random() < 0.8:
        word = encoding.fields["vdst"].bits.write(word, EXEC_LO.number)
    word = word & ~form.fixed.mask | form.fixed.value
    return _finish(encoding, form.opcode, word, rng)


def _bits_in_use(form) -> int:
    encoding, mask = form.encoding, 0
    if encoding.name.startswith("vopd"):  # the other half uses the rest
        return -1
    for slot in form.slots:
        if slot.role == IMMEDIATE:
            mask |= encoding.immediates[slot.field].mask
        else:
            mask |= operand_mask(slot, encoding.fields[slot.field])
    for name, _, bits in form.modifiers:
        mask |= sum(1 << bit for bit in bits if bit) if bits else encoding.modifiers[name].mask
    return mask


def wild_code(encoding, opcode: int, rng: random.Random) -> bytes:
    """Owes nothing to the table. Sparse words are likelier to be valid."""
    word = -1
    for _ in range(rng.randint(1, 5)):
        word &= rng.getrandbits(8 * encoding.size)
    for field in encoding.fields.values():
        if field.role == "src" and rng.random() < 0.4:
            word = field.with_code(word, rng.choice(CODES["a"])) or word
    for name, bits in encoding.modifiers.items():
        if name in USUAL_VALUES and rng.random() < 0.5:
            word = bits.write(word, USUAL_VALUES[name])
    if rng.random() < 0.5:  # these bits are set by default
        for field in encoding.fields.values():
            word |= (
                1 << field.modifiers["high_for_high"] if "high_for_high" in field.modifiers else 0
            )
    return _finish(encoding, opcode, word, rng)


def _finish(encoding, opcode: int, word: int, rng: random.Random) -> bytes:
    mask, value = rng.choice(encoding.patterns)
    word = encoding.opcode.write(word & ~mask | value, opcode)
    literal = rng.choice(LITERALS) if rng.random() < 0.5 else rng.getrandbits(32)
    return word.to_bytes(encoding.size, "little") + literal.to_bytes(4, "little")
