"""The first module that the bridge imports."""

import os
import sys
from types import ModuleType


def start(embedded: bool) -> ModuleType:
    """Returns the module whose `bind` the bridge calls."""
    if embedded:
        # Our Python starts isolated, but softwave's dependencies may lie in these places.
        import site

        folders = (*os.environ.get("PYTHONPATH", "").split(":"), site.getusersitepackages())
        sys.path += [path for path in folders if os.path.isabs(path) and path not in sys.path]
    from softwave.abi import entries

    return entries
