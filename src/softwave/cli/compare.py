"""`softwave compare`."""

import os
import signal
import sys
import tempfile
from argparse import Namespace
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING

from softwave.cli import interruptions
from softwave.cli.commands import command_line
from softwave.cli.replay import Replay
from softwave.cli.supervision import exit_like, run_observed
from softwave.errors import SetupError
from softwave.observers.compare import store
from softwave.settings import Settings, variable_of
from softwave.targets import selected_gpu
from softwave.toolchain import SOURCE_SUFFIXES

if TYPE_CHECKING:
    from softwave.report.compare.runs import Run

DIFFERENT, INCONCLUSIVE = 66, 2
_INTERRUPTIONS = (*interruptions.ENDING, signal.SIGPIPE)


def compare(arguments: Namespace) -> int:
    names = [name.strip() for name in arguments.gpu or ()]
    if len(names) != 2 or not all(names):
        raise SetupError("name two GPUs, as in `softwave compare --gpu gfx1151 --gpu mi300x a.hip`")
    sides = [_settings(arguments, name) for name in names]
    for side in sides:
        command_line(side)  # a bad name or source shows before the first run, which may be long
    with tempfile.TemporaryDirectory(prefix="softwave-", ignore_cleanup_errors=True) as scratch:
        ends = []
        with Replay(Path(scratch, "stdin")) as replay:
            for index, side in enumerate(sides):
                store.prepare(folder := Path(scratch, str(index)), arguments.limit << 20)
                _say(f"running on {side.gpu}")
                with replay.stdin() as stdin:
                    status, interruption = run_observed(side, "compare", folder, stdin=stdin)
                interruptions.allow()
                if interruption or -status in _INTERRUPTIONS:
                    status = -(interruption or -status)  # a run that was cut short proves nothing
                    break
                ends.append((side.gpu, folder, status))
            else:
                status = _judge(arguments, ends)
    return exit_like(status)


def _settings(arguments: Namespace, gpu: str) -> Namespace:
    side = copy(arguments)
    side.gpu = gpu
    # With one worker, atomics fall in the same order in both runs.
    side.threads = arguments.threads or os.environ.get(variable_of("threads")) or "1"
    target = next((word for word in arguments.target if word != "--"), "")
    if target.lower().endswith(SOURCE_SUFFIXES):
        flags = os.environ.get(variable_of("cflags"), "") if side.cflags is None else side.cflags
        side.cflags = f"-fhip-kernel-arg-name {flags}"
    return side


def _judge(arguments: Namespace, ends: list[tuple[str, Path, int]]) -> int:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # starting more takes longer than the comparison
    from softwave.report.compare import text
    from softwave.report.compare.elements import Tolerance
    from softwave.report.compare.runs import Run
    from softwave.report.compare.search import Search

    first, second = runs = [Run(*end) for end in ends]
    same_end = first.status == second.status
    if obstacle := _obstacle(first, second):
        _say(f"nothing was compared: {obstacle}")
        return first.status if same_end and first.status else INCONCLUSIVE
    search = Search(first, second, Tolerance(arguments.rtol, arguments.atol))
    if search.difference:
        _say(text.difference_text(search, search.difference))
        return DIFFERENT
    notes = [f"Recording stopped on {run.name}: {run.stopped}." for run in runs if run.stopped]
    is_conclusive = not notes and search.dispatches_compared + search.results_compared > 0
    if not same_end:
        notes.append(f"But the target ended with {text.ending(first)} and {text.ending(second)}.")
    if any(each.fault for each in first.dispatches):
        notes.append("A kernel faulted on both, so what came after was not compared.")
        is_conclusive = False
    verdict = text.agreement_text(search) + ("" if is_conclusive else ", which is inconclusive")
    _say("\n".join([verdict, *notes, *text.omissions(search)]))
    if not same_end:
        return DIFFERENT
    return first.status or (0 if is_conclusive else INCONCLUSIVE)


def _obstacle(first: "Run", second: "Run") -> str | None:
    for run, other in ((first, second), (second, first)):
        if not run.dispatches and run.stopped:
            return f"recording stopped on {run.name}: {run.stopped}"
        if not run.dispatches:
            if not other.dispatches:
                return "the target ran no kernel"
            return (
                f"the target ran no kernel on {run.name}. A built program needs code for both "
                "GPUs: pass hipcc an --offload-arch for each"
            )
        asked = selected_gpu(Settings.from_environment(gpu=run.name))
        if asked.selector not in {each.gpu for each in run.dispatches}:
            return (
                f"the target chose {run.dispatches[0].gpu} itself, and not {run.name}. "
                "In Python, write `softwave.Device()` without a name"
            )
    return None


def _say(text: str) -> None:
    print(f"softwave compare: {text}", file=sys.stderr, flush=True)
