"""Findings that translation foresaw, and a wave then reached."""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.observers.check.places import allocation_of, kernel_place
from softwave.observers.check.sites import CheckSite
from softwave.observers.check.wording.sides import Side, memory_name

if TYPE_CHECKING:
    from softwave.observers.check.allocations import MemoryBlock
    from softwave.record.findings import Finding
    from softwave.record.places import Place

_MOST_RUNS = 4
# By the site's role: the kind, the message, the fix, and what happens at the site.
_SIMPLE = {
    "misaligned": (
        "misaligned",
        "a load that is the same for the whole wave has an address that is no multiple of 4, "
        "and the hardware drops the low bits",
        "align the pointer to its type, or read the bytes with memcpy",
        "read",
    ),
    "short-ballot": (
        "wave-size",
        "a ballot is cut to 32 bits, which drops the votes of lanes 32 to 63",
        "keep it in 64 bits, with __popcll, __ffsll and 1ull << lane; "
        "for groups of 32 lanes, shift it right by (lane & 32) first",
        "dropped",
    ),
    "short-mask": (
        "wave-size",
        "the lane mask 0xffffffff leaves out active lanes, as a wave has 64; "
        "HIP's _sync functions trap on that",
        "use ~0ull for a whole wave, or __activemask()",
        "left out",
    ),
    "short-reduction": (
        "wave-size",
        "a reduction covers only 32 of the wave's 64 lanes, and the rest are dropped",
        "start the offsets at warpSize / 2; or for groups of 32 lanes, pass a width of 32 "
        "and take a result from each group",
        "left out",
    ),
    "short-scan": (
        "wave-size",
        "a scan runs across all 64 lanes, but its longest step is 16, "
        "so lanes 32 to 63 get only the last 32 values each",
        "let the offsets go up to warpSize / 2; or for groups of 32 lanes, number them modulo 32",
        "scanned",
    ),
    "second-leader": (
        "wave-size",
        "a sum covers all 64 lanes, but lane 32 also gives a result, as if it led a wave of 32",
        "take the lane's and the wave's number from warpSize, not from 32",
        "summed",
    ),
    "long-shuffle": (
        "wave-size",
        "a shuffle reaches beyond the wave's 32 lanes, so each lane adds its own value twice",
        "start the offsets at warpSize / 2",
        "shuffled",
    ),
}


def _lanes_text(mask: int) -> str:
    from softwave.observers.check.waits.footprints import ranges_in

    runs = [f"{each[0]} to {each[-1]}" if each[1:] else str(each[0]) for each in ranges_in(mask)]
    listed = ", ".join(runs[:_MOST_RUNS]) + (" and more" if runs[_MOST_RUNS:] else "")
    return f"lane{'s' if mask & mask - 1 else ''} {listed}"


def _wrong_mask(side: Side, lanes: int) -> Finding:
    """The party's lane is among these if they are left out, and else they are idle."""
    if lanes >> side.party.lane & 1:
        kind = "inactive-lane" if lanes & 0xFFFF_FFFF else "wave-size"
        what = f"leaves out active {_lanes_text(lanes)}"
    else:
        kind, what = "inactive-lane", f"has inactive {_lanes_text(lanes)}"
    fix = "pass the lanes that make the call, in 64 bits: __activemask(), or ~0ull for a full wave"
    message = f"the mask of a _sync function {what}, and HIP traps on that"
    return side.finding(kind, message, fix, side.place("called"))


def _earlier_place(side: Side, description: str) -> list[Place]:
    pc = side.site.other_pc
    return [] if pc is None else [kernel_place(description, side.work, CheckSite(pc, ""))]


def _too_soon(side: Side) -> Finding:
    """The site has the rule's index, the register's half and the missing wait states."""
    from softwave.observers.check.waits.footprints import register_at
    from softwave.observers.check.waits.hazard_rules import rules_for

    assert side.work.program
    site = side.site
    rule = rules_for(side.work.program.gpu.generation)[site.low]
    states = "1 wait state is" if site.size == 1 else f"{site.size} wait states are"
    fix = (
        f"put `{'` and `'.join(rule.padding(site.size))}` between the two: "
        "the hardware does not wait here, and compilers do not pad inline assembly"
    )
    places = side.place("reached"), *_earlier_place(side, "after the instruction")
    message = f"{rule.text.format(register_at(site.high))}: {states} missing"
    return side.finding(rule.kind, message, fix, *places)


def _early_register(side: Side, load: Side, half: int) -> Finding:
    from softwave.observers.check.waits.footprints import WRITE_BACK_HALF, register_at

    if half == WRITE_BACK_HALF:
        return side.finding(
            "missing-wait",
            "a flag is set before the wait for the stores that it publishes",
            f"put `{load.site.advice}` between the write-back and the flag",
            side.place("set"),
            kernel_place("written back", load.work, load.site),
        )
    register = register_at(half)
    if side.site.role == "early-read":
        verb, done, effect = "reads", "read", "so it may hold its old value"
    else:
        verb, done, effect = "writes", "overwritten", "which may land later and undo that"
    return side.finding(
        "missing-wait",
        f"{register} is {done} before the wait for its load, {effect}",
        f"put `{load.site.advice}` before the instruction that {verb} {register}",
        side.place(done),
        kernel_place("loaded", load.work, load.site),
    )


def _overtaken(side: Side, other: Side, address: int, block: MemoryBlock | None) -> Finding:
    in_lds, wait = side.site.role == "overtaking-lds", other.site.advice
    where = memory_name(address, block, in_lds)
    places = side.place(), other.place(f"unfinished {other.verb}")
    if side.party.wave == other.party.wave:
        message = f"{side.verb} of {where} before the wait for a load straight into it"
        return side.finding("missing-wait", message, f"put `{wait}` between the two", *places)
    wave = "warp" if side.is_triton else "wave"
    message = (
        f"{wave} {other.party.wave} passes a barrier without waiting for its {other.verb} of "
        f"{where}, so {wave} {side.party.wave}'s {side.verb} may come first"
    )
    fix = (
        f"put `{wait}` before the barrier: a bare one waits for no access, "
        "and __syncthreads() for none that is in inline assembly"
    )
    if side.is_triton and in_lds:
        fix = (
            "the fault is in Triton's own schedule: set TRITON_HIP_USE_BLOCK_PINGPONG=0, "
            "or choose other block sizes"
        )
    elif side.is_triton:
        fix = "put tl.debug_barrier() between the two"
    finding = side.finding("missing-wait", message, fix, *places)
    if block and not in_lds:
        finding.allocation = allocation_of(block, address)
    return finding


def reached(side: Side, other: Side | None, address: int, block: MemoryBlock | None) -> Finding:
    role = side.site.role
    if other and role in ("sync-mask", "short-reduction"):  # see native/wave_size.c
        side.site, other = side.site._replace(pc=other.party.site), None
    if role == "sync-mask":
        return _wrong_mask(side, address)
    if other and role in ("early-read", "early-write"):
        return _early_register(side, other, address)
    if other:
        return _overtaken(side, other, address, block)
    if role == "hazard":
        return _too_soon(side)
    from softwave.codeobject.lines import is_system_header

    kind, message, fix, description = _SIMPLE[role]
    # At -O0 the vote is in a function of HIP's.
    votes = [
        each for each in _earlier_place(side, "voted") if not is_system_header(each.file or "")
    ]
    return side.finding(kind, message, fix, *votes, side.place(description))
