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
# What only a pixel shader can do, and the decoder leaves unknown: two sources, and a compressed
# export that leaves out a pair of channels.
GRAPHICS_ONLY = re.compile("src_pops_exiting_wave_id|src_lds_direct|^exp .* off.* compr")


class Dispute(NamedTuple):
    raw: bytes
    ours: str
    theirs: str
    mnemonics: frozenset[str] = frozenset()


def valid_samples(gpu, wave_size, count, rng, mnemonics=None):
    """`count` instructions of every form, or of those with these mnemonics."""
    decoder = Decoder(gpu, wave_size)
    for form in opcode_table(gpu):
        if form.encoding.name.startswith("vopd") and wave_size == 64:
            continue
        if mnemonics is not None and form.mnemonic not in mnemonics:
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
    lost, never_agreed = _compare(codes, gpu, wave_size)
    if never_agreed:  # few random words of these are valid
        more = valid_samples(gpu, wave_size, 50, rng, never_agreed)
        more_lost, never_agreed = _compare([each.raw for each in more], gpu, wave_size)
        lost += more_lost
    return [f"{name} never agrees" for name in sorted(never_agreed)] + [
        f"{raw.hex(' ')}\n  ours: {ours}\n  LLVM: {theirs}" for raw, ours, theirs, _ in lost
    ]


def _compare(codes, gpu, wave_size):
    decoder, disassembler = Decoder(gpu, wave_size), Disassembler(gpu, wave_size)
    reference = LlvmDisassembler(gpu.target, wave_size)
    disputes, agreed, seen = [], set(), set()
    for code, (theirs, size) in zip(codes, reference.disassemble_all(codes), strict=True):
        try:
            instruction = decoder.decode(code, 0, 0)
        except UnknownInstruction:
            if theirs and not GRAPHICS_ONLY.search(theirs):
                disputes.append(Dispute(code[:size], "", theirs))
            continue
        ours = disassembler.text(instruction)
        mnemonics = frozenset(form.mnemonic for form in decoder.forms(instruction))
        seen |= mnemonics
        if len(instruction.raw) == size and reference.same_text(ours, theirs):
            agreed |= mnemonics
        else:
            disputes.append(Dispute(instruction.raw, ours, theirs, mnemonics))

    # LLVM's disassembler accepts words that are no instruction, and misreads a few that are. So its
    # assembler decides: softwave loses where LLVM's text comes at least as close to the word.
    texts = [text for dispute in disputes for text in (dispute.ours, dispute.theirs)]
    codes = assemble_all(
        gpu.target, wave_size, ["" if is_flagged(text) else text for text in texts]
    )
    lost = []
    for dispute, *both in zip(disputes, codes[::2], codes[1::2], strict=True):
        ours, theirs = (_bits_apart(code, dispute.raw) for code in both)
        if not reference.is_release and ours <= theirs and ours < math.inf:
            agreed |= dispute.mnemonics  # the assembler is the newer of the two
        elif theirs == 0 or (dispute.ours and theirs <= ours and theirs < math.inf):
            lost.append(dispute)
    return lost, seen - agreed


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
