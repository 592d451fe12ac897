"""Writes compressed bundles as ClangOffloadBundler's documentation lays them out."""

import hashlib
import struct
import zlib

import zstandard

METHODS = {"zlib": zlib.compress, "zstd": zstandard.compress}


def compressed(plain, version, method, claimed_size=None):
    body = METHODS[method](plain)
    layout = {1: "<I", 2: "<II", 3: "<QQ"}[version]
    total = [16 + struct.calcsize(layout) + len(body)] if version > 1 else []
    start = b"CCOB" + struct.pack("<HH", version, list(METHODS).index(method))
    sizes = struct.pack(layout, *total, claimed_size or len(plain))
    return start + sizes + hashlib.md5(plain).digest()[:8] + body
