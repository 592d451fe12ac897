// Each case is a faulty program and its clean twin in one: a kernel's template argument, or a host
// function's, says which. A comment `BUG name` marks each line that the finding must point to.
#pragma once
#include <hip/hip_runtime.h>

#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <vector>

inline std::map<std::string, std::function<void(bool)>> cases;

#define CASE(name)                                                                      \
  template <bool bug> [[gnu::noinline]] void run_##name();                              \
  static auto added_##name = cases[#name] = [](bool bug) {                              \
    bug ? run_##name<true>() : run_##name<false>();                                     \
  };                                                                                    \
  template <bool bug> void run_##name()
#define KERNEL template <bool bug> __global__ void
#define TID int(threadIdx.x)
#define GID int(blockIdx.x * blockDim.x + threadIdx.x)

template <typename T = int> T *fresh(size_t count) {
  T *memory;
  hipMalloc(&memory, count * sizeof(T));  // ALLOCATES
  return memory;
}

template <typename T = int> T *zeros(size_t count) {
  T *memory = fresh<T>(count);
  hipMemset(memory, 0, count * sizeof(T));
  return memory;
}

template <typename T = int> T *ramp(size_t count) {
  std::vector<T> values(count);
  for (size_t i = 0; i < count; i++) values[i] = T(i + 1);
  T *memory = fresh<T>(count);
  hipMemcpy(memory, values.data(), count * sizeof(T), hipMemcpyHostToDevice);
  return memory;
}

// `faulty` or `clean`, then the cases to run. A fault stops the device, so each starts afresh.
int main(int count, char **words) {
  for (int i = 2; i < count; i++) {
    cases.at(words[i])(!strcmp(words[1], "faulty"));
    if (hipDeviceSynchronize() == hipSuccess) continue;
    std::string rest = std::string("/proc/$PPID/exe ") + words[1];  // HIP has ended in this process
    while (++i < count) rest += std::string(" ") + words[i];
    return system(rest.c_str()) != 0;
  }
}
