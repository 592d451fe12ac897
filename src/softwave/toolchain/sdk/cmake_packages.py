"""The SDK's CMake packages, with the targets, variables and versions of AMD's."""

import re
from collections.abc import Collection
from pathlib import Path

from softwave.release import HIP_VERSION, ROCM_VERSION
from softwave.toolchain.sdk.libraries import LIBRARIES, Library
from softwave.toolchain.sdk.overlay import Overlay

_TEMPLATES = Path(__file__).with_name("cmake")
# These have a folder among the templates. The others are made from library.cmake.
_RUNTIME_PACKAGES = {
    **dict.fromkeys(("hip", "hip-lang", "hiprtc"), HIP_VERSION),
    "rocm-core": ROCM_VERSION,
    "AMDDeviceLibs": ROCM_VERSION,
}
_BUILD_TOOLS = ("ROCM", "ROCmCMakeBuildTools")
_NOT_INSTALLED = "none yet. Run `softwave install headers`"


def cmake_packages(overlay: Overlay, others: Collection[str]) -> dict[str, bytes]:
    """Returns the files under lib/cmake by name. `others` are the SDK's other files."""
    files = {}
    for package, version in _RUNTIME_PACKAGES.items():
        for path in sorted((_TEMPLATES / package).iterdir()):
            files[f"{package}/{path.name}"] = _filled(path, VERSION=version)
        files[f"{_stem(package)}-version.cmake"] = _filled("version.cmake", VERSION=version)
    reasons = {each.package: _why_missing(each, overlay, others) for each in LIBRARIES}
    if "share/rocmcmakebuildtools" not in others:
        reasons |= dict.fromkeys(_BUILD_TOOLS, _NOT_INSTALLED)
    missing = {package: reason for package, reason in reasons.items() if reason}
    for package, reason in missing.items():
        # CMake looks in NAME*, and a prefix may hold the user's own package in NAME.
        stem = f"{package.lower()}-missing/{package.lower()}-config"
        for suffix in ("", "-version"):
            files[f"{stem}{suffix}.cmake"] = _filled("missing.cmake", REASON=reason)
    for library in LIBRARIES:
        if library.package not in missing:
            stem, version = _stem(library.package), _version(library, overlay)
            files[f"{stem}.cmake"] = _config(library, missing)
            files[f"{stem}-version.cmake"] = _filled("version.cmake", VERSION=version)
    return {f"lib/cmake/{name}": text.encode() for name, text in files.items()}


def _stem(package: str) -> str:
    folder = package if package in _RUNTIME_PACKAGES else package.lower()
    return f"{folder}/{package.lower()}-config"


def _why_missing(library: Library, overlay: Overlay, others: Collection[str]) -> str:
    if library.link_name and f"lib/lib{library.link_name}.so" not in others:
        return "none. softwave lacks this library"
    if library.header and not overlay.header(library.header):
        return "none. AMD's packages lack it" if overlay.has_amds_headers else _NOT_INSTALLED
    return ""


def _version(library: Library, overlay: Overlay) -> str:
    """Returns the version of the installed package, which may be of another patch release."""
    for path in overlay.installed_paths(f"lib/cmake/{_stem(library.package)}-version.cmake"):
        if found := re.search(rb'set\(PACKAGE_VERSION "([\d.]+)', path.read_bytes()):
            return found[1].decode()
    return library.version


def _config(library: Library, missing: Collection[str]) -> str:
    text = _filled(
        "library.cmake",
        PACKAGE=library.package,
        TARGET=library.target,
        LINK_NAME=library.link_name,
        NEEDS=" ".join(each for each in library.needs if each not in missing),
        LINKS=";".join(each for each in library.links if each.rpartition(":")[2] not in missing),
    )
    additions = _TEMPLATES / f"additions/{library.package}.cmake"
    return text + (f"\n{additions.read_text()}" if additions.exists() else "")


def _filled(template: str | Path, **values: str) -> str:
    return re.sub(r"@(\w+)@", lambda name: values[name[1]], (_TEMPLATES / template).read_text())
