"""A user's variant of a GPU, described in a TOML file. docs/gpus.md lists the keys."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Callable
from typing import Any, NamedTuple

from softwave.errors import SetupError
from softwave.targets.gpu import GIB, Gpu
from softwave.text_files import read_text

MAX_NAME_BYTES = 63  # HSA's agent names hold 64, with the terminator


class _Number(NamedTuple):
    attribute: str  # of `Gpu`
    least: float
    most: int
    unit: int = 1  # a key with a larger unit takes fractions


_NUMBERS = {
    "compute_units": _Number("compute_units", 1, 1024),
    "clock_mhz": _Number("clock_mhz", 1, 20_000),
    "memory_gib": _Number("memory_bytes", 0.0625, 1024, GIB),
    "memory_clock_mhz": _Number("memory_clock_mhz", 1, 20_000),
    "memory_bus_bits": _Number("memory_bus_bits", 8, 65536),
    "memory_gb_per_second": _Number("memory_bytes_per_second", 1, 100_000, 10**9),
}
KEYS = ("base", "name", *_NUMBERS)


def read_variant(path: str, find_base: Callable[[str], Gpu]) -> Gpu:
    path = os.path.abspath(os.path.expanduser(path))
    if os.path.exists(path) and not os.path.isfile(path):  # every process reads it afresh
        raise SetupError(f"{path}: a GPU variant must be a regular file")
    text = read_text(path)
    try:
        return _variant(tomllib.loads(text), find_base)._replace(variant_file=path)
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{path}: this is not valid TOML: {error}") from None
    except SetupError as error:
        raise SetupError(f"{path}: {error}") from None


def _variant(table: dict[str, Any], find_base: Callable[[str], Gpu]) -> Gpu:
    for key in table:
        if key not in KEYS:
            raise _unknown_key(key)
    if not isinstance(table.get("base"), str):
        raise SetupError('`base` must name the GPU to start from, as in base = "gfx1151"')
    base = find_base(table["base"])
    changes: dict[str, Any] = {
        number.attribute: _number(key, table[key], number)
        for key, number in _NUMBERS.items()
        if key in table
    }
    if "name" in table:
        changes["product"] = changes["marketing_name"] = _name(table["name"])
    gpu = base._replace(**changes)
    if gpu.compute_units % (step := gpu.cus_per_multiprocessor * gpu.dies):
        raise SetupError(
            f"`compute_units` must be a multiple of {step} on {gpu.target}, not {gpu.compute_units}"
        )
    if "memory_gb_per_second" in table:
        return gpu
    bandwidth = base.memory_bytes_per_second * gpu.memory_clock_mhz * gpu.memory_bus_bits
    bandwidth //= base.memory_clock_mhz * base.memory_bus_bits
    return gpu._replace(memory_bytes_per_second=bandwidth)


def _unknown_key(key: str) -> SetupError:
    import difflib

    guesses = difflib.get_close_matches(key.lower(), KEYS, 1)
    guess = f" (did you mean `{guesses[0]}`?)" if guesses else ""
    return SetupError(f"unknown key `{key}`{guess}; the keys are {', '.join(KEYS)}")


def _number(key: str, value: Any, number: _Number) -> int:
    types, kind = ((int,), "whole number") if number.unit == 1 else ((int, float), "number")
    if type(value) not in types or not number.least <= value <= number.most:
        raise SetupError(
            f"`{key}` must be a {kind} from {number.least} to {number.most}, not {value!r}"
        )
    return int(value * number.unit)


def _name(value: Any) -> str:
    is_text = isinstance(value, str) and value.isprintable()
    if not is_text or not 0 < len(value.encode()) <= MAX_NAME_BYTES:
        raise SetupError(
            f"`name` must be 1 to {MAX_NAME_BYTES} bytes of visible UTF-8, not {value!r}"
        )
    return str(value)
