"""`softwave install`, which lists, adds and removes AMD's own headers and libraries."""

import os
from argparse import Namespace
from pathlib import Path

from softwave.cli import interruptions
from softwave.components import changes
from softwave.components.catalog import (
    COMPONENTS,
    HEADERS,
    component_of_cmake_package,
    component_of_library,
)
from softwave.components.host import Host
from softwave.components.installed import RELEASE, data_directory
from softwave.components.meter import megabytes
from softwave.components.planning import HostTooOld, Unavailable
from softwave.components.sources import Source
from softwave.components.sources.amd import AmdRepository
from softwave.components.sources.debian import DebianArchive, configured_mirrors
from softwave.components.sources.folder import Folder
from softwave.components.sources.tree import Tree, version_of_tree
from softwave.components.store import Store
from softwave.errors import SetupError
from softwave.progress import say
from softwave.toolchain.sdk import refresh_sdks


def install(arguments: Namespace) -> int:
    names = list(dict.fromkeys(name.lower() for name in arguments.components))
    _check_arguments(arguments, names)
    interruptions.allow()
    if not names:
        _print_list()
    elif arguments.remove:
        removed = changes.remove(names, refresh_sdks)
        for name in names:
            print(f"{name} {'removed' if name in removed else 'was not installed'}")
    else:
        _add(arguments, names)
    return 0


def _check_arguments(arguments: Namespace, names: list[str]) -> None:
    for name in names:
        if name not in COMPONENTS:
            supplier = component_of_library(name) or component_of_cmake_package(name)
            hint = f"It is part of {supplier}" if supplier else f"There are {', '.join(COMPONENTS)}"
            raise SetupError(f"there is no component {name!r}. {hint}.")
    for_amd = arguments.mirror or arguments.key
    names_source = arguments.folder is not None or arguments.source or for_amd
    if not names and (arguments.remove or names_source):
        raise SetupError(f"name one or more components: {', '.join(COMPONENTS)}")
    if arguments.remove and names_source:
        raise SetupError("--remove takes no source")
    if arguments.folder is not None and (arguments.source or for_amd):
        raise SetupError("--from does not go with --source, --mirror or --key")
    if arguments.folder is not None and not os.path.isdir(os.path.expanduser(arguments.folder)):
        raise SetupError(f"--from takes a folder, and {arguments.folder!r} is none")
    if arguments.source == "debian" and for_amd:
        raise SetupError("--mirror and --key are for AMD's repository. Debian's mirror is apt's.")


def _add(arguments: Namespace, names: list[str]) -> None:
    host, opened = Host(), list[Source]()

    def open_source(scratch: Path) -> Source:
        opened.append(_open_source(arguments, host, scratch))
        return opened[0]

    try:
        outcome = changes.install(names, open_source, host, refresh_sdks)
    except Unavailable as error:
        raise SetupError(f"{error} {_remedy(error, opened[0])}") from error
    for name in dict.fromkeys([*outcome.added, *names]):
        print(f"{name} {'installed' if name in outcome.added else 'is already installed'}")
    for part, reason in outcome.left_out.items():
        say(f"{part} is left out: {reason}")
    for remedy in {_remedy(reason, opened[0]) for reason in outcome.left_out.values()}:
        say(remedy)


def _open_source(arguments: Namespace, host: Host, scratch: Path) -> Source:
    if arguments.folder is not None:
        folder = Path(os.path.expanduser(arguments.folder))
        version = version_of_tree(folder)
        return Tree(folder, version, host) if version else Folder(folder)
    mirror = arguments.mirror or os.environ.get("SOFTWAVE_AMD_MIRROR")
    key = arguments.key or os.environ.get("SOFTWAVE_AMD_KEY")
    if arguments.source == "debian" or not (arguments.source or mirror or arguments.key):
        if mirrors := configured_mirrors():
            return DebianArchive(mirrors, scratch)
        if arguments.source:
            raise SetupError(
                "apt has no Debian mirror on this system. Use --source amd, or --from."
            )
    if key and not os.path.isfile(key):
        raise SetupError(f"the key {key} is no file")
    return AmdRepository(mirror, Path(key) if key else None, host, scratch)


def _remedy(error: Unavailable, source: Source) -> str:
    if not isinstance(error, HostTooOld):
        other = "--source amd" if not isinstance(source, AmdRepository) else "--mirror"
        return f"Another source may have it: see {other} and --from."
    if isinstance(source, AmdRepository):
        return "Use a newer system or a container, or --from a ROCm that was built for this one."
    return "AMD's own builds need only glibc 2.35: use --source amd, or else a newer system."


def _print_list() -> None:
    store = Store()
    contents = store.read()
    users = contents.whole
    rows: list[tuple[str, ...]] = [("Component", "Download", "Unpacked", "Installed", "Contents")]
    notes = []
    for name, component in COMPONENTS.items():
        packages = [package for package in users if name in users[package]]
        size = sum(package.unpacked_size for package in packages)
        state = f"yes, {megabytes(size)}" if packages else "no"
        if contents.is_damaged(name):
            state = "damaged"
            notes.append(f"{name} has lost files. Installing it again repairs it.")
        elif packages and (missing := changes.missing_parts(name, users)):
            notes.append(f"{name} lacks {', '.join(missing)}. Installing it again looks for that.")
        sizes = (f"{figure:,} MB" for figure in (component.download_mb, component.unpacked_mb))
        rows.append((name, *sizes, state, component.summary))
    width = max(len(row[3]) for row in rows)
    for name, download, unpacked, state, summary in rows:
        print(f"{name:10} {download:>8}  {unpacked:>8}  {state:{width}}  {summary}")
    print(f"\nThese are ROCm {RELEASE}'s, and go in {data_directory()}. Each brings {HEADERS}.")
    print("Sizes are those of Debian's builds, and count shared packages each time.")
    if unfinished := store.unfinished_size():
        notes.append(
            f"An unfinished install holds {megabytes(unfinished)}. "
            "Run it again to go on, or with --remove to delete that."
        )
    for note in notes:
        print(note)
