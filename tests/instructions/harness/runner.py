"""Runs cases, and says where they differ from their references."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from random import Random

import numpy as np

import softwave
from softwave.toolchain import assemble
from tests.instructions.harness.case import Case, Launch, Wave, place
from tests.instructions.harness.kernel import Field, Kernel
from tests.instructions.harness.sources import Source
from tests.instructions.harness.target import Target
from tests.instructions.reference.expected import accepts, describe

CASES_PER_KERNEL = 48


def kernels(
    target: Target, cases: Iterable[Case], size: int = CASES_PER_KERNEL
) -> Iterator[Kernel]:
    batches: dict[Launch, list[Case]] = {}
    for case in cases:
        if case.alone or case.raises:
            yield Kernel(target, [case])
        else:
            batches.setdefault(case.launch, []).append(case)
    for batch in batches.values():
        for start in range(0, len(batch), size):
            yield Kernel(target, batch[start : start + size])


def code_object(kernel: Kernel) -> bytes:
    target = kernel.target
    flags = ["-mwavefrontsize64"] * (target.wave_size != target.gpu.wave_size)
    return assemble(kernel.text, target.gpu, [*flags, *target.dialect.flags])


def failures(device: softwave.Device, kernel: Kernel, seed: int) -> list[str]:
    """One message for each case that is wrong."""
    raises = kernel.cases[0].raises
    try:
        records = _run(device, kernel, seed)
    except softwave.KernelFault as fault:
        if raises and isinstance(fault, raises):
            return []
        raise
    if raises:
        return [f"{'; '.join(kernel.cases[0].lines)}\n    did not raise {raises.__name__}"]
    checks = zip(kernel.cases, kernel.outputs, strict=True)
    found = (_check(kernel, case, fields, records, seed) for case, fields in checks)
    return list(filter(None, found))


@lru_cache(maxsize=2000)
def _draw(source: Source, seed: int, waves: int, lanes: int) -> list[list[int]]:
    rng = Random(f"{seed} {source.name}")
    return [source.draw(rng, wave, lanes) for wave in range(waves)]


def _columns(field: Field, threads: int) -> np.ndarray:
    return np.arange(threads if field.stride else 1)[:, None] * field.stride + field.starts


def _run(device: softwave.Device, kernel: Kernel, seed: int) -> np.ndarray:
    size = kernel.target.wave_size
    waves = kernel.launch.wave_count(size)
    groups = waves // kernel.launch.waves_per_group
    records = np.full((groups, kernel.record_dwords), 0xDEADBEEF, np.uint32)
    for source, field in kernel.inputs:
        columns, width = _columns(field, kernel.threads), 4 * len(field.starts)
        values = _draw(source, seed, waves, size if field.stride else 1)
        data = b"".join(x.to_bytes(width, "little") for wave in values for x in wave)
        records[:, columns] = np.frombuffer(data, np.uint32).reshape(groups, *columns.shape)
    buffer = device.array(records)
    function = device.load(code_object(kernel))["cases"]
    function = function.cooperative if kernel.launch.cooperative else function
    function[groups, kernel.threads](buffer)
    return buffer.numpy()


def _results(records: np.ndarray, field: Field, kernel: Kernel) -> list:
    dwords = records[:, _columns(field, kernel.threads)]
    values = dwords[..., 0]
    for index in range(1, len(field.starts)):
        values = values.astype(object) | dwords[..., index].astype(object) << 32 * index
    return values.reshape((-1, kernel.target.wave_size) if field.stride else -1).tolist()


def _check(
    kernel: Kernel, case: Case, fields: dict[str, Field], records: np.ndarray, seed: int
) -> str | None:
    size = kernel.target.wave_size
    waves = kernel.launch.wave_count(size)
    given = {
        name: _draw(source, seed, waves, size)
        if place(name).per_lane
        else [values[0] for values in _draw(source, seed, waves, 1)]
        for name, source in case.inputs.items()
    }
    results = {name: _results(records, field, kernel) for name, field in fields.items()}
    wrong: list[str] = []
    for index in range(waves):
        wave = Wave(size, index, {name: values[index] for name, values in given.items()})
        expected = case.expect(wave)
        assert expected.keys() <= results.keys(), f"{case.lines} leaves a result unchecked"
        for name, values in results.items():
            wanted = expected[name] if name in expected else wave[name]
            if wanted != values[index]:
                wrong += _differences(wave, name, wanted, values[index])
    if not wrong:
        return None
    mode = "" if case.launch.mode == Launch().mode else f" in {case.launch.mode}"
    shown = (wrong[0], wrong[len(wrong) // 2], wrong[-1])
    return "\n    ".join(
        (f"{'; '.join(case.lines)}{mode}: {len(wrong)} wrong", *dict.fromkeys(shown))
    )


def _differences(wave: Wave, name: str, wanted, got) -> Iterator[str]:
    per_lane = place(name).per_lane
    for lane, (expected, bits) in enumerate(
        zip(wanted, got, strict=True) if per_lane else [(wanted, got)]
    ):
        if accepts(expected, bits):
            continue
        if not per_lane and isinstance(expected, int):  # of a lane mask, the first wrong lane
            lane = min((bits ^ expected).bit_length(), wave.size) - 1
        inputs = " ".join(f"{each}={wave.lanes(each)[lane]:#x}" for each in wave.values)
        where = f"wave {wave.index} lane {lane}"
        yield f"{name} is {bits:#x}, not {describe(expected)} ({where}: {inputs})"
