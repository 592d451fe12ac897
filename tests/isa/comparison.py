"""Compares the decoder and the disassembler with LLVM's, on random words of every opcode.

For a longer sweep than the tests': python -m tests.isa.comparison SAMPLES [GPU...]
"""

import math
import random
import re
import sys
from typing import NamedTuple

from scripts.llvm_reference import LlvmDisassembler, assemble_all, is_flagged
from softwave.isa.decoder import Decoder, UnknownInstruction
from softwave.isa.disassembler import Disassembler
from softwave.isa.forms import opcode_table
from softwave.targets import GPUS, find_gpu
from tests.isa.random_words import random_code, wild_code

MAX_TRIES = 2000
# Sources that only a pixel shader can read, and that the decoder leaves unknown.
GRAPHICS_SOURCES = re.compile("src_pops_exiting_wave_id|src_lds_direct")


class Dispute(NamedTuple):
    raw: bytes
    ours: str
    theirs: str


def valid_samples(gpu, wave_size, count, rng):
    """`count` instructions of every form."""
    decoder = Decoder(gpu, wave_size)
    for form in opcode_table(gpu):
        if form.encoding.name.startswith("vopd") and wave_size == 64:
            continue
        found = 0
        for _ in range(MAX_TRIES * count):
            try:
                instruction = decoder.decode(_code_of(form, gpu, rng), 0, 0)
            except UnknownInstruction:
                continue
            if form in decoder.forms(instruction):
                yield instruction
                if (found := found + 1) == count:
                    break
        else:
            raise AssertionError(f"no word decodes as {form.mnemonic} in {form.encoding.name}")


def _code_of(form, gpu, rng):
    code = random_code(form, rng)
    if form.encoding.name == "vopd_y":  # the other half needs an opcode that exists
        (first,) = (e for e in opcode_table(gpu).encodings if e.second_half)
        word = first.opcode.write(int.from_bytes(code, "little"), rng.randrange(14))
        return word.to_bytes(len(code), "little")
    return code


def differences(gpu, wave_size, samples, seed=0):
    """Where LLVM writes an instruction differently, or knows one that softwave does not."""
    rng, table = random.Random(seed), opcode_table(gpu)
    codes = [instruction.raw for instruction in valid_samples(gpu, wave_size, samples, rng)]
    for encoding in table.encodings:
        for opcode in range(encoding.opcode.read(-1) + 1):
            codes += [wild_code(encoding, opcode, rng) for _ in range(samples)]

    decoder, disassembler = Decoder(gpu, wave_size), Disassembler(gpu, wave_size)
    reference = LlvmDisassembler(gpu.target, wave_size)
    disputes, agreed, seen = [], set(), set()
    for code, (theirs, size) in zip(codes, reference.disassemble_all(codes), strict=True):
        try:
            instruction = decoder.decode(code, 0, 0)
        except UnknownInstruction:
            if theirs and not GRAPHICS_SOURCES.search(theirs):
                disputes.append(Dispute(code[:size], "", theirs))
            continue
        ours = disassembler.text(instruction)
        mnemonics = {form.mnemonic for form in decoder.forms(instruction)}
        seen |= mnemonics
        if len(instruction.raw) == size and reference.same_text(ours, theirs):
            agreed |= mnemonics
        else:
            disputes.append(Dispute(instruction.raw, ours, theirs))
    lost = _settle(disputes, gpu, wave_size)
    return [f"{name} never agrees" for name in sorted(seen - agreed)] + [
        f"{raw.hex(' ')}\n  ours: {ours}\n  LLVM: {theirs}" for raw, ours, theirs in lost
    ]


def _settle(disputes, gpu, wave_size):
    """Those in which softwave is wrong, by the verdict of LLVM's assembler.

    LLVM's disassembler accepts words that are no instruction, and misreads a few that are.
    """
    texts = ["" if is_flagged(text) else text for _, *both in disputes for text in both]
    codes = assemble_all(gpu.target, wave_size, texts)
    for dispute, *both in zip(disputes, codes[::2], codes[1::2], strict=True):
        ours, theirs = (_bits_apart(code, dispute.raw) for code in both)
        if theirs == 0 or (dispute.ours and theirs <= ours and theirs < math.inf):
            yield dispute


def _bits_apart(code, other):
    if len(code) != len(other):
        return math.inf
    return (int.from_bytes(code) ^ int.from_bytes(other)).bit_count()


if __name__ == "__main__":
    failed = False
    for gpu in map(find_gpu, sys.argv[2:]) if sys.argv[2:] else GPUS:
        for wave_size in gpu.generation.wave_sizes:
            lines = differences(gpu, wave_size, int(sys.argv[1]), seed=1)
            print(*lines, f"{gpu.target}, wave{wave_size}: {len(lines)} differences", sep="\n")
            failed |= bool(lines)
    sys.exit(failed)
