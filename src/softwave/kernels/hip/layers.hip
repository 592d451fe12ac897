// The layers of a network, apart from convolution. Some see a tensor as lines of `length`
// elements, whose neighbours along a line lie `inner` apart in packed order.
#include "epilogue.h"

namespace softwave {

template <class T, int ACTIVATION, bool PACKED>
KERNEL pointwise(Tensor y, Tensor x, unsigned count, unsigned length, unsigned inner,
                 Epilogue epilogue) {
  unsigned i = item();
  if (i >= count) return;
  float value = element<T, PACKED>(x, i);
  element<T, PACKED>(y, i) = epilogue.apply<T, ACTIVATION>(value, i / inner % length);
}

enum Operator { ADD, MULTIPLY, MINIMUM, MAXIMUM };

// c = (alpha * a) op (gamma * b) + beta * c. An operand is broadcast by steps of zero.
template <class T, int OPERATOR>
KERNEL binary(Tensor c, Tensor a, Tensor b, unsigned count, float alpha, float gamma, float beta) {
  if (item() >= count) return;
  Place place(c, item());
  auto of = [&](const Tensor &each) -> T & { return global<T>(each.address)[place.offset(each)]; };
  float p = alpha * float(of(a)), q = gamma * float(of(b));
  float value = OPERATOR == ADD        ? p + q
                : OPERATOR == MULTIPLY ? p * q
                : OPERATOR == MINIMUM  ? __builtin_fminf(p, q)
                                       : __builtin_fmaxf(p, q);
  of(c) = beta == 0 ? value : value + beta * float(of(c));
}

enum Pooling { LARGEST, MEAN, PADDED_MEAN };

template <class T, int MODE> KERNEL pool(Tensor y, Tensor x, unsigned count, Window window) {
  if (item() >= count) return;
  Place place(y, item());
  T *plane = global<T>(x.address) + place.at[0] * x.steps[0] + place.at[1] * x.steps[1];
  float result = MODE == LARGEST ? -__builtin_inff() : 0, taps = 0;
  for (int r = 0; r < window.sizes[0]; r++)
#pragma nounroll
    for (int s = 0; s < window.sizes[1]; s++) {
      unsigned row = window.source(0, place.at[2], r), column = window.source(1, place.at[3], s);
      bool inside = row < x.sizes[2] && column < x.sizes[3];
      taps += inside || MODE == PADDED_MEAN;
      if (!inside) continue;
      float value = plane[row * x.steps[2] + column * x.steps[3]];
      result = MODE != LARGEST ? result + value : __builtin_fmaxf(result, value);
    }
  global<T>(y.address)[place.offset(y)] = MODE == LARGEST || !taps ? result : result / taps;
}

enum Softmax { FAST, ACCURATE, LOGARITHMIC };

// With TOGETHER a workgroup takes a line, and otherwise a thread does.
template <class T, int KIND, bool PACKED, bool TOGETHER>
KERNEL softmax(Tensor y, Tensor x, unsigned lines, unsigned length, unsigned inner, float alpha,
               float beta) {
  SHARED float shared[THREADS];
  unsigned line = TOGETHER ? group_x() : item();
  if (line >= lines) return;
  auto each = [&](auto visit) {
#pragma nounroll
    for (unsigned start = 0; start < length; start += TOGETHER ? THREADS : 1) {
      unsigned at = start + (TOGETHER ? thread() : 0);
      unsigned i = TOGETHER ? line * length + at
                            : (line / inner * length + at) * inner + line % inner;
      if (at < length) visit(float(element<T, PACKED>(x, i)), i);
    }
  };
  auto larger = [](float a, float b) { return __builtin_fmaxf(a, b); };
  float largest = KIND == FAST ? 0 : -__builtin_inff(), sum = 0;
  if (KIND != FAST) each([&](float value, unsigned) { largest = larger(largest, value); });
  if (KIND != FAST && TOGETHER) largest = across_group(shared, largest, larger);
  // MIOpen works in the tensor's own type, where exp overflows sooner.
  auto power = [](float x) { return KIND == FAST ? float(T(exp(x))) : exp(x); };
  each([&](float value, unsigned) { sum += power(value - largest); });
  if (TOGETHER) sum = group_sum(shared, sum);
  each([&](float value, unsigned i) {
    value -= largest;
    value = alpha * (KIND == LOGARITHMIC ? value - log(sum) : power(value) / sum);
    T &out = element<T, PACKED>(y, i);
    out = beta == 0 ? value : value + beta * float(out);
  });
}

struct Statistics {
  Address mean, variance, running_mean, running_variance, saved_mean, saved_inverse_deviation;
  float momentum, epsilon;
};

// A workgroup takes one position along the lines, such as a channel, with its `count` elements.
template <class T, bool PACKED>
KERNEL moments(Tensor x, unsigned count, unsigned length, unsigned inner, Statistics out) {
  SHARED float shared[THREADS];
  auto total = [&](auto term) {
    float sum = 0;
#pragma nounroll
    for (unsigned i = thread(); i < count; i += THREADS)
      sum += term(element<T, PACKED>(x, (i / inner * length + group_x()) * inner + i % inner));
    return group_sum(shared, sum);
  };
  float mean = total([](float value) { return value; }) / count;
  float squares = total([&](float value) { return (value - mean) * (value - mean); });
  if (thread()) return;
  auto blend = [&](Address array, float value, float share) {
    float &own = global<float>(array)[group_x()];
    if (array) own = share == 1 ? value : own * (1 - share) + value * share;
  };
  blend(out.mean, mean, 1);
  blend(out.variance, squares / count, 1);
  blend(out.saved_mean, mean, 1);
  blend(out.saved_inverse_deviation, 1 / square_root(squares / count + out.epsilon), 1);
  blend(out.running_mean, mean, out.momentum);
  blend(out.running_variance, squares / (count > 1 ? count - 1 : 1), out.momentum);
}

}  // namespace softwave
