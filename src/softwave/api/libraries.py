"""The C libraries that softwave offers, and what each exports."""

import pkgutil
import re
from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from pathlib import Path

from softwave.abi.build import Export, SharedLibrary, compile_libraries
from softwave.abi.entries import ENTRIES
from softwave.api import hip, hsa
from softwave.api.hip.status import Status
from softwave.api.hsa.status import Status as HsaStatus
from softwave.api.interfaces.catalog import INTERFACES
from softwave.api.interfaces.stubs import shared_libraries
from softwave.api.maths.building import maths_libraries
from softwave.release import HIP_VERSIONS

_HERE = Path(__file__).parent


def symbol_versions(file: str = "exports.txt") -> dict[str, list[str]]:
    _, *parts = re.split(r"^\[(.+)\]$", (_HERE / file).read_text(), flags=re.MULTILINE)
    return dict(zip(parts[::2], map(str.split, parts[1::2]), strict=True))


def _hip_export(name: str) -> Export:
    """Returns an export. A C++ name and a `_spt` variant share their plain name's entry point."""
    plain = name.removesuffix("_spt")
    if mangled := re.match(r"_Z(\d+)", name):
        plain = name[mangled.end() :][: int(mangled[1])]
    return Export(name, ENTRIES.get(plain, ENTRIES["unsupported"]), name.endswith("_spt"))


def _status_table(statuses: Iterable[Status | HsaStatus]) -> str:
    rows = "".join(f'{{{int(s)}, "{s.c_name}", "{s.text}"}},\n' for s in statuses)
    layout = "struct status { int code; const char *name, *text; }"
    return f"static const {layout} statuses[] = {{{rows}}};"


def _left_to_python(versions: dict[str, list[str]], c_text: str) -> list[str]:
    in_c = re.findall(r"^EXPORT [^(=]*?(\w+)(?:\(| =)", c_text, re.MULTILINE)
    return [name for names in versions.values() for name in names if name not in in_c]


def _hsa_library() -> SharedLibrary:
    versions = symbol_versions("hsa/exports.txt")
    c_text = f"{_status_table(HsaStatus)}\n{(_HERE / 'native/hsa.c').read_text()}"
    names = {*_left_to_python(versions, c_text), *re.findall(r"\blist_\w+", c_text)}
    unsupported = ENTRIES["unsupported_in_hsa"]
    exports = [Export(name, ENTRIES.get(name, unsupported)) for name in sorted(names)]
    return SharedLibrary("libhsa-runtime64.so", 1, exports, versions, c_text)


def _hip_library(major: int) -> SharedLibrary:
    """Returns libamdhip64 with the names of one release. ROCm 7 leaves hiprtc's to libhiprtc."""
    versions = {
        version: [name for name in names if major < 7 or not name.startswith("hiprtc")]
        for version, names in symbol_versions().items()
        if version <= f"hip_{HIP_VERSIONS[major]}"
    }
    sources = [(_HERE / "native" / file).read_text() for file in ("hip.c", "hip_replays.c")]
    c_text = "\n".join([_status_table(Status), *sources])
    names = (*_left_to_python(versions, c_text), "unload_fat_binary")
    exports = list(map(_hip_export, names))
    return SharedLibrary("libamdhip64.so", major, exports, versions, c_text)


def _other_libraries() -> Iterator[SharedLibrary]:
    for module in ("hiprtc", "roctx"):
        import_module(f"softwave.api.{module}")
    maths = {library.name: library.entry for library in maths_libraries()}
    for name in INTERFACES:
        yield from shared_libraries(name, maths.get(name, lambda symbol, _: ENTRIES.get(symbol)))


def libraries() -> list[SharedLibrary]:
    for package in (hip, hsa):
        for area in pkgutil.iter_modules(package.__path__):
            import_module(f"{package.__name__}.{area.name}")
    return [*map(_hip_library, HIP_VERSIONS), _hsa_library(), *_other_libraries()]


def build_libraries(out: Path, compiler: Sequence[str]) -> None:
    compile_libraries(libraries(), out, compiler)
