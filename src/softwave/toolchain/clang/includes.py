"""Works out which files a compilation read, and where another file would have been read instead."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from softwave.toolchain.dependencies import ANY_HEADER, SEARCH_VARIABLES, FileSearch, Inputs

_PROBE = re.compile(rb'__has_(?:include(?:_next)?|embed)\s*\(\s*(?:[<"]([^\n>"]+)[>"]|(?=\w))')
_DIRECTIVE = re.compile(rb"^[ \t]*#(?:.*\\\r?\n)*.*", re.MULTILINE)
_FILE_NAME = re.compile(rb"[\w./+-]+")
# The assembler reads these, and tells nobody. In inline assembly the quotes are escaped.
_ASSEMBLER_INPUT = re.compile(rb'\.inc(?:bin|lude)(?:\s|\\t)*\\?"([^"\\\n]+)')
_STRING = re.compile(rb'"(?=([^"\\\n]+)\\?")')
_FOLDER_FLAG = re.compile(r"^(-I|-isystem|-iquote|-idirafter|-cxx-isystem|-B)")


def listing_flags(listing: Path) -> list[str]:
    """Returns flags that make clang list every file it reads. It drops -MD from a device pass."""
    flags = ("-dependency-file", str(listing), "-MT", "x", "-sys-header-deps")
    return [word for each in flags for word in ("-Xclang", each)]


def listed_dependencies(listing: Path) -> set[str]:
    text = os.fsdecode(listing.read_bytes()).replace("\\\n", " ")
    words = re.findall(r"(?:\\ |\S)+", text)
    files = (re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words[1:])
    return set(filter(os.path.isfile, files))


def named_paths(flags: Iterable[str]) -> Iterator[str]:
    """Yields whatever in the flags may be a path, as in -IPATH, --flag=PATH and -Wp,-I,PATH."""
    for flag in flags:
        for part in dict.fromkeys((flag, flag.partition("=")[2], *re.split("[,=]", flag))):
            if path := _FOLDER_FLAG.sub("", part).removeprefix("@"):
                yield path


def variable_folders(*names: str) -> list[str]:
    values = filter(None, map(os.environ.get, names))
    return [folder or "." for value in values for folder in value.split(":")]


def header_inputs(
    read: set[str], flags: Sequence[str], own: Sequence[str], system: Sequence[str], text: bytes
) -> tuple[Inputs, Inputs]:
    """Returns what a compilation depends on, in the project and in the system.

    `text` is source that is in no file. Headers in the folders `own` come with softwave, whose
    version is in every key.
    """
    named = [path for path in named_paths(flags) if not path.startswith("-")]
    read = read | set(filter(os.path.isfile, named))
    foreign = {file for file in read if not _is_under(file, own)}
    of_system = {file for file in foreign if _is_under(file, system)}
    files = foreign - of_system
    # A folder that does not exist yet is searched once it does.
    folders = {".", *variable_folders(*SEARCH_VARIABLES), *named} - read
    folders = {folder for folder in folders if not _is_under(folder, own)}
    folders |= {os.path.dirname(file) or "." for file in files}
    written = [text, *map(_text, files)]
    files |= _assembler_inputs(written, sorted(folders))
    # A header's path ends with the name by which it was asked for.
    homes = tuple(f"{folder.rstrip('/')}/" for folder in (*folders, *own, *system))
    homes += tuple(home.removeprefix("./") for home in homes)
    names = {file.removeprefix(home) for file in read for home in homes if file.startswith(home)}
    names = {name for name in names if not name.startswith("/")}
    names |= _probed_names(written, flags)
    names.update(name for file in read - files for name in _literal_probes(file))
    wanted = sorted(names - {""})
    return (
        Inputs(sorted(files), [FileSearch(sorted(folders), wanted)]),
        Inputs(sorted(of_system), [FileSearch(list(system), wanted)]),
    )


def _is_under(path: str, folders: Sequence[str]) -> bool:
    return f"{path}/".startswith(tuple(f"{folder}/" for folder in folders))


def _text(file: str) -> bytes:
    try:
        return Path(file).read_bytes().replace(b"\\\n", b"")
    except OSError:
        return b""


def _literal_probes(header: str) -> list[str]:
    """Returns the names that `__has_include` asks for in a system header. Few have it at all."""
    with suppress(OSError), open(header, "rb", buffering=0) as file:
        if b"__has_" in file.readall():
            return list(map(os.fsdecode, _PROBE.findall(_text(header))))
    return []


def _probed_names(texts: Sequence[bytes], flags: Sequence[str]) -> set[str]:
    """Returns the names that `__has_include` asks for: any word, where a macro supplies one."""
    texts = [*texts, *(b"#" + os.fsencode(flag) for flag in flags)]
    names = {name for text in texts for name in _PROBE.findall(text)}
    if b"" in names:
        lines = (line for text in texts for line in _DIRECTIVE.findall(text))
        names.update(word for line in lines for word in _FILE_NAME.findall(line))
        names.add(ANY_HEADER.encode())
    return set(map(os.fsdecode, names))


def _assembler_inputs(texts: Sequence[bytes], folders: list[str]) -> set[str]:
    files: set[str] = set()
    # Where a macro supplies the name, it is one of the strings.
    pattern = _STRING if any(b".incbin" in text for text in texts) else _ASSEMBLER_INPUT
    while names := [os.fsdecode(name) for text in texts for name in pattern.findall(text)]:
        found = (
            set(FileSearch(folders, [name for name in names if "\0" not in name]).matches()) - files
        )
        files |= found
        texts, pattern = list(map(_text, found)), _ASSEMBLER_INPUT
    return files
