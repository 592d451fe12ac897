#include "check.h"

#include <hip/hiprtc.h>

#include <string>

static const char *SOURCE = R"(
#include "factor.h"
__device__ int offset = 5;
__attribute__((managed)) int launches = 10;
template <class T> __global__ void scale(T *value) { *value = *value * FACTOR + offset + EXTRA; }
extern "C" __global__ void count() { launches++; }
)";

static std::string compile(std::string *lowered = nullptr) {
  hiprtcProgram program;
  const char *header = "#define FACTOR 3", *header_name = "factor.h", *option = "-DEXTRA=100", *name;
  CHECK(!hiprtcCreateProgram(&program, SOURCE, "scale.hip", 1, &header, &header_name));
  CHECK(!hiprtcAddNameExpression(program, "scale<int>"));
  CHECK(hiprtcGetLoweredName(program, "scale<int>", &name) ==
        HIPRTC_ERROR_NAME_EXPRESSION_NOT_VALID);
  CHECK(!hiprtcCompileProgram(program, 1, &option));
  CHECK(hiprtcGetLoweredName(program, "scale<float>", &name) ==
        HIPRTC_ERROR_NAME_EXPRESSION_NOT_VALID);
  CHECK(!hiprtcGetLoweredName(program, "scale<int>", &name));
  if (lowered) *lowered = name;
  size_t size;
  CHECK(!hiprtcGetCodeSize(program, &size));
  std::string code(size, 0);
  CHECK(!hiprtcGetCode(program, code.data()));
  CHECK(!hiprtcDestroyProgram(&program));
  return code;
}

static void launch(hipModule_t module, const char *name, int *value) {
  hipFunction_t function;
  OK(hipModuleGetFunction(&function, module, name));
  void *pointers[] = {&value};
  OK(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, pointers, nullptr));
}

CASE(compile_load_and_launch) {
  std::string name, code = compile(&name);
  CHECK(name == "_Z5scaleIiEvPT_");
  hipModule_t module;
  OK(hipModuleLoadData(&module, code.data()));
  code.assign(code.size(), 0);
  int *value = pinned(), *variable;
  *value = 2;
  launch(module, name.c_str(), value);
  launch(module, "count", nullptr);
  CHECK(fetch(value) == 111);
  size_t size;
  OK(hipModuleGetGlobal((void **)&variable, &size, module, "offset"));
  CHECK(size == 4 && fetch(variable) == 5);
  OK(hipModuleGetGlobal((void **)&variable, &size, module, "launches"));
  CHECK(size == 4 && *variable == 11);

  hipFunction_t function;
  GIVES(NotFound, hipModuleGetFunction(&function, module, "offset"));
  GIVES(NotFound, hipModuleGetGlobal((void **)&variable, &size, module, "count"));
  GIVES(InvalidValue, hipModuleGetFunction(&function, module, nullptr));
  OK(hipModuleUnload(module));
  GIVES(NotFound, hipModuleUnload(module));
  GIVES(InvalidHandle, hipModuleUnload(nullptr));
}

CASE(a_library_loads_on_each_device_at_first_use) {
  std::string name, code = compile(&name);
  hipLibrary_t library, owner;
  hipKernel_t kernel, listed[3] = {};
  unsigned count;
  OK(hipLibraryLoadData(&library, "no code object", nullptr, nullptr, 0, nullptr, nullptr, 0));
  GIVES(InvalidImage, hipLibraryGetKernelCount(&count, library));
  OK(hipLibraryLoadData(&library, code.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  OK(hipLibraryGetKernelCount(&count, library));
  OK(hipLibraryEnumerateKernels(listed, 3, library));
  const char *first;
  OK(hipKernelGetName(&first, listed[0]));
  CHECK(count == 2 && !listed[2] && name == first);
  GIVES(NotFound, hipLibraryGetKernel(&kernel, library, "offset"));

  int *value = pinned();
  void *pointers[] = {&value};
  OK(hipSetDevice(1));
  OK(hipLibraryGetKernel(&kernel, library, name.c_str()));
  OK(hipLaunchKernel(kernel, 1, 1, pointers));
  CHECK(fetch(value) == 105);
  OK(hipKernelGetLibrary(&owner, kernel));
  CHECK(owner == library);
  OK(hipLibraryUnload(library));
  GIVES(InvalidHandle, hipKernelGetName(&first, kernel));
}

CASE(a_module_outlasts_a_reset) {
  hipModule_t module;
  OK(hipModuleLoadData(&module, compile().data()));
  OK(hipDeviceReset());
  launch(module, "count", nullptr);
  OK(hipModuleUnload(module));
}

CASE(the_runtime_links_only_spirv) {
  hipLinkState_t link;
  char input[4] = {};
  OK(hipLinkCreate(0, nullptr, nullptr, &link));
  GIVES(InvalidValue, hipLinkAddData(link, hipJitInputLLVMBitcode, input, 4, "", 0, 0, 0));
  OK(hipLinkDestroy(link));
}

CASE(files) {
  std::string code = compile();
  auto save = [&](size_t size) {
    FILE *file = fopen("naïve kernel.co", "wb");
    fwrite(code.data(), 1, size, file);
    fclose(file);
    return "naïve kernel.co";
  };
  hipModule_t module;
  OK(hipModuleLoad(&module, save(code.size())));
  GIVES(InvalidImage, hipModuleLoad(&module, save(code.size() / 2)));
  GIVES(InvalidImage, hipModuleLoad(&module, save(0)));
  GIVES(FileNotFound, hipModuleLoad(&module, "missing.co"));
  GIVES(InvalidValue, hipModuleLoad(&module, "."));
  GIVES(InvalidValue, hipModuleLoad(&module, ""));
  GIVES(InvalidImage, hipModuleLoadData(&module, ""));
  GIVES(InvalidValue, hipModuleLoadData(&module, nullptr));
}

CASE(a_compile_error_is_in_the_log) {
  hiprtcProgram program;
  CHECK(!hiprtcCreateProgram(&program, "\n__global__ void f() { missing(); }", "f.hip", 0, 0, 0));
  CHECK(hiprtcCompileProgram(program, 0, nullptr) == HIPRTC_ERROR_COMPILATION);
  size_t size;
  CHECK(!hiprtcGetProgramLogSize(program, &size));
  std::string log(size, '?');
  CHECK(!hiprtcGetProgramLog(program, log.data()));
  CHECK(log.back() == '\n' && strstr(log.c_str(), "f.hip:2:") && strstr(log.c_str(), "missing"));
  CHECK(!hiprtcGetCodeSize(program, &size) && size == 0);
  CHECK(!strcmp(hiprtcGetErrorString(HIPRTC_ERROR_COMPILATION), "HIPRTC_ERROR_COMPILATION"));
}

static void add_bitcode(hiprtcLinkState link, const char *source) {
  hiprtcProgram program;
  const char *option = "-fgpu-rdc";
  size_t size;
  CHECK(!hiprtcCreateProgram(&program, source, nullptr, 0, nullptr, nullptr));
  CHECK(!hiprtcCompileProgram(program, 1, &option));
  CHECK(!hiprtcGetBitcodeSize(program, &size));
  std::string bitcode(size, 0);
  CHECK(!hiprtcGetBitcode(program, bitcode.data()));
  CHECK(!hiprtcLinkAddData(link, HIPRTC_JIT_INPUT_LLVM_BITCODE, bitcode.data(), size, 0, 0, 0, 0));
}

CASE(linking) {
  hiprtcLinkState link;
  CHECK(!hiprtcLinkCreate(0, nullptr, nullptr, &link));
  add_bitcode(link, "__device__ int answer() { return 42; }");
  add_bitcode(link, R"(__device__ int answer();
                       extern "C" __global__ void ask(int *out) { *out = answer(); })");
  void *code;
  size_t size;
  CHECK(!hiprtcLinkComplete(link, &code, &size));
  hipModule_t module;
  OK(hipModuleLoadData(&module, code));
  CHECK(!hiprtcLinkDestroy(link));
  int *value = on_device();
  launch(module, "ask", value);
  CHECK(fetch(value) == 42);
}
