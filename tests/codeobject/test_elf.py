"""Code objects from clang, against their source, pyelftools and the assembler's directives."""

import io
import struct
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from softwave.codeobject.code_object import CodeObject
from softwave.isa.disassembler import Disassembler
from softwave.targets import GPUS, find_gpu
from softwave.toolchain import assemble

SOURCE_LINES = Path(__file__).with_name("sample.hip").read_text().splitlines()
ASSEMBLY = """
.globl k
.p2align 8
.type k,@function
k: s_endpgm
.p2align 8
s_endpgm
{data}
.rodata
.p2align 6
.amdhsa_kernel k
.amdhsa_next_free_vgpr 18
.amdhsa_next_free_sgpr 24
{directives}
.end_amdhsa_kernel
"""


def assembled(target, data="", **directives):
    if target.startswith("gfx9"):
        directives["accum_offset"] = 4
    lines = "\n".join(f".amdhsa_{name} {value}" for name, value in directives.items())
    return CodeObject(assemble(ASSEMBLY.format(data=data, directives=lines), find_gpu(target)))


@pytest.mark.parametrize("gpu", GPUS, ids=lambda gpu: gpu.target)
def test_kernels_are_as_their_source_says(build, gpu):
    code_object = CodeObject(build(gpu))
    kernel = code_object.kernels["tile"]
    assert (code_object.target, len(code_object.kernels)) == (gpu.target, 2)
    assert [(a.kind, a.offset, a.size) for a in kernel.arguments[:3]] == [
        ("global_buffer", 0, 8),
        ("by_value", 8, 1),
        ("by_value", 16, 8),
    ]
    descriptor = kernel.descriptor
    assert (kernel.max_workgroup_size, descriptor.lds_bytes) == (128, 512)
    assert (descriptor.wave_size, descriptor.wgp_mode) == (gpu.wave_size, gpu.features.supports_wgp)
    assert (descriptor.workgroup_ids, descriptor.workitem_dimensions) == ((True, True, False), 2)
    assert 0 < kernel.vgprs_used <= descriptor.vgprs < kernel.vgprs_used + 8
    has_scratch_descriptor = "private_segment_buffer" in dict(descriptor.user_sgprs)
    assert has_scratch_descriptor != gpu.features.architected_flat_scratch


@pytest.mark.parametrize("version", [4, 5, 6])
def test_versions(build, gpu, version):
    code_object = CodeObject(build(gpu, f"-mcode-object-version={version}"))
    assert (code_object.version, code_object.kernels["tile"].descriptor.lds_bytes) == (version, 512)


def test_display_names(sample):
    names = {kernel.display_name for kernel in CodeObject(sample).kernels.values()}
    assert names == {"tile", "void fill<_Float16>(_Float16*, _Float16)"}


def test_symbols_are_those_that_pyelftools_sees(sample):
    table = ELFFile(io.BytesIO(sample)).get_section_by_name(".dynsym")
    expected = {s.name: (s["st_value"], s["st_size"]) for s in table.iter_symbols() if s.name}
    code_object = CodeObject(sample)
    assert {name: code_object.symbols[name][:2] for name in expected} == expected
    assert code_object.kernels["tile"].entry == expected["tile"][0]


def test_a_function_without_a_size_reaches_to_the_next():
    """Tensile's kernels have none, and the size decides whether one is optimised at once."""
    code_object = assembled("gfx1151", ".type f,@function\nf: s_nop 0\ninner: s_endpgm")
    sizes = {name: size for _, size, name in code_object.functions}
    assert sizes == {"k": 260, "f": 8}


def test_the_image_is_relocated(sample):
    code_object, base = CodeObject(sample), 0x7F12_3456_0000
    counter, pointer, weights = (
        code_object.symbols[name].address for name in ("counter", "counter_address", "weights")
    )
    image = code_object.image(base)
    assert struct.unpack_from("<Q", image, pointer) == (base + counter,)
    assert struct.unpack_from("<i", image, counter) == (7,)
    assert struct.unpack_from("<3f", image, weights) == (1, 2, 3)
    assert code_object.relocations[pointer] == counter
    assert not code_object.is_read_only(counter, 4)
    assert code_object.is_read_only(code_object.kernels["tile"].entry, 4)


def test_an_undefined_weak_symbol_is_null():
    code_object = assembled("gfx1151", ".data\n.globl p\n.weak elsewhere\np: .quad elsewhere + 8")
    assert struct.unpack_from("<Q", code_object.image(0), code_object.symbols["p"].address) == (8,)


@pytest.mark.parametrize(
    ("target", "directives", "expected"),
    [
        ("gfx1151", {"wavefront_size32": 1}, {"wave_size": 32, "vgprs": 24, "ieee_mode": True}),
        ("gfx1030", {"ieee_mode": 0, "dx10_clamp": 0}, {"ieee_mode": False, "dx10_clamp": False}),
        ("gfx1030", {"workgroup_processor_mode": 0}, {"wgp_mode": False}),
        ("gfx1201", {"round_robin_scheduling": 0}, {"ieee_mode": False, "dx10_clamp": True}),
        ("gfx1100", {"float_round_mode_32": 3, "float_denorm_mode_32": 1}, {"float_mode": 0xD3}),
        (
            "gfx90a",
            {"user_sgpr_private_segment_buffer": 1, "user_sgpr_flat_scratch_init": 1},
            {
                "vgprs": 24,
                "user_sgprs": (("private_segment_buffer", 4), ("flat_scratch_init", 2)),
                "user_sgpr_count": 6,
            },
        ),
        (
            "gfx942",
            {"user_sgpr_kernarg_preload_length": 3, "user_sgpr_kernarg_preload_offset": 2},
            {"preloaded_kernargs": range(2, 5), "user_sgpr_count": 3},
        ),
    ],
)
def test_descriptors(target, directives, expected):
    descriptor = assembled(target, **directives).kernels["k"].descriptor
    assert {name: getattr(descriptor, name) for name in expected} == expected


@pytest.mark.parametrize("dwarf", [4, 5])
@pytest.mark.parametrize(("mnemonic", "mark"), [("v_sqrt", "inlined"), ("atomic_add", "atomic")])
def test_lines_are_the_users_not_the_headers(build, gpu, dwarf, mnemonic, mark):
    code_object = CodeObject(build(gpu, f"-gdwarf-{dwarf}"))
    start, size, _ = code_object.symbols["tile"]
    lines = Disassembler(gpu, 32).lines(code_object.read(start, size), start)
    file, line = code_object.source_line(next(x.address for x in lines if mnemonic in x.text))
    assert file.endswith("sample.hip")
    assert SOURCE_LINES[line - 1].endswith(f"marks: {mark}")


def test_without_debug_information_there_are_no_lines(build, gpu):
    code_object = CodeObject(build(gpu, "-g0"))
    assert code_object.source_line(code_object.kernels["tile"].entry) is None
