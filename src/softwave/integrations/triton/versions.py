"""Which releases of Triton will do, and for which GPUs."""

import re
from typing import Any

from softwave.errors import SetupError


def import_triton() -> Any:
    try:
        import triton
    except ModuleNotFoundError as error:
        if error.name != "triton":
            raise
        raise SetupError("Triton is not installed: pip install 'softwave[triton]'") from None
    if _release(triton) < (3, 5):
        raise SetupError(f"Triton {triton.__version__} is too old: pip install 'triton>=3.5'")
    if "amd" not in triton.backends.backends:
        raise SetupError("this build of Triton has no AMD back end: install the one on PyPI")
    return triton


def check_target(target: str) -> None:
    """Triton's own refusal is buried in pages of MLIR."""
    triton = import_triton()
    if target.startswith("gfx10") and _release(triton) >= (3, 9):
        raise SetupError(
            f"Triton {triton.__version__} no longer compiles for {target}: "
            "pip install 'triton<3.9', or choose another GPU"
        )


def _release(triton: Any) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", triton.__version__)[:2]))
