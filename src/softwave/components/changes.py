"""Installs and removes components."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from softwave.components.catalog import HEADERS, REPLACED_LIBRARIES, common_name, link_name
from softwave.components.host import Host, needs_of, shared_libraries
from softwave.components.meter import megabytes
from softwave.components.packages import Package
from softwave.components.planning import HostTooOld, Plan, Unavailable, make_plan, parts_of
from softwave.components.sources import Source
from softwave.components.store import Contents, Store
from softwave.errors import SetupError
from softwave.progress import say


class Outcome(NamedTuple):
    added: list[str]
    left_out: dict[str, Unavailable]


def missing_parts(component: str, users: Mapping[Package, set[str]]) -> list[str]:
    present = {common_name(package.name) for package in users if component in users[package]}
    return [part.names[0] for part in parts_of(component) if part.names[0] not in present]


def install(
    components: Sequence[str],
    open_source: Callable[[Path], Source],
    host: Host,
    on_change: Callable[[], object],
) -> Outcome:
    """Installs all or none. `open_source` is given a scratch folder, if anything is missing."""
    store = Store()
    outcome = Outcome([], {})
    if _incomplete(components, store.read()):  # otherwise the folder may be read-only
        with store.changing():
            before = store.read()
            if wanted := _incomplete(components, before):
                outcome = _install(store, before, wanted, open_source(store.scratch), host)
    on_change()  # even without one, as the last install may have been killed just before this
    return outcome


def _install(
    store: Store, before: Contents, wanted: Sequence[str], source: Source, host: Host
) -> Outcome:
    present = {common_name(package.name): package for package in before.whole}
    plan = make_plan(wanted, present, source, host)
    replaced = [old for name, old in present.items() if plan.packages[name] != old]
    if others := set[str]().union(*(before.whole[package] for package in replaced)):
        # Their newer packages may need more than the old ones did.
        plan = make_plan([*wanted, *sorted(others)], plan.packages, source, host)
    _add_packages(store, plan.packages.values(), source)
    _check_loadable(store, plan, host)
    folders = {name: package.folder_name for name, package in plan.packages.items()}
    # The damage to other components stays on record, until they too are installed again.
    users = {folder: names - plan.components.keys() for folder, names in before.damaged.items()}
    users |= {folders[name]: set(before.whole[package]) for name, package in present.items()}
    added = []
    for component, names in plan.components.items():
        if any(component not in users.get(folders[name], ()) for name in names):
            added.append(component)
        for name in names:
            users.setdefault(folders[name], set()).add(component)
    store.commit(users)
    return Outcome(added, plan.left_out)


def remove(components: Collection[str], on_change: Callable[[], object]) -> set[str]:
    """Returns those that were installed. `on_change` is called while their files still exist.

    It also deletes what an unfinished install has left.
    """
    store = Store()
    if not store.root.exists():
        return set()
    with store.changing():
        users = store.users()
        present = set[str]().union(*users.values())
        if HEADERS in components and (others := " ".join(sorted(present.difference(components)))):
            raise SetupError(
                f"the installed libraries need {HEADERS}. "
                f"To remove them too: softwave install --remove {HEADERS} {others}"
            )
        store.sweep()  # first too, to make room
        store.commit({folder: names.difference(components) for folder, names in users.items()})
        on_change()
        store.sweep()
    return present.intersection(components)


def _incomplete(components: Sequence[str], contents: Contents) -> list[str]:
    """Returns those with something missing, after the headers if they are absent or damaged."""
    if contents.is_damaged(HEADERS) or not any(HEADERS in c for c in contents.whole.values()):
        components = [HEADERS, *components]
    return [
        component
        for component in dict.fromkeys(components)
        if contents.is_damaged(component) or missing_parts(component, contents.whole)
    ]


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
                        or host.find_library(soname)
                    ):
                        raise SetupError(
                            f"{problem} {soname}, which neither this system nor the source has. "
                            "Add its package to either, and run the command again."
                        )
