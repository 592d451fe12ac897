"""Turns an interface into shared libraries, with a stub for each name that has no entry point."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from softwave.abi.build import Export, SharedLibrary
from softwave.abi.entries import Entry
from softwave.api.interfaces.catalog import INTERFACES
from softwave.api.interfaces.symbols import Kind, Symbol, qualified_name, symbols_of
from softwave.native import BRIDGE
from softwave.release import LIBRARY_VERSIONS

_NATIVE = Path(__file__).with_name("native")


def shared_libraries(
    name: str, find: Callable[[str, int], Entry | None]
) -> Iterator[SharedLibrary]:
    """Yields a library for each soname. `find` takes a symbol and a release of ROCm."""
    interface = INTERFACES[name]
    for major, releases in interface.majors.items():
        exports, stubs, versions = [], [], defaultdict(list)
        for symbol in symbols_of(name, releases):
            entry = find(symbol.name, releases[-1])
            if entry is None:
                stubs.append(_missing(symbol))
            elif major in interface.last_resorts:
                exports.append(export := Export(symbol.name, entry, False, f"own_{symbol.name}"))
                stubs.append(f"served {export.name}, {export.local_name}")
            else:
                exports.append(Export(symbol.name, entry))
            if symbol.version:
                versions[symbol.version].append(symbol.name)
        c_text = _c_text(name, major, stubs) if stubs else ""
        needs = _needs(name, releases[-1])
        yield SharedLibrary(f"lib{name}.so", major, exports, versions, c_text, needs)


def _needs(name: str, release: int) -> list[str]:
    """Returns sonames that AMD's library also loads. JAX's modules count on getting them so."""
    needs = [f"libamdhip64.so.{release}"] if name in LIBRARY_VERSIONS else []
    if name in ("hipblas", "hipsolver") and release > 5:
        majors = INTERFACES["rocblas"].majors
        needs += [f"librocblas.so.{major}" for major in majors if release in majors[major]]
    return needs


def _missing(symbol: Symbol) -> str:
    if symbol.kind is Kind.DATA:
        return f"table {symbol.name}, {symbol.size}"
    in_cxx = qualified_name(symbol.name).removeprefix(symbol.name)
    return f'missing {symbol.name}, missing_{symbol.kind}, "{in_cxx}"'


def _c_text(name: str, major: int, stubs: Sequence[str]) -> str:
    """Returns the stubs with their handlers. As C functions, they would take seconds to build."""
    interface = INTERFACES[name]
    lack = "is only an interface" if interface.is_only_interface else "does not have it"
    macros = {
        "REASON": f"softwave's {interface.title} {lack}. {interface.remedy(name, major)}",
        "NOT_SUPPORTED": interface.not_supported,
        "SONAME": f"lib{name}.so.{major}",
        "BRIDGE": BRIDGE,
    }
    files = ["stubs.c", "last_resort.c"] if major in interface.last_resorts else ["stubs.c"]
    lines = [f"#define {macro} {json.dumps(value)}" for macro, value in macros.items()]
    lines += [(_NATIVE / file).read_text() for file in files]
    lines += ["__asm__(", *(json.dumps(f"{stub}\n") for stub in stubs), '"end_lists");']
    return "\n".join(lines)
