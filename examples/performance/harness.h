// What the guide's programs share: arrays on the GPU, and the check that twins agree.
#pragma once

#include <cmath>
#include <cstdio>
#include <vector>

#include "../check.h"

class Array {
 public:
  // Element i starts as `first` + i % `period`.
  explicit Array(size_t size, float first = 0.0f, int period = 1) : host(size) {
    for (size_t i = 0; i < size; i++) host[i] = first + i % period;
    CHECK(hipMalloc(&device, size * sizeof(float)));
    CHECK(hipMemcpy(device, host.data(), size * sizeof(float), hipMemcpyHostToDevice));
  }
  Array(const Array &) = delete;
  ~Array() { CHECK(hipFree(device)); }

  operator float *() const { return device; }

  // With a `period`, elements weigh differently, so that their order matters.
  double sum(int period = 1) {
    CHECK(hipMemcpy(host.data(), device, host.size() * sizeof(float), hipMemcpyDeviceToHost));
    double total = 0;
    for (size_t i = 0; i < host.size(); i++) total += host[i] * (1.0 + i % period);
    return total;
  }

 private:
  std::vector<float> host;
  float *device;
};

inline int agree(double slow, double fast) {
  bool same = slow != 0 && std::fabs(slow - fast) <= 1e-6 * std::fabs(slow);
  std::puts(same ? "the results agree" : "THE RESULTS DIFFER");
  return !same;
}
