"""Choosing a GPU by name, by features, or in a TOML file."""

import os
import re
from pathlib import Path

import pytest

from softwave.errors import SetupError
from softwave.settings import Settings
from softwave.targets import PRODUCTS, find_gpu, selected_gpu
from softwave.targets.variants import KEYS

DOCS = (Path(__file__).parents[2] / "docs" / "gpus.md").read_text()


@pytest.mark.parametrize(
    ("name", "target", "multiprocessors", "wave_size"),
    [
        ("AMD Radeon 8060S Graphics", "gfx1151", 20, 32),
        ("rx7900xtx", "gfx1100", 48, 32),
        ("Radeon RX 6900 XT", "gfx1030", 40, 32),
        ("9070-xt", "gfx1201", 32, 32),
        ("GFX90A", "gfx90a", 104, 64),
        ("MI250X", "gfx90a", 110, 64),
        ("AMD Instinct MI300X", "gfx942", 304, 64),
    ],
)
def test_names(name, target, multiprocessors, wave_size):
    gpu = find_gpu(name)
    assert (gpu.target, gpu.multiprocessors, gpu.wave_size) == (target, multiprocessors, wave_size)
    assert find_gpu(gpu.selector) == gpu


def test_features():
    assert find_gpu("gfx90a").target_id == "gfx90a:sramecc+:xnack-"
    gpu = find_gpu("mi300x:xnack+:sramecc-")
    assert (gpu.target_id, gpu.xnack) == ("gfx942:sramecc-:xnack+", True)
    assert find_gpu(gpu.selector) == gpu


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gfx906", "unknown GPU 'gfx906'.*gfx1151 .Radeon 8060S.*MI250X"),
        ("", "unknown GPU ''"),
        ("gfx1151:xnack+", "no target feature of gfx1151; it has none"),
        ("gfx90a:xnack", r"'xnack' is no target feature of gfx90a; choose from .*xnack\+"),
        ("absent.toml", "cannot read .*absent.toml: No such file"),
    ],
)
def test_wrong_names(name, message):
    with pytest.raises(SetupError, match=message):
        find_gpu(name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_documented_variant(tmp_path, monkeypatch, encoding):
    text = re.search(r"```toml\n(.*?)```", DOCS, re.DOTALL)[1]
    (tmp_path / "ma carte é.toml").write_text(text, encoding, newline="\r\n")
    monkeypatch.chdir(tmp_path)
    gpu = find_gpu("ma carte é.toml")
    assert (gpu.target, gpu.marketing_name) == ("gfx1151", "Radeon 8050S")
    assert (gpu.multiprocessors, gpu.clock_mhz, gpu.memory_bytes) == (16, 2800, 16 << 30)
    monkeypatch.chdir("/")
    assert find_gpu(gpu.selector) == gpu


def test_bandwidth_follows_the_bus_unless_given(tmp_path):
    path = tmp_path / "narrow.toml"
    path.write_text('base = "gfx1030"\nmemory_bus_bits = 128\n')
    assert find_gpu(str(path)).memory_bytes_per_second == 256e9
    path.write_text('base = "gfx1030"\nmemory_bus_bits = 128\nmemory_gb_per_second = 200.5\n')
    assert find_gpu(str(path)).memory_bytes_per_second == 200.5e9


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "`base` must name the GPU"),
        (b'base = "voodoo"', "unknown GPU 'voodoo'"),
        (b'base = "variant.toml"', "unknown GPU 'variant.toml'"),
        (b'base = "gfx1151"\nclock = 5', r"unknown key `clock` \(did you mean `clock_mhz`"),
        (b'base = "gfx1151"\n[memory]\ngib = 5', "unknown key `memory`"),
        (b'base = "gfx1151"\nclock_mhz = "fast"', "`clock_mhz` must be a whole number.*'fast'"),
        (b'base = "gfx1151"\nclock_mhz = true', "`clock_mhz` must be a whole number"),
        (
            b'base = "gfx1151"\ncompute_units = 0',
            "`compute_units` must be .* from 1 to 1024, not 0",
        ),
        (b'base = "gfx1151"\ncompute_units = 33', "multiple of 2 on gfx1151, not 33"),
        (b'base = "gfx942"\ncompute_units = 300', "multiple of 8 on gfx942"),
        (b'base = "gfx1151"\nmemory_gib = nan', "`memory_gib` must be a number"),
        (b'base = "gfx1151"\nname = ""', "`name` must be 1 to 63 bytes"),
        (b"base = gfx1151", "not valid TOML.*line 1"),
        (b"base = " + b"[" * 5000, "not valid TOML"),
        (b'base = "gfx1151"\nname = "\xe9"', "visible UTF-8"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_wrong_variants(tmp_path, text, message):
    path = tmp_path / "variant.toml"
    path.write_bytes(text)
    with pytest.raises(SetupError, match=f"variant.toml: .*{message}"):
        find_gpu(str(path))


def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe.toml")
    with pytest.raises(SetupError, match="regular file"):
        find_gpu(str(tmp_path / "pipe.toml"))


def test_the_docs_list_every_product_and_key():
    for gpu in PRODUCTS:
        assert (
            f"| `{gpu.target}` | {gpu.product} | {gpu.architecture} | {gpu.compute_units} |" in DOCS
        )
    assert all(f"| `{key}` |" in DOCS for key in KEYS)


def test_hsa_xnack_sets_the_feature_unless_the_name_does():
    settings = Settings.from_environment({"HSA_XNACK": "1"})
    names = ("mi210", "mi210:xnack-", "gfx1151")
    found = [selected_gpu(settings._replace(gpu=name)).target_id for name in names]
    assert found == ["gfx90a:sramecc+:xnack+", "gfx90a:sramecc+:xnack-", "gfx1151"]
