"""A translation's key covers all that it depends on."""

import subprocess
import sys

from softwave.backends import variants

# These only store, report or configure, and the key holds their results where they matter.
BYSTANDERS = ("cache", "errors", "progress", "settings", "backends")
LIST_IMPORTS = """
import sys, softwave.lift.lifter
import softwave.backends.cpu.translation, softwave.backends.cpu.steps
import softwave.backends.cuda.translation, softwave.backends.cuda.kernel
print(*(name[9:] for name in sys.modules if name.startswith("softwave.")))
"""


def test_every_module_of_the_translator_is_in_it():
    names = subprocess.check_output([sys.executable, "-c", LIST_IMPORTS], text=True).split()
    covered = tuple(f"{name}." for name in (*variants.TRANSLATOR, "backends.cpu", "backends.cuda"))
    missing = {name for name in names if not f"{name}.".startswith((*covered, "cache."))}
    assert missing <= set(BYSTANDERS)


def test_another_llvm_changes_it(tmp_path):
    def version_with(text):
        package = tmp_path / text / "llvmlite"
        package.mkdir(parents=True)
        (package / "__init__.py").touch()
        (package / "_version.py").write_text(f"version = {text!r}")
        code = "from softwave.backends.variants import _llvm_version; print(_llvm_version())"
        return subprocess.check_output([sys.executable, "-c", code], cwd=package.parent)

    assert version_with("0.50.0") != version_with("0.50.1")
