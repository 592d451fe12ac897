"""Recognises softwave's own kernels, which stand in for AMD's in the maths libraries and PyTorch.

The model times them like any other, but a card would run other code, often many times faster.
"""

import re

NAMESPACE = "softwave::"
LABEL = "(built-in)"
NOTE = (
    f"Built-in kernels ({NAMESPACE}*) are softwave's own stand-ins for those of AMD's libraries "
    "and PyTorch. Their times and counters are not those of AMD's tuned kernels, which can be many "
    "times faster, so do not compare your own kernels with them."
)
_NAME = re.compile(f"(void )?{NAMESPACE}|_ZN8softwave")


def is_built_in(kernel: str) -> bool:
    """Decides by the kernel's name, demangled or not."""
    return bool(_NAME.match(kernel))
