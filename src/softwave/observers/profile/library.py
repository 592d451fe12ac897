"""Loads the native half of the profiler, and mirrors the structures of native/profile.h."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char_p, c_int64, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import TYPE_CHECKING, get_args

from softwave.analysis.results import PLACES, SCALAR_CACHE, TLB
from softwave.native import built_path, fields_of
from softwave.record.probes import AccessSpace, AccessUse, Probes

if TYPE_CHECKING:
    from softwave.targets import Cache, Gpu

# Our code that decides a kernel's probes and their description, for the key of its translation.
SOURCES = ("observers.profile", "analysis.listing", "analysis.resources", "record")

# In the order of the C enums.
_SPACES, _USES = get_args(AccessSpace), get_args(AccessUse)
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
        *fields_of(c_uint32, "space use size coherent ends_time_slice swaps lane_groups"),
        ("lane_group", c_uint64 * 8),
    )


class ProfiledCode(ctypes.Structure):
    _fields_ = (
        ("chip", POINTER(_Chip)),
        ("sites", POINTER(_Site)),
        ("region_lengths", POINTER(c_uint32)),
        *fields_of(c_uint32, "region_count site_count"),
        *fields_of(c_uint64, "results_written last_bytes"),
        ("last_result", c_void_p),
    )


class WatchRequest(ctypes.Structure):
    _fields_ = (
        ("code", c_void_p),
        *fields_of(c_uint64, "number first_groups trace_limit long_trace_limit"),
        *fields_of(c_uint32, "groups_per_multiprocessor cus_per_multiprocessor"),
        *fields_of(c_uint32, "skips one_thread"),
        ("allocations", c_char_p),
        ("allocation_count", c_uint64),
        *fields_of(c_void_p, "time hostcall_buffer"),
    )


@cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(built_path("libsoftwave_profile.so")))
    loaded.sw_profile_watch.restype = c_void_p
    loaded.sw_profile_watch.argtypes = [POINTER(WatchRequest)]
    loaded.sw_log_open.restype, loaded.sw_log_open.argtypes = c_void_p, [c_char_p]
    loaded.sw_log_append.argtypes = [c_void_p, c_char_p, c_uint64]
    loaded.sw_log_drain.restype = c_int64
    loaded.sw_log_drain.argtypes = [c_void_p, c_void_p, c_int64]
    return loaded


def _cache(gpu: Gpu, cache: Cache) -> _Cache:
    return _Cache(
        line_bytes=cache.line_bytes,
        fill_bytes=cache.fill_bytes,
        sets=cache.size_bytes // cache.line_bytes // cache.ways,
        ways=cache.ways,
        sharing=_SHARING.index(cache.shared_by),
        instances=gpu.instances(cache),
        keeps_writes=cache.keeps_writes and cache is not gpu.tlb,
    )


@cache
def _chip(gpu: Gpu, logs: tuple[int, ...]) -> _Chip:
    chip = _Chip(
        levels=len(gpu.caches),
        dies=gpu.dies,
        compute_units=gpu.compute_units,
        arrays=gpu.shader_engines * gpu.arrays_per_engine,
        banks=gpu.generation.lds_banks,
        channels=gpu.l2_channels,
        channel_bytes=gpu.l2_channel_bytes,
        write_bytes=gpu.write_request_bytes,
        results=logs,
    )
    for place, level in (*enumerate(gpu.caches), (SCALAR_CACHE, gpu.scalar_cache), (TLB, gpu.tlb)):
        chip.caches[place] = _cache(gpu, level)
    return chip


def new_code(gpu: Gpu, probes: Probes, logs: tuple[int, ...]) -> ProfiledCode:
    """Describes a translation to the native half, which sends its results to these logs.

    What it returns must be kept until the process ends.
    """
    sites = (_Site * len(probes.sites))()
    for index, site in enumerate(probes.sites):
        masks = gpu.lds_lane_groups(probes.kernel.wave_size, site.size, writes=site.use != "load")
        sites[index] = _Site(
            space=_SPACES.index(site.space),
            use=_USES.index(site.use),
            size=site.size,
            coherent=site.coherent,
            ends_time_slice=site.ends_time_slice,
            swaps=site.swaps,
            lane_groups=len(masks),
            lane_group=tuple(masks),
        )
    lengths = (c_uint32 * len(probes.regions))(*(len(each.rows) for each in probes.regions))
    return ProfiledCode(ctypes.pointer(_chip(gpu, logs)), sites, lengths, len(lengths), len(sites))
