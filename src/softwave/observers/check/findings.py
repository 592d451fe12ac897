"""What the checker reports, in the shape of its JSON."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

KINDS = {
    "out-of-bounds": "An access lies outside its allocation, LDS array or private segment",
    "use-after-free": "Memory is used after it was freed",
    "invalid-pointer": "A kernel uses a null pointer, or one to the host's memory",
    "misaligned": "An access lacks the alignment that the hardware needs",
    "invalid-copy": "A copy or fill names memory that it cannot use",
    "invalid-free": "A pointer is freed twice, or was never allocated",
    "leak": "An allocation is never freed",
    "lds-race": "Threads of a workgroup use the same LDS with nothing to order them",
    "global-race": "Threads, kernels or copies use the same memory with nothing to order them",
    "uninitialised": "A value that was never written reaches an output, an address or a branch",
    "missing-wait": "A register is read before the wait for its load",
    "matrix-hazard": "The result of a matrix instruction is read too soon",
    "deadlock": "Every running wave waits for something that cannot happen",
    "refused-launch": "A launch is refused, so its kernel never runs",
    "missing-code": "The program has no usable code for the GPU",
    "unsupported": "A kernel has an instruction that softwave cannot run",
    "trap": "A kernel executes a trap, as a failed assertion does",
    "fault": "A kernel is stopped for a reason that no other finding gives",
    "lost-findings": "Some findings could not be recorded",
    "unsupported-call": "The program makes a call that softwave does not have",
    "barrier-divergence": "Only some threads of a workgroup reach a barrier",
    "inactive-lane": "A shuffle reads a lane that takes no part in it",
}
_WARNINGS = ("unsupported-call", "barrier-divergence", "inactive-lane")


@dataclass
class Place:
    """One of a finding's sites. Its file and line are None without debug information."""

    description: str
    file: str | None = None
    line: int | None = None
    source: str | None = None
    callers: list[dict[str, Any]] = field(default_factory=list)  # it is inlined in; file and line
    kernel: str | None = None
    instruction: str | None = None
    offset: int | None = None  # of the instruction, from the kernel's start
    workgroup: list[int] | None = None
    wave: int | None = None
    lane: int | None = None
    thread: list[int] | None = None

    @property
    def identity(self) -> tuple[str, int]:
        return (self.file, self.line or 0) if self.file else (self.kernel or "", self.offset or 0)


@dataclass
class Finding:
    """`str` of it is the text that `softwave check` prints."""

    kind: str
    message: str
    kernel: str | None
    sites: list[Place]
    fix: str
    allocation: dict[str, Any] | None = None  # its description, size, and sites
    count: int = 1
    operation: str | None = None  # PyTorch's or a library's, such as aten::add

    @property
    def severity(self) -> str:
        return "warning" if self.kind in _WARNINGS else "error"

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal for repeats, whichever side of a race came first."""
        # Of an operation only the calls count, as its kernel is not the user's.
        places = sorted(s.identity for s in self.sites if not (self.operation and s.kernel))
        return self.kind, *places, self.operation, "" if self.kind == "lds-race" else self.fix

    def with_count(self, count: int) -> Finding:
        return replace(self, count=count)

    def as_json(self) -> dict[str, Any]:
        return {"kind": self.kind, "severity": self.severity, **asdict(self)}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Finding:
        own = {name: value for name, value in fields.items() if name != "severity"}
        own["sites"] = [Place(**site) for site in fields["sites"]]
        return cls(**own)

    def __str__(self) -> str:
        from softwave.observers.check.text import finding_text

        return finding_text(self)


def folded(findings: Iterable[Finding]) -> list[Finding]:
    first: dict[tuple[object, ...], Finding] = {}
    for finding in findings:
        earlier = first.get(finding.identity)
        first[finding.identity] = (
            earlier.with_count(earlier.count + finding.count) if earlier else finding
        )
    racing = {
        site.identity for each in first.values() if "race" in each.kind for site in each.sites
    }
    # A read that wins its race finds nothing there yet, which is the same bug.
    return [
        each
        for each in first.values()
        if each.kind != "uninitialised" or each.sites[-1].identity not in racing
    ]
