"""Hatchling's way into build_native.py."""

import runpy
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeBuildHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        script = runpy.run_path(str(Path(self.root, "scripts", "build_native.py")))
        if failed := script["build_all"](sys.path):
            raise RuntimeError(f"could not build: {', '.join(failed)}")
        build_data.update(pure_python=False, tag=script["WHEEL_TAG"])
