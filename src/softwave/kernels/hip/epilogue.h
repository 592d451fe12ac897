// What may follow a convolution in the same kernel: a bias, a normalisation and an activation.
#include "tensors.h"
#include "functions.h"

namespace softwave {

enum Activation { SAME, LOGISTIC, TANH, RELU, SOFTPLUS, ABS, POWER, CLIPPED, LEAKY, ELU };

struct Epilogue {
  Address bias, scale, shift, mean, variance;  // the first, or the other four, may be absent
  float epsilon, alpha, beta, gamma;

  template <class T, int ACTIVATION> DEVICE float apply(float x, long channel) const {
    auto own = [&](Address array) { return global<float>(array)[channel]; };
    if (bias) x += float(global<T>(bias)[channel]);
    if (scale)
      x = (x - own(mean)) * (own(scale) / square_root(own(variance) + epsilon)) + own(shift);
    switch (ACTIVATION) {
      case LOGISTIC: return 1 / (1 + exp(-x));
      case TANH: return beta * tanh(alpha * x);
      case RELU: return x < 0 ? 0 : x;
      case SOFTPLUS: return (x < 0 ? 0 : x) + log1p(exp(-absolute(x)));
      case ABS: return absolute(x);
      case POWER:
        x = alpha + beta * x;
        return x <= (sizeof(T) == 2 ? 1e-4f : 1e-6f) ? 0 : pow(x, gamma);
      case CLIPPED: return __builtin_fminf(alpha, __builtin_fmaxf(x, 0));
      case LEAKY: return x < 0 ? alpha * x : x;
      case ELU: return x < 0 ? alpha * expm1(x) : x;
      default: return x;
    }
  }
};

struct Window {
  int sizes[2], padding[2], strides[2], dilations[2];
  // Where a tap falls for an output. Above the image it wraps, and so is out of range too.
  DEVICE unsigned source(int axis, unsigned output, unsigned tap) const {
    return output * strides[axis] - padding[axis] + tap * dilations[axis];
  }
};

}  // namespace softwave
