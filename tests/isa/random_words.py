"""Seeded random machine code for each row of the opcode table."""

import random

from softwave.isa.encoding import FIRST_VGPR_CODE, LITERAL_CODE
from softwave.isa.forms import IMMEDIATE

CODES = {
    "v": range(FIRST_VGPR_CODE, FIRST_VGPR_CODE + 256),
    "s": [*range(0, 104, 4), *range(0, 106, 3), *range(106, 128), *range(235, 239), 251, 252, 253],
    "c": [*range(128, 209, 4), *range(240, 249)],
    "l": [LITERAL_CODE],
}
LITERALS = (0, 64, 65, 0x3118, 0x3C00, 0x3E22, 0xBF80, 0xFFF0, 0x3E22F983, 0xBFF00000, 0xFFFFFFF0)
DPP_CONTROLS = [*range(0, 256, 7), *range(0x101, 0x130, 2), 0x140, 0x141, *range(0x150, 0x170)]


def random_code(form, rng: random.Random) -> bytes:
    """Usually a valid instruction, followed by a literal in case it takes one."""
    encoding = form.encoding
    word = rng.getrandbits(8 * encoding.size)
    for slot in form.slots:
        if slot.role == IMMEDIATE:
            if rng.random() < 0.5:
                word = encoding.immediates[slot.field].write(word, rng.randrange(140))
        elif (field := encoding.fields[slot.field]).bits and not field.first:
            word = field.bits.write(word, rng.choice(CODES[rng.choice(slot.accepts)]) // field.scale)
    for name, bits in encoding.modifiers.items():
        if name == "dpp_ctrl":
            word = bits.write(word, rng.choice(DPP_CONTROLS))
        elif rng.random() < 0.2:
            word = bits.write(word, 0)
    for mask, value in (form.fixed, rng.choice(encoding.patterns)):
        word = word & ~mask | value
    word = encoding.opcode.write(word, form.opcode)
    literal = rng.choice(LITERALS) if rng.random() < 0.5 else rng.getrandbits(32)
    return word.to_bytes(encoding.size, "little") + literal.to_bytes(4, "little")
