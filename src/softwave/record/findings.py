"""What the sanitizer reports, in the shape of its JSON."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Literal

import msgspec
from msgspec import Struct

from softwave.record.fields import doc
from softwave.record.places import AllocationInfo, Place
from softwave.record.styles import Style, Styled, TextLine, abridged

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
    "host-race": "The host uses memory without waiting for a kernel or a copy that uses it too",
    "lost-atomic": "An atomic has no effect on this kind of memory",
    "uninitialised": "A value that was never written reaches an output, an address or a branch",
    "missing-wait": "A register is read before the wait for its load",
    "matrix-hazard": "The result of a matrix instruction is read too soon",
    "hazard": "An instruction follows another with fewer wait states than the hardware needs",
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
    "lane-exchange": "Lanes pass values through LDS with no wave barrier between",
    "wave-size": "Code assumes waves of another size",
    "host-access": "The host uses device memory directly, which needs a large BAR",
    "registered-pointer": "A kernel uses the host's address of registered memory",
    "fence-scope": "Data reaches the host behind a fence of only the device's scope",
}
_WARNINGS = (
    "unsupported-call",
    "barrier-divergence",
    "inactive-lane",
    "lane-exchange",
    "wave-size",
    "host-access",
    "registered-pointer",
    "fence-scope",
)
_NO_LINES = "for source lines, compile with -g or -gline-tables-only"


class Finding(Struct):
    """One fault in a program, with all of its repeats."""

    kind: Annotated[str, doc(f"One of {', '.join(KINDS)}. A later release may add more")]
    message: Annotated[str, doc("What happened")]
    kernel: Annotated[str | None, doc("The kernel that it happened in")]
    sites: Annotated[list[Place], msgspec.Meta(min_length=1), doc("First, where it was noticed")]
    fix: Annotated[str, doc("What to do about it")]
    allocation: Annotated[AllocationInfo | None, doc("The memory that it concerns")] = None
    count: Annotated[int, doc("How often it was seen")] = 1
    operation: Annotated[str | None, doc("PyTorch's or a library's, such as aten::add")] = None
    severity: Annotated[Literal["error", "warning"], doc("It follows from the kind")] = "error"

    def __post_init__(self) -> None:
        if self.kind in _WARNINGS:
            self.severity = "warning"

    @property
    def identity(self) -> tuple[object, ...]:
        """A key that is equal for repeats, whichever side of a race came first."""
        # Of an operation only the calls count, as its kernel is not the user's.
        places = sorted(s.identity for s in self.sites if not (self.operation and s.kernel))
        return self.kind, *places, self.operation, "" if self.kind == "lds-race" else self.fix

    def with_count(self, count: int) -> "Finding":
        return msgspec.structs.replace(self, count=count)

    def as_json(self) -> dict[str, object]:
        return {"kind": self.kind, "severity": self.severity, **msgspec.to_builtins(self)}

    def __str__(self) -> str:
        return self.text(colour=False)

    def text(self, *, colour: bool) -> str:
        """Returns what `softwave check` prints. The first line is in the form of a compiler's."""
        lines = ("".join(each.shown(colour=colour) for each in line) for line in self._lines())
        text = "\n".join(lines)
        for name in filter(None, {self.kernel, *(site.kernel for site in self.sites)}):
            text = text.replace(name, abridged(name))
        return text

    def _lines(self) -> Iterator[TextLine]:
        first = self.sites[0]
        yield [
            Styled(
                f"{first.location if first.file or first.kernel else 'softwave'}: ", Style.STRONG
            ),
            Styled(f"{self.severity}: ", Style[self.severity.upper()]),
            Styled(self.message, Style.STRONG),
            Styled(f" [{self.kind}]"),
        ]
        if self.operation:
            yield [Styled(f"  in operation {self.operation}")]
        if self.kernel:
            yield [Styled(f"  in kernel {self.kernel}")]
        for site in self.sites:
            yield from site.text_lines(self.kernel)
        if self.allocation:
            yield from self.allocation.text_lines()
        yield [Styled("  fix: ", Style.FIX), Styled(self.fix)]
        if not first.file and self.kind != "lost-findings":
            yield [Styled(f"  note: {_NO_LINES}")]
        if self.count > 1:
            yield [Styled(f"  seen {self.count:,} times", Style.FAINT)]


class FindingsFile(Struct):
    """What `softwave check --json` writes. Ignore fields that you do not know."""

    format: Annotated[Literal[1], doc("It changes only if a field is changed or removed")]
    findings: Annotated[list[Finding], doc("Errors first, then warnings")]
    suppressed: Annotated[int, doc("How many more were left out by suppressions")]

    def as_json(self) -> dict[str, object]:
        return msgspec.structs.asdict(self) | {"findings": [f.as_json() for f in self.findings]}


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """Merges the repeats of each finding into its first, and adds up their counts."""
    first: dict[tuple[object, ...], Finding] = {}
    for finding in findings:
        earlier = first.get(finding.identity)
        first[finding.identity] = (
            earlier.with_count(earlier.count + finding.count) if earlier else finding
        )
    return list(first.values())


def folded(findings: Iterable[Finding]) -> list[Finding]:
    """Merges repeats, and drops what is only another sign of a race that is reported."""
    distinct = merged(findings)
    races = [{site.identity for site in f.sites[:2]} for f in distinct if "race" in f.kind]

    def is_consequence(finding: Finding) -> bool:
        own = {site.identity for site in finding.sites}
        if finding.kind == "lane-exchange":  # the barrier between waves mends it too
            return own in races
        # A read that only came before the write. That must be another line's: `x += 1` races with
        # itself, and still x is unset.
        return finding.kind == "uninitialised" and any(
            finding.sites[-1].identity in race and not race <= own for race in races
        )

    return [each for each in distinct if not is_consequence(each)]
