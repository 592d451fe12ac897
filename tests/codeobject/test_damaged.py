"""Whatever the bytes, reading them works or raises `CodeObjectError`."""

import random
import struct

import pytest

from softwave.codeobject.bundle import find_code_objects, load_code_object, write_bundle
from softwave.errors import CodeObjectError
from tests.codeobject.compressed import compressed

WRAPPINGS = {
    "bare": lambda code: code,
    "bundle": lambda code: write_bundle({"gfx1151": code}),
    "zlib": lambda code: compressed(write_bundle({"gfx1151": code}), 1, "zlib"),
    "zstd": lambda code: compressed(write_bundle({"gfx1151": code}), 1, "zstd"),
    "version 3": lambda code: compressed(write_bundle({"gfx1151": code}), 3, "zstd"),
}


def read_everything(data, gpu, lines=False):
    for code_object in find_code_objects(data, gpu):
        if code_object.image_size < 1 << 24:
            code_object.image(0x10000, dict.fromkeys(code_object.undefined_symbols, 0))
        _ = code_object.functions, code_object.printf_formats, code_object.init_kernels
        for kernel in code_object.kernels.values():
            _ = kernel.display_name, lines and code_object.source_line(kernel.entry + 64)


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_truncation_is_always_noticed(sample, gpu, wrapping):
    data = WRAPPINGS[wrapping](sample)
    for size in (*range(130), *range(130, len(data), 197), len(data) - 1):
        with pytest.raises(CodeObjectError):
            load_code_object(data[:size], gpu)


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_random_damage(sample, gpu, wrapping):
    data, rng, refused = WRAPPINGS[wrapping](sample), random.Random(wrapping), 0
    read_everything(data, gpu, lines=True)
    for attempt in range(1000 if wrapping == "bare" else 200):
        damaged = bytearray(data)
        for _ in range(rng.randint(1, 6)):
            headers = (rng.randrange(200), len(data) - 1 - rng.randrange(1200))
            position = rng.choice((*headers, rng.randrange(3500), rng.randrange(len(data))))
            damaged[position % len(data)] = rng.choice((0, 255, rng.randrange(256)))
        try:
            read_everything(bytes(damaged), gpu, lines=attempt % 10 == 0)
        except CodeObjectError:
            refused += 1
    assert refused > 10


def _patched(data, offset, layout, value):
    return data[:offset] + struct.pack(layout, value) + data[offset + struct.calcsize(layout) :]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda code: b"__global__ void f() {}", "not GPU code: expected an offload bundle"),
        (lambda code: _patched(code, 18, "<H", 62), "not for amdgcn-amd-amdhsa"),
        (lambda code: _patched(code, 16, "<H", 1), "not linked; link it with"),
        (lambda code: _patched(code, 8, "B", 1), "version 3 is not supported; rebuild"),
        (lambda code: _patched(write_bundle({}), 24, "<Q", 1 << 60), "claims .* entries"),
        (lambda code: _patched(compressed(code, 3, "zstd"), 4, "<H", 9), "version 9"),
        (lambda code: compressed(code, 3, "zstd", 1 << 40), "the limit is 4 GiB"),
        (lambda code: compressed(bytes(1 << 24), 2, "zlib", 100), "does not expand to the 100"),
        (lambda code: compressed(bytes(1 << 24), 2, "zstd", 100), "expands to more than it claims"),
    ],
)
def test_errors_name_the_cause(sample, gpu, damage, message):
    with pytest.raises(CodeObjectError, match=message):
        load_code_object(damage(sample), gpu)
