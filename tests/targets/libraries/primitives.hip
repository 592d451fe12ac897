#include "files.h"

#include <rocprim/device/device_radix_sort.hpp>
#include <rocprim/device/device_reduce.hpp>
#include <rocprim/device/device_scan.hpp>

// Each algorithm is called twice: the first call only says how much storage it needs.
template <typename Algorithm> void run(Algorithm algorithm) {
  size_t bytes = 0;
  CHECK(algorithm(nullptr, bytes));
  CHECK(algorithm(DeviceArray<char>(bytes).data, bytes));
}

int main(int, char **arguments) {
  std::string folder = arguments[1];
  DeviceArray<unsigned> in(folder + "/in"), out(in.size), total(1);
  run([&](void *storage, size_t &bytes) {
    return rocprim::radix_sort_keys(storage, bytes, in.data, out.data, in.size);
  });
  out.save(folder + "/sorted");
  run([&](void *storage, size_t &bytes) {
    return rocprim::inclusive_scan(storage, bytes, in.data, out.data, in.size);
  });
  out.save(folder + "/scanned");
  run([&](void *storage, size_t &bytes) {
    return rocprim::reduce(storage, bytes, in.data, total.data, in.size);
  });
  total.save(folder + "/reduced");
}
