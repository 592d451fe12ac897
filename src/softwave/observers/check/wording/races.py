"""Findings of races: between whom, what is missing, and what mends it in HIP or in Triton."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from softwave.ir.attributes import Space
from softwave.observers.check.bounds.variables import element_at
from softwave.observers.check.library import NOBODY, Detected, Party
from softwave.observers.check.places import allocation_of, host_place
from softwave.observers.check.races.memory_model import Coherence, Lack
from softwave.observers.check.sites import Flags
from softwave.observers.check.wording.sides import Side, memory_name

if TYPE_CHECKING:
    from softwave.observers.check.allocations import MemoryBlock
    from softwave.record.findings import Finding
    from softwave.record.places import Place


class _Dialect(NamedTuple):
    """The user's words for the parts of a launch, and for what synchronises them."""

    group: str
    wave: str
    barrier: str
    atomic: str
    release: str
    acquire: str


_HIP = _Dialect(
    "workgroup",
    "wave",
    "__syncthreads()",
    "atomicAdd",
    "call __threadfence() before setting the flag, or set it with __ATOMIC_RELEASE at agent scope; "
    "__threadfence_block() and __syncthreads() reach only the workgroup",
    "call __threadfence() after reading the flag, or read it with __ATOMIC_ACQUIRE at agent scope",
)
_TRITON = _Dialect(
    "program",
    "warp",
    "tl.debug_barrier()",
    "tl.atomic_add",
    'set the flag after tl.debug_barrier(), by an atomic with sem="release" and scope="gpu"',
    'read the flag by an atomic with sem="acquire" and scope="gpu"',
)
_NARROW_SCOPES = {
    Coherence.WITHIN_WAVE: ("wavefront", "__HIP_MEMORY_SCOPE_WORKGROUP, or wider"),
    Coherence.WITHIN_GROUP: ("workgroup", "__HIP_MEMORY_SCOPE_AGENT, as atomicAdd and its kin do"),
    Coherence.WITHIN_DEVICE: ("agent", "__HIP_MEMORY_SCOPE_SYSTEM, as atomicAdd_system does"),
}


class _Cause(NamedTuple):
    between: str
    fix: str
    places: tuple[Place, ...] = ()


def _dialect_of(side: Side) -> _Dialect:
    return _TRITON if side.is_triton else _HIP


def _both(side: Side, other: Side, flag: int) -> bool:
    return bool(side.site.flags & other.site.flags & flag)


def _parties(side: Side, other: Side) -> str:
    words = _dialect_of(side)
    if side.party.operation != other.party.operation:
        return "two kernels that run at the same time"
    if side.party.group != other.party.group:
        return f"two {words.group}s"
    return f"{words.wave}s {side.party.wave} and {other.party.wave} of a {words.group}"


def _flag_of(side: Side) -> Side | None:
    """Returns the side's access to the flag that was meant to order the race."""
    party = side.party
    if party.flag_site == NOBODY:
        return None
    return Side(Party(party.operation, party.flag_site, NOBODY), side.work)


def _incomplete_handover(side: Side, other: Side) -> _Cause | None:
    lack, words = Lack(side.party.lack), _dialect_of(side)
    read, written = _flag_of(side), _flag_of(other)
    # A counter that both just add to need not be meant to order them, unless one then only reads.
    is_counter = read and read.site.flags & (Flags.ACCUMULATES | Flags.POLLS) == Flags.ACCUMULATES
    is_update = side.writes or side.site.flags & Coherence.REWRITES
    is_unreleased = lack in (Lack.LACKS_RELEASE, Lack.LACKS_BARRIER_BEFORE_FLAG)
    is_own_flag = written and written.party.site == other.party.site  # another lane's sum
    if lack is Lack.LACKS_NOTHING or (
        is_unreleased and (is_own_flag or (is_counter and is_update))
    ):
        return None
    earlier = f"between the earlier {other.verb} and the setting of the flag"
    later = f"between the reading of the flag and the {side.verb}"
    missing, fix = {
        Lack.LACKS_RELEASE: (
            f"no release fence of device scope {earlier}",
            _dialect_of(other).release,
        ),
        Lack.LACKS_SYSTEM_RELEASE: (
            f"no release fence of system scope {earlier}, which another GPU reads",
            "call __threadfence_system() before setting the flag; __threadfence() reaches one GPU",
        ),
        Lack.LACKS_BARRIER_BEFORE_FLAG: (
            f"no barrier {earlier} by another {words.wave}",
            f"put {_dialect_of(other).barrier} before the release and the setting of the flag",
        ),
        Lack.LACKS_BARRIER_AFTER_FLAG: (
            f"no barrier {later} by another {words.wave}",
            f"put {words.barrier} after the wait for the flag, so that all threads wait",
        ),
        Lack.LACKS_ACQUIRE: (
            f"no acquire fence {later}, so a cache may give a stale value",
            words.acquire,
        ),
    }[lack]
    flags = ((written, "flag set"), (read, "flag read"))
    places = tuple(flag.place(description) for flag, description in flags if flag)
    return _Cause(f"{_parties(side, other)}, with {missing}", fix, places)


def _narrow_scope(side: Side, other: Side) -> _Cause | None:
    flags = side.site.flags | other.site.flags
    narrowest = next((words for flag, words in _NARROW_SCOPES.items() if flags & flag), None)
    if not narrowest or not _both(side, other, Flags.SYNCHRONISES):
        return None
    scope, wider = narrowest
    who = "two GPUs" if scope == "agent" else _parties(side, other)
    return _Cause(f"{who}, for which an atomic's {scope} scope is too narrow", f"use {wider}")


def _unordered_work(side: Side, other: Side) -> _Cause:
    launches = tuple(each.launch_place() for each in (side, other) if each.kernel)
    if side.work.in_graph and other.work.in_graph and side.work.stream == other.work.stream:
        return _Cause(
            "two nodes of a graph, neither of which depends on the other",
            "add the dependency, or in a capture, make one stream wait for the other's event",
            launches,
        )
    graphs = (each.work.site.graph_launch for each in (side, other))
    launches += tuple(host_place("the graph is launched", site) for site in graphs if site)
    names = [
        f"{each.work.site.operation or each.kernel or 'a ' + each.verb.split()[0]} "
        f"on stream {each.work.stream}"
        for each in (side, other)
    ]
    return _Cause(
        f"{names[0]} and {names[1]}, with no event or synchronisation between them",
        "use one stream, or record an event after the first and make the other wait for it",
        launches,
    )


def _unordered_threads(side: Side, other: Side) -> _Cause:
    words, is_one_group = _dialect_of(side), side.party.group == other.party.group
    if _both(side, other, Coherence.REWRITES):
        fix = f"make the update atomic, as {words.atomic} does"
        if _both(side, other, Flags.SYNCHRONISES):
            fix += "; volatile does not"
        elif is_one_group and side.writes != other.writes:
            fix += f"; or, if only one thread writes, put {words.barrier} between the two"
    elif not is_one_group:
        fix = (
            f"give each {words.group} a place of its own, or use atomics or a second kernel; "
            "data that goes through a flag or a lock needs a release before it and an acquire after"
        )
    elif side.writes and side.site.pc == other.site.pc:
        fix = f"give each thread a place of its own, or use an atomic such as {words.atomic}"
    elif side.writes and not other.writes:
        fix = f"put {words.barrier} between the two, also before the memory is used again"
    else:
        fix = f"put {words.barrier} between the two"
        fix += "" if side.is_triton else "; a fence does not make other waves wait"
    why = "with no barrier between them" if is_one_group else "which nothing orders"
    return _Cause(f"{_parties(side, other)}, {why}", fix)


def _race(side: Side, other: Side, where: str, kind: str) -> Finding:
    is_one_launch = side.party.operation == other.party.operation
    cause = (
        _narrow_scope(side, other)
        or _incomplete_handover(side, other)
        or (_unordered_threads if is_one_launch else _unordered_work)(side, other)
    )
    verbs = " and ".join(
        each.verb if each.kernel else each.verb.split()[0] for each in (side, other)
    )
    message = f"race on {where}: {verbs} by {cause.between}"
    sites = side.place(), other.place(f"earlier {other.verb}"), *cause.places
    finding = side.finding(kind, message, cause.fix, *sites)
    finding.kernel = side.kernel or other.kernel
    return finding


def _lanes_race(side: Side, other: Side, where: str, kind: str) -> Finding:
    words = _dialect_of(side)
    what = "write different values to it at once"
    fix = "give each thread a place of its own, let only one write, or use an atomic"
    if side.site.flags & Coherence.REWRITES:
        what = "update it at once, and only one update is kept"
        fix = f"make the update atomic, as {words.atomic} does"
    message = f"race on {where}: threads of one {words.wave} {what}"
    return side.finding(kind, message, fix, side.place(), other.place("other write"))


def _lane_exchange(side: Side, other: Side, where: str) -> Finding:
    message = (
        f"lanes of a wave exchange values through {where} with no wave barrier between, "
        "so the compiler may reorder the accesses or keep a value in a register"
    )
    fix = "put __syncwarp() after each write that other lanes read, and before the next write"
    sites = side.place(), other.place(f"earlier {other.verb}")
    return side.finding("lane-exchange", message, fix, *sites)


def _shared_name(side: Side, address: int) -> str:
    assert side.work.dispatch
    element = element_at(side.work.dispatch.kernel, Space.LDS, address)
    return f"{element} in LDS" if element else memory_name(address, None, in_lds=True)


def any_race(
    side: Side, other: Side, what: Detected, address: int, block: MemoryBlock | None
) -> Finding:
    if what is Detected.LANE_EXCHANGE:
        return _lane_exchange(side, other, _shared_name(side, address))
    in_lds = what in (Detected.LDS_RACE, Detected.LDS_LANES_RACE)
    describe = _race if what in (Detected.LDS_RACE, Detected.GLOBAL_RACE) else _lanes_race
    where = _shared_name(side, address) if in_lds else memory_name(address, block, in_lds)
    finding = describe(side, other, where, "lds-race" if in_lds else "global-race")
    if block and not in_lds:
        finding.allocation = allocation_of(block, address)
    return finding
