"""The message about a damaged file names the file, whoever reads it and however late."""

import pytest

import softwave
from softwave.toolchain import compile_code_object
from softwave.toolchain.bundles import fat_binary

SOURCE = 'extern "C" __global__ void put(int* p) { *p = 1; }'
LOADER = r"""
#include <hip/hip_runtime.h>
#include <hip/hiprtc.h>
int main(int, char** words) {
  hipModule_t module;
  hipFunction_t function;
  if (words[1][0] == 'm')
    return !(hipModuleLoad(&module, words[2]) || hipModuleGetFunction(&function, module, "put"));
  hiprtcLinkState link;
  void* image;
  size_t size;
  return !(hiprtcLinkCreate(0, nullptr, nullptr, &link) ||
           hiprtcLinkAddFile(link, HIPRTC_JIT_INPUT_LLVM_BITCODE, words[2], 0, nullptr, nullptr) ||
           hiprtcLinkComplete(link, &image, &size));
}
"""
DAMAGES = {
    "cut short": lambda code: code[:100],
    "cut bundle": lambda code: fat_binary({"gfx1151": code})[:-100],
    "text": lambda code: b"some text\n",
    "metadata": lambda code: code.replace(b"\xaeamdhsa.kernels", b"\xc1amdhsa.kernels"),
    "one kernel's metadata": lambda code: code.replace(b".offset\0", b".offset\xc0"),
}


@pytest.fixture(params=DAMAGES)
def damaged(request, gpu, tmp_path):
    code = compile_code_object(SOURCE, gpu)
    (path := tmp_path / "broken.co").write_bytes(DAMAGES[request.param](code))
    return path


@pytest.fixture(scope="module")
def loader(tmp_path_factory):
    (path := tmp_path_factory.mktemp("loader") / "loader.hip").write_text(LOADER)
    return path


def test_by_inspect_the_python_api_and_hip(damaged, loader, softwave_cli, run_hip):
    assert softwave_cli("inspect", damaged, check=False).stderr.count(str(damaged)) == 1
    with pytest.raises(softwave.CodeObjectError, match=r"broken\.co: "):
        softwave.Device("gfx1151", backend="cpu").load(damaged)["put"]
    assert run_hip(loader, "module", str(damaged)).stderr.count(str(damaged)) == 1


@pytest.mark.compiler
def test_by_the_linker_and_the_bundler(loader, softwave_cli, run_hip, tmp_path):
    (path := tmp_path / "broken.bc").write_bytes(b"BC\xc0\xde" + bytes(20))
    assert str(path) in run_hip(loader, "link", str(path)).stderr
    words = (
        "run",
        "sh",
        "-c",
        '"$HIP_CLANG_PATH/clang-offload-bundler" -list -type=o -input="$0"',
        path,
    )
    assert f"{path}: " in softwave_cli(*words, check=False).stderr
    words = "run", "sh", "-c", '"$HIP_CLANG_PATH/llvm-dis" "$0"', path
    assert str(path) in softwave_cli(*words, check=False).stderr


@pytest.mark.compiler
def test_when_it_is_the_program_itself(softwave_cli, tmp_path):
    main = "int main() { put<<<1, 1>>>(nullptr); }"
    (tmp_path / "a.hip").write_text(f"#include <hip/hip_runtime.h>\n{SOURCE}\n{main}")
    softwave_cli("cc", "a.hip", "-o", program := tmp_path / "broken", cwd=tmp_path)
    program.write_bytes(DAMAGES["metadata"](program.read_bytes()))
    assert f"{program}: damaged" in softwave_cli("run", program, check=False).stderr

    softwave_cli("cc", "-fgpu-rdc", "-c", "a.hip", "-o", part := tmp_path / "part.o", cwd=tmp_path)
    part.write_bytes(part.read_bytes().replace(b"BC\xc0\xde\x35", b"BC\xc0\xde\xff"))
    assert str(part) in softwave_cli("cc", "-fgpu-rdc", part, cwd=tmp_path, check=False).stderr
