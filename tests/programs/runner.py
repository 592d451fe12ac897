"""Runs random programs on a device and on the host, and compares all that they wrote."""

import ctypes
import functools
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import softwave
from softwave.cache import cache_key, cached_bytes
from softwave.toolchain.clang.host import host_toolchain
from softwave.toolchain.tools import HOST_TRIPLE, run_tool, zig
from tests.programs.syntax import Launch, Program

_HERE = Path(__file__).parent
_COMMON_FLAGS = ("-std=c++20", "-ffp-contract=off", "-fno-strict-aliasing", "-w")
# Defining the headers' include guards leaves them out, which saves most of a compilation's time.
WITHOUT_HEADERS = ("-D__CLANG_HIP_RUNTIME_WRAPPER_H__", "-DHIP_INCLUDE_HIP_HIP_RUNTIME_H")
# Undefined behaviour in a program traps on the host, so it cannot pass for a translator's fault.
_CHECKS = "alignment,array-bounds,builtin,float-cast-overflow,integer-divide-by-zero,shift,"
_CHECKS += "signed-integer-overflow"
_HOST_FLAGS = ("-O0", "-fPIC", "-mf16c", "-mfma", "-fno-math-errno", "-fno-exceptions", "-fno-rtti")
_TABLE_BYTES = 1 << 19
_MIDDLE = 1 << 31
_STACK_BYTES = 8192
_TALLY_BYTES, _REGIONS, _REGION_BYTES_PER_THREAD = 64, 5, 32


def source_of(programs: Sequence[Program]) -> str:
    return (_HERE / "prelude.h").read_text() + "".join(str(each.tree) for each in programs)


def compile_programs(
    device: softwave.Device, programs: Sequence[Program], flags: Sequence[str]
) -> softwave.Module:
    return device.compile(
        source_of(programs), [*_COMMON_FLAGS, *WITHOUT_HEADERS, "-nogpulib", "-g0", *flags]
    )


def host_outputs(programs: Sequence[Program]) -> dict[str, list[np.ndarray]]:
    """The bytes that each launch of each program should leave."""
    source = source_of(programs)
    key = cache_key(
        source,
        (_HERE / "workgroups.h").read_bytes(),
        Path(__file__).read_bytes(),
        repr([each.launches for each in programs]),
        _tables().tobytes(),
    )
    changes = cached_bytes("test-references", key, lambda: _run_on_host(source, programs))
    remaining, outputs = np.frombuffer(zlib.decompress(changes), np.uint8), {}
    for program in programs:
        for launch in program.launches:
            output, remaining = np.split(remaining, [_output_bytes(launch)])
            outputs.setdefault(program.name, []).append(output ^ _initial_output(launch))
    return outputs


def difference(
    device: softwave.Device, module: softwave.Module, program: Program, expected: list[np.ndarray]
) -> str | None:
    """Says where the device first disagrees with the host."""
    device.stack_bytes = _STACK_BYTES
    tables = device.array(_tables())
    for launch, wanted in zip(program.launches, expected, strict=True):
        output = device.array(_initial_output(launch))
        arguments = _arguments(launch, tables.address, output.address)
        module[program.name][launch.grid, launch.block](*arguments)
        got, wanted = output.numpy().view(np.uint32), wanted.view(np.uint32)
        if (wrong := np.flatnonzero(got != wanted)).size:
            first = wrong[0]
            region, word = divmod(
                4 * first - _TALLY_BYTES, _REGION_BYTES_PER_THREAD * launch.threads
            )
            return (
                f"{wrong.size} words differ in {launch}; the first, word {word // 4} of "
                f"region {region}, is {got[first]:#x} and should be {wanted[first]:#x}"
            )
    return None


@functools.cache
def _tables() -> np.ndarray:
    """Integers, halves, floats and doubles: a fifth edge values, and the rest random."""
    random = np.random.RandomState(0)

    def mixed(values: np.ndarray, edges: Sequence[float]) -> np.ndarray:
        chosen = random.choice(np.array(edges, values.dtype), values.size)
        return np.where(random.random(values.size) < 0.2, chosen, values).view(np.uint8)

    words = random.randint(0, 1 << 32, _TABLE_BYTES // 4, np.uint32)
    tables = [
        mixed(words, [0, 0, 1, 2, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFE, 0xFFFFFFFF, 0x80007FFF])
    ]
    for kind in (np.float16, np.float32, np.float64):
        limits, count = np.finfo(kind), _TABLE_BYTES // np.dtype(kind).itemsize
        values = np.ldexp(random.uniform(-1, 1, count), random.randint(-4, 10, count)).astype(kind)
        edges = [0, 1, 0.5, 2.5, limits.max, limits.tiny, limits.smallest_subnormal, np.inf]
        tables.append(mixed(values, [*edges, *(-each for each in edges), np.nan]))
    return np.concatenate(tables)


def _output_bytes(launch: Launch) -> int:
    return _TALLY_BYTES + _REGIONS * _REGION_BYTES_PER_THREAD * launch.threads


def _initial_output(launch: Launch) -> np.ndarray:
    return _tables()[: _output_bytes(launch)].copy()


def _arguments(launch: Launch, tables: int, output: int) -> list[object]:
    """PARAMETERS of prelude.h."""
    word, wide, real, few = launch.arguments
    centre = tables + _TABLE_BYTES // 2
    return [
        *map(ctypes.c_void_p, (centre, centre - _MIDDLE, output)),
        *(ctypes.c_uint32(word), ctypes.c_uint64(wide), ctypes.c_float(real)),
        *map(ctypes.c_uint32, (few, _MIDDLE, *launch.grid[:2], launch.threads)),
    ]


def _run_on_host(source: str, programs: Sequence[Program]) -> bytes:
    """The bits that changed, compressed."""
    includes = [f"-isystem{folder}" for folder in host_toolchain(False).c_includes]
    clang = [zig(), "clang", f"--target={HOST_TRIPLE}", *_COMMON_FLAGS, *_HOST_FLAGS, *includes]
    clang += [f"-isystem{Path(zig()).parent}/lib/include", f"-I{_HERE}", "-fno-threadsafe-statics"]
    clang += [f"-fsanitize={_CHECKS}", f"-fsanitize-trap={_CHECKS}"]
    with tempfile.TemporaryDirectory() as folder:
        run_tool([*clang, "-c", "-x", "c++", "-", "-o", f"{folder}/host.o"], source.encode())
        run_tool([zig(), "ld.lld", "-shared", f"{folder}/host.o", "-o", f"{folder}/host.so"])
        library = ctypes.CDLL(f"{folder}/host.so")
    outputs = []
    for program in programs:
        for launch in program.launches:
            outputs.append(output := _initial_output(launch))
            shapes = (ctypes.c_int32 * 6)(*launch.grid, *launch.block)
            arguments = _arguments(launch, _tables().ctypes.data, output.ctypes.data)
            library.launch(library[program.name], shapes, *arguments)
            output ^= _initial_output(launch)
    # Each library holds the stacks of a whole workgroup, and a sweep loads hundreds.
    ctypes.CDLL(None).dlclose(ctypes.c_void_p(library._handle))
    return zlib.compress(b"".join(each.tobytes() for each in outputs), 1)
