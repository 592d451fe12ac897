"""Each reader of ours: how to make a damaged input for it, and everything that it does with one.

Where a command reads the input, the command runs, as that is where a user meets the error.
"""

import functools
import io
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import softwave
from softwave.backends.cpu.host import find_host
from softwave.backends.cpu.translation import Recipe, program_for
from softwave.backends.cuda import translation as cuda
from softwave.backends.tiers import Tier
from softwave.cli import main
from softwave.cli.rocprof_inputs import read_jobs
from softwave.codeobject.bundle import find_code_objects
from softwave.codeobject.code_object import CodeObject
from softwave.codeobject.notes import read_notes
from softwave.isa.disassembler import Disassembler
from softwave.isa.forms import opcode_table
from softwave.lift.variant import variant_for
from softwave.report.findings import read_suppressions
from softwave.targets import GPUS, find_gpu
from softwave.toolchain import assemble, compile_code_object
from softwave.toolchain.bundles import fat_binary
from tests.codeobject.compressed import METHODS, compressed
from tests.fuzz.mutations import damaged_bytes, damaged_json, damaged_text
from tests.isa.random_words import random_code, wild_code

ROOT = Path(__file__).parents[2]
GPU = find_gpu("gfx1151")
_VARIANT = b"""base = "gfx1151"\nname = "A small one"\ncompute_units = 16\nclock_mhz = 2000
memory_gib = 0.5\nmemory_clock_mhz = 1000\nmemory_bus_bits = 128\n"""
_SUPPRESSIONS = b"# known\nrace reduce*\n* vendor/lib.h:12  # theirs\nuninitialised\n"
_COUNTERS = b"# all\npmc: SQ_WAVES, FETCH_SIZE\nrange: 1 : 4\ngpu: 0 1\nkernel: add fill\n"
_JOBS = b"""{"jobs": [{"pmc": ["SQ_WAVES"], "kernel_include_regex": "a.d",
"kernel_exclude_regex": "", "kernel_iteration_range": "[1, [3-5]]"}]}"""
_KERNEL = """.text\n.globl k\n.p2align 8\n.type k,@function\nk:\n.fill 24, 4, 0xbf800000
s_endpgm\n.size k, .-k\n.rodata\n.p2align 6\n.amdhsa_kernel k\n.amdhsa_next_free_vgpr 256
.amdhsa_next_free_sgpr 96\n{}\n.end_amdhsa_kernel"""


class Reader(NamedTuple):
    suffix: str
    make: Callable[[random.Random], bytes]
    read: Callable[[Path], object]  # returns, or raises a SoftwaveError


def _command(*words: str | Path) -> None:
    errors = io.StringIO()
    with redirect_stdout(io.TextIOWrapper(io.BytesIO())), redirect_stderr(errors):
        status = main(list(map(str, words)))
    if status:
        raise softwave.SoftwaveError(errors.getvalue())


@functools.cache
def _sample() -> bytes:
    return compile_code_object(ROOT / "tests/codeobject/sample.hip", GPU)


def _damaged_bundle(rng: random.Random) -> bytes:
    plain = fat_binary({"gfx1151": _sample(), "gfx90a:xnack+": _sample()})
    packed = compressed(plain, rng.randint(1, 3), rng.choice(list(METHODS)))
    return damaged_bytes(rng.choice((plain, packed)), rng)


def _read_bundle(path: Path) -> None:
    for code_object in find_code_objects(path.read_bytes(), GPU):
        list(code_object.kernels.values())


def _damaged_code_object(rng: random.Random) -> bytes:
    """Kernel descriptors are small, and decide much."""
    data = _sample()
    if rng.random() < 0.7:
        return damaged_bytes(data, rng)
    code_object = CodeObject(data)
    descriptor = code_object.read(code_object.symbols["tile.kd"].address, 64)
    return data.replace(descriptor, damaged_bytes(descriptor, rng))


@functools.cache
def device() -> softwave.Device:
    return softwave.Device(GPU.target, backend="cpu", threads=1)


def _read_code_object(path: Path) -> None:
    _command("inspect", "--isa", "--ir", path)
    read_notes(CodeObject(path.read_bytes()))
    module = device().load(path)
    for name in module:
        module[name]


@functools.cache
def _empty_kernel(gpu, wave_size: int) -> bytes:
    setting = f".amdhsa_wavefront_size32 {wave_size == 32:d}"
    setting = ".amdhsa_accum_offset 128" if gpu.wave_size == 64 else setting
    return assemble(_KERNEL.format(setting), gpu, ["-mwavefrontsize64"] * (wave_size == 64))


def _random_kernel(rng: random.Random) -> bytes:
    gpu = rng.choice(GPUS)
    forms, decoder = _forms(gpu), Disassembler(gpu, wave := rng.choice(gpu.generation.wave_sizes))
    code = b""
    for form in rng.choices(forms, k=rng.randint(1, 3)):
        wild = wild_code(form.encoding, form.opcode, rng)
        code += next(decoder.lines(wild if rng.random() < 0.2 else random_code(form, rng))).raw
    nothing = (0xBF800000).to_bytes(4, "little")
    return _empty_kernel(gpu, wave).replace(nothing * (len(code) // 4), code, 1)


@functools.cache
def _forms(gpu) -> list:
    return list(opcode_table(gpu))


def _translate(path: Path) -> None:
    _command("inspect", "--isa", path)
    code_object = CodeObject(path.read_bytes())
    kernel, gpu = code_object.kernels["k"], find_gpu(code_object.target)
    variant = variant_for(kernel, (64, 1, 1), 0)
    for tier in Tier:
        program_for(Recipe(kernel, gpu, variant, find_host()), tier)
    cuda.translate(cuda.Recipe(kernel, gpu, variant, (9, 0)))


@functools.cache
def _record() -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "softwave.cli", "profile", "-o", folder, "reduction.hip"]
        subprocess.run(command, cwd=ROOT / "examples", check=True, capture_output=True)
        return Path(folder, "run.json").read_bytes()


def _read_record(path: Path) -> None:
    _command("diff", path, path)
    _command("profile", "--from", path, "-o", path.with_suffix(""))


def _read_variant(path: Path) -> None:
    _command("occupancy", "--gpu", path, "--vgprs", "64")
    _command("inspect", "--gpu", path, ROOT / "tests/codeobject/sample.hip")


READERS = {
    "bundles": Reader(".hipfb", _damaged_bundle, _read_bundle),
    "code-objects": Reader(".hsaco", _damaged_code_object, _read_code_object),
    "instructions": Reader(".hsaco", _random_kernel, _translate),
    "gpus": Reader(".toml", functools.partial(damaged_text, _VARIANT), _read_variant),
    "records": Reader(".json", lambda rng: damaged_json(_record(), rng), _read_record),
    "suppressions": Reader(
        ".txt", functools.partial(damaged_text, _SUPPRESSIONS), lambda p: read_suppressions(str(p))
    ),
    "counter-lists": Reader(
        ".txt", functools.partial(damaged_text, _COUNTERS), lambda p: read_jobs(str(p))
    ),
    "counter-jobs": Reader(
        ".json", functools.partial(damaged_json, _JOBS), lambda p: read_jobs(str(p))
    ),
}
