"""Compares many random programs with the host. It can be stopped, and goes on where it was.

python -m tests.programs.sweep --count 2000 --variants O0 O3 --journal sweep.txt
python -m tests.programs.sweep --first 1000000 --count 500 --variants O3 O3-gfx942
python -m tests.programs.sweep --first 1234 --variants O3 --reduce
"""

import argparse
import gc
import importlib
import multiprocessing
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import softwave
from tests.programs.generator import FIRST_SEEDS, generate
from tests.programs.reducer import reduce
from tests.programs.runner import compile_programs, difference, host_outputs
from tests.programs.syntax import Program
from tests.programs.variants import Variant

# Programs in one compilation. A call through a pointer has every function of the batch translated.
_BATCH = 4
_SECONDS_PER_PROGRAM = 120
_MATCHES = "matches"
# Every child would import these again.
_IMPORTED_LATE = (
    "llvmlite.binding",
    "softwave.backends.cpu.kernel",
    "softwave.lift.lifter",
    "softwave.python.device",
    "softwave.toolchain.driver.builds",
)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add(
        "--first",
        type=int,
        default=0,
        help=f"the first seed; kinds of program begin at {FIRST_SEEDS}",
    )
    add("--count", type=int, default=1)
    add("--variants", nargs="+", type=Variant.named, default=[Variant("O0"), Variant("O3")])
    add("--backend", default="cpu")
    add("--journal", type=Path, help="records each outcome; what already matches is not run again")
    add("--compile-only", action="store_true", help="fill the cache for a machine with no compiler")
    add(
        "--reduce",
        action="store_true",
        help="shrink the first program while it fails, and print it",
    )
    return parser.parse_args()


def _outcomes(
    programs: Sequence[Program], wanted: set[str], variant: Variant, options: argparse.Namespace
) -> Iterator[str]:
    device = variant.device(options.backend, threads=1)
    expected = host_outputs(programs)
    module = compile_programs(device, programs, variant.flags)
    for program in programs:
        if program.name in wanted:
            signal.alarm(_SECONDS_PER_PROGRAM)
            try:
                with variant.launching():
                    wrong = difference(device, module, program, expected[program.name])
            except softwave.SoftwaveError as error:
                wrong = f"{type(error).__name__}: {error}"
            yield wrong or _MATCHES


def _apart(work: Callable[[], Iterator[str]]) -> Iterator[str]:
    """Runs in a child, so that a crash or an endless kernel is an outcome too: the last one."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def send_all() -> None:
        gc.disable()
        try:
            for outcome in work():
                sender.send(outcome)
        except Exception as error:
            sender.send(f"{type(error).__name__}: {error}")

    child = multiprocessing.get_context("fork").Process(target=send_all)
    child.start()
    sender.close()
    try:
        while True:
            yield " ".join(receiver.recv().split())[:400]
    except EOFError:
        child.join()
    if child.exitcode:
        yield f"exit code {child.exitcode}"


def _run_batch(
    programs: list[Program], pending: list[Program], variant: Variant, options: argparse.Namespace
) -> Iterator[tuple[Program, str]]:
    def work() -> Iterator[str]:
        return _outcomes(programs, {each.name for each in pending}, variant, options)

    while pending:
        outcomes = list(_apart(work))
        if len(programs) > 1 and outcomes[0].startswith("CompileError"):
            for program in pending:
                yield from _run_batch([program], [program], variant, options)
            return
        yield from zip(pending, outcomes, strict=False)
        pending = pending[len(outcomes) :]


def _sweep(options: argparse.Namespace) -> int:
    journal = options.journal
    done = set(journal.read_text().splitlines()) if journal and journal.exists() else set()
    seeds, wrong = range(options.first, options.first + options.count), 0
    for start in range(0, len(seeds), _BATCH):
        programs = [generate(seed) for seed in seeds[start : start + _BATCH]]
        for variant in options.variants:
            if options.compile_only:
                host_outputs(programs)
                compile_programs(variant.device("cpu"), programs, variant.flags)
                continue
            where = f"{variant.gpu.target} {options.backend} {variant}"
            pending = [each for each in programs if f"{each.name} {where}: {_MATCHES}" not in done]
            for program, outcome in _run_batch(programs, pending, variant, options):
                line = f"{program.name} {where}: {outcome}"
                if journal:
                    with journal.open("a") as file:
                        print(line, file=file)
                if outcome != _MATCHES:
                    wrong += 1
                    print(line, flush=True)
    print(f"# {len(seeds)} programs in {len(options.variants)} variants, {wrong} wrong")
    return int(wrong > 0)


def _reduce(options: argparse.Namespace) -> int:
    def outcome(program: Program) -> str:
        [(_, text)] = _run_batch([program], [program], options.variants[0], options)
        return text

    def kind(text: str) -> str:
        return text.split()[0].strip("0123456789")  # nothing, for a count of wrong words

    program = generate(options.first)
    if (first := outcome(program)) == _MATCHES:
        print(f"{program.name} matches the host")
        return 1
    program = reduce(program, lambda smaller: kind(outcome(smaller)) == kind(first))
    print(f"// {outcome(program)}\n{program.tree}")
    return 0


if __name__ == "__main__":
    chosen = _arguments()
    for name in _IMPORTED_LATE:
        importlib.import_module(name)
    sys.exit(_reduce(chosen) if chosen.reduce else _sweep(chosen))
