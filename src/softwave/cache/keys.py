"""Cache keys, and the digests of softwave's own source that go into them.

A digest depends on names and contents alone, so one cache serves every copy of the same source.
No process should have to read that source, though:

- A wheel carries a table of every digest, made when it was built.
- A checkout remembers each digest with the sizes and times of its files, as git's index does, and
  reads the files again when any of those differs.
"""

import functools
import hashlib
import os
import resource
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, takewhile

DIGEST_TABLE = "_built/source-digests.txt"
"""The table's path in the package. Only a wheel has it."""

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_INDEX = "_built/.source-index"
# A second edit within one tick of the file system's clock would leave the times as they were.
_COARSEST_TICK_NS = 2 * 10**9


def cache_key(*parts: str | bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(data)
    return digest.hexdigest()[:40]


@functools.cache
def source_version(*names: str) -> str:
    """Returns a digest of our files under each name, such as "lift" or "backends.faults".

    A name that does not exist is an error, so that no key loses a module when it moves.
    """
    table = _digest_table()
    return cache_key(*(table[name] if name in table else _checkout_digest(name) for name in names))


def digest_table_text() -> str:
    """Returns the table for a wheel, which has a line for each module and folder."""
    names: set[str] = set()
    for path, _ in _files(""):
        parts = list(takewhile(str.isidentifier, path.removesuffix(".py").split("/")))
        if not path.endswith(".py"):
            parts = parts[: path.count("/")]
        names.update(accumulate(parts, "{}.{}".format))
    return "".join(f"{name} {_digest(_files(name))}\n" for name in sorted(names))


@functools.cache
def _digest_table() -> dict[str, str]:
    try:
        words = _read(DIGEST_TABLE).decode().split()
    except FileNotFoundError:
        return {}
    return dict(zip(words[::2], words[1::2], strict=True))


def _checkout_digest(name: str) -> str:
    settled = time.time_ns() - _COARSEST_TICK_NS
    files = _files(name)
    # No program can set a change time, so it shows an edit that kept the size and the other time.
    stamps = [(path, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for path, each in files]
    signature, entry = cache_key(repr(stamps)), f"{_INDEX}/{name}"
    with suppress(OSError, ValueError):
        remembered_signature, digest = _read(entry).decode().split()
        if remembered_signature == signature and len(digest) == len(signature):
            return digest
    digest = _digest(files)
    if all(status.st_ctime_ns < settled for _, status in files):
        with suppress(OSError):
            _replace(entry, f"{signature} {digest}")
    return digest


def _files(name: str) -> list[tuple[str, os.stat_result]]:
    """Returns the path within the package and the status of each file of a module or folder."""
    path = name.replace(".", "/")
    if os.path.isfile(module := f"{_PACKAGE}/{path}.py"):
        return [(f"{path}.py", os.stat(module))]
    return sorted(_walk(f"{path}/" if path else ""))


def _walk(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    with os.scandir(f"{_PACKAGE}/{folder}") as entries:
        for entry in entries:
            if entry.is_file():
                yield folder + entry.name, entry.stat()
            elif entry.is_dir() and entry.name not in ("__pycache__", "_built"):
                yield from _walk(f"{folder}{entry.name}/")


def _digest(files: list[tuple[str, os.stat_result]]) -> str:
    return cache_key(*(part for path, _ in files for part in (path, _read(path))))


def _read(path: str) -> bytes:
    with open(f"{_PACKAGE}/{path}", "rb", buffering=0) as file:
        return file.readall()


def _replace(path: str, text: str) -> None:
    if 0 <= resource.getrlimit(resource.RLIMIT_FSIZE)[0] < len(text):
        return  # writing past `ulimit -f` would kill a C program, with SIGXFSZ
    path = f"{_PACKAGE}/{path}"
    os.makedirs(os.path.dirname(path), exist_ok=True)
    partial = f"{path}.{os.urandom(8).hex()}"
    try:
        with open(partial, "x") as file:
            file.write(text)
        os.replace(partial, path)
    except OSError:
        os.unlink(partial)
        raise
