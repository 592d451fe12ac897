"""Write the lists of what AMD's libraries export, in src/softwave/api/interfaces/names.

    python scripts/list_interfaces.py 5=PREFIX 6=PREFIX 7=PREFIX

Each prefix has `include` and `lib` folders, and a release of ROCm may have several. A library's
interface is its C functions, and the other symbols that its headers name. Where a prefix lacks the
library, it is what the headers declare. Lists that do not begin with this script's name are kept.
"""

import argparse
import re
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from elftools.elf.elffile import ELFFile

sys.path.insert(0, str(Path(__file__).absolute().parent.parent / "src"))

from softwave.api.interfaces.catalog import INTERFACES
from softwave.api.interfaces.symbols import FOLDER, Kind, Symbol, qualified_name

HEADING = "# Written by scripts/list_interfaces.py."
PREFIXES = {"rccl": "p?nccl|msccl|rccl", "MIOpen": "miopen"}
SUFFIX = r"(_?[Ss]trided)?(_?[Bb]atched)?(_?[Ee]x)?(_v2)?(_64)?(_?[Bb]uffer_?[Ss]ize(Ext)?)?$"


def headers_of(prefix: Path, library: str) -> str:
    """Returns the text of a library's headers, without comments and directives."""
    files = sorted((prefix / "include" / library.lower()).rglob("*.h*"))
    text = "\n".join(file.read_text(errors="replace") for file in files)
    return re.sub(r"(?ms)/\*.*?\*/|//[^\n]*|^\s*#.*?(?<!\\)$|\"[^\"\n]*\"", " ", text)


def result_types(headers: str) -> dict[str, str]:
    """Returns what stands before each function that is declared and not defined."""
    plain = re.sub(r"\w*(DEPRECATED|deprecated|__attribute__)\w*\s*\([^;{}]*?\)+\s", " ", headers)
    declaration = r"(?<=[;{}\]:])([^;{}()=]*?[\w*&>])\s*\b(\w+)\s*\([^;{}]*\)[\w\s]*;"
    return {
        name: result
        for result, name in re.findall(declaration, plain)
        if not re.search(r"\b(return|typedef|else|throw|__host__)\b|<<", result)
    }


def kind_of(symbol: str, results: dict[str, str]) -> Kind:
    identifier = qualified_name(symbol).rpartition("::")[2]
    result = results.get(identifier, "status" if symbol == identifier else "")
    if re.search(r"(?i)status|result(_t)?\b(?!>)", result) or "E15rocblas_status_" in symbol:
        return Kind.STATUS
    if symbol != identifier:
        return Kind.DESTRUCTOR if identifier.startswith("~") else Kind.OBJECT
    return Kind.TEXT if re.search(r"char\s*\*", result) else Kind.PLAIN


def exported(file: Path) -> Iterator[Symbol]:
    """Yields a library's dynamic symbols, with `STATUS` for the kind of any function."""
    with file.open("rb") as stream:
        elf = ELFFile(stream)
        indices, definitions = map(elf.get_section_by_name, (".gnu.version", ".gnu.version_d"))
        versions = {
            version["vd_ndx"]: next(names).name
            for version, names in (definitions.iter_versions() if definitions else ())
        }
        for number, each in enumerate(elf.get_section_by_name(".dynsym").iter_symbols()):
            if each["st_shndx"] not in ("SHN_UNDEF", "SHN_ABS"):
                version = versions.get(indices.get_symbol(number)["ndx"], "") if versions else ""
                if each["st_info"]["type"] == "STT_FUNC":
                    yield Symbol(each.name, Kind.STATUS, version)
                else:
                    yield Symbol(each.name, Kind.DATA, version, each["st_size"])


def interface_in(prefix: Path, library: str) -> Iterator[Symbol]:
    headers = headers_of(prefix, library)
    results, words = result_types(headers), set(re.findall(r"\w+", headers))
    own = re.compile(PREFIXES.get(library, library), re.IGNORECASE)
    file = next(prefix.glob(f"lib/**/lib{library}.so.*"), None)
    declared = (Symbol(name, Kind.STATUS) for name in results if "_internal_" not in name)
    for symbol in exported(file) if file else declared:
        name = qualified_name(symbol.name)
        is_c_function = name == symbol.name and symbol.kind is not Kind.DATA
        is_named = words.issuperset(re.findall(r"\w+", name))
        if not own.match(name) or not (is_c_function or is_named):
            continue
        if symbol.kind is not Kind.DATA:
            yield symbol._replace(kind=kind_of(symbol.name, results))
        elif name == symbol.name:
            yield symbol


def braced(choices: Iterable[str]) -> str:
    first, *others = sorted(choices)
    return f"{{{','.join((first, *others))}}}" if others else first


def factored(names: Iterable[str], library: str) -> list[str]:
    """Returns patterns for the names: first endings are merged, and then precisions."""
    endings = defaultdict(set)
    for name in names:
        template = re.match(r"_Z\d+[a-z_\d]+I", name)
        cut = template.end() if template else re.search(SUFFIX, name).start()
        endings[name[:cut]].add(name[cut:])
    letters = defaultdict(set)
    for stem, found in endings.items():
        parts = re.fullmatch(rf"({library}_?(?:Dn|Sp|[iI])?)([sdczhSDCZH])(.*)", stem)
        start, letter, rest = parts.groups() if parts else (stem, "", "")
        letters[start, rest + braced(found)].add(letter)
    return sorted(start + braced(found) + rest for (start, rest), found in letters.items())


def listing(library: str, prefixes: list[tuple[str, Path]]) -> str:
    symbols, releases = {}, defaultdict(set)
    for release, prefix in sorted(prefixes):
        for symbol in interface_in(prefix, library):
            symbols[symbol.name] = symbol
            releases[symbol.name].add(release)
    version = max(symbol.version for symbol in symbols.values())  # headers alone do not tell it
    sections = defaultdict(list)
    for name, symbol in symbols.items():
        heading = f"[{' '.join(sorted(releases[name]))}] {symbol.kind} {version}".strip()
        sections[heading].append(f"{name}:{symbol.size}" if symbol.size else name)
    lines = [HEADING]
    for heading, names in sorted(sections.items()):
        text = " ".join(factored(names, library))
        lines += ["", heading, *textwrap.wrap(text, 100, break_long_words=False)]
    return "\n".join([*lines, ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prefixes", nargs="+", metavar="RELEASE=PREFIX")
    prefixes = [(word[0], Path(word[2:])) for word in parser.parse_args().prefixes]
    for library in INTERFACES:
        file = FOLDER / f"{library}.txt"
        if not file.exists() or file.read_text().startswith(HEADING):
            file.write_text(listing(library, prefixes))


if __name__ == "__main__":
    main()
