"""Findings speak the user's language: their own lines, names and text."""

import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest

from softwave.codeobject.demangle import demangle
from softwave.record.findings import Finding
from softwave.record.places import Place

FRAMEWORK = """\
#include <hip/hip_runtime.h>
template <class T> struct View {
  T *data;
  [[gnu::noinline]] explicit View(int count) { (void)hipMalloc(&data, count * sizeof(T)); }
  __device__ void set(int i, T value) const { data[i] = value; }
};
template <class F> __global__ void for_each(F f) { f(threadIdx.x); }
template <class F> void parallel_for(int count, F f) { for_each<<<1, count>>>(f); }
template <class T> __global__ void zero(View<T> view) { view.set(threadIdx.x, 0); }
template <class T> void clear(View<T> view, int count) { zero<<<1, count>>>(view); }
"""
APPLICATION = """\
#include <views.h>
int main() {
  View<float> x(63);
  parallel_for(64, [=] __device__(int i) {
    x.set(i, 1);
  });
  clear(x, 64);
  return hipDeviceSynchronize();
}
"""
CACHING = r"""
#include <hip/hip_runtime.h>
#include <hip/hiprtc.h>
#include <fstream>
#include <string>
int main(int count, char **) {
  if (count > 1) {
    const char *name = "put.h", *header = "__device__ void put(int *p) {\n  p[threadIdx.x] = 7;\n}";
    hiprtcProgram program;
    hiprtcCreateProgram(&program, "#include \"put.h\"\nextern \"C\" __global__ void k(int *p) {\n"
                        "  put(p);\n  __syncthreads(), p[99] = 8;\n}", "k.hip", 1, &header, &name);
    size_t size;
    if (hiprtcCompileProgram(program, 0, nullptr) || hiprtcGetCodeSize(program, &size)) return 1;
    std::string code(size, 0);
    hiprtcGetCode(program, code.data());
    return !(std::ofstream("k.co") << code);
  }
  int *p;
  hipModule_t module;
  hipFunction_t k;
  void *arguments[] = {&p};
  return hipMalloc(&p, 4) || hipModuleLoad(&module, "k.co") ||
         hipModuleGetFunction(&k, module, "k") ||
         hipModuleLaunchKernel(k, 1, 1, 1, 2, 1, 1, 0, nullptr, arguments, nullptr) ||
         hipDeviceSynchronize();
}
"""
TRITON = """\
import torch, triton, triton.language as tl
@triton.jit
def shift(src, dst):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(dst + i, tl.load(src + i + 1))
shift[(3,)](torch.ones(192), torch.zeros(192), num_warps=2)
"""


@pytest.fixture
def checked(softwave_cli, tmp_path):
    def run(*words, cwd=tmp_path):
        report = tmp_path / "findings.json"
        result = softwave_cli("check", "--json", report, *words, cwd=cwd, check=False)
        assert report.exists(), result.stderr
        return result.stderr, json.loads(report.read_text())

    return run


@pytest.fixture
def application(tmp_path):
    for name, text in {"views/views.h": FRAMEWORK, "app/app.hip": APPLICATION}.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    return tmp_path / "app"


def place(site):
    return os.path.basename(site["file"]), site["line"]


def test_the_users_line_leads_beneath_a_framework(checked, application):
    (application.parent / "views" / "LICENSE").touch()
    text, report = checked("--cflags=-I../views", "app.hip", cwd=application)
    in_lambda, in_framework = (each["sites"] for each in report["findings"])
    assert (place(in_lambda[0]), in_lambda[0]["source"]) == (("app.hip", 5), "x.set(i, 1);")
    assert list(map(place, in_lambda[0]["within"])) == [("views.h", 5)]
    assert list(map(place, in_framework)) == [("app.hip", 7), ("views.h", 5)]
    assert place(report["findings"][0]["allocation"]["sites"][0]) == ("app.hip", 3)
    assert "\napp.hip:5: error: " in text

    (application / "known").write_text("* views.h:5\n")
    _, report = checked("--suppressions=known", "--cflags=-I../views", "app.hip", cwd=application)
    assert (report["findings"], report["suppressed"]) == ([], 2)


def test_a_header_of_the_users_own_keeps_its_line(checked, application):
    _, report = checked("--cflags=-I../views", "app.hip", cwd=application)
    assert {place(each["sites"][0]) for each in report["findings"]} == {("views.h", 5)}


def test_code_that_a_plain_run_stored_is_quoted(softwave_cli, checked, tmp_path):
    (tmp_path / "caching.cpp").write_text(CACHING)
    softwave_cli("run", "caching.cpp", "compile", cwd=tmp_path)
    _, report = checked("caching.cpp")
    quoted = {each["sites"][0]["source"] for each in report["findings"]}
    assert quoted == {"p[threadIdx.x] = 7;", "__syncthreads(), p[99] = 8;"}


@pytest.mark.parametrize(("gpu", "last"), [("gfx1151", "1, lane 31"), ("gfx942", "0, lane 63")])
def test_triton_has_programs_and_tensors(checked, tmp_path, gpu, last):
    (tmp_path / "shift.py").write_text(TRITON)
    text, report = checked("--gpu", gpu, "shift.py")
    [finding] = report["findings"]
    assert finding["sites"][0]["program_id"] == [2, 0, 0]
    assert f"by program id (2, 0, 0), warp {last}" in text
    assert "the tensor src" in finding["message"]


def nested(depth):
    """A kernel's name, mangled by the Itanium ABI's rules, and as its source spells it."""
    levels = [f"Level{number:03}" for number in range(depth)]
    mangled = "_Z1kI" + "".join(f"8{each}I" for each in levels) + "i" + "E" * depth + "Evv"
    return mangled, "void k<" + "".join(f"{each}<" for each in levels) + "int" + ">" * depth + ">()"


@pytest.mark.parametrize("depth", [2, 150])
def test_names_of_any_length_are_demangled(depth):
    mangled, spelled = nested(depth)
    assert demangle(mangled).replace(" >", ">") == spelled


def test_16_bit_floats_are_demangled_and_other_names_are_kept():
    assert demangle("_Z1kPDF16_") == "k(_Float16*)"
    assert demangle("_Z1kPDF16b") == "k(__bf16*)"
    assert [demangle(name) for name in ("k", "_Z9k")] == ["k", "_Z9k"]


def test_text_abridges_a_long_name_and_tames_control_characters():
    _, name = nested(150)
    site = Place("write", "a.hip", 1, "p[0] = 1;\t// \x1b[2J", kernel=name)
    text = str(Finding("out-of-bounds", f"by {name}", name, [site], "guard it"))
    assert "in kernel void k<Level000<Level001<" in text
    assert "<...>" in text
    assert "1;\t// ?[2J" in text
    assert max(map(len, text.splitlines())) < 250


@pytest.mark.parametrize("no_colour", ["", "1"])
def test_a_terminal_gets_colour_unless_it_is_declined(application, no_colour):
    words = "--cflags=-I../views", "app.hip"
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": no_colour}
    command = [Path(sys.executable).with_name("softwave"), "check", *words]
    subprocess.run(command, cwd=application, env=environment, stderr=theirs, check=False)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(theirs)
    assert ("\x1b[1;31merror: " in shown) == (not no_colour)
    assert "views.h:5: error: write of 4 bytes" in re.sub(r"\x1b\[[\d;]*m", "", shown)
