"""Compares softwave's disassembler with LLVM's over all the GPU code in some files.

    python scripts/compare_disassembly.py --gpu gfx1151 [--mnemonics FILE] FILE...

A file is a code object, a bundle, an executable, a library, or a wheel or zip archive of those.
The exit code is 1 if any instruction is written differently, if any has no semantics, or if there
was no code to compare.
"""

from __future__ import annotations

import argparse
import sys
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from llvm_reference import LlvmDisassembler, llvm_version

from softwave.codeobject.bundle import find_code_objects
from softwave.codeobject.code_object import CodeObject
from softwave.codeobject.target_id import NoCodeForGpu
from softwave.errors import SoftwaveError
from softwave.isa.decoder import MAX_INSTRUCTION_BYTES, Decoder, UnknownInstruction
from softwave.isa.disassembler import Disassembler
from softwave.lift.semantics import support
from softwave.targets import Gpu, find_gpu

MAX_DIFFERENCES_SHOWN = 40


class Comparison:
    """Of the code of one wave size. Each distinct instruction is compared once."""

    def __init__(self, gpu: Gpu, wave_size: int) -> None:
        self._decoder = Decoder(gpu, wave_size)
        self._disassembler = Disassembler(gpu, wave_size)
        self._reference = LlvmDisassembler(gpu.target, wave_size)
        self.counts: dict[bytes, int] = {}
        self.names: dict[bytes, tuple[str, ...]] = {}
        self.differences: list[str] = []
        self.unchecked = 0

    def add(self, code: bytes) -> None:
        counts, offset = self.counts, 0
        while offset < len(code):
            for size in (4, 8, 12):  # no instruction starts with a shorter one
                if (raw := code[offset : offset + size]) in counts:
                    break
            else:
                raw = self._compare(code[offset : offset + MAX_INSTRUCTION_BYTES])
            if raw:
                counts[raw] = counts.get(raw, 0) + 1
            offset += len(raw) or 4

    def _compare(self, window: bytes) -> bytes:
        """Returns the instruction's bytes, or none where softwave sees no instruction."""
        theirs, size = self._reference.disassemble(window)
        try:
            instruction = self._decoder.decode(window, 0, 0)
        except UnknownInstruction:
            ours, raw = "", b""
        else:
            ours, raw = self._disassembler.text(instruction), instruction.raw
            self.names[raw] = tuple(half.name for half in instruction.halves or (instruction,))
        if raw and not theirs:  # from an older compiler, which filled unused fields differently
            self.unchecked += 1
        elif not raw or len(raw) != size or not self._reference.same_text(ours, theirs):
            shown = window[: max(size, len(raw), 4)].hex(" ")
            self.differences.append(f"{shown}\n  softwave: {ours}\n  LLVM:     {theirs}")
        return raw


def contents(path: Path) -> Iterator[bytes]:
    if path.suffix in (".whl", ".zip"):
        with zipfile.ZipFile(path) as archive:
            yield from map(archive.read, archive.namelist())
    else:
        yield path.read_bytes()


def code_objects(paths: list[Path], gpu: Gpu) -> Iterator[CodeObject]:
    for path in paths:
        for data in contents(path):
            try:
                yield from find_code_objects(data, gpu)
            except NoCodeForGpu:
                continue


def functions(code_object: CodeObject, gpu: Gpu) -> Iterator[tuple[int, bytes]]:
    """The wave size and the code of each. Only kernels state a wave size; callees share it."""
    sizes = {name: kernel.descriptor.wave_size for name, kernel in code_object.kernels.items()}
    usual = next(iter(sizes.values()), gpu.wave_size)
    for address, size, name in code_object.functions:
        yield sizes.get(name, usual), code_object.read(address, size)


def without_semantics(names: Iterable[str]) -> Iterator[str]:
    """Each with the reason."""
    for name in names:
        try:
            if (how := support(name)).status == "refused":
                yield f"{name} is refused: {how.note}"
        except KeyError:
            yield f"{name} has no semantics"


def compare(paths: list[Path], gpu: Gpu, mnemonics: Path | None) -> bool:
    comparisons = {size: Comparison(gpu, size) for size in gpu.generation.wave_sizes}
    objects = kernels = 0
    for code_object in code_objects(paths, gpu):
        objects, kernels = objects + 1, kernels + len(code_object.kernels)
        for wave_size, code in functions(code_object, gpu):
            comparisons[wave_size].add(code)

    uses: Counter[str] = Counter()
    counts, differences = [], []
    for comparison in comparisons.values():
        counts += comparison.counts.values()
        differences += comparison.differences
        for raw, count in comparison.counts.items():
            for name in comparison.names[raw]:
                uses[name] += count
    if mnemonics:
        mnemonics.write_text("".join(f"{name} {count}\n" for name, count in uses.most_common()))
    lacking = list(without_semantics(sorted(uses)))
    for problem in differences[:MAX_DIFFERENCES_SHOWN] + lacking:
        print(problem)
    if unchecked := sum(comparison.unchecked for comparison in comparisons.values()):
        print(f"{unchecked} distinct instructions are known to softwave but not to LLVM")
    print(
        f"{gpu.target}: {objects} code objects, {kernels} kernels, {sum(counts)} instructions "
        f"({len(counts)} distinct, {len(uses)} names); "
        f"{len(differences)} differ from LLVM {llvm_version()}, {len(lacking)} cannot be run"
    )
    return bool(counts) and not differences and not lacking


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gpu", default="gfx1151")
    parser.add_argument("--mnemonics", type=Path, help="writes each name found, with its count")
    parser.add_argument("files", nargs="+", type=Path)
    arguments = parser.parse_args()
    try:
        agreed = compare(arguments.files, find_gpu(arguments.gpu), arguments.mnemonics)
    except (SoftwaveError, OSError, zipfile.BadZipFile) as error:
        sys.exit(str(error))
    sys.exit(not agreed)


if __name__ == "__main__":
    main()
