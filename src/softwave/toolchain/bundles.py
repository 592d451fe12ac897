"""Writes offload bundles, the containers that hold one file for each target."""

import struct
from collections.abc import Mapping

from softwave.arithmetic import align_up
from softwave.codeobject.bundle import BUNDLE_MAGIC
from softwave.toolchain.tools import DEVICE_TRIPLE, HOST_TRIPLE

HOST_ENTRY = f"host-{HOST_TRIPLE}-"
CODE_OBJECT_ALIGNMENT = 4096


def device_entry(target: str, *, linked: bool) -> str:
    return f"{'hipv4' if linked else 'hip'}-{DEVICE_TRIPLE}--{target}"


def binary_bundle(entries: Mapping[str, bytes], alignment: int = 1) -> bytes:
    header = bytearray(BUNDLE_MAGIC + struct.pack("<Q", len(entries)))
    header_size = len(header) + sum(24 + len(name.encode()) for name in entries)
    bodies = bytearray()
    for name, body in entries.items():
        start = align_up(header_size + len(bodies), alignment)
        header += struct.pack("<3Q", start, len(body), len(name.encode())) + name.encode()
        bodies = bodies.ljust(start - header_size, b"\0") + body
    return bytes(header + bodies)


def fat_binary(code_objects: Mapping[str, bytes]) -> bytes:
    """Makes the bundle that a program registers, from a code object for each target."""
    entries = {device_entry(target, linked=True): code for target, code in code_objects.items()}
    return binary_bundle({HOST_ENTRY: b"", **entries}, CODE_OBJECT_ALIGNMENT)


def text_bundle(entries: Mapping[str, bytes], comment: str) -> bytes:
    def marker(edge: str, name: str) -> bytes:
        return f"\n{comment} {BUNDLE_MAGIC.decode()}__{edge}__ {name}\n".encode()

    return b"".join(marker("START", n) + text + marker("END", n) for n, text in entries.items())
