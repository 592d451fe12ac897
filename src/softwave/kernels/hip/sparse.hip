// Products of a sparse matrix and a dense one. The grid's y is the dense column.
#include "common.h"

namespace softwave {

struct Sparse {
  Address rows, columns, values;
  long count;  // of rows if they are compressed, and otherwise of values
  int base, conjugate;
};

// c = alpha * a * b + beta * c, with a thread for each row.
template <class T, class Start, class Index>
KERNEL csr_product(Sparse a, Matrix b_, Matrix c_, Scalar alpha_, Scalar beta_) {
  long i = item(), j = group_y();
  if (i >= a.count) return;
  auto b = b_.view<T>(0), c = c_.view<T>(0);
  T alpha = alpha_.as<T>(), beta = beta_.as<T>(), sum = 0;
  Start end = alpha == T(0) ? 0 : global<Start>(a.rows)[i + 1] - a.base;
#pragma nounroll
  for (Start at = global<Start>(a.rows)[i] - a.base; at < end; at++)
    sum += global<T>(a.values)[at] * b(global<Index>(a.columns)[at] - a.base, j);
  c.at(i, j) = beta == T(0) ? scaled(alpha, sum) : scaled(alpha, sum) + scaled(beta, c(i, j));
}

// c += alpha * op(a) * b by atomics, where the terms of one result lie scattered.
template <class T, class Start, class Index, bool COMPRESSED>
KERNEL scattered_product(Sparse a, Matrix b_, Matrix c_, Scalar alpha_, int transposed) {
  long own = item(), j = group_y();
  T alpha = alpha_.as<T>();
  if (own >= a.count || alpha == T(0)) return;
  auto b = b_.view<T>(0), c = c_.view<T>(0);
  long given = global<Start>(a.rows)[own] - a.base, row = COMPRESSED ? own : given;
  long end = COMPRESSED ? global<Start>(a.rows)[own + 1] - a.base : own + 1;
#pragma nounroll
  for (long at = COMPRESSED ? given : own; at < end; at++) {
    long column = global<Index>(a.columns)[at] - a.base;
    T value = conjugate_if(a.conjugate, global<T>(a.values)[at]);
    value = scaled(alpha, value * b(transposed ? row : column, j));
    auto *parts = (Real<T> *)&c.at(transposed ? column : row, j);
    __atomic_fetch_add(parts, real(value), __ATOMIC_RELAXED);
    if (IS_COMPLEX<T>) __atomic_fetch_add(parts + 1, imaginary(value), __ATOMIC_RELAXED);
  }
}

}  // namespace softwave
