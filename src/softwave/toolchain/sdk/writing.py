"""Writes an SDK's files into a folder, and never replaces one that softwave did not write."""

import os
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from softwave.cache import cache_key
from softwave.errors import SetupError
from softwave.toolchain.sdk.contents import Content

_FOLDER = b"a folder"


def write_files(
    prefix: Path, files: Mapping[str, Content], manifest: Path, *, replaces_any: bool
) -> None:
    """Makes the folder hold `files` in place of those that the manifest lists, and lists them."""
    listed = os.fsdecode(manifest.read_bytes()).splitlines()
    written = {line[41:] for line in listed if line == _line(line[41:], _found(prefix, line[41:]))}
    if not replaces_any:
        refuse_foreign_files(prefix, files, written)
    lines = [_line(name, content) for name, content in files.items()]
    # Should the work be cut short, both the old files and the new ones are still known as ours.
    _write_lines(manifest, [*listed, *lines])
    for name in written - files.keys():
        (prefix / name).unlink(missing_ok=True)
        with suppress(OSError):
            os.removedirs((prefix / name).parent)  # those left empty
    for name, content in files.items():
        if _found(prefix, name) != content:
            _replace(prefix, name, content, replaces_any)
    _write_lines(manifest, lines)


def refuse_foreign_files(
    prefix: Path, files: Mapping[str, Content], written: Collection[str]
) -> None:
    for name, content in files.items():
        found = _found(prefix, name)
        if found in (None, content) or any(str(up) in written for up in Path(name).parents):
            continue
        in_the_way = _files_under(prefix / name) if found == _FOLDER else [prefix / name]
        for path in in_the_way:
            if str(path.relative_to(prefix)) not in written:
                raise SetupError(
                    f"{path} is not softwave's, so nothing was written. "
                    "Choose another --prefix, or move that file away."
                )


def _files_under(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir()]


def _line(name: str, content: Content | None) -> str:
    parts = ("link", str(content)) if isinstance(content, Path) else (content or b"",)
    return f"{cache_key(*parts)} {name}"


def _write_lines(manifest: Path, lines: list[str]) -> None:
    manifest.write_bytes(os.fsencode("".join(f"{line}\n" for line in dict.fromkeys(lines))))


def _found(prefix: Path, name: str) -> Content | None:
    path = prefix / name
    try:
        return path.readlink() if path.is_symlink() else path.read_bytes()
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    except IsADirectoryError:
        return _FOLDER


def _replace(prefix: Path, name: str, content: Content, replaces_any: bool) -> None:
    path = prefix / name
    if replaces_any:  # a link that the manifest has lost would lead the write out of the folder
        for parent in reversed(Path(name).parents[:-1]):
            if (prefix / parent).is_symlink():
                (prefix / parent).unlink()
    if _found(prefix, name) == _FOLDER:
        shutil.rmtree(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    partial.unlink(missing_ok=True)
    if isinstance(content, Path):
        partial.symlink_to(content)
    else:
        partial.touch(0o777 if content.startswith(b"#!") else 0o666)
        partial.write_bytes(content)
    partial.replace(path)
