#include <numeric>

#include "prefix_sum.h"

int main() {
  std::vector<int> values(1000), expected(1000);
  std::iota(values.begin(), values.end(), -300);
  std::partial_sum(values.begin(), values.end(), expected.begin());
  prefix_sum(values);
  return values != expected;
}
