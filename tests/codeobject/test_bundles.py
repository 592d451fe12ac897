"""Offload bundles, plain and compressed, and the choice of a target."""

import struct
import subprocess

import pytest

from softwave.codeobject.bundle import (
    container_size,
    find_code_objects,
    load_code_object,
    read_container,
)
from softwave.codeobject.reading import reader_of
from softwave.codeobject.target_id import NoCodeForGpu, best_target
from softwave.errors import CodeObjectError
from softwave.targets import find_gpu
from softwave.toolchain.bundles import fat_binary
from softwave.toolchain.tools import zig
from tests.codeobject.compressed import METHODS, compressed


def test_the_layout_is_clangs(sample):
    """As ClangOffloadBundler's documentation gives it."""
    names = (b"host-x86_64-unknown-linux-", b"hip-amdgcn-amd-amdhsa-gfx1151")
    header = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", 2)
    for name, size in zip(names, (0, len(sample)), strict=True):
        header += struct.pack("<3Q", 4096, size, len(name)) + name
    assert read_container(header.ljust(4096, b"\0") + sample) == {"gfx1151": sample}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("version", [1, 2, 3])
def test_compressed(sample, gpu, version, method):
    bundle = compressed(fat_binary({"gfx1151": sample}), version, method)
    assert load_code_object(bundle, gpu).data == sample

    def read(offset, size):  # in a program's memory, whatever follows may be unmapped
        assert offset + size <= len(bundle)
        return bundle[offset : offset + size]

    assert container_size(read) == len(bundle)


def test_each_gpu_gets_its_own_code(build):
    gpus = [find_gpu(target) for target in ("gfx1030", "gfx90a")]
    bundle = fat_binary({gpu.target: build(gpu) for gpu in gpus})
    assert container_size(reader_of(bundle + b"more")) == len(bundle)
    assert [load_code_object(bundle, gpu).target for gpu in gpus] == ["gfx1030", "gfx90a"]
    with pytest.raises(NoCodeForGpu, match="pass --gpu gfx1030 or --gpu gfx90a, or rebuild"):
        load_code_object(bundle, find_gpu("gfx1151"))


@pytest.mark.parametrize(
    ("gpu", "offered", "chosen"),
    [
        ("gfx1151", "gfx11-generic gfx1151", "gfx1151"),
        ("gfx1100", "gfx11-generic gfx1151", "gfx11-generic"),
        ("gfx1201", "gfx11-generic gfx1200", None),
        ("gfx90a", "gfx90a gfx90a:xnack+ gfx90a:xnack-", "gfx90a:xnack-"),
        ("gfx90a:xnack+", "gfx90a gfx90a:xnack-", "gfx90a"),
        ("gfx942", "gfx942:sramecc-", None),
    ],
)
def test_target_ids(gpu, offered, chosen):
    assert best_target(offered.split(), find_gpu(gpu)) == chosen


def test_code_for_another_xnack_setting_says_what_to_pass():
    with pytest.raises(NoCodeForGpu, match=r"pass --gpu gfx90a:xnack\+,"):
        raise NoCodeForGpu(find_gpu("gfx90a"), ["gfx90a:xnack+"])


def test_a_mislabelled_entry_is_refused(sample):
    with pytest.raises(CodeObjectError, match="entry for gfx942 holds code for gfx1151"):
        load_code_object(fat_binary({"gfx942": sample}), find_gpu("gfx942"))


@pytest.mark.compiler
def test_every_bundle_in_a_host_file_is_found(sample, gpu, tmp_path):
    plain = fat_binary({"gfx1151": sample})
    (tmp_path / "plain").write_bytes(plain)
    (tmp_path / "small").write_bytes(compressed(plain, 3, "zstd"))
    (tmp_path / "host.s").write_text(
        '.ascii "__CLANG_OFFLOAD_BUNDLE__ in a message"\n'
        '.section .hip_fatbin,"a"\n.incbin "plain"\n.p2align 12\n.incbin "small"\n'
    )
    subprocess.run([zig(), "clang", "-c", "host.s"], cwd=tmp_path, check=True)
    found = find_code_objects((tmp_path / "host.o").read_bytes(), gpu)
    assert [code_object.data for code_object in found] == [sample, sample]
