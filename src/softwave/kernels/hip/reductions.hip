// A vector becomes one number in two launches. No atomics are used, so results repeat.
#include "common.h"

namespace softwave {

enum Reduction { DOT, NORM, ABSOLUTE_SUM, LARGEST, SMALLEST };

template <class T> struct Found {
  Real<T> size;
  long position;  // from 1
};

template <class T, int KIND> DEVICE auto nothing() {
  if constexpr (KIND == DOT) return Wide<T>(0);
  else if constexpr (KIND < LARGEST) return Real<T>(0);
  else return Found<T>{0, 0};
}

// Of equal elements, the first wins. A NaN wins only as the vector's first, as in netlib's BLAS.
template <int KIND, class P> DEVICE P join(P a, P b) {
  if constexpr (KIND < LARGEST) {
    return a + b;
  } else {
    bool better = KIND == LARGEST ? b.size > a.size : b.size < a.size;
    bool earlier = b.size == a.size ? b.position < a.position : b.size != b.size;
    bool takes = !a.position || (b.position && (better || earlier));
    return {takes ? b.size : a.size, takes ? b.position : a.position};
  }
}

template <class T, int KIND, int DENSE>
KERNEL reduce(Matrix x_, Matrix y_, long count, long groups, Address partials) {
  using P = decltype(nothing<T, KIND>());
  SHARED P shared[THREADS];
  auto x = x_.view<T, DENSE>(group_z()), y = y_.view<T, DENSE>(group_z());
  P own = nothing<T, KIND>();
#pragma nounroll
  for (long start = group_x() * THREADS; start < count; start += groups * THREADS) {
    long i = start + thread();
    if (i >= count) continue;
    auto value = x(i);
    auto p = real(value), q = imaginary(value);
    if constexpr (KIND == DOT) own += value * y(i);
    else if constexpr (KIND == NORM) own += p * p + q * q;
    else if constexpr (KIND == ABSOLUTE_SUM) own += absolute(p) + absolute(q);
    else if (!i || value == value) own = join<KIND>(own, P{absolute(p) + absolute(q), i + 1});
  }
  own = across_group(shared, own, join<KIND, P>);
  if (!thread()) global<P>(partials)[group_z() * groups + group_x()] = own;
}

template <class T, int KIND, class Result>
KERNEL finish_reduction(Address partials, long groups, Address results) {
  using P = decltype(nothing<T, KIND>());
  SHARED P shared[THREADS];
  P own = nothing<T, KIND>();
  if (thread() < groups) own = global<P>(partials)[group_z() * groups + thread()];
  own = across_group(shared, own, join<KIND, P>);
  if (thread()) return;
  Result &result = global<Result>(results)[group_z()];
  if constexpr (KIND == NORM) result = square_root(own);
  else if constexpr (KIND < LARGEST) result = own;
  else result = own.position;
}

// y = alpha * a * x + beta * y. A thread sums a row, unless rows are dense: then a workgroup does.
template <class T, int DENSE>
KERNEL gemv(Matrix a_, Matrix x_, Matrix y_, long rows, long columns, Scalar alpha_, Scalar beta_) {
  constexpr bool TOGETHER = DENSE == COLUMNS;
  T alpha = alpha_.as<T>(), beta = beta_.as<T>(), sum = 0;
  long i = TOGETHER ? group_x() : item();
  if (i >= rows) return;
  if (alpha != T(0)) {
    auto a = a_.view<T, DENSE>(group_z());
    auto x = x_.view<T>(group_z());
#pragma nounroll
    for (long start = 0; start < columns; start += TOGETHER ? THREADS : 1) {
      long j = start + (TOGETHER ? thread() : 0);
      if (j < columns) sum += a(i, j) * x(j);
    }
  }
  if constexpr (TOGETHER) {
    SHARED T shared[THREADS];
    sum = group_sum(shared, sum);
    if (thread()) return;
  }
  auto y = y_.view<T>(group_z());
  y.at(i) = beta == T(0) ? scaled(alpha, sum) : scaled(alpha, sum) + scaled(beta, y(i));
}

}  // namespace softwave
