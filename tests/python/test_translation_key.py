"""A translation's key covers all that it depends on, and follows every edit in a checkout."""

import os
import subprocess
import sys

import grimp
import pytest

from softwave.backends.variants import TRANSLATOR
from softwave.cache import keys
from softwave.observers.check import observer
from softwave.observers.clock import model_clock
from softwave.observers.profile import library
from softwave.toolchain.dependencies import TOOLCHAIN

# These only store, report or configure, and the key holds their results where they matter.
BYSTANDERS = ("cache", "progress", "settings", "text_files")


@pytest.fixture(scope="module")
def imports():
    return grimp.build_graph("softwave", exclude_type_checking_imports=True, cache_dir=None)


def left_out(imports, start, covered):
    """The modules that `start` imports, directly or not, and that lie under none of the names."""
    reached = imports.find_upstream_modules(f"softwave.{start}", as_package="." not in start)
    prefixes = tuple(f"softwave.{name}." for name in (*covered, *BYSTANDERS))
    return {module for module in reached if not f"{module}.".startswith(prefixes)}


def test_all_that_the_back_ends_import_is_in_it(imports):
    assert not left_out(imports, "backends", TRANSLATOR)
    assert left_out(imports, "backends", set(TRANSLATOR) - {"isa"})


def test_all_that_an_instrumenter_imports_is_in_its_observers_key(imports):
    keyed_on = {
        "observers.check.probes.instrumenter": observer.SOURCES,
        "observers.clock.instrumenter": model_clock.SOURCES,
        "observers.profile.instrumenter": library.SOURCES,
    }
    every_one = imports.find_matching_modules("softwave.observers.**.instrumenter")
    assert every_one == {f"softwave.{name}" for name in keyed_on}
    for name, sources in keyed_on.items():
        assert name.startswith(sources)
        assert not left_out(imports, name, (*TRANSLATOR, *sources)), name


def test_all_that_the_toolchain_imports_is_in_a_compilations_key(imports):
    # Of a GPU it uses only the target's name, and no error is ever stored.
    assert not left_out(imports, "toolchain", (*TOOLCHAIN, "targets", "errors"))


def test_a_name_that_has_moved_is_an_error():
    with pytest.raises(FileNotFoundError):
        keys.source_version("lift.no_such_module")


def test_another_llvm_changes_it(tmp_path):
    def version_with(text):
        package = tmp_path / text / "llvmlite"
        (package / "binding").mkdir(parents=True)
        (package / "__init__.py").touch()
        (package / "_version.py").write_text(f"version = {text!r}")
        code = "from softwave.backends.variants import _llvm_version; print(_llvm_version())"
        return subprocess.check_output([sys.executable, "-c", code], cwd=package.parent)

    assert version_with("0.50.0") != version_with("0.50.1")


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A package in place of ours, whose digests are remembered however new its files are."""
    (tmp_path / "lift/rules").mkdir(parents=True)
    (tmp_path / "lift/rules/add.py").write_text("a + b")
    (tmp_path / "probes.py").write_text("pass")
    monkeypatch.setattr(keys, "_PACKAGE", str(tmp_path))
    monkeypatch.setattr(keys, "_COARSEST_TICK_NS", -(10**12))
    yield tmp_path
    forget()


def forget():
    keys.source_version.cache_clear()
    keys._digest_table.cache_clear()


def version_in_a_new_process():
    forget()
    return keys.source_version("lift", "lift.rules.add", "probes")


def edit_keeping_size_and_time(package):
    before = (file := package / "lift/rules/add.py").stat()
    while file.stat().st_ctime_ns == before.st_ctime_ns:
        file.write_text("a - b")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "edit",
    [
        edit_keeping_size_and_time,
        lambda package: (package / "lift/table.txt").touch(),
        lambda package: (package / "probes.py").write_text("raise"),
    ],
)
def test_an_edit_in_a_checkout_changes_it(package, edit):
    before = version_in_a_new_process()
    edit(package)
    assert version_in_a_new_process() != before


def test_an_unchanged_checkout_is_read_once(package, monkeypatch):
    before = version_in_a_new_process()
    with monkeypatch.context() as patch:
        patch.delattr(keys, "_digest")
        assert version_in_a_new_process() == before
    (package / "probes.py").write_text("pass")
    assert version_in_a_new_process() == before


def test_files_that_were_just_written_are_not_remembered(package, monkeypatch):
    monkeypatch.setattr(keys, "_COARSEST_TICK_NS", 10**12)
    version_in_a_new_process()
    assert not (package / "_built").exists()


def test_a_wheel_has_the_same_keys_without_looking_at_its_source(package, monkeypatch):
    in_checkout = version_in_a_new_process()
    (package / keys.DIGEST_TABLE).write_text(keys.digest_table_text())
    monkeypatch.delattr(keys, "_files")
    assert version_in_a_new_process() == in_checkout
