"""Chooses the packages that components need, before anything is downloaded."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from softwave.components import catalog
from softwave.components.catalog import HEADERS, PROJECTS, common_name
from softwave.components.host import Host
from softwave.components.installed import RELEASE
from softwave.components.packages import Package, Requirement
from softwave.components.sources import Source
from softwave.errors import SetupError

# Dependencies that are not followed: the system's own base, what softwave replaces, and headers.
_NEVER_TAKEN = re.compile(
    r"libc6|libgcc-s1|libstdc\+\+6|.*-dev"
    r"|lib(amdhip64|clang|hiprtc|hsa|roctx).*"
    r"|hipcc|rocm-llvm|rocminfo|roctracer"
    r"|(hip-runtime|hsa-|openmp-extras|rocm-opencl|rocprofiler-sdk).*"
)
# Taken along if the source has them. Debian splits off a library that AMD's package holds, and
# AMD's hipBLASLt can count on the runtime's package to bring comgr.
_UNDECLARED = {
    "libhipfft0": Requirement("libhipfftw0", ">=", RELEASE),
    "hipblaslt": Requirement("comgr"),
}


class Unavailable(SetupError):
    """The source has no such package, or none that suits this system."""


class HostTooOld(Unavailable):
    """A package needs a newer glibc or libstdc++."""


class Part(NamedTuple):
    names: tuple[str, ...]
    """One package, under each of its names."""
    is_essential: bool
    """Otherwise the component is installed without it where it cannot be had."""


class Plan(NamedTuple):
    packages: dict[str, Package]
    """By their common names."""
    components: dict[str, set[str]]
    """The common names of each one's packages."""
    left_out: dict[str, Unavailable]
    """The parts that cannot be had, and why."""


def parts_of(component: str) -> list[Part]:
    if component == HEADERS:
        return [Part(p.header_packages, p is catalog.HIP) for p in PROJECTS if p.header_packages]
    # A component's first project is its library, and the others go with it.
    projects = [project for project in PROJECTS if project.component == component]
    return [Part(project.library_packages, project is projects[0]) for project in projects]


def make_plan(
    components: Iterable[str], present: Mapping[str, Package], source: Source, host: Host
) -> Plan:
    """Prefers the packages that are `present`, so that adding a component changes no other."""
    resolver = _Resolver(source, host)
    plan = Plan(dict(present), {}, {})
    for component in components:
        plan.components[component] = set()
        for part in parts_of(component):
            wanted = [Requirement(name) for name in part.names]
            chosen: dict[str, Package] = {}
            try:
                resolver.choose(wanted, plan.packages, chosen, is_loaded=component != HEADERS)
            except Unavailable as error:
                if part.is_essential:
                    raise type(error)(f"cannot install {component}: {error}") from error
                plan.left_out[part.names[0]] = error
                continue
            plan.packages.update(chosen)
            plan.components[component].update(chosen)
    return plan


class _Resolver(NamedTuple):
    source: Source
    host: Host

    def choose(
        self,
        alternatives: Sequence[Requirement],
        present: Mapping[str, Package],
        chosen: dict[str, Package],
        is_loaded: bool,
    ) -> None:
        """Adds one of the alternatives to `chosen`, and if programs load it, all that it needs."""
        if any(_meets(chosen, requirement) for requirement in alternatives):
            return
        kept = [present[common_name(r.name)] for r in alternatives if _meets(present, r)]
        obstacle = None
        for package in chain(kept, self._offers(alternatives)):
            trial = {**chosen, common_name(package.name): package}
            try:
                if is_loaded:
                    self._add_dependencies(package, present, trial)
            except Unavailable as error:
                obstacle = obstacle or error
                continue
            chosen.update(trial)
            return
        raise obstacle or Unavailable(self._describe_absence(alternatives))

    def _add_dependencies(
        self, package: Package, present: Mapping[str, Package], chosen: dict[str, Package]
    ) -> None:
        for group in package.depends:
            if shortfall := self.host.shortfall(group[0]):
                raise HostTooOld(f"{package.name} {package.version} needs {shortfall}.")
        for group in package.depends:
            if self._should_bring(group, present):
                self.choose(group, present, chosen, is_loaded=True)
        if (extra := _UNDECLARED.get(package.name)) and any(self._offers([extra])):
            self.choose([extra], present, chosen, is_loaded=True)

    def _should_bring(self, group: Sequence[Requirement], present: Mapping[str, Package]) -> bool:
        if any(_NEVER_TAKEN.fullmatch(requirement.name) for requirement in group):
            return False
        if any(_is_of_rocm(r.name) or _meets(present, r) for r in group):
            return True
        # What the source lacks, the system may have under another name. The libraries' own lists
        # of what they load settle that, once they are unpacked.
        return not any(map(self.host.has_package, group)) and any(self._offers(group))

    def _offers(self, alternatives: Sequence[Requirement]) -> Iterator[Package]:
        by_name = {requirement.name: requirement for requirement in alternatives}
        for package in self.source.find(list(by_name)):
            is_ours = package.release == RELEASE or not _is_of_rocm(package.name)
            if is_ours and by_name[package.name].allows(package.version):
                yield package

    def _describe_absence(self, alternatives: Sequence[Requirement]) -> str:
        names = [requirement.name for requirement in alternatives]
        others = list(self.source.find(names))
        if not others:
            return f"{self.source.description} has no package {' or '.join(names)}."
        if releases := sorted({package.release for package in others} - {RELEASE}):
            return (
                f"{self.source.description} has {others[0].name} of ROCm {' and '.join(releases)}, "
                f"and this softwave is ROCm {RELEASE}."
            )
        return f"{self.source.description} has no {' '.join(alternatives[0])}."


def _meets(packages: Mapping[str, Package], requirement: Requirement) -> bool:
    package = packages.get(common_name(requirement.name))
    # AMD's and Debian's versions cannot be compared, but both are of our release.
    return package is not None and (
        package.name != requirement.name or requirement.allows(package.version)
    )


def _is_of_rocm(name: str) -> bool:
    """Whether the package must be of our release. The CMake modules serve any."""
    projects = (project for project in PROJECTS if project is not catalog.ROCM_CMAKE)
    return any(name in project.header_packages + project.library_packages for project in projects)
