import os
import re
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from softwave.errors import SetupError
from softwave.toolchain.sdk import default_sdk, install_sdk, sdk_environment, writing


def listing(folder):
    return sorted(path.relative_to(folder) for path in folder.rglob("*"))


def test_a_prefix_keeps_the_users_own_files(tmp_path):
    (tmp_path / "include/rocprim").mkdir(parents=True)
    (tmp_path / "include/rocprim/mine.hpp").write_text("mine")
    (tmp_path / "lib/cmake/rocprim").mkdir(parents=True)
    (tmp_path / "lib/cmake/rocprim/rocprim-config.cmake").write_text("mine")
    install_sdk(tmp_path)
    (tmp_path / "bin/rocminfo").unlink()
    install_sdk(tmp_path)
    assert (tmp_path / "include/rocprim/mine.hpp").read_text() == "mine"
    for name in ("bin/rocminfo", "llvm/bin/clang++", "lib/libamdhip64.so", "include/hip/hiprtc.h"):
        assert (tmp_path / name).is_file()


@pytest.mark.parametrize("name", ["bin/hipcc", "include/hip/hip_runtime.h", "lib/libamdhip64.so"])
def test_a_real_install_is_refused_untouched(tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True)
    (tmp_path / name).write_text("AMD's")
    before = listing(tmp_path)
    with pytest.raises(SetupError, match="is not softwave's"):
        install_sdk(tmp_path)
    assert listing(tmp_path) == before
    assert (tmp_path / name).read_text() == "AMD's"


def test_a_file_that_the_user_edited_is_not_replaced(tmp_path):
    (install_sdk(tmp_path) / "bin/hipcc").write_text("edited")
    with pytest.raises(SetupError, match="bin/hipcc"):
        install_sdk(tmp_path)
    assert (tmp_path / "bin/hipcc").read_text() == "edited"


def test_another_install_of_softwave_is_replaced(tmp_path, monkeypatch):
    install_sdk(tmp_path)
    monkeypatch.setattr("sys.executable", "/another/python")
    assert "/another/python" in (install_sdk(tmp_path) / "bin/hipcc").read_text()


def test_processes_that_find_it_stale_together_write_it_once(tmp_path, monkeypatch):
    (install_sdk(tmp_path) / ".softwave-stamp").write_text("stale")
    monkeypatch.setattr(writing, "write_files", write_files := Mock(wraps=writing.write_files))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(install_sdk, [tmp_path] * 4))
    assert write_files.call_count == 1


def test_the_environment_is_the_same_when_applied_twice(tmp_path):
    once = sdk_environment(tmp_path, {"PATH": "/bin"})
    assert sdk_environment(tmp_path, once) == once
    assert once["LD_LIBRARY_PATH"] == f"{tmp_path}/lib"


def test_the_usual_ways_to_find_the_target(project):
    output = project.succeeds("""
        rocminfo | grep -m 1 -E 'gfx[^0]' | sed -e 's/ *Name: *//'
        rocminfo | grep -o -m 1 'gfx.*'
        rocm_agent_enumerator
        amdgpu-arch
        SOFTWAVE_DEVICES=2 "$ROCM_PATH/llvm/bin/amdgpu-arch"
        SOFTWAVE_DEVICES=4 ROCR_VISIBLE_DEVICES=2 rocm_agent_enumerator
    """)
    assert output == "gfx1151\n" * 7


def test_hipconfig_and_the_headers_agree(project):
    assert project.succeeds("hipconfig --platform") == "amd"
    assert project.succeeds("hipconfig --rocmpath") == project.environment["ROCM_PATH"]
    project.write({"v.c": "#include <hip/hip_version.h>\nHIP_VERSION_MAJOR HIP_VERSION_MINOR "})
    numbers = project.succeeds("echo HIP_VERSION_PATCH >>v.c; hipcc -E -P v.c").split()
    assert re.split("[.-]", project.succeeds("hipconfig --version"))[:3] == numbers


def test_the_version_files_agree_with_hipconfig(project):
    output = project.succeeds("""
        cd "$ROCM_PATH" && cat .info/version && . bin/.hipVersion
        echo $HIP_VERSION_MAJOR.$HIP_VERSION_MINOR.$HIP_VERSION_PATCH-$HIP_VERSION_GITHASH
        hipconfig --version
    """)
    release, from_file, from_tool = output.split()
    assert release.startswith("7.2.")
    assert from_file == from_tool


def test_damage_to_the_default_sdk_is_repaired(tmp_path, monkeypatch):
    monkeypatch.setenv("SOFTWAVE_CACHE_DIR", str(tmp_path))
    sdk = default_sdk()
    before, hipcc = listing(sdk), (sdk / "bin/hipcc").read_text()
    (sdk / "bin/hipcc").write_text("edited")
    os.utime(sdk / "bin/hipcc", (2**32, 2**32))  # the file system's clock may not have ticked
    assert (default_sdk() / "bin/hipcc").read_text() == hipcc
    (sdk / "include/hip").unlink()
    assert listing(default_sdk()) == before
