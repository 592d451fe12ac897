"""Installs and removes components."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from softwave.components.catalog import HEADERS, REPLACED_LIBRARIES, common_name, link_name
from softwave.components.host import Host, needs_of, shared_libraries
from softwave.components.meter import megabytes
from softwave.components.packages import Package
from softwave.components.planning import HostTooOld, Plan, make_plan, parts_of
from softwave.components.sources import Source
from softwave.components.store import Store
from softwave.errors import SetupError
from softwave.progress import say


def missing_parts(component: str, users: Mapping[Package, set[str]]) -> list[str]:
    present = {common_name(package.name) for package in users if component in users[package]}
    return [part.names[0] for part in parts_of(component) if part.names[0] not in present]


def install(components: Sequence[str], open_source: Callable[[Path], Source], host: Host) -> bool:
    """Installs all or none, and returns whether that changed anything.

    `open_source` is given a scratch folder, and is called only if something is missing.
    """
    store = Store()
    wanted = list(dict.fromkeys([HEADERS, *components]))
    if not any(missing_parts(component, store.read()) for component in wanted):
        return False  # even if the folder is read-only
    with store.changing():
        before = store.read()
        if not (wanted := [name for name in wanted if missing_parts(name, before)]):
            return False
        source = open_source(store.scratch)
        present = {common_name(package.name): package for package in before}
        plan = make_plan(wanted, present, source, host)
        for sentence in plan.left_out:
            say(sentence)
        _add_packages(store, plan.packages.values(), source)
        _check_loadable(store, plan, host)
        after = {package: set[str]() for package in plan.packages.values()}
        for package, components_before in before.items():
            after[plan.packages[common_name(package.name)]] |= components_before
        for component, names in plan.components.items():
            for name in names:
                after[plan.packages[name]].add(component)
        store.commit(after)
        return after != before


def remove(components: Collection[str]) -> set[str]:
    """Returns those that were installed. Also deletes what an unfinished install has left."""
    store = Store()
    if not store.root.exists():
        return set()
    with store.changing():
        store.sweep()  # first, as the commit needs room
        users = store.read()
        present = set[str]().union(*users.values())
        if HEADERS in components and (others := " ".join(sorted(present.difference(components)))):
            raise SetupError(
                f"the installed libraries need {HEADERS}. "
                f"To remove them too: softwave install --remove {HEADERS} {others}"
            )
        store.commit({package: names.difference(components) for package, names in users.items()})
        store.sweep()
    return present.intersection(components)


def _add_packages(store: Store, packages: Collection[Package], source: Source) -> None:
    store.sweep(packages)
    if not (new := [package for package in packages if not store.is_unpacked(package)]):
        return
    store.check_room(new)
    download = sum(package.download_size for package in new)
    sizes = f"{megabytes(download)} to download, " if download else ""
    sizes += f"{megabytes(sum(package.unpacked_size for package in new))} unpacked"
    say(f"from {source.description}: {sizes}")
    for number, package in enumerate(new, 1):
        say(f"[{number}/{len(new)}] {package.name} {package.version}")
        store.add(package, source)


def _check_loadable(store: Store, plan: Plan, host: Host) -> None:
    """A library that cannot load would hide ours, and not every package declares all it needs."""
    folders = {name: store.folder_of(package) / "lib" for name, package in plan.packages.items()}
    for component in sorted(plan.components.keys() - {HEADERS}):
        for name in sorted(plan.components[component]):
            for library in shared_libraries(folders[name]):
                needs = needs_of(library)
                problem = f"cannot install {component}: {library.name} needs"
                for shortfall in filter(None, map(host.shortfall, needs.versions)):
                    raise HostTooOld(f"{problem} {shortfall}.")
                for soname in needs.sonames:
                    if not (
                        link_name(soname) in REPLACED_LIBRARIES
                        or any((folder / soname).exists() for folder in folders.values())
                        or host.has_library(soname)
                    ):
                        raise SetupError(
                            f"{problem} {soname}, which neither this system nor the source has. "
                            "Add its package to either, and run the command again."
                        )
