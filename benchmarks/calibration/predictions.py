"""The second stage: what the model, and a plain roofline, make of a journal."""

from pathlib import Path
from typing import NamedTuple, TypeVar

from softwave.analysis.run import make_record
from softwave.record.run import DispatchRecord, RunRecord
from softwave.targets import find_gpu

Entry = TypeVar("Entry")


class Prediction(NamedTuple):
    model_ns: float
    roofline_ns: float
    bound: str  # of the longest dispatch
    advice: str  # the kind of the first for that dispatch, if there is any


def predict(folder: Path) -> Prediction:
    record = make_record(folder, [folder.name], 0)
    empty, *dispatches = record.dispatches
    cold, timed = _halves(dispatches)
    _, fills = _halves([each for each in record.transfers if each.kind == "fill"])
    longest = max(timed, key=lambda each: each.predicted_ns)
    advice = (each for each in record.advice if each.kernel == longest.kernel)
    launches_ns = (len(timed) + len(fills)) * empty.predicted_ns
    return Prediction(
        model_ns=sum(each.predicted_ns for each in (*timed, *fills)),
        roofline_ns=launches_ns + sum(_roofline_ns(record, each) for each in cold),
        bound=longest.bound,
        advice=next((each.kind for each in advice), ""),
    )


def _halves(commands: list[Entry]) -> tuple[list[Entry], list[Entry]]:
    return commands[: len(commands) // 2], commands[len(commands) // 2 :]


def _roofline_ns(record: RunRecord, dispatch: DispatchRecord) -> float:
    """Times arithmetic or memory at the data sheet's rate, with no buffer moved twice."""
    gpu, counters = record.gpus[dispatch.gpu_id], dispatch.counters
    footprint = record.profiles[dispatch.profile_id].footprint_bytes
    moved = sum(min(counters[f"dram_{way}_bytes"], footprint) for way in ("read", "write"))
    memory = moved / find_gpu(gpu.product).memory_bytes_per_second
    arithmetic = sum(counters[f"flops_{type}"] / gpu.peak_flops[type] for type in ("f32", "f64"))
    return 1e9 * max(memory, arithmetic)
