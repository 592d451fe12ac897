import shlex

import pytest

from softwave.errors import CompileError
from softwave.toolchain.clang.device_libraries import wave_size_for
from softwave.toolchain.clang.options import Source, Stage, parse_options
from softwave.toolchain.target_names import isa_version


def parse(line, **keywords):
    return parse_options(shlex.split(line), "gfx1151", **keywords)


@pytest.mark.parametrize(
    ("flags", "targets"),
    [
        ("", ["gfx1151"]),
        ("--offload-arch=native", ["gfx1151"]),
        ("--offload-arch gfx90a", ["gfx90a"]),
        ("--offload-arch=gfx942,gfx90a:xnack+", ["gfx90a:xnack+", "gfx942"]),
        ("--amdgpu-target=gfx906 --offload-arch=gfx906", ["gfx906"]),
        ("'--offload-arch=gfx1100;gfx11-generic'", ["gfx11-generic", "gfx1100"]),
        ("--offload-arch=gfx906,gfx908 --no-offload-arch=gfx906", ["gfx908"]),
    ],
)
def test_targets(flags, targets):
    assert parse(f"{flags} a.cpp").targets == targets


def test_hipcc_takes_cxx_for_hip_and_clang_does_not():
    line = "a.cpp b.cu C.HIP d.c"
    assert [each.language for each in parse(line).sources] == ["hip", "hip", "hip", "c"]
    languages = [each.language for each in parse(line, hipcc=False).sources]
    assert languages == ["c++", "hip", "hip", "c"]


def test_hipcc_can_be_told_to_leave_cxx_alone(monkeypatch):
    monkeypatch.setenv("HIP_COMPILE_CXX_AS_HIP", "0")
    assert [each.language for each in parse("a.cpp b.hip").sources] == ["c++", "hip"]


def test_the_link_line_keeps_its_order_and_objects_ignore_x():
    line = parse("-x hip a.o -L lib -l m main.inc libb.so.1 -Wl,-z,now").link_line
    assert line == ["a.o", "-Llib", "-lm", Source("main.inc", "hip"), "libb.so.1", "-Wl,-z,now"]


def test_o3_is_only_a_default():
    assert parse("a.cpp").compile_flags == ["-O3"]
    assert parse("-O0 a.cpp").compile_flags == ["-O0"]
    assert parse("a.hip", hipcc=False).compile_flags == []


def test_the_earliest_stage_wins():
    assert parse("-S -c a.cpp").stage == parse("-c -S a.cpp").stage == Stage.ASSEMBLY


def test_a_response_file_saved_on_windows(tmp_path):
    (tmp_path / "flags").write_bytes('\ufeff-DA=1\r\n-I"my dir"\r\n'.encode())
    assert parse(f"-O1 @{tmp_path}/flags").compile_flags == ["-O1", "-DA=1", "-I", "my dir"]


def test_a_response_file_that_includes_itself(tmp_path):
    (tmp_path / "flags").write_text(f"@{tmp_path}/flags")
    with pytest.raises(CompileError, match="includes itself"):
        parse(f"@{tmp_path}/flags")


@pytest.mark.parametrize(
    ("line", "message"), [("a.cpp -o", "needs a value"), ("--offload-arch=sm_90", "sm_90")]
)
def test_bad_flags(line, message):
    with pytest.raises(CompileError, match=message):
        parse(line)


@pytest.mark.parametrize(
    ("target", "version", "lanes"),
    [("gfx1151", 11501, 32), ("gfx90a:xnack-", 9010, 64), ("gfx10-3-generic", 10300, 32)],
)
def test_device_library_constants(target, version, lanes):
    assert (isa_version(target), wave_size_for(parse(""), target)) == (version, lanes)
    assert wave_size_for(parse("-mwavefrontsize64"), target) == 64
