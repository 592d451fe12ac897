"""Hatchling's way into build_native.py."""

import runpy
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeBuildHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        script = runpy.run_path(str(Path(self.root, "scripts", "build_native.py")))
        if failed := script["build_all"](sys.path):
            raise RuntimeError(f"could not build: {', '.join(failed)}")
        build_data.update(pure_python=False, tag=script["WHEEL_TAG"])
        if version != "editable":
            self._add_source_digests(build_data["force_include"])

    def _add_source_digests(self, included: dict[str, str]) -> None:
        """The table is written outside the checkout, where it would hide later edits."""
        from softwave.cache.keys import DIGEST_TABLE, digest_table_text

        self._folder = tempfile.TemporaryDirectory()
        table = Path(self._folder.name, "digests")
        table.write_text(digest_table_text())
        included[str(table)] = f"softwave/{DIGEST_TABLE}"
