// Arrays travel between a test and its program as files of raw values.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#define CHECK(call)                                               \
  if (int status = int(call)) {                                   \
    std::fprintf(stderr, "%s gave %d\n", #call, status);          \
    std::exit(1);                                                 \
  }

template <typename T> struct DeviceArray {
  T *data;
  size_t size;

  explicit DeviceArray(size_t count) : size(count) { CHECK(hipMalloc(&data, size * sizeof(T))); }

  explicit DeviceArray(const std::string &path)
      : DeviceArray(std::filesystem::file_size(path) / sizeof(T)) {
    std::vector<char> bytes(size * sizeof(T));
    std::ifstream(path, std::ios::binary).read(bytes.data(), bytes.size());
    CHECK(hipMemcpy(data, bytes.data(), bytes.size(), hipMemcpyHostToDevice));
  }

  void save(const std::string &path) const {
    std::vector<char> bytes(size * sizeof(T));
    CHECK(hipMemcpy(bytes.data(), data, bytes.size(), hipMemcpyDeviceToHost));
    std::ofstream(path, std::ios::binary).write(bytes.data(), bytes.size());
  }
};
