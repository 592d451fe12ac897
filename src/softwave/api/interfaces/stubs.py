"""Turns an interface into shared libraries, with a stub for each name that has no entry point."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from softwave.abi.build import Export, SharedLibrary
from softwave.abi.entries import Entry
from softwave.api.interfaces.catalog import INTERFACES
from softwave.api.interfaces.symbols import Kind, Symbol, qualified_name, symbols_of

_HANDLERS = Path(__file__).with_name("native") / "missing.c"


def shared_libraries(
    name: str, find: Callable[[str, int], Entry | None]
) -> Iterator[SharedLibrary]:
    """Yields a library for each soname. `find` takes a symbol and the soname's major version."""
    for major, releases in INTERFACES[name].majors.items():
        exports, missing, versions = [], [], defaultdict(list)
        for symbol in symbols_of(name, releases):
            if entry := find(symbol.name, major):
                exports.append(Export(symbol.name, entry))
            else:
                missing.append(symbol)
            if symbol.version:
                versions[symbol.version].append(symbol.name)
        needs = [_soname(other, releases[-1]) for other in INTERFACES[name].needs]
        stubs = _stubs(name, major, missing) if missing else ""
        yield SharedLibrary(f"lib{name}.so", major, exports, versions, stubs, needs)


def _soname(name: str, release: int) -> str:
    majors = INTERFACES[name].majors
    return f"lib{name}.so.{max(major for major in majors if release in majors[major])}"


def _stubs(name: str, major: int, missing: Sequence[Symbol]) -> str:
    """Returns C text. The stubs are assembly, as thousands of C functions take seconds to build."""
    interface = INTERFACES[name]
    lack = "is only an interface" if interface.is_only_interface else "does not have it"
    reason = f"softwave's {interface.title} {lack}. {interface.remedy(name, major)}"
    data = "".join(f'"{each.name}", ' for each in missing if each.kind is Kind.DATA)
    lines = (
        f"table {each.name}, {each.size}"
        if each.kind is Kind.DATA
        else f"stub {each.name}, missing_{each.kind}, {json.dumps(qualified_name(each.name))}"
        for each in missing
    )
    assembly = "\n".join(json.dumps(f"{line}\n") for line in lines)
    return (
        f"#define REASON {json.dumps(reason)}\n#define NOT_SUPPORTED {interface.not_supported}\n"
        f"#define TABLES {data}\n{_HANDLERS.read_text()}__asm__({assembly});\n"
    )
