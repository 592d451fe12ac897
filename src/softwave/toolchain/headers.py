"""Makes the SDK's include folder when the package is built.

It is AMD's HIP 6.2 headers with a few edits, and our own files from include/ laid over them.
"""

import shutil
from pathlib import Path

_ADDITIONS = Path(__file__).with_name("include")

# The header, text that it holds exactly once, and what replaces that text.
_EDITS = (
    # The compiler and the runtime both handle wave64 on RDNA.
    (
        "hip/hip_runtime.h",
        "#error HIP is not supported on the specified GPU ARCH with wavefront size 64",
        "",
    ),
    # libc++ 22 no longer has the template that this specialises.
    ("hip/amd_detail/amd_math_functions.h", "#if _LIBCPP_VERSION && __HIP__", "#if 0"),
)


def write_headers(original: Path, out: Path) -> None:
    shutil.copytree(original, out)
    shutil.copytree(_ADDITIONS, out, dirs_exist_ok=True)
    for name, old, new in _EDITS:
        text = (out / name).read_text()
        if text.count(old) != 1:
            raise ValueError(f"{name} holds {old!r} {text.count(old)} times")
        (out / name).write_text(text.replace(old, new))
