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
    """Yields a library for each soname. `find` takes a symbol and a release of ROCm."""
    for major, releases in INTERFACES[name].majors.items():
        exports, missing, versions = [], [], defaultdict(list)
        for symbol in symbols_of(name, releases):
            if entry := find(symbol.name, releases[-1]):
                exports.append(Export(symbol.name, entry))
            else:
                missing.append(symbol)
            if symbol.version:
                versions[symbol.version].append(symbol.name)
        needs = list(_needs(name, releases[-1]))
        stubs = _stubs(name, major, missing) if missing else ""
        yield SharedLibrary(f"lib{name}.so", major, exports, versions, stubs, needs)


def _needs(name: str, release: int) -> Iterator[str]:
    """Yields sonames. An older library loads none that `softwave install` may have replaced."""
    for other in INTERFACES[name].needs:
        own = {last: major for major, (*_, last) in INTERFACES[other].majors.items()}
        if release in own:
            yield f"lib{other}.so.{own[release]}"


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
