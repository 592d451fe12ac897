import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from softwave.cache import cache_directory, cache_key, cached_bytes, cached_file

BUILDER = """
import os, sys, time
from softwave.cache import cached_file

def build(path):
    with open(os.environ["SOFTWAVE_CACHE_DIR"] + "/builds", "a") as log:
        log.write("x")
    with open(path, "w") as file:
        file.write("first half, ")
        file.flush()
        if sys.argv[1] == "hang":
            print("writing", flush=True)
            time.sleep(600)
        time.sleep(0.2)
        file.write("second half")

print(cached_file("kind", "key", build).read_text())
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SOFTWAVE_CACHE_DIR", str(tmp_path / "a caché"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.delenv("SOFTWAVE_CACHE_MIB", raising=False)
    return tmp_path / "a caché"


def start_builder(mode="finish"):
    command = [sys.executable, "-c", BUILDER, mode]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def never():
    raise AssertionError("built again")


def test_an_entry_is_built_once():
    assert cached_bytes("kind", "key", lambda: b"value") == b"value"
    assert cached_bytes("kind", "key", never) == b"value"
    assert cached_bytes("other", "key", lambda: b"") == b""
    assert cached_bytes("other", "key", never) == b""


def test_keys_keep_their_parts_apart():
    keys = [cache_key("ab", "c"), cache_key("a", "bc"), cache_key("abc"), cache_key("abc", "")]
    assert len(set(keys)) == 4


def test_eight_processes_share_one_build(cache):
    builders = [start_builder() for _ in range(8)]
    assert {each.communicate()[0] for each in builders} == {"first half, second half\n"}
    assert (cache / "builds").read_text() == "x"


def test_eight_threads_share_one_build():
    builds = []

    def fetch(_):
        return cached_bytes("kind", "key", lambda: builds.append(1) or bytes(1 << 20))

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(fetch, range(8))) == {bytes(1 << 20)}
    assert builds == [1]


def test_a_kill_mid_write_leaves_neither_an_entry_nor_a_lock(cache):
    with start_builder("hang") as victim:
        assert victim.stdout.readline() == "writing\n"
        waiter = start_builder()
        victim.send_signal(signal.SIGKILL)
    assert waiter.communicate(timeout=60)[0] == "first half, second half\n"
    assert (cache / "builds").read_text() == "xx"


@pytest.mark.parametrize("victim", ["key", "key.sum"])
@pytest.mark.parametrize("damage", [b"", b"valuE", None])
def test_a_damaged_entry_is_built_again(cache, victim, damage):
    cached_bytes("kind", "key", lambda: b"value")
    path = cache / "kind" / victim
    path.unlink() if damage is None else path.write_bytes(damage)
    assert cached_bytes("kind", "key", lambda: b"rebuilt") == b"rebuilt"


def test_a_failed_build_stores_nothing():
    def fail(path):
        path.write_bytes(b"half")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached_file("kind", "key", fail)
    assert cached_bytes("kind", "key", lambda: b"whole") == b"whole"


def test_an_unusable_folder_gives_a_warning_and_the_right_value(cache, capsys):
    cache.write_text("a file in the way")
    assert cached_bytes("kind", "key", lambda: b"value") == b"value"
    assert "SOFTWAVE_CACHE_DIR" in capsys.readouterr().err
    assert cache.read_text() == "a file in the way"


def test_the_default_folder_follows_xdg(tmp_path, monkeypatch):
    monkeypatch.delenv("SOFTWAVE_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", os.fspath(tmp_path))
    assert cache_directory() == tmp_path / "softwave"


def store_aged(cache, name, hours):
    """300 KiB, last used that long ago."""
    cached_bytes("kind", cache_key(name), lambda: bytes(300 << 10))
    then = time.time() - 3600 * hours
    os.utime(cache / "kind" / f"{cache_key(name)}.sum", (then, then))


def test_past_the_limit_the_entries_unused_for_longest_go(cache, monkeypatch):
    monkeypatch.setenv("SOFTWAVE_CACHE_MIB", "1")
    for name, hours in (("a", 9), ("b", 8), ("c", 7)):
        store_aged(cache, name, hours)
    cached_bytes("kind", cache_key("a"), never)
    store_aged(cache, "d", 0)
    assert [name for name in "abcd" if (cache / "kind" / cache_key(name)).exists()] == list("acd")


def test_an_entry_larger_than_the_limit_is_still_handed_out(monkeypatch):
    monkeypatch.setenv("SOFTWAVE_CACHE_MIB", "0")
    assert cached_file("kind", cache_key("a"), lambda path: path.write_text("x")).read_text() == "x"


def test_clearing_removes_entries_and_nothing_else(cache, softwave_cli):
    store_aged(cache, "a", 0)
    for name in ("notes", "notes.sum"):
        (cache / "kind" / name).write_text("mine")
    assert f"{cache}: 1 entries, 0.3 of 4096 MiB" in softwave_cli("cache").stdout
    assert "removed 1 entries" in softwave_cli("cache", "--clear").stdout
    assert sorted(os.listdir(cache / "kind")) == ["notes", "notes.sum"]


def test_a_bad_limit_is_named(softwave_cli):
    result = softwave_cli("cache", env={"SOFTWAVE_CACHE_MIB": "4G"}, check=False)
    assert result.returncode == 2
    assert "SOFTWAVE_CACHE_MIB must be a whole number" in result.stderr


def test_entries_are_private_even_in_an_open_folder(cache):
    cache.mkdir(0o755)
    cached_bytes("kind", "key", lambda: b"value")
    assert (cache / "kind").stat().st_mode & 0o077 == 0


def test_a_folder_that_everyone_may_write_is_not_read(cache, capsys):
    cached_bytes("kind", "key", lambda: b"planted")
    (cache / "kind").chmod(0o777)
    assert cached_bytes("kind", "key", lambda: b"ours") == b"ours"
    assert "another user" in capsys.readouterr().err
