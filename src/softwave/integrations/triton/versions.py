"""Which releases of Triton will do, and for which GPUs."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from softwave.errors import SetupError

if TYPE_CHECKING:
    from softwave.targets import Gpu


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


def check_target(gpu: Gpu) -> None:
    """Refuses a GPU that Triton has dropped, as its own refusal is buried in pages of MLIR."""
    triton = import_triton()
    if (dropped := gpu.generation.dropped_by_triton) and _release(triton) >= dropped:
        raise SetupError(
            f"Triton {triton.__version__} no longer compiles for {gpu.target}: "
            f"pip install 'triton<{dropped[0]}.{dropped[1]}', or choose another GPU"
        )


def _release(triton: Any) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", triton.__version__)[:2]))
