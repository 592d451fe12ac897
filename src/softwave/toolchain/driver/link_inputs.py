"""Finds the files that a link line leads to, as the linker will."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from softwave.codeobject.elf import ELF_MAGIC
from softwave.toolchain.clang.includes import named_paths, variable_folders
from softwave.toolchain.dependencies import FileSearch, Inputs

_SPELLINGS = {"--library-path": "-L", "--library": "-l", "--script": "-T"}
_WRITES = ("-o", "-Map", "--Map", "--dependency-file", "--out-implib")
_THIN_ARCHIVE = b"!<thin>\n"
_BINARY = (ELF_MAGIC, b"!<arch>\n", _THIN_ARCHIVE, b"BC\xc0\xde")
_MOST_SCRIPT_BYTES = 1 << 20


class LinkInputs:
    """Follows -l, -Wl, -Xlinker, response files, linker scripts and thin archives."""

    def __init__(self, line: Sequence[str], system_folders: Sequence[str] = ()) -> None:
        self._files: dict[str, None] = {}
        self._names: set[str] = set()
        self._system = list(system_folders)
        words = list(_joined(self._unwrapped(line)))
        self._folders = [word[2:] for word in words if word.startswith("-L")]
        self._folders += variable_folders("LIBRARY_PATH")
        self._is_static = False
        self.objects: list[Path] = []
        """The objects and archives that are linked in."""
        for word in words:
            self._take(word)

    def dependencies(self) -> tuple[Inputs, Inputs]:
        """Returns what the link depends on, in the project and in the system."""
        homes = tuple(f"{folder}/" for folder in self._system)
        system = {file for file in self._files if file.startswith(homes)}
        names = sorted(self._names)
        return (
            Inputs(sorted(self._files.keys() - system), [FileSearch([".", *self._folders], names)]),
            Inputs(sorted(system), [FileSearch(self._system, names)]),
        )

    def _unwrapped(self, line: Sequence[str]) -> Iterator[str]:
        for word in line:
            if word.startswith("-Wl,"):
                yield from self._unwrapped(word.split(",")[1:])
            elif word.startswith("@") and os.path.isfile(word[1:]):
                if word[1:] not in self._files:
                    self._files[word[1:]] = None
                    yield from self._unwrapped(_words(os.fsdecode(Path(word[1:]).read_bytes())))
            elif word != "-Xlinker":
                yield word

    def _take(self, word: str) -> None:
        if word in ("-static", "-Bstatic", "-Bdynamic"):
            self._is_static = word != "-Bdynamic"
        elif word.startswith("-l:"):
            self._search([word[3:]], self._folders)
        elif word.startswith("-l"):
            suffixes = (".a",) if self._is_static else (".so", ".a")
            self._search([f"lib{word[2:]}{suffix}" for suffix in suffixes], self._folders)
        elif word.startswith("-T"):
            self._search([word[2:]], ["", *self._folders])
        elif not word.startswith("-"):
            self._read(word)
        elif not word.startswith(_WRITES):
            self._files |= dict.fromkeys(filter(os.path.isfile, named_paths([word])))

    def _search(self, names: Sequence[str], folders: Sequence[str]) -> None:
        self._names.update(names)
        paths = (os.path.join(each, name) for each in (*folders, *self._system) for name in names)
        if found := next(filter(os.path.isfile, paths), None):
            self._read(found)

    def _read(self, path: str) -> None:
        if path in self._files or not os.path.isfile(path):
            return
        self._files[path] = None
        with open(path, "rb") as file:
            start = file.read(_MOST_SCRIPT_BYTES)
        if start.startswith(_THIN_ARCHIVE):
            for member in re.findall(rb"([^\n]+)/\n", start):
                self._read(os.path.join(os.path.dirname(path), os.fsdecode(member)))
        elif start.startswith(_BINARY):
            self.objects += [] if ".so" in Path(path).suffixes else [Path(path)]
        elif b"\0" not in start:
            self._read_script(os.fsdecode(start), os.path.dirname(path))

    def _read_script(self, text: str, home: str) -> None:
        text = re.sub(r"/\*.*?\*/", " ", text, flags=re.DOTALL)
        self._folders += re.findall(r'SEARCH_DIR\s*\(\s*"?([^")]+)', text)
        lists = re.findall(r"\b(?:INPUT|GROUP|STARTUP|AS_NEEDED)\s*\(((?:[^()]|\(.*?\))*)", text)
        lists += re.findall(r'\bINCLUDE\s+("[^"]*"|\S+)', text)
        for word in _words(re.sub("[(),]", " ", " ".join(lists))):
            if word.startswith("-l"):
                self._take(word)
            else:
                self._search([word], [home, "", *self._folders])


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:  # the linker says what is wrong
        return []


def _joined(words: Iterator[str]) -> Iterator[str]:
    """Yields each library, folder and script as one word, in its short spelling."""
    for word in words:
        name, has_value, value = word.partition("=")
        name = _SPELLINGS.get(name, name)
        if name in ("-L", "-l", "-T", *_WRITES):
            yield name + (value if has_value else next(words, ""))
        else:
            yield word
