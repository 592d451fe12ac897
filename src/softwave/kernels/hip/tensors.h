// Arrays of four dimensions, such as images, channels, rows and columns.
#include "common.h"

namespace softwave {

struct Tensor {
  Address address;
  long steps[4];
  unsigned sizes[4];
};

// The coordinates of the element that would come at this index if the array were packed.
struct Place {
  unsigned at[4];
  DEVICE Place(const Tensor &tensor, unsigned index) {
    for (int axis = 3; axis; axis--)
      at[axis] = index % tensor.sizes[axis], index /= tensor.sizes[axis];
    at[0] = index;
  }
  DEVICE long offset(const Tensor &tensor) const {
    long sum = 0;
    for (int axis = 0; axis < 4; axis++) sum += at[axis] * tensor.steps[axis];
    return sum;
  }
};

template <class T, bool PACKED = false> DEVICE T &element(const Tensor &tensor, unsigned index) {
  return global<T>(tensor.address)[PACKED ? index : Place(tensor, index).offset(tensor)];
}

}  // namespace softwave
