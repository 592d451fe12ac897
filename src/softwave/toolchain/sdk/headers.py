"""Makes the SDK's include folder when the package is built.

It is AMD's HIP 6.2 headers, patched so that source written for ROCm 7 compiles and gives ROCm 7's
results, with our own files from include/ laid over them. Whatever can be is such a file, and the
patch only includes it.

The patches quote as little of AMD's text as they can: the lines that go, and one line of context
where none does. So they apply only at their exact line numbers, and no header is in two of them.
"""

import shutil
from pathlib import Path

import patch_ng

from softwave.errors import SetupError

_ADDITIONS = Path(__file__).with_name("include")
_PATCHES = Path(__file__).with_name("patches")


def write_headers(original: Path, out: Path) -> None:
    shutil.copytree(original, out)
    for path in sorted(_PATCHES.glob("*.patch")):
        patch = patch_ng.fromfile(path)
        if not (patch and patch.apply(root=out)):
            raise SetupError(f"{path} does not apply to AMD's headers in {original}")
    shutil.copytree(_ADDITIONS, out, dirs_exist_ok=True)
