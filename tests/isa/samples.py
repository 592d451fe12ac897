"""Valid instructions for every row of a GPU's opcode table, with seeded random operands."""

import random
from collections.abc import Iterator
from contextlib import suppress

from softwave.isa.decoder import Decoder, UnknownInstruction
from softwave.isa.forms import Form, opcode_table
from softwave.isa.instruction import Instruction
from softwave.targets import GPUS, Gpu
from tests.isa.random_words import random_code

SUBTARGETS = [(gpu, wave_size) for gpu in GPUS for wave_size in gpu.generation.wave_sizes]
_ATTEMPTS = 2000


def samples_of(form: Form, decoder: Decoder, rng: random.Random) -> Iterator[Instruction]:
    for _ in range(_ATTEMPTS):
        with suppress(UnknownInstruction):
            code = random_code(form, rng)
            inst = decoder.decode(code, 0, 0)
            if form in decoder.forms(inst):  # a random source may have made it DPP or SDWA
                yield inst


def forms_of(gpu: Gpu, wave_size: int) -> list[Form]:
    """Dual issue exists only in wave32."""
    forms = opcode_table(gpu)
    return [form for form in forms if wave_size == 32 or not form.encoding.name.startswith("vopd")]
