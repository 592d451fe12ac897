"""The instruction sets, each as it differs from RDNA 3. Figures are from LLVM's AMDGPU target."""

from softwave.targets.gpu import Generation

GFX11 = Generation(
    name="gfx11",
    wave_sizes=(32, 64),
    has_wgp=True,
    simds_per_cu=2,
    simd_lanes=32,
    wave_slots=16,
    barriers_per_cu=16,
    addressable_sgprs=106,
    addressable_vgprs=256,
    lds_bytes_per_cu=65536,
    lds_granule_bytes=1024,
    lds_banks=32,
    max_scratch_bytes_per_wave=256 * (2**15 - 1),
    packed_workitem_ids=True,
    architected_flat_scratch=True,
)

GFX10 = GFX11._replace(
    name="gfx10",
    max_scratch_bytes_per_wave=1024 * (2**13 - 1),
    packed_workitem_ids=False,
    architected_flat_scratch=False,
    buffer_swizzle_bits=1,
    buffer_format_field=(12, 7),
    buffer_conversions="",
    checks_buffer_type=False,
    repeats_constants=False,
    dot_rounding="",
)

GFX12 = GFX11._replace(
    name="gfx12",
    max_scratch_bytes_per_wave=256 * (2**18 - 1),
    workgroup_ids_in_ttmps=True,
    has_nan_modes=False,
    wave_wide_permute=True,
    fp8_format="ocp",
    dot_rounding="rdna4",
    buffer_conversions="rdna4",
)

GFX90A = GFX11._replace(
    name="gfx90a",
    wave_sizes=(64,),
    has_wgp=False,
    simds_per_cu=4,
    simd_lanes=16,
    wave_slots=8,
    addressable_sgprs=102,
    addressable_vgprs=512,
    lds_granule_bytes=512,
    max_scratch_bytes_per_wave=1024 * (2**13 - 1),
    architected_flat_scratch=False,
    sgprs_per_simd=800,
    wave_wide_permute=True,
    dpp_spans_wave=True,
    counts_stores_apart=False,
    buffer_swizzle_bits=1,
    repeats_constants=False,
    flushes_narrow_dots=True,
    dot_rounding="",
    buffer_format_field=(15, 4),
    buffer_conversions="",
    checks_buffer_type=False,
    buffer_range_modes=False,
)

GFX942 = GFX90A._replace(
    name="gfx942",
    architected_flat_scratch=True,
    flushes_narrow_dots=False,
    has_xf32=True,
    fp8_format="fnuz",
)
