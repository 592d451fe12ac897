"""Makes the SDK's include folder when the package is built.

It is the core of AMD's HIP 7.1 headers, patched to 7.2's, and our own files from include/ for what
that core lacks: the narrow floats, complex numbers, cooperative groups and hiprtc.

The patches quote as little of AMD's text as they can: the lines that go, and one line of context
where none does. So they apply only at their exact line numbers, and no header is in two of them.
"""

import shutil
from pathlib import Path

import patch_ng

from softwave.errors import SetupError
from softwave.release import HIP_VERSION, ROCM_VERSION

_ADDITIONS = Path(__file__).with_name("include")
_PATCHES = Path(__file__).with_name("patches")

# Each of these only includes its namesake in amd_detail. Projects test for some of the guards.
_PUBLIC_HEADERS = {
    "device_functions": "HIP_INCLUDE_HIP_DEVICE_FUNCTIONS_H",
    "hip_bf16": "HIP_INCLUDE_HIP_HIP_BF16_H",
    "hip_bfloat16": "_HIP_BFLOAT16_H_",
    "hip_complex": "HIP_INCLUDE_HIP_HIP_COMPLEX_H",
    "hip_cooperative_groups": "HIP_INCLUDE_HIP_HIP_COOPERATIVE_GROUP_H",
    "hip_fp16": "HIP_INCLUDE_HIP_HIP_FP16_H",
    "hip_fp4": "HIP_INCLUDE_HIP_HIP_FP4_H",
    "hip_fp6": "HIP_INCLUDE_HIP_HIP_FP6_H",
    "hip_fp8": "HIP_INCLUDE_HIP_HIP_FP8_H",
    "hip_gl_interop": "HIP_GL_INTEROP_H",
    "hip_math_constants": "HIP_MATH_CONSTANTS_H",
    "math_functions": "HIP_INCLUDE_HIP_MATH_FUNCTIONS_H",
}

_FORWARDING = """\
#ifndef {guard}
#define {guard}
#include <hip/hip_common.h>
#ifndef __HIP_PLATFORM_AMD__
#error "Define __HIP_PLATFORM_AMD__, or compile with hipcc."
#endif
#include <hip/amd_detail/amd_{name}.h>
#endif
"""

_HIP_VERSION = """\
#ifndef HIP_VERSION_H
#define HIP_VERSION_H
#define HIP_VERSION_MAJOR {}
#define HIP_VERSION_MINOR {}
#define HIP_VERSION_PATCH {}
#define HIP_VERSION_GITHASH "softwave"
#define HIP_VERSION_BUILD_ID 0
#define HIP_VERSION_BUILD_NAME ""
#define HIP_VERSION (HIP_VERSION_MAJOR * 10000000 + HIP_VERSION_MINOR * 100000 + HIP_VERSION_PATCH)
#define __HIP_HAS_GET_PCH 1
#endif
"""

_ROCM_VERSION = """\
#pragma once
#define ROCM_VERSION_MAJOR {}
#define ROCM_VERSION_MINOR {}
#define ROCM_VERSION_PATCH {}
"""


def write_headers(original: Path, out: Path) -> None:
    shutil.copytree(original, out)
    for path in sorted(_PATCHES.glob("*.patch")):
        patch = patch_ng.fromfile(path)
        if not (patch and patch.apply(root=out)):
            raise SetupError(f"{path} does not apply to AMD's headers in {original}")
    shutil.copytree(_ADDITIONS, out, dirs_exist_ok=True)
    for name, guard in _PUBLIC_HEADERS.items():
        (out / f"hip/{name}.h").write_text(_FORWARDING.format(name=name, guard=guard))
    (out / "hip/hip_version.h").write_text(_HIP_VERSION.format(*HIP_VERSION.split(".")))
    (out / "rocm-core").mkdir()
    (out / "rocm-core/rocm_version.h").write_text(_ROCM_VERSION.format(*ROCM_VERSION.split(".")))
