"""Loads the native half of the profiler, and mirrors the structures of native/profile.h."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char_p, c_int64, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import TYPE_CHECKING, Any

from softwave.native import built_path, fields_of
from softwave.observers.profile import hardware

if TYPE_CHECKING:
    from softwave.targets import Gpu

MEMORY, SCALAR_CACHE, TLB, PLACES = 4, 5, 6, 7
MOST_CHANNELS = 128
_USES = ("load", "store", "atomic", "scalar_load")
_SHARING = ("cu", "wgp", "array", "die", "device")


class _Cache(ctypes.Structure):
    _fields_ = (
        *fields_of(c_uint32, "line_bytes fill_bytes sets ways sharing instances keeps_writes"),
        ("lines", c_void_p),
    )


class _Chip(ctypes.Structure):
    _fields_ = (
        ("caches", _Cache * PLACES),
        *fields_of(
            c_uint32, "levels dies compute_units arrays banks channels channel_bytes write_bytes"
        ),
        ("results", c_void_p * 2),
        ("epoch", c_uint64),
        ("lock", c_uint64 * 8),
    )


class _Site(ctypes.Structure):
    _fields_ = (
        *fields_of(c_uint32, "space use size coherent ends_turn swaps lane_groups"),
        ("lane_group", c_uint64 * 8),
    )


class Code(ctypes.Structure):
    _fields_ = (
        ("chip", POINTER(_Chip)),
        ("sites", POINTER(_Site)),
        ("stretch_lengths", POINTER(c_uint32)),
        *fields_of(c_uint32, "stretch_count site_count"),
        *fields_of(c_uint64, "results_written last_bytes"),
        ("last_result", c_void_p),
    )


class Request(ctypes.Structure):
    _fields_ = (
        ("code", c_void_p),
        *fields_of(c_uint64, "number first_groups trace_limit long_trace_limit"),
        *fields_of(c_uint32, "groups_per_pool cus_per_pool skips one_thread"),
        ("allocations", c_char_p),
        ("allocation_count", c_uint64),
        *fields_of(c_void_p, "time hostcall_buffer"),
    )


@cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(built_path("libsoftwave_profile.so")))
    loaded.sw_profile_watch.restype = c_void_p
    loaded.sw_profile_watch.argtypes = [POINTER(Request)]
    loaded.sw_log_open.restype, loaded.sw_log_open.argtypes = c_void_p, [c_char_p]
    loaded.sw_log_append.argtypes = [c_void_p, c_char_p, c_uint64]
    loaded.sw_log_drain.restype = c_int64
    loaded.sw_log_drain.argtypes = [c_void_p, c_void_p, c_int64]
    return loaded


def _cache(level: hardware.Level) -> _Cache:
    sets = level.size_bytes // level.line_bytes // level.ways
    shape = level.line_bytes, level.fill_bytes, sets, level.ways
    return _Cache(*shape, _SHARING.index(level.shared_by), level.instances, level.keeps_writes)


@cache
def _chip(gpu: Gpu, logs: tuple[int, ...]) -> _Chip:
    levels = hardware.vector_caches(gpu)
    chip = _Chip(
        levels=len(levels),
        dies=gpu.dies,
        compute_units=gpu.compute_units,
        arrays=gpu.shader_engines * gpu.arrays_per_engine,
        banks=gpu.generation.lds_banks,
        channels=gpu.l2_channels,
        channel_bytes=gpu.l2_channel_bytes,
        write_bytes=gpu.write_request_bytes,
        results=logs,
    )
    others = (
        (SCALAR_CACHE, hardware.level_of(gpu, gpu.scalar_cache)),
        (TLB, hardware.level_of(gpu, gpu.tlb)),
    )
    for place, level in (*enumerate(levels), *others):
        chip.caches[place] = _cache(level)
    return chip


def new_code(gpu: Gpu, probes: dict[str, Any], logs: tuple[int, ...]) -> Code:
    """For what the instrumenter said of its probes. It must be kept until the process ends.

    Its results go to the logs at those addresses.
    """
    sites = (_Site * len(probes["sites"]))()
    for index, site in enumerate(probes["sites"]):
        writes = site["use"] != "load"
        masks = gpu.lds_lane_groups(probes["kernel"]["wave_size"], site["size"], writes=writes)
        traits = site["size"], site["coherent"], site["ends_turn"], site["swaps"]
        sites[index] = _Site(
            site["space"], _USES.index(site["use"]), *traits, len(masks), (*masks,)
        )
    lengths = [len(stretch["instructions"]) for stretch in probes["stretches"]]
    tables = sites, (c_uint32 * len(lengths))(*lengths)
    return Code(ctypes.pointer(_chip(gpu, logs)), *tables, len(lengths), len(sites))
